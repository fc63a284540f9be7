"""Indexing by masks and by arrays of integers, which copies.

It takes a step for each element of its masks or, if it has none, for each that it selects.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import truth
from gpuqueue.units.translate.builder.values import (
    AxisOrder,
    MemoryArray,
    RefusalError,
    Scalar,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import op
from gpuqueue.units.translate.ir.number_types import INT, Type
from gpuqueue.units.translate.library import arrays
from gpuqueue.units.translate.library.arrays import NONE, Slice
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import elements, loops, views
from gpuqueue.units.translate.library.ndarray.elements import Elements
from gpuqueue.units.translate.library.ndarray.loops import Places, Shape

_WRONG_MASK = "IndexError: boolean index did not match indexed array"
_WRONG_INDICES = "IndexError: shape mismatch: indexing arrays could not be broadcast together"


class Selection(NamedTuple):
    """Some elements of an array, in a shape of their own."""

    array: MemoryArray
    shape: Shape
    offset: Callable[[Places], Scalar]
    steps: Scalar


def is_advanced(part: Value) -> bool:
    return not (isinstance(part, Slice | values.Static) or arrays.is_scalar_index(part))


def whole_mask(b: Builder, array: MemoryArray, parts: Sequence[Value]) -> Elements | None:
    """The index, if it is one mask over all axes."""
    if len(parts) > 1 or not elements.is_array(parts[0]):
        return None
    mask = elements.of(b, parts[0])
    if mask.element.kind != "b" or len(mask.shape) != len(array.shape):
        return None
    _require_fit(b, mask, array.shape)
    return mask


def _require_fit(b: Builder, mask: Elements, sizes: Shape) -> None:
    for own, size in zip(mask.shape, sizes, strict=False):
        arrays.require_same(b, own, size, _WRONG_MASK)


def compressed(
    b: Builder,
    mask: Elements,
    sources: Sequence[tuple[Type, Callable[[Places], Value]]],
    counted: bool = False,
) -> list[MemoryArray]:
    """For each source, its elements at the places where the mask is true."""
    room = b.keep(mask.size)
    made = [arrays.zeros(b, room, element, zeroed=False) for element, _ in sources]
    count = values.number(loops.changing(b, ZERO))._replace(bounds=Bounds(0, max(room.bounds.high, 1)))

    def take(places: Places) -> None:
        for array, (_, source) in zip(made, sources, strict=True):
            arrays.write(b, array, count, source(places))
        loops.change(b, count, values.offset_sum(count, ONE))

    def test(places: Places) -> None:
        loops.when(b, truth(b, mask.at(places)), lambda: take(places))

    loops.repeat(b, mask.shape, test, counted)
    within = op("larger", op("smaller", count.code, room.code), 0)  # which shows the passes its bounds
    length = b.keep(expression(INT, within, Bounds(0, room.bounds.high)))
    return [dataclasses.replace(array, shape=(length,)) for array in made]


def nonzero(b: Builder, mask: Elements) -> list[MemoryArray]:
    def place_on(axis: int, places: Places) -> Value:
        return places[axis]

    return compressed(b, mask, [(INT.strong, functools.partial(place_on, n)) for n in range(len(mask.shape))])


def select(b: Builder, array: MemoryArray, given: Sequence[Value]) -> Selection:
    parts = [elements.in_memory(b, part) if is_advanced(part) else part for part in given]
    masks = [part for part in parts if isinstance(part, MemoryArray) and part.element.kind == "b"]
    used = sum(part not in (NONE, views.ELLIPSIS) for part in parts) + sum(len(m.shape) - 1 for m in masks)
    # Integers count as arrays here. The axis of the arrays comes first, unless they stand side by side.
    marks = "".join(" " if isinstance(part, Slice | values.Static) else "x" for part in parts)
    plain: list[Value] = []
    indices: dict[int, Value] = {}  # by the axis of the view that the plain parts give
    for part in views.spelt_out(array, parts, used):
        if isinstance(part, Slice | values.Static):
            plain.append(part)
            continue
        found: Sequence[Value] = [part]
        if isinstance(part, MemoryArray) and part.element.kind == "b":
            _require_fit(b, elements.of(b, part), array.shape[len(plain) - plain.count(NONE) :])
            found = nonzero(b, elements.of(b, part))
        for index in found:
            indices[len(plain)] = index
            plain.append(views.EVERYTHING)
    view = views.selected(b, array, plain)[1]
    assert view is not None
    checked = {axis: _places(b, index, view.shape[axis]) for axis, index in indices.items()}
    common = elements.broadcast_shape(b, [part.shape for part in checked.values()], _WRONG_INDICES)
    checked = {axis: elements.stretched(b, part, common) for axis, part in checked.items()}
    others = tuple(size for axis, size in enumerate(view.shape) if axis not in indices)
    first = 0 if " " in marks.strip() else min(indices)
    shape = (*others[:first], *common, *others[first:])

    def offset(places: Places) -> Scalar:
        among, rest = (
            places[first : first + len(common)],
            iter((*places[:first], *places[first + len(common) :])),
        )
        chosen = [
            values.number(checked[axis].at(among))._replace(
                type=INT, bounds=Bounds(0, max(size.bounds.high, 1))
            )
            if axis in checked
            else next(rest)
            for axis, size in enumerate(view.shape)
        ]
        return arrays.offset(b, view, chosen)

    sizes = [arrays.product(mask.shape) for mask in masks] or [arrays.product(shape)]
    return Selection(view, shape, offset, functools.reduce(values.offset_sum, sizes))


def _places(b: Builder, index: Value, size: Scalar) -> Elements:
    if not isinstance(index, MemoryArray):
        return elements.of(b, arrays.position(b, index, size))
    if not index.element.is_whole:
        raise RefusalError(f"an index must hold integers or bools, not {index.element}; use .astype(int)")
    return elements.combined(b, lambda at: arrays.position(b, at, size), [index], None)


def gathered(b: Builder, selection: Selection) -> MemoryArray:
    array = dataclasses.replace(selection.array, element=selection.array.element.strong)
    found = Elements(
        array.element,
        selection.shape,
        lambda places: arrays.read(b, array, selection.offset(places)),
        order=AxisOrder.UNKNOWN,
    )
    return elements.copied(b, found, None)


def read(b: Builder, array: MemoryArray, parts: Sequence[Value]) -> MemoryArray:
    node = loops.counter(b, ast.Subscript)
    if mask := whole_mask(b, array, parts):
        source = elements.of(b, array)
        return compressed(b, mask, [(source.element, source.at)], loops.takes_steps(b, node, mask.size))[0]
    selection = select(b, array, parts)
    result = gathered(b, selection)
    loops.charge(b, node, selection.steps)
    return result


def index_parts(index: Value) -> tuple[Value, ...]:
    """A list is one index, where a tuple is several."""
    if isinstance(index, Tuple) and values.TUPLE_SITE in index.sites:
        values.ListFormError.raise_for(index)
        raise RefusalError("this index may be a list or a tuple; convert it with list(...) or tuple(...)")
    return index.items if isinstance(index, Tuple) and not values.is_list(index) else (index,)
