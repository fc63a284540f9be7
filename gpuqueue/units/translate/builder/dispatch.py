"""Looks an operation up by the kinds of its operands, so that a kind of value can live in a file of its own.

@arithmetic.binary.register(Complex)
def _binary(b, kind, left, right): ...
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Rule = TypeVar("Rule", bound=Callable[..., Any])


class ByKind(Generic[Arguments, Result]):
    """An operation whose own body deals with numbers and tuples, and which has rules for other kinds.

    A rule takes the same arguments. It is tried if any of them, or any item of a plain list, tuple or
    dict among them, is of its kind. It may return NotImplemented, which leaves the operation to the next.
    """

    def __init__(self, default: Callable[Arguments, Result]) -> None:
        self.default = default
        self._rules: list[tuple[Any, Callable[..., Any]]] = []
        functools.update_wrapper(self, default)

    def register(self, kind: Any, first: bool = False) -> Callable[[Rule], Rule]:
        """`kind` is a class or a union of classes. Rules are tried in the order of registering."""

        def add(rule: Rule) -> Rule:
            self._rules.insert(0 if first else len(self._rules), (kind, rule))
            return rule

        return add

    def __call__(self, *given: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        found = list(_operands((*given, *keywords.values())))
        for kind, rule in self._rules:
            if any(isinstance(operand, kind) for operand in found):
                result = rule(*given, **keywords)
                if result is not NotImplemented:
                    return result
        return self.default(*given, **keywords)


def _operands(arguments: tuple[Any, ...]) -> Iterator[Any]:
    for argument in arguments:
        if type(argument) in (list, tuple, dict):
            yield from argument.values() if isinstance(argument, dict) else argument
        else:
            yield argument
