"""Gives each of Python's operations its rule for arrays."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import truth
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    MemoryArray,
    RefusalError,
    Static,
    Tuple,
    Value,
)
from gpuqueue.units.translate.library import arithmetic, arrays, comparisons
from gpuqueue.units.translate.library.arrays import NONE, Slice
from gpuqueue.units.translate.library.ndarray import (
    assignments,
    elements,
    empty_lists,
    loops,
    operators,
    selections,
    shapes,
    views,
)
from gpuqueue.units.translate.library.ndarray.elements import Elements
from gpuqueue.units.translate.library.ndarray.loops import Counter
from gpuqueue.units.translate.syntax import expressions, statements

AnyArray = MemoryArray | ArrayParameter | Elements


def _is_for_arrays(left: Value, right: Value) -> bool:
    """The operator of a record on the left is tried first."""
    has_methods = bool(getattr(left, "named", None))
    return (elements.is_array(left) or elements.is_array(right)) and not has_methods


@arithmetic.binary.register(AnyArray)
def _binary(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Any:
    if not _is_for_arrays(left, right):
        return NotImplemented
    return elements.finished(b, operators.binary(b, kind, left, right, operators.counter(b)))


@arithmetic.unary.register(AnyArray)
def _unary(b: Builder, kind: type[ast.unaryop], operand: Value) -> Any:
    if not elements.is_array(operand):
        return NotImplemented
    return elements.finished(b, operators.unary(b, kind, operand, operators.counter(b)))


@comparisons.compare.register(AnyArray)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Any:
    if kind not in operators.ELEMENTWISE_COMPARISONS or not _is_for_arrays(left, right):
        return NotImplemented
    return elements.finished(b, operators.compare(b, kind, left, right, operators.counter(b)))


@comparisons.compare.register(Static)
def _compare_dtypes(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Any:
    """A dtype equals its scalar type and its name."""
    if kind not in (ast.Eq, ast.NotEq) or not (isinstance(left, Static) and isinstance(right, Static)):
        return NotImplemented
    if not any(isinstance(side.object, np.dtype) for side in (left, right)):
        return NotImplemented
    return values.constant(bool(left.object == right.object) == (kind is ast.Eq))


@expressions.attribute.register(AnyArray | values.Scalar | Complex)
def _attribute(b: Builder, owner: Value, name: str) -> Any:
    if arrays.is_number(owner) and not (type := arrays.type_of_number(owner)).weak:
        known: dict[str, Value] = {"dtype": Static(type.dtype), "shape": Tuple(()), "T": owner}
        known |= {"ndim": values.constant(0), "size": values.constant(1)}
        return known.get(name, NotImplemented)
    if name in ("shape", "ndim"):
        empty_lists.rely_on_axes(b, owner)
    if name == "dtype" and not loops.is_in_prelude(b):
        empty_lists.rely_on_dtype(b, owner)
    if elements.is_array(owner) and name in ("T", "real", "imag"):
        array = elements.in_memory(b, owner)
        return shapes.transpose(b, array) if name == "T" else shapes.part(name, b, array)
    return NotImplemented


@truth.register(AnyArray)
def _truth(b: Builder, value: Value) -> Any:
    if not elements.is_array(value):
        return NotImplemented
    source = elements.of(b, value)
    if source.size.constant != 1:
        raise RefusalError("an array is neither true nor false; use .any() or .all(), or test its len(...)")
    return truth(b, source.at([values.constant(0)] * len(source.shape)))


def _index_parts(b: Builder, container: Value, index: Value) -> tuple[Value, ...]:
    parts = selections.index_parts(index)
    if sum(part not in (NONE, views.ELLIPSIS) for part in parts) > 1:
        empty_lists.rely_on_axes(b, container, empty_lists.TOO_MANY_INDICES)
    for part in parts if elements.is_array(container) else ():
        empty_lists.rely_on_dtype(b, part, empty_lists.FLOAT_INDEX)
    return parts


def _names_one_element(b: Builder, container: Value, parts: Sequence[Value]) -> bool:
    if not all(map(arrays.is_scalar_index, parts)):
        return False
    if isinstance(container, ArrayParameter):
        return len(parts) >= b.knowledge.ranks.get(container.parameter.name, 1)
    return isinstance(container, MemoryArray) and len(parts) >= len(container.shape)


def _view(b: Builder, array: MemoryArray, parts: Sequence[Value]) -> Value:
    used = sum(part not in (NONE, views.ELLIPSIS) for part in parts)
    first, view = views.selected(b, array, views.spelt_out(array, parts, used))
    return view or arrays.read(b, array, first)


@arrays.subscript.register(AnyArray)
def _subscript(b: Builder, container: Value, index: Value) -> Any:
    parts = _index_parts(b, container, index)
    if not elements.is_array(container) or _names_one_element(b, container, parts):
        return NotImplemented
    array = arrays.whole(b, container, at_least=sum(part not in (NONE, views.ELLIPSIS) for part in parts))
    if any(map(selections.is_advanced, parts)):
        return selections.read(b, array, parts)
    is_zero_dimensional = views.ELLIPSIS in parts  # such an array is NumPy's, whatever the annotation says
    found = _view(b, array, parts)
    return (
        arrays.as_element(b, found, array.element.strong)
        if is_zero_dimensional and arrays.is_number(found)
        else found
    )


@arrays.slice_of.register(AnyArray)
def _slice(b: Builder, container: Value, *limits: Value | None) -> Any:
    return _subscript(b, container, Slice(*(limit or NONE for limit in limits)))


def _target(b: Builder) -> Counter:
    """The subscript that is being assigned to."""
    node = loops.counter(b, ast.Subscript, ast.AugAssign)
    return node.target if isinstance(node, ast.AugAssign) else node


def _written_view(b: Builder, array: MemoryArray, parts: Sequence[Value]) -> MemoryArray | values.Scalar:
    """The view, or the offset of the one element."""
    used = sum(part not in (NONE, views.ELLIPSIS) for part in parts)
    first, view = views.selected(b, array, views.spelt_out(array, parts, used))
    return view or b.reusable(first)


@statements.store_item.register(AnyArray)
def _store_item(b: Builder, container: Value, index: Value, value: Value) -> Any:
    parts = _index_parts(b, container, index)
    if not elements.is_array(container) or _names_one_element(b, container, parts):
        return NotImplemented
    array = assignments.writable(b, container)
    if any(map(selections.is_advanced, parts)):
        assignments.store_selected(b, array, parts, value, _target(b))
    elif isinstance(view := _written_view(b, array, parts), MemoryArray):
        assignments.assign(b, view, value, _target(b))
    else:
        arrays.store(b, array, view, value)
    return None


@statements.update_item.register(AnyArray)
def _update_item(
    b: Builder, kind: type[ast.operator], container: Value, index: Value, operand: Callable[[], Value]
) -> Any:
    parts, node = _index_parts(b, container, index), _target(b)
    if not elements.is_array(container) or _names_one_element(b, container, parts):
        return NotImplemented
    array = assignments.writable(b, container)
    if any(map(selections.is_advanced, parts)):
        assignments.update_selected(b, kind, array, parts, operand, node)
    elif isinstance(view := _written_view(b, array, parts), MemoryArray):
        assignments.in_place(b, kind, view, operand(), node)
    else:
        arrays.store(b, array, view, arithmetic.binary(b, kind, arrays.read(b, array, view), operand()))
    return None


@statements.in_place.register(AnyArray)
def _in_place(b: Builder, kind: type[ast.operator], old: Value, operand: Value) -> Any:
    if not elements.is_array(old):
        return NotImplemented
    return assignments.in_place(b, kind, old, operand, operators.counter(b))
