"""Functions and lambdas that are defined inside a unit. They read its variables as they are at the call."""

from __future__ import annotations

import ast
import dataclasses
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder, Frame
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Value
from gpuqueue.units.translate.source.definitions import Definition
from gpuqueue.units.translate.source.environment import Function

Evaluate = Callable[[Builder, ast.expr], Value]


@dataclass(eq=False)
class Closure:
    """A function that the unit defines, and the call whose variables it reads."""

    function: Function
    call: tuple[Hashable, ...]  # the one that defined it

    @property
    def __name__(self) -> str:
        return f"the function on line {self.function.source.definition.lineno}"


def define(b: Builder, node: Definition, evaluate: Evaluate) -> Static:
    if isinstance(node, ast.FunctionDef) and node.decorator_list:
        raise RefusalError("a function inside a unit takes no decorator; define it outside the unit")
    if b.frame.shadows:
        raise RefusalError("a lambda cannot be defined inside a comprehension; define it on a line before")
    signature = _signature(node.args, lambda default: _default(evaluate(b, default)))
    known, key = b.knowledge.inner_functions, (b.frame.call, node)
    if key not in known:
        known[key] = Closure(b.frame.function.inner(node, signature), b.frame.call)
    known[key].function.signature = signature  # a default's type may differ from the last round's
    return Static(known[key])


def defining_frame(b: Builder, closure: Closure) -> Frame:
    for frame in (*b.frame.callers, b.frame):
        if frame.call == closure.call:
            return dataclasses.replace(frame, shadows={})
    raise RefusalError(
        f"{closure.function.name} is called after the function that defined it has returned; "
        "make it outside the unit, or pass its values as arguments"
    )


def _default(value: Value) -> object:
    if isinstance(value, Static):
        return value.object
    if not isinstance(value, Scalar) or value.constant is None:
        raise RefusalError(
            f"a default inside a unit must be a constant, not {values.describe(value)}; pass it at the call"
        )
    return value.constant


def _signature(arguments: ast.arguments, default_of: Callable[[ast.expr], object]) -> inspect.Signature:
    kind = inspect.Parameter
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = dict(zip(reversed(positional), reversed(arguments.defaults), strict=False))
    defaults |= {
        name: node for name, node in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if node
    }
    groups = {
        kind.POSITIONAL_ONLY: arguments.posonlyargs,
        kind.POSITIONAL_OR_KEYWORD: arguments.args,
        kind.VAR_POSITIONAL: [arguments.vararg] if arguments.vararg else [],
        kind.KEYWORD_ONLY: arguments.kwonlyargs,
        kind.VAR_KEYWORD: [arguments.kwarg] if arguments.kwarg else [],
    }
    return inspect.Signature(
        [
            kind(name.arg, group, default=default_of(defaults[name]) if name in defaults else kind.empty)
            for group, names in groups.items()
            for name in names
        ]
    )
