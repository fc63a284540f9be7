"""Makes a plain function of a partial or a bound method, so that it can be a unit."""

from __future__ import annotations

import functools
import inspect
import linecache
from types import FunctionType, MethodType
from typing import Any

from gpuqueue.units.wrapper import unwrap

_TARGET = "_bound_callable"


def inner_function(bound: Any) -> FunctionType | None:
    """The user's function that a partial or a bound method leads to. None for anything else."""
    if not isinstance(bound, functools.partial | MethodType):
        return None
    inner = unwrap(bound.__func__ if isinstance(bound, MethodType) else bound.func)
    return inner if isinstance(inner, FunctionType) else inner_function(inner)


def as_function(bound: Any, inner: FunctionType) -> FunctionType:
    """It has the parameters that are still open, under the name and annotations of `inner`."""
    left = _open_parameters(bound)
    names, name = [entry.name for entry in left], inner.__name__ if inner.__name__.isidentifier() else "value"
    passed = [e.name if e.kind is e.POSITIONAL_ONLY else f"{e.name}={e.name}" for e in left]
    verb = "yield from" if inspect.isgeneratorfunction(inner) else "return"
    text = f"def {name}({', '.join(['*'] * bool(names) + names)}): {verb} {_TARGET}({', '.join(passed)})\n"
    path = f"<{name}({', '.join(names)}) with its other arguments bound, {verb}>"
    linecache.cache[path] = (len(text), None, [text], path)
    namespace = {"__name__": inner.__module__, _TARGET: bound}
    exec(compile(text, path, "exec", dont_inherit=True), namespace)
    function = namespace.pop(name)
    function.__kwdefaults__ = {e.name: e.default for e in left if e.default is not e.empty} or None
    function.__annotations__ = {
        key: a for key, a in inner.__annotations__.items() if key in (*names, "return")
    }
    return function


def _open_parameters(bound: Any) -> list[inspect.Parameter]:
    if isinstance(bound, MethodType):
        return _open_parameters(bound.__func__)[1:]
    if isinstance(bound, functools.partial):
        return [e for e in _open_parameters(bound.func)[len(bound.args) :] if e.name not in bound.keywords]
    declared = inspect.signature(unwrap(bound), follow_wrapped=False).parameters.values()
    return [entry for entry in declared if entry.kind not in (entry.VAR_POSITIONAL, entry.VAR_KEYWORD)]
