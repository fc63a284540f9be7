"""The attributes that change after their object is made. Each is a box: a list of one element."""

from __future__ import annotations

import inspect
from typing import Any

from gpuqueue.units.translate.builder.builder import Builder, RestartError
from gpuqueue.units.translate.builder.records import Record
from gpuqueue.units.translate.builder.values import RefusalError, Value
from gpuqueue.units.translate.library import list_storage, lists
from gpuqueue.units.translate.library.iterables import ZERO
from gpuqueue.units.translate.syntax import expressions, names, statements


def held(b: Builder, kind: type, name: str, value: Value) -> Value:
    """What a new record keeps for an attribute."""
    return names.boxed(b, value) if (kind, name) in b.knowledge.lasting.changing_attributes else value


def _box(b: Builder, owner: Value, name: str) -> list_storage.List | None:
    if not (isinstance(owner, Record) and name in owner.names):
        return None
    is_boxed = (owner.kind, name) in b.knowledge.lasting.changing_attributes
    return lists.changing(owner.items[owner.names.index(name)]) if is_boxed else None


@expressions.attribute.register(Record, first=True)
def _read(b: Builder, owner: Value, name: str) -> Value:
    box = _box(b, owner, name)
    return NotImplemented if box is None else list_storage.load(b, box, ZERO)


@statements.store_attribute.register(Record)
def _store(b: Builder, owner: Value, name: str, value: Value) -> Any:
    if not isinstance(owner, Record):
        return NotImplemented
    if owner.kind.__setattr__ is not object.__setattr__:
        raise RefusalError(f"{owner.kind.__name__} is frozen; make a new one")
    if isinstance(inspect.getattr_static(owner.kind, name, None), property):
        raise RefusalError(f"a unit cannot set the property {name}; set the attribute behind it")
    if name not in owner.names:
        raise RefusalError(f"{owner.describe()} has no attribute {name!r} yet; set it in __init__ too")
    if (box := _box(b, owner, name)) is None:
        b.knowledge.lasting.changing_attributes.add((owner.kind, name))
        raise RestartError
    list_storage.store(b, box, ZERO, value)
    return None
