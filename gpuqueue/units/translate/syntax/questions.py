"""What library code asks about its arguments. Each answer is a constant, and rules branches out."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.records import Bound, Draft, Record, class_of
from gpuqueue.units.translate.builder.values import RefusalError, Static, Value, describe
from gpuqueue.units.translate.library import arrays, calls
from gpuqueue.units.translate.library.ndarray import elements
from gpuqueue.units.translate.source.environment import MISSING
from gpuqueue.units.translate.syntax import closures, expressions, members, special_methods


def _name(value: Value) -> str:
    if not (isinstance(value, Static) and isinstance(value.object, str)):
        raise RefusalError(f"an attribute's name must be text in quotes, not {describe(value)}")
    return value.object


def _has(b: Builder, owner: Value, name: str) -> bool:
    kind = class_of(owner)
    if isinstance(owner, Draft) or hasattr(kind, "__getattr__"):
        raise RefusalError(f"a unit cannot tell which attributes {describe(owner)} has; use isinstance")
    if isinstance(owner, Static) and not isinstance(owner.object, Mapping | Set | closures.Closure):
        return b.environment.part(owner.object, name) is not MISSING
    if kind is not None:
        members.member(b, owner, name)  # so that the python device's class has it too
        return hasattr(kind, name) or (isinstance(owner, Record) and name in owner.names)
    if _is_callable(b, owner):
        return hasattr(_has, name)
    return hasattr(np.ndarray if elements.is_array(owner) else special_methods.classes(b, owner)[0], name)


def _getattr(b: Builder, owner: Value, name: Value, default: Value | None = None, /) -> Value:
    if default is not None and not _has(b, owner, _name(name)):
        return default
    return expressions.attribute(b, owner, _name(name))


def _is_callable(b: Builder, value: Value) -> bool:
    if class_of(value) is not None:
        return members.member(b, value, "__call__") is not None
    if isinstance(value, Static):
        return isinstance(value.object, closures.Closure) or callable(value.object)
    return isinstance(value, Bound)


def _of_types(function: Any, b: Builder, *given: Value) -> Value:
    found = [_type_or_types(b, part) for part in given]
    try:
        return values.constant(bool(function(*found)))
    except TypeError as error:
        raise RefusalError(f"this call of {function.__name__} is wrong: {error}") from None


def _type_or_types(b: Builder, value: Value) -> Any:
    if isinstance(value, values.Tuple):
        return tuple(_type_or_types(b, item) for item in value.items)
    if not isinstance(value, Static):
        raise RefusalError(f"a type is needed here, not {describe(value)}; use its type(...) or .dtype")
    if isinstance(value.object, type):
        b.environment.needs_class(value.object)
    return value.object


def _is_complex(wanted: bool, b: Builder, x: Value) -> Value:
    return values.constant((elements.of(b, x).element.kind == "c") == wanted)


def _iterable(b: Builder, y: Value) -> Value:
    if arrays.is_number(y):
        return values.constant(False)
    return values.constant(_has(b, y, "__getitem__") or _has(b, y, "__iter__"))


calls.add_rules(
    {
        hasattr: lambda b, owner, name, /: values.constant(_has(b, owner, _name(name))),
        getattr: _getattr,
        callable: lambda b, value, /: values.constant(_is_callable(b, value)),
        **{function: functools.partial(_of_types, function) for function in (issubclass, np.issubdtype)},
        np.iscomplexobj: functools.partial(_is_complex, True),
        np.isrealobj: functools.partial(_is_complex, False),
        np.iterable: _iterable,
    }
)
