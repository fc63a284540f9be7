"""Turns what a unit returns or yields into columns. An annotation fixes their types, or they are inferred."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
import sys
import typing
from collections.abc import Generator, Iterable, Iterator, Mapping
from types import NoneType
from typing import Any

import numpy as np

from gpuqueue.core.types import Array
from gpuqueue.units.signature import NUMBER_TYPES, evaluate, is_named_tuple, number_type
from gpuqueue.units.translate.builder import splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import to_complex
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.records import class_of
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Tuple, Value, describe
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.number_types import type_of
from gpuqueue.units.translate.library import arrays, iterables, list_storage
from gpuqueue.units.translate.library.list_storage import List
from gpuqueue.units.translate.syntax import array_rows, column_types, members
from gpuqueue.units.translate.syntax.array_rows import DeclaredArray


def yielded_annotation(annotation: object, namespace: Mapping[str, Any]) -> object:
    """What the annotation of a unit that yields says of each row."""
    annotation = evaluate(annotation, namespace)
    if annotation in (inspect.Signature.empty, Any):
        return Any
    if (typing.get_origin(annotation) or annotation) not in (Iterator, Iterable, Generator):
        shown = inspect.formatannotation(annotation)
        raise RefusalError(f"a unit that yields does not return {shown}; annotate it with Iterator[{shown}]")
    return (*typing.get_args(annotation), Any)[0]


def declared_outline(annotation: object, namespace: Mapping[str, Any]) -> Value | None:
    """What a return annotation promises. None where it leaves that to inference."""
    annotation = evaluate(annotation, namespace)
    if annotation in (None, NoneType):
        return Static(None)
    if (number := number_type(annotation)) is not None:
        type = type_of(*number)
        part = values.outline(type.part, bounds.of_type(type.part))
        return Complex(part, part) if type.kind == "c" else part
    kind = typing.get_origin(annotation) or annotation
    if kind in (Array, np.ndarray):
        return _declared_array(annotation)
    if kind in (Iterator, Iterable, Generator):
        raise RefusalError("the annotation says that the unit yields, but it has no yield statement; add one")
    if hasattr(annotation, "__dataclass_fields__"):
        annotation = _as_named_tuple(annotation)
    named = annotation if is_named_tuple(annotation) else None
    if named:
        parts = _field_annotations(named, namespace)
    elif (
        annotation in (inspect.Signature.empty, tuple, Any)
        or kind is list
        or ... in typing.get_args(annotation)
    ):
        return None
    elif typing.get_origin(annotation) is tuple:
        parts = list(typing.get_args(annotation))
    else:
        raise RefusalError(
            f"a unit cannot return {inspect.formatannotation(annotation)}; "
            f"use Array[T], a tuple, a NamedTuple, {NUMBER_TYPES}"
        )
    items = [declared_outline(part, namespace) for part in parts]
    return None if None in items else Tuple(tuple(filter(None, items)), named)


def _declared_array(annotation: object) -> DeclaredArray:
    """NDArray[T] stands for np.ndarray[Any, np.dtype[T]], where T may be as loose as np.floating."""
    element = (Any, *typing.get_args(annotation))[-1]
    if typing.get_origin(element) is np.dtype:
        element = typing.get_args(element)[0]
    if (number := number_type(element)) is not None:
        return DeclaredArray(type_of(number[0]))
    if typing.get_origin(annotation) is Array and element is not Any:
        shown = inspect.formatannotation(element)
        raise RefusalError(f"an array cannot hold {shown}; use {NUMBER_TYPES}")
    return DeclaredArray(None)


@functools.lru_cache(maxsize=256)
def _as_named_tuple(kind: Any) -> Any:
    """A dataclass gives the columns that a NamedTuple with its fields would."""
    annotations = {field.name: field.type for field in dataclasses.fields(kind)}
    named = collections.namedtuple(kind.__name__, annotations, rename=True, module=kind.__module__)  # type: ignore[misc]
    named.__annotations__ = annotations
    return named


def _field_annotations(named: Any, namespace: Mapping[str, Any]) -> list[object]:
    names = {**getattr(sys.modules.get(named.__module__), "__dict__", {}), **namespace}
    annotations = getattr(named, "__annotations__", {})
    return [evaluate(annotations.get(field, Any), names) for field in named._fields]


def conform(b: Builder, declared: Value | None, namespace: Mapping[str, Any], value: Value) -> Value:
    if isinstance(value, Mixed) and not value.only_numbers:
        return column_types.each_result(b, lambda part: conform(b, declared, namespace, part), value)
    if isinstance(value, Mixed) and declared is None:
        return value
    if isinstance(value, List):
        if list_storage.length(b, value).constant is None:
            raise RefusalError(
                "a list that grows or shrinks has no fixed columns; give its rows with yield from, "
                "or return tuple(items[k] for k in range(3)), with its own length"
            )
        value = Tuple(iterables.spread(b, value))
    if (fields := members.dataclass_fields(b, value)) is not None:
        value = Tuple(tuple(fields.values()), _as_named_tuple(class_of(value)))
    if declared is None and isinstance(value, Tuple) and value.named:
        declared = declared_outline(value.named, namespace)
    if isinstance(value, arrays.ArrayValue) and isinstance(declared, DeclaredArray | None):
        return array_rows.conform(declared, value)
    if isinstance(value, Tuple) and isinstance(declared, DeclaredArray):
        raise RefusalError("the annotation says an array, but this gives a column each; use np.array(...)")
    if isinstance(declared, Complex):
        return splits.each(b, lambda part: to_complex(b, part, declared.type), value)
    if isinstance(declared, Scalar):
        return column_types.in_column(b, value, declared.type, "the return annotation")
    if isinstance(value, Tuple) and declared is None:
        return Tuple(tuple(conform(b, None, namespace, item) for item in value.items), value.named)
    if isinstance(value, Tuple) and isinstance(declared, Tuple) and len(value.items) == len(declared.items):
        pairs = zip(declared.items, value.items, strict=True)
        return Tuple(
            tuple(conform(b, part, namespace, item) for part, item in pairs), declared.named or value.named
        )
    if declared is None:
        return value if value == Static(None) or isinstance(value, Complex) else values.number(value)
    if declared != value:
        raise RefusalError(f"this gives {describe(value)}, but the annotation says {describe(declared)}")
    return value


def columns(value: Value, name: str, top: bool = True) -> Iterator[tuple[str, Value]]:
    """Each column's name, and its number or array."""
    if isinstance(value, Tuple):
        for place, item in enumerate(value.items):
            part = value.named._fields[place] if value.named else place
            yield from columns(item, str(part) if top and value.named else f"{name}_{part}", top=False)
    elif isinstance(value, arrays.ArrayValue | DeclaredArray | Complex | Mixed):
        yield name, value
    elif not (top and value == Static(None)):
        yield name, values.number(value)
