"""NumPy's functions that rearrange an array's axes. Most give a view, and none takes a step."""

from __future__ import annotations

import ast
import dataclasses

from gpuqueue.units.translate.builder import integers, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.values import MemoryArray, RefusalError, Tuple, Value
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import arithmetic, arrays, comparisons, iterables
from gpuqueue.units.translate.library.arrays import NONE, Slice
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import elements, making, sequences, views
from gpuqueue.units.translate.library.ndarray.views import EVERYTHING

MINUS_ONE = values.constant(-1)
_BACKWARDS = Slice(NONE, NONE, MINUS_ONE)


def _view(b: Builder, array: MemoryArray, parts: list[Value]) -> MemoryArray:
    view = views.selected(b, array, views.spelt_out(array, parts, sum(part != NONE for part in parts)))[1]
    assert view is not None
    return view


def _spread(given: tuple[Value, ...]) -> tuple[Value, ...]:
    """A method takes its lengths or axes one by one, or as a tuple."""
    return given[0].items if len(given) == 1 and isinstance(given[0], Tuple) else given


def each_at_least(rank: int, b: Builder, a: Value, /, *others: Value) -> Value:
    found = tuple(at_least(rank, b, part) for part in (a, *others))
    return Tuple(found) if others else found[0]


def at_least(rank: int, b: Builder, a: Value, /) -> MemoryArray:
    array = elements.in_memory(b, Tuple((a,)) if arrays.is_number(a) else a)
    return _view(b, array, [NONE] * (rank - len(array.shape)))


def transpose(b: Builder, a: Value, /, *given: Value, axes: Value = NONE) -> Value:
    if arrays.is_number(a):
        return a
    array, chosen = elements.in_memory(b, a), _spread(given or (axes,))
    rank = len(array.shape)
    return views.permuted(
        array, range(rank)[::-1] if chosen == (NONE,) else views.axis_numbers(Tuple(chosen), rank)
    )


def swapaxes(b: Builder, a: Value, axis1: Value, axis2: Value) -> Value:
    array = elements.in_memory(b, a)
    first, second = (views.axis_number(axis, len(array.shape)) for axis in (axis1, axis2))
    return views.permuted(array, [{first: second, second: first}.get(n, n) for n in range(len(array.shape))])


def moveaxis(b: Builder, a: Value, source: Value, destination: Value) -> Value:
    array = elements.in_memory(b, a)
    axes = list(range(len(array.shape)))
    old, new = (views.axis_number(axis, len(axes)) for axis in (source, destination))
    axes.insert(new, axes.pop(old))
    return views.permuted(array, axes)


def flip(b: Builder, m: Value, axis: Value = NONE) -> Value:
    array = elements.in_memory(b, m)
    axes = views.axis_numbers(axis, len(array.shape))
    return _view(b, array, [_BACKWARDS if n in axes else EVERYTHING for n in range(len(array.shape))])


def expand_dims(b: Builder, a: Value, axis: Value) -> Value:
    if arrays.is_number(a):
        views.axis_number(axis, 1)
        return at_least(1, b, a)
    array = elements.in_memory(b, a)
    return _view(b, array, [*[EVERYTHING] * views.axis_number(axis, len(array.shape) + 1), NONE])


def squeeze(b: Builder, a: Value, axis: Value = NONE) -> Value:
    array = elements.in_memory(b, a)
    if axis == NONE and any(size.constant is None for size in array.shape):
        raise RefusalError("which axes have length 1 is not known before the item runs; give axis=")
    ones = [n for n, size in enumerate(array.shape) if size.constant == 1]
    axes = ones if axis == NONE else views.axis_numbers(axis, len(array.shape))
    for n in axes:
        arrays.require_same(
            b, array.shape[n], ONE, "ValueError: cannot squeeze an axis whose length is not 1"
        )
    first, view = views.selected(
        b, array, [ZERO if n in axes else EVERYTHING for n in range(len(array.shape))]
    )
    return view or making.as_array(b, arrays.read(b, array, first))


def diagonal(b: Builder, a: Value, offset: Value = ZERO) -> Value:
    array = elements.in_memory(b, a)
    if len(array.shape) != 2:
        raise RefusalError(f"a diagonal needs a matrix, not {values.describe(a)}")
    by = b.keep(convert(b, integers.index(b, offset, "a diagonal's offset"), INT))
    skipped = (
        comparisons.extreme(b, "max", (side, ZERO)) for side in (arithmetic.unary(b, ast.USub, by), by)
    )
    corner = _view(b, array, [Slice(first, NONE, NONE) for first in skipped])
    length = b.keep(comparisons.extreme(b, "min", corner.shape))
    view = views.with_axes(corner, [(length, b.keep(values.offset_sum(*corner.strides)))], contiguous=False)
    return dataclasses.replace(view, element=view.element.strong, locked=True)


def reshape(b: Builder, a: Value, /, *given: Value, shape: Value = NONE) -> Value:
    return views.reshaped(b, at_least(1, b, a) if arrays.is_number(a) else a, _spread(given or (shape,)))


def ravel(b: Builder, a: Value) -> Value:
    return views.reshaped(b, at_least(1, b, a) if arrays.is_number(a) else a, [MINUS_ONE], packed=True)


def flatten(b: Builder, a: Value) -> Value:
    return ravel(
        b, elements.finished(b, making.copy_method(b, at_least(1, b, a) if arrays.is_number(a) else a))
    )


def contiguous(b: Builder, a: Value, dtype: Value = NONE) -> Value:
    """np.ascontiguousarray gives a view just where ravel does."""
    array = at_least(1, b, making.as_array(b, a, dtype))
    return (
        array
        if array.contiguous and array.order is values.AxisOrder.C
        else reshape(b, ravel(b, array), *array.shape)
    )


def part(name: str, b: Builder, array: MemoryArray) -> Value:
    """`.real` or `.imag`, which of a complex array are views."""
    if array.element.kind != "c":
        return array if name == "real" else making.zeros_like(b, array)
    floats = dataclasses.replace(array, element=array.element.part)
    two = values.constant(2)
    axes = [
        (size, values.offset_product(stride, two))
        for size, stride in zip(array.shape, array.strides, strict=True)
    ]
    return views.with_axes(
        floats, axes, pointer=arrays.moved(floats, ZERO if name == "real" else ONE), contiguous=False
    )


def concatenate(b: Builder, arrays: Value, /, axis: Value = ZERO) -> Value:
    given = iterables.spread(b, arrays)
    if not given:
        raise RefusalError("np.concatenate needs at least one array")
    if axis == NONE:
        given, axis = tuple(views.flattened(b, at_least(1, b, one)) for one in given), ZERO
    parts = [elements.in_memory(b, one) for one in given]
    return sequences.concatenated(b, parts, views.axis_number(axis, len(parts[0].shape)))
