"""Calls a function whose arguments are evaluated, or says what to call in its place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import BuiltinFunctionType, FunctionType

import numpy as np

from gpuqueue.units.signature import is_named_tuple
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import RefusalError, Static, Value, describe
from gpuqueue.units.translate.library import calls
from gpuqueue.units.translate.syntax import closures, inline
from gpuqueue.units.wrapper import unwrap

# Their functions may be written in Python, but an error inside one would not help the user.
_LIBRARIES = ("numba", "numpy", "scipy", "random", "statistics")


@ByKind
def invoke(
    b: Builder, callee: Value, positional: Sequence[Value], named: Mapping[str, Value], used: bool = True
) -> Value:
    """A call whose arguments are evaluated already."""
    if not isinstance(callee, Static):
        raise RefusalError(f"{describe(callee)} cannot be called; give a function in its place")
    function = unwrap(callee.object)
    if isinstance(function, closures.Closure):
        outer = closures.defining_frame(b, function)
        return inline.call(b, function.function, positional, named, used, outer)
    if calls.knows(function):
        return calls.call(b, function, positional, named)
    if is_named_tuple(function):
        return calls.named_tuple(b, function, positional, named)
    if isinstance(function, FunctionType) and not is_foreign(function):
        return inline.call(b, b.environment.function(function), positional, named, used)
    raise cannot_call(function, describe(callee))


def is_foreign(function: object) -> bool:
    """Whether it is a function of a library that the translator has no rule for."""
    if calls.knows(function) or is_named_tuple(function):
        return False
    if type(function) is np.vectorize:
        return False
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return isinstance(function, BuiltinFunctionType | np.ufunc) or package in _LIBRARIES


def cannot_call(function: object, name: str) -> RefusalError:
    return RefusalError(f"a unit cannot call {name}; {_instead(function, name)}")


def _instead(function: object, name: str) -> str:
    if "random" in name or "random" in str(getattr(function, "__module__", "")):
        return "docs/numbers.md lists the distributions that it can draw from"
    if str(getattr(function, "__module__", "")).startswith("numba"):
        return "docs/numba.md says what takes its place"
    if function is print:
        return "return the value, or set a breakpoint and run with device='python'"
    return "it may call plain Python functions, math, the numeric built-ins and what docs/arrays.md lists"
