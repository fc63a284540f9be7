"""Calls of functions under `functools.lru_cache` and `np.vectorize`."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from gpuqueue.units.prelude import vectorizing
from gpuqueue.units.translate.builder import mixed, outlines, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import from_python
from gpuqueue.units.translate.builder.values import MemoryArray, RefusalError, Static, Value
from gpuqueue.units.translate.library import calls
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.dict_values import Keyed
from gpuqueue.units.translate.syntax import invocation, members
from gpuqueue.units.wrapper import is_cached, unwrap

Named = Mapping[str, Value]


@invocation.invoke.register(Static)
def _invoke(b: Builder, callee: Value, positional: Sequence[Value], named: Named, used: bool = True) -> Value:
    thing = callee.object if isinstance(callee, Static) else None
    if type(thing) is np.vectorize:
        if thing.excluded or thing.signature or thing.cache or len(thing.otypes or "") > 1 or named:
            raise RefusalError("a unit's np.vectorize takes positions, and at most one of otypes; use a loop")
        function, otypes = (b.environment.part(thing, name) for name in ("pyfunc", "otypes"))
        given = from_python(b, function), Static(otypes and np.dtype(otypes[0])), *positional
        return members.call(b, Static(vectorizing.apply), *given)
    if not is_cached(thing):
        return NotImplemented
    # Items share no cache, so each call is made.
    result = invocation.invoke(b, Static(unwrap(thing)), positional, named, used)
    if b.environment.function(unwrap(thing)).source.definition in b.knowledge.lasting.recursive:
        raise RefusalError("items share no cache, which this recursion relies on; keep its results in a dict")
    return _unchanging(result)


def _unchanging(result: Value) -> Value:
    """A change would have reached the function's later callers too."""
    if isinstance(result, MemoryArray):
        return dataclasses.replace(result, locked=True)
    if values.is_list(result) or isinstance(result, Keyed):
        raise RefusalError(f"a cached function cannot return {values.describe(result)}; return a tuple")
    if isinstance(result, mixed.Mixed):
        parts = tuple((tag, _unchanging(part)) for tag, part in result.alternatives)
        return dataclasses.replace(result, alternatives=parts)
    inner = outlines.parts(result)
    return result if inner is None else outlines.with_parts(result, map(_unchanging, inner))


@calls.call_method.register(MemoryArray, first=True)
def _set_flags(b: Builder, owner: Value, name: str, given: Sequence[Value], named: Named) -> Value:
    """A cached function may protect its arrays as it returns them, as `_unchanging` does in any case."""
    if name != "setflags" or not b.frame.called_at:
        return NotImplemented
    source = b.frame.function.source
    is_under_cache = any(
        "cache" in ast.unparse(part).partition("(")[0]
        for part in getattr(source.definition, "decorator_list", ())
    )
    rest = [part for part in source.body if (part.end_lineno or 0) >= getattr(b.node, "lineno", 0)]
    is_last = isinstance(rest[-1], ast.Return) and all(
        isinstance(part, ast.Expr) and ast.unparse(part).endswith(".setflags(write=False)")
        for part in rest[:-1]
    )
    return NONE if is_under_cache and is_last else NotImplemented
