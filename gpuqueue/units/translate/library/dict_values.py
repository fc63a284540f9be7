"""The values that stand for dicts and sets.

One starts as a `FixedDict`. When the unit is seen to change it, or a key is no constant, inference starts
again, and the node that made it makes a `HashTable`.
"""

from __future__ import annotations

import ast
import collections
import enum
import types
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import from_python
from gpuqueue.units.translate.builder.values import (
    Aggregate,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    describe,
)
from gpuqueue.units.translate.source.environment import MISSING

_PLAIN = (dict, set, frozenset, collections.OrderedDict, types.MappingProxyType)
_ORDER_OF_KEYS = "<keys>"


@dataclass(frozen=True)
class Keyed(Aggregate):
    """A dict or a set."""

    kind: type

    @property
    def is_set(self) -> bool:
        return issubclass(self.kind, Set)

    def describe(self) -> str:
        return "a set" if self.is_set else "a dict"


@dataclass(frozen=True)
class FixedDict(Keyed):
    """Its keys are constants, and nothing changes it. Its items are its values, which for a set are None."""

    keys: tuple[Any, ...]
    site: ast.AST | None = None  # that made it, and could make a HashTable
    spelling: str = ""  # of the keys, since 1 == 1.0

    @classmethod
    def of(cls, entries: Mapping[Any, Value], kind: type = dict, site: ast.AST | None = None) -> FixedDict:
        return cls(tuple(entries.values()), kind, tuple(entries), site, repr([*entries]))

    @property
    def entries(self) -> dict[Any, Value]:
        return dict(zip(self.keys, self.items, strict=True))


@dataclass(frozen=True)
class HashTable(Keyed):
    """Its items are the `Table` of prelude/hashing.py, and a defaultdict's factory or None."""


@dataclass(frozen=True)
class View(Aggregate):
    """What `keys()`, `values()` or `items()` gives. Its one item is the dict."""

    part: str

    def describe(self) -> str:
        return f"the {self.part} of a dict"


def constant_key(value: Value) -> Any:
    """The Python object, or MISSING if only running the unit can tell."""
    if isinstance(value, Tuple) and not (value.sites or value.named):
        items = tuple(map(constant_key, value.items))
        return MISSING if any(item is MISSING for item in items) else items
    if isinstance(value, Scalar):
        return MISSING if value.constant is None or value.constant != value.constant else value.constant
    return value.object if is_symbol(value) and isinstance(value, Static) else MISSING


def is_symbol(value: Value) -> bool:
    """Whether it is no number, and can be a key."""
    kinds = str | None | enum.Enum | type | types.FunctionType
    return isinstance(value, Static) and isinstance(value.object, kinds)


def is_keyed(value: Value) -> bool:
    return isinstance(value, Keyed) or (isinstance(value, Static) and type(value.object) in _PLAIN)


def is_set(value: Value) -> bool:
    return (
        value.is_set
        if isinstance(value, Keyed)
        else is_keyed(value) and isinstance(getattr(value, "object", None), Set)
    )


def whole(b: Builder, value: Value) -> Keyed:
    """A module's dict or set is read in full."""
    if isinstance(value, Keyed):
        return value
    if not (isinstance(value, Static) and isinstance(value.object, Mapping | Set)):
        raise RefusalError(f"this needs a dict or a set, not {describe(value)}")
    entries = b.environment.entries(value.object)
    if isinstance(value.object, Set):  # in an order that is the same in every process
        return FixedDict.of(dict.fromkeys(sorted(entries, key=repr), Static(None)), type(value.object))
    return FixedDict.of({key: from_python(b, entry) for key, entry in entries.items()}, type(value.object))


def in_order(b: Builder, value: Value) -> Keyed:
    """As `whole`, where the order of a module's keys counts, and so belongs in a checkpoint's identity."""
    found = whole(b, value)
    if isinstance(value, Static) and isinstance(found, FixedDict) and not found.is_set:
        orders = b.frame.function.names.setdefault(_ORDER_OF_KEYS, [])
        orders += [] if found.keys in orders else [found.keys]
    return found


def keywords(b: Builder, value: Value) -> dict[str, Value]:
    """What `**value` passes."""
    if isinstance(value, HashTable):
        raise RefusalError("** needs a dict that nothing changes; make a new one, as in {**old, 'key': 1}")
    found = whole(b, value)
    if not isinstance(found, FixedDict) or found.is_set or not all(isinstance(k, str) for k in found.keys):
        raise RefusalError(f"** needs a dict whose keys are names, not {describe(value)}")
    return found.entries
