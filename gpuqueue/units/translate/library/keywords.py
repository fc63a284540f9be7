"""The dict of a `**keywords` parameter. Its keys are known during translation."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuqueue.units.translate.builder import branches, values
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.conversions import from_python, truth
from gpuqueue.units.translate.builder.values import (
    Aggregate,
    Lazy,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
)
from gpuqueue.units.translate.library import arrays, comparisons, iterables


@dataclass(frozen=True)
class Keywords(Aggregate):
    """A dict that nothing changes, with a name for each of its items."""

    names: tuple[str, ...]

    @classmethod
    def of(cls, entries: Mapping[str, Value]) -> Keywords:
        return cls(tuple(entries.values()), tuple(entries))

    @property
    def entries(self) -> dict[str, Value]:
        return dict(zip(self.names, self.items, strict=True))

    def describe(self) -> str:
        return "a dict of keyword arguments"

    def method(self, name: str, given: Sequence[Value]) -> Value:
        keys = Tuple(tuple(map(Static, self.names)))
        if name == "get" and 1 <= len(given) <= 2:
            return self.entries.get(_key(given[0]), (*given, Static(None))[1])
        if name in ("keys", "values", "items") and not given:
            pairs = Tuple(tuple(map(Tuple, zip(keys.items, self.items, strict=True))))
            return {"keys": keys, "values": Tuple(self.items), "items": pairs}[name]
        raise RefusalError(f"a unit cannot call {name} of {self.describe()}; use get, or name the parameter")


def unpacked(b: Builder, value: Value) -> dict[str, Value]:
    """What `**value` passes."""
    if isinstance(value, Keywords):
        return value.entries
    if isinstance(value, Static) and isinstance(value.object, Mapping):
        entries = b.environment.entries(value.object)
        if all(isinstance(key, str) for key in entries):
            return {key: from_python(b, entry) for key, entry in entries.items()}
    raise RefusalError(f"** needs a dict whose keys are names, not {values.describe(value)}")


def _key(value: Value) -> str:
    if not (isinstance(value, Static) and isinstance(value.object, str)):
        raise RefusalError(f"a keyword's name is text in quotes, not {values.describe(value)}")
    return value.object


@arrays.length.register(Keywords)
def _length(b: Builder, keywords: Keywords) -> Scalar:
    return values.constant(len(keywords.names))


@truth.register(Keywords)
def _truth(b: Builder, keywords: Keywords) -> Scalar:
    return values.constant(bool(keywords.names))


@iterables.lazy.register(Keywords)
def _lazy(b: Builder, keywords: Keywords) -> Lazy:
    return iterables.lazy(b, keywords.method("keys", ()))


@arrays.subscript.register(Keywords)
def _subscript(b: Builder, container: Value, index: Value) -> Value:
    if not isinstance(container, Keywords):
        return NotImplemented
    if _key(index) not in container.names:
        branches.fail(b, f"KeyError: {_key(index)!r}")
        raise UnreachableError
    return container.entries[_key(index)]


@comparisons.compare.register(Keywords)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Value:
    if kind in (ast.In, ast.NotIn) and isinstance(right, Keywords):
        return values.constant((_key(left) in right.names) == (kind is ast.In))
    return NotImplemented
