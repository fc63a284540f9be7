"""Looks an operation up by the kinds of its operands, so that a kind of value can live in a file of its own.

@arithmetic.binary.register(Complex)
def _binary(b, kind, left, right): ...
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Rule = TypeVar("Rule", bound=Callable[..., Any])


class _Registered(NamedTuple):
    """A rule, and when it is tried."""

    kind: Any
    function: Callable[..., Any]
    first: bool


class ByKind(Generic[Arguments, Result]):
    """An operation whose own body deals with numbers and tuples, and which has rules for other kinds.

    A rule takes the same arguments. It is tried if any of them, or any item of a plain list, tuple or
    dict among them, is of its kind. It may return NotImplemented, which leaves the operation to the next.
    """

    def __init__(self, default: Callable[Arguments, Result]) -> None:
        self.default = default
        self._rules: list[_Registered] = []
        _OPERATIONS.append(self)
        functools.update_wrapper(self, default)

    def register(self, kind: Any, first: bool = False) -> Callable[[Rule], Rule]:
        """`kind` is a class or a union of classes. `put_in_order` says which rule is tried when."""

        def add(rule: Rule) -> Rule:
            self._rules.append(_Registered(kind, rule, first))
            return rule

        return add

    def __call__(self, *given: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        found = list(_operands((*given, *keywords.values())))
        for kind, rule, _ in self._rules:
            if any(isinstance(operand, kind) for operand in found):
                result = rule(*given, **keywords)
                if result is not NotImplemented:
                    return result
        return self.default(*given, **keywords)


_OPERATIONS: list[ByKind[..., Any]] = []


def put_in_order(files: Sequence[ModuleType]) -> None:
    """Rules are tried file by file, and down each file. Those marked `first` go before all, in reverse."""
    places = {file.__name__: place for place, file in enumerate(files)}
    for operation in _OPERATIONS:
        rules = sorted(operation._rules, key=lambda rule: places[rule.function.__module__])
        operation._rules = [rule for rule in reversed(rules) if rule.first]
        operation._rules += [rule for rule in rules if not rule.first]


def add_once(table: dict[Any, Rule], rules: Mapping[Any, Rule]) -> None:
    """With two rules for one key, the order of imports would choose between them."""
    if twice := table.keys() & rules.keys():
        raise ValueError(f"these have a rule already: {twice}")
    table.update(rules)


def _operands(arguments: tuple[Any, ...]) -> Iterator[Any]:
    for argument in arguments:
        if type(argument) in (list, tuple, dict):
            yield from argument.values() if isinstance(argument, dict) else argument
        else:
            yield argument
