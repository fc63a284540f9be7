"""Instances of the user's classes, and the callables that a unit makes, during translation."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from types import ModuleType

from gpuqueue.units.translate.builder.values import Aggregate, Static, Tuple, Value, describe
from gpuqueue.units.translate.source.classes import own_classes
from gpuqueue.units.wrapper import unwrap


@dataclass(frozen=True)
class Record(Aggregate):
    """An object that the unit has made. Its items are its attributes, in boxes if they change."""

    kind: type
    names: tuple[str, ...]

    def describe(self) -> str:
        return f"a {self.kind.__name__}"


@dataclass(frozen=True)
class Draft(Aggregate):
    """The `self` of a constructor that is still running. Its attributes are variables, so it has no items."""

    kind: type
    key: Hashable
    loop_depth: int  # at which it was made

    def describe(self) -> str:
        return f"a {self.kind.__name__} that is not finished"


@dataclass(frozen=True)
class Bound(Aggregate):
    """A bound method or a partial. Its items are a callable, and then the arguments that it has so far."""

    names: tuple[str, ...] = ()  # of the last items, which go by keyword

    def describe(self) -> str:
        return f"{describe(self.items[0])} with some arguments bound"


@dataclass(frozen=True)
class Super(Aggregate):
    """What `super()` gives. Its one item is the instance or the class."""

    after: type

    def describe(self) -> str:
        return f"the base of {self.after.__name__}"


def class_of(value: Value) -> type | None:
    """Its class, if it is an instance of one of the user's."""
    if isinstance(value, Tuple):
        return value.named
    if isinstance(value, Record | Draft):
        return value.kind
    if not isinstance(value, Static) or isinstance(value.object, type | ModuleType):
        return None
    is_plain = unwrap(value.object) is value.object and own_classes(type(value.object))
    return type(value.object) if is_plain else None
