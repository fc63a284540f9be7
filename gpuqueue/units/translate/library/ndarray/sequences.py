"""Makes an array of a tuple, a list or a range, and joins arrays end to end."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence

from gpuqueue.units.translate.builder import mixed, splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.values import MemoryArray, RefusalError, Scalar, Tuple, Value
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import FALSE, TRUE, all_of, any_of, negation, op
from gpuqueue.units.translate.ir.number_types import FLOAT64, Type, promote
from gpuqueue.units.translate.library import arrays, iterables
from gpuqueue.units.translate.library.ndarray import empty_lists, loops
from gpuqueue.units.translate.library.ndarray.loops import Places, Shape

_UNEVEN = "ValueError: the rows of an array must have one shape"
# NumPy has an answer in these cases. The messages name no exception, so that no `try` catches them.
_NARROWER = "this list's numbers make a narrower array than they may for other items; give a dtype"
_NO_ROWS = "an empty list of arrays has no shape to give an array; test its length first"


def as_array(b: Builder, sequence: Value, element: Type | None = None) -> Value:
    """It takes no step. Where the types of the items leave the array's open, it is one of several."""
    source = iterables.lazy(b, sequence)
    count = source.count()
    if count.constant is None or (source.range and count.constant > loops.MOST_WITHOUT_STEPS):
        return _of_any_length(b, source, count, element)
    shape, items = _flattened(b, sequence)
    return _of_items(b, shape, items, element)


def _flattened(b: Builder, value: Value) -> tuple[tuple[int, ...], list[Value]]:
    """Down to numbers and arrays."""
    if all(
        arrays.is_number(part) or isinstance(part, arrays.ArrayValue) for part in mixed.alternatives(value)
    ):
        return (), [value]
    items = iterables.spread(b, value)
    if any(isinstance(item, arrays.ArrayValue) for item in items):
        return (len(items),), [
            item if isinstance(item, arrays.ArrayValue) else as_array(b, item) for item in items
        ]
    rows = [_flattened(b, item) for item in items]
    if len({shape for shape, _ in rows}) > 1:
        raise RefusalError("np.array needs rows of one length; use np.zeros")
    return (len(rows), *(rows[0][0] if rows else ())), [item for _, found in rows for item in found]


def _types(value: Value) -> set[Type]:
    return {
        (part.element if isinstance(part, arrays.ArrayValue) else arrays.type_of_number(part)).strong
        for part in mixed.alternatives(value)
    }


def _of_items(b: Builder, outer: tuple[int, ...], items: list[Value], element: Type | None) -> Value:
    possible = {element} if element else _types(items[0]) if items else {FLOAT64}
    for item in () if element else items:
        possible = set(itertools.starmap(promote, itertools.product(possible, _types(item))))
    for place, item in enumerate(items):
        if isinstance(item, Mixed) and (
            len(possible) > 1 or not all(map(arrays.is_number, mixed.alternatives(item)))
        ):
            return splits.each(
                b,
                lambda one, at=place: _of_items(b, outer, [*items[:at], one, *items[at + 1 :]], element),
                item,
            )
    (element,), sizes = possible, tuple(map(values.constant, outer))
    if items and isinstance(items[0], arrays.ArrayValue):
        return _of_rows(b, sizes, [arrays.whole(b, item) for item in items], element)
    numbers = [b.keep_all(arrays.assigned_as(b, item, element)) for item in items]
    array = arrays.zeros(b, Tuple(sizes), element, zeroed=False)
    for place, number in enumerate(numbers):
        arrays.write(b, array, values.constant(place), number)
    return array


def _of_rows(b: Builder, outer: Shape, rows: Sequence[MemoryArray], element: Type) -> MemoryArray:
    inner = rows[0].shape
    for row in rows:
        if len(row.shape) != len(inner):
            raise RefusalError("np.array needs rows with one number of dimensions; use np.zeros")
        inner = tuple(arrays.require_same(b, *pair, _UNEVEN) for pair in zip(row.shape, inner, strict=True))
    array = arrays.zeros(b, Tuple((*outer, *inner)), element, zeroed=False)
    for first, row in zip(loops.every_place(b, outer), rows, strict=True):
        loops.repeat(b, inner, functools.partial(_copy_element, b, array, first, row))
    return array


def _copy_element(b: Builder, array: MemoryArray, first: Places, row: MemoryArray, places: Places) -> None:
    number = arrays.as_element(b, arrays.read(b, row, arrays.offset(b, row, places)), array.element)
    arrays.write(b, array, arrays.offset(b, array, (*first, *places)), number)


def _of_any_length(b: Builder, source: values.Lazy, count: Scalar, element: Type | None) -> Value:
    with b.nested():
        outer, items = _flattened(b, source.at(count._replace(constant=None)))
    if not outer and isinstance(items[0], arrays.ArrayValue):
        return _of_any_number_of_rows(b, source, count, element)
    if not all(arrays.is_number(part) for item in items for part in mixed.alternatives(item)):
        raise RefusalError("np.array cannot tell the shape of these rows; fill the rows of np.empty")
    is_inferred = element is None
    types = {element} if element else set().union(*map(_types, items))
    element = functools.reduce(promote, types)
    # The array has the widest type, so the list must really hold numbers that promote to it.
    is_sure = len(types) == 1 or any(_types(item) == {element} for item in items)
    seen = {} if is_sure else {type: b.var("bool", "seen") for type in sorted(types, key=str)}
    for flag in seen.values():
        b.emit(ir.Assign(flag, FALSE))

    def note(number: Value) -> None:
        b.emit(ir.Assign(seen[arrays.type_of_number(number).strong], TRUE))

    array = arrays.zeros(b, Tuple((count, *map(values.constant, outer))), element, zeroed=False)

    def copy(places: Places) -> None:
        first = b.keep(arrays.offset(b, array, places))
        for at, item in enumerate(_flattened(b, source.at(*places))[1]):
            if seen:
                splits.each(b, note, item)
            number = arrays.assigned_as(b, item, array.element)
            arrays.write(b, array, values.offset_sum(first, values.constant(at)), number)

    loops.repeat(b, (count,), copy)
    if seen:
        pairs = itertools.combinations_with_replacement(seen, 2)
        is_widest = any_of(*(all_of(seen[x], seen[y]) for x, y in pairs if promote(x, y) == element))
        b.fail_if(all_of(op("!=", count.code, 0), negation(is_widest)), _NARROWER)
    return empty_lists.marked(array, bool(outer) or (is_inferred and element != FLOAT64))


def _of_any_number_of_rows(b: Builder, source: values.Lazy, count: Scalar, element: Type | None) -> Value:
    b.fail_if(op("==", count.code, 0), _NO_ROWS)
    first = arrays.whole(b, source.at(iterables.ZERO))
    inner = tuple(map(b.keep, first.shape))
    array = arrays.zeros(b, Tuple((count, *inner)), element or first.element.strong, zeroed=False)

    def copy(places: Places) -> None:
        row = arrays.whole(b, source.at(*places))
        for pair in zip(row.shape, inner, strict=True):
            arrays.require_same(b, *pair, _UNEVEN)
        loops.repeat(b, inner, functools.partial(_copy_element, b, array, places, row))

    loops.repeat(b, (count,), copy)
    return array


def concatenated(b: Builder, parts: Sequence[MemoryArray], axis: int) -> MemoryArray:
    cause = "ValueError: all the input array dimensions except for the concatenation axis must match"
    shape = list(parts[0].shape)
    for part in parts[1:]:
        if len(part.shape) != len(shape):
            raise RefusalError("the arrays to join must have one number of dimensions; reshape them")
        for at, size in enumerate(part.shape):
            joined = values.offset_sum(shape[at], size) if at == axis else None
            shape[at] = joined or arrays.require_same(b, size, shape[at], cause)
    element = functools.reduce(promote, (part.element.strong for part in parts))
    array, first = arrays.zeros(b, Tuple(tuple(shape)), element, zeroed=False), iterables.ZERO
    for part in parts:
        pointer = b.keep(arrays.moved(array, values.offset_product(first, array.strides[axis])))
        window = dataclasses.replace(array, pointer=pointer)
        loops.repeat(b, part.shape, functools.partial(_copy_element, b, window, (), part))
        first = b.keep(values.offset_sum(first, part.shape[axis]))
    return dataclasses.replace(array, order=values.AxisOrder.UNKNOWN) if _is_permuted(parts) else array


def _is_permuted(parts: Sequence[MemoryArray]) -> bool:
    return any(part.order is not values.AxisOrder.C for part in parts)
