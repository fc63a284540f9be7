"""Other shapes for the same elements: slices, rows, transposes and reshapes. A view writes through."""

from __future__ import annotations

import ast
import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from gpuqueue.core.limits import MAX_ARRAY_RANK
from gpuqueue.units.translate.builder import integers, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert, require_within
from gpuqueue.units.translate.builder.values import (
    AxisOrder,
    MemoryArray,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    describe,
    expression,
    offset_product,
    offset_sum,
)
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, Expression, all_of, any_of, is_op, op
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import arithmetic, arrays, iterables
from gpuqueue.units.translate.library.arrays import NONE, Slice
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import elements, empty_lists
from gpuqueue.units.translate.library.ndarray.loops import Shape

EVERYTHING, ELLIPSIS = Slice(NONE, NONE, NONE), Static(...)
_BAD_RESHAPE = "ValueError: cannot reshape the array into this shape"
_VIEW_OR_COPY = (
    "NumPy may give a view or a copy here, as the array happens to lie in memory; "
    "use .flatten() or .copy().reshape(...)"
)


def with_axes(array: MemoryArray, axes: Sequence[tuple[Scalar, Scalar]], **changes: object) -> MemoryArray:
    """`axes` holds a length and a stride for each."""
    if not 1 <= len(axes) <= MAX_ARRAY_RANK:
        raise RefusalError(f"an array has 1 to {MAX_ARRAY_RANK} dimensions, not {len(axes)}")
    shape, strides = zip(*axes, strict=True)
    view = dataclasses.replace(array, shape=shape, strides=strides, **changes)  # type: ignore[arg-type]
    view = empty_lists.marked(view, False)
    order = AxisOrder.C if len(axes) == 1 and view.order is AxisOrder.PERMUTED else view.order
    if view.contiguous or _is_packed(view):
        return dataclasses.replace(view, strides=(), contiguous=True, order=order)
    return dataclasses.replace(view, order=order)


def _is_packed(array: MemoryArray) -> bool:
    packed = dataclasses.replace(array, strides=()).strides
    return all(
        size.constant == 1 or arrays.is_same(stride, wanted)
        for size, stride, wanted in zip(array.shape, array.strides, packed, strict=True)
    )


def spelt_out(array: MemoryArray, parts: Sequence[Value], used: int) -> list[Value]:
    """An index that takes up `used` axes, with a slice for each of the others."""
    if used > len(array.shape):
        raise RefusalError(f"{describe(array)} takes at most {len(array.shape)} indices, not {used}")
    dots = [place for place, part in enumerate(parts) if part == ELLIPSIS]
    if len(dots) > 1:
        raise RefusalError("an index can have only one ellipsis")
    at = dots[0] if dots else len(parts)
    return [*parts[:at], *[EVERYTHING] * (len(array.shape) - used), *parts[at + 1 :]]


def selected(b: Builder, array: MemoryArray, parts: Sequence[Value]) -> tuple[Scalar, MemoryArray | None]:
    """The offset of what integers, slices and None select, and the view unless that is one element."""
    first, axes, contiguous = ZERO, [], array.contiguous
    remaining = zip(array.shape, array.strides, strict=True)
    has_axis = False
    for part in parts:
        if part == NONE:
            axes.append((ONE, ZERO))
            continue
        size, stride = next(remaining)
        contiguous &= part == EVERYTHING or not has_axis
        if isinstance(part, Slice):
            start, count, step = _range_of(b, part, size)
            axes.append((count, b.keep(offset_product(stride, step))))
            contiguous &= step.constant == 1
            has_axis = True
        else:
            start = arrays.position(b, part, size)
        first = offset_sum(first, offset_product(start, stride))
    if not axes:
        return first, None
    return first, with_axes(array, axes, pointer=b.keep(arrays.moved(array, first)), contiguous=contiguous)


def _range_of(b: Builder, part: Slice, size: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The first place, the count and the step."""
    lower, upper, given = (
        None if limit == NONE else b.reusable(convert(b, integers.index(b, limit, "a slice's bound"), INT))
        for limit in (part.lower, part.upper, part.step)
    )
    size, step = b.reusable(size), given or ONE
    if step.bounds.holds(0):
        b.fail_if(op("==", step.code, 0), "ValueError: slice step cannot be zero")
    if all(limit is None or limit.constant is not None for limit in (lower, upper, size)) and step.constant:
        found = range(size.constant)[lower and lower.constant : upper and upper.constant : step.constant]
        return values.constant(found.start if found else 0), values.constant(len(found)), _clamped(b, step)
    if step.constant == 1:
        return *_plain_range(b, part, lower, upper, size), ONE
    step = _clamped(b, step)
    falls = Constant("bool", step.constant < 0) if step.constant is not None else op("<", step.code, 0)

    def either(falling: Expression, rising: Expression) -> Expression:
        return (
            (falling if falls.value else rising)
            if isinstance(falls, Constant)
            else op("choose", falls, falling, rising)
        )

    def bound(limit: Scalar | None, falling: Expression, rising: Expression) -> Scalar:
        if limit is not None:
            counted = op("choose", op("<", limit.code, 0), op("add", limit.code, length), limit.code)
            falling = op("larger", op("smaller", counted, last), -1)
            rising = op("slice_bound", limit.code, length)
        return b.keep(expression(INT, either(falling, rising), Bounds(-1, size.bounds.high)))

    length, zero = size.code_as("i64"), Constant("i64")
    last = op("-", length, 1)
    start, stop = bound(lower, last, zero), bound(upper, Constant("i64", -1), length)
    count = iterables.range_of(b, start, stop, step if step.constant != 0 else ONE).count()
    within = Bounds(0, min(count.bounds.high, size.bounds.high))
    return start, b.keep(expression(INT, op("smaller", count.code, size.code), within)), step


def _clamped(b: Builder, step: Scalar) -> Scalar:
    """A step past every array's length selects the same, and its stride cannot overflow."""
    most = values.LONGEST_ARRAY
    known = Bounds(max(-most, min(step.bounds.low, most)), max(-most, min(step.bounds.high, most)))
    if known[:2] == step.bounds[:2]:
        return step
    return b.keep(expression(INT, op("larger", op("smaller", step.code, most), -most), known))


def _plain_range(
    b: Builder, part: Slice, lower: Scalar | None, upper: Scalar | None, size: Scalar
) -> tuple[Scalar, Scalar]:
    within = Bounds(0, size.bounds.high)

    def bound(limit: Scalar) -> Scalar:
        if limit.bounds.low >= 0 and limit.bounds.shifted(-1).is_below(size.bounds):
            return limit
        return b.keep(expression(INT, op("slice_bound", limit.code, size.code), within))

    start, stop = bound(lower or ZERO), size if upper is None else bound(upper)
    if start.constant == 0 and upper is None:
        return start, size
    width = _width(part) if lower and upper else None
    if start is lower and stop is upper and width is not None:
        return start, values.constant(max(width, 0))
    known = Bounds(max(stop.bounds.low - start.bounds.high, 0), max(stop.bounds.high - start.bounds.low, 0))
    front, back = (lower or ZERO).constant, 0 if upper is None else upper.constant
    if (
        size.bounds.equals
        and front is not None
        and back is not None
        and front >= 0
        and (back < 0 or not upper)
    ):
        known = known.named((size.bounds.equals, "less", front - back))  # so u[2:] is as long as u[:-2]
    # The least of the two says nothing new, but shows the passes that no slice is longer than its array.
    code = op("smaller", op("larger", op("-", stop.code_as("i64"), start.code), 0), size.code)
    if width is not None and 0 <= width < known.high:  # cutting a window at the array's ends only shortens it
        code, known = op("smaller", code, width), known.clip(0, width)
    return start, b.keep(expression(INT, code, known))


def _width(part: Slice) -> int | None:
    """The constant in a[i : i + 3]."""
    if integers.needs_split(part.lower) or integers.needs_split(part.upper):
        return None
    lower, upper = (values.whole_number(limit, "a slice's bound").code for limit in (part.lower, part.upper))
    if is_op(upper, "+") and upper.operands[0] == lower and isinstance(width := upper.operands[1], Constant):
        return int(width.value)
    return None


def axis_number(axis: Value, rank: int) -> int:
    given = values.whole_number(axis, "an axis")
    if given.type.kind == "b":
        raise RefusalError(f"an axis must be an integer, not {given.type}; write 0 or 1")
    number = given.constant
    if number is None or not -rank <= number < rank:
        raise RefusalError(f"the axis of a {rank}-D array must be a constant from {-rank} to {rank - 1}")
    return int(number) % rank


def axis_numbers(axes: Value, rank: int) -> list[int]:
    """Of one axis, a tuple of them, or None for all."""
    if axes == NONE:
        return list(range(rank))
    found = [axis_number(axis, rank) for axis in (axes.items if isinstance(axes, Tuple) else [axes])]
    if len(set(found)) < len(found):
        raise RefusalError("an axis is given twice")
    return found


def permuted(array: MemoryArray, axes: Sequence[int]) -> MemoryArray:
    if sorted(axes) != list(range(len(array.shape))):
        raise RefusalError(f"the axes of {describe(array)} must each be given once")
    if list(axes) == sorted(axes):
        return array
    order = max(array.order, AxisOrder.PERMUTED)
    pairs = [(array.shape[axis], array.strides[axis]) for axis in axes]
    return with_axes(array, pairs, contiguous=False, order=order)


def reshaped(b: Builder, value: Value, sizes: Sequence[Value], packed: bool = False) -> MemoryArray:
    """A view where NumPy gives one, and otherwise a copy. If `packed`, a view may have no gaps."""
    is_fresh = isinstance(value, elements.Elements)
    array = value if isinstance(value, MemoryArray) else elements.in_memory(b, value)
    array = dataclasses.replace(array, element=array.element.strong)
    shape = _new_shape(b, array, sizes)
    can_differ = array.writable and not is_fresh  # only a write can tell a view from a copy
    if can_differ and array.order is AxisOrder.UNKNOWN:
        raise RefusalError(_VIEW_OR_COPY)
    if array.contiguous:
        return _refolded(array, shape, ONE)
    if can_differ and all(part.constant is not None for part in (*array.shape, *array.strides, *shape)):
        return _as_numpy_does(b, array, shape, packed)
    if can_differ and len(shape) > 1 and len(array.shape) > 1:
        raise RefusalError(_VIEW_OR_COPY)
    if len(array.shape) == 1 and not (packed and can_differ):
        return _refolded(array, shape, array.strides[0])
    return _flat_view_or_copy(b, array, shape, packed) if can_differ else _copy(b, array, shape)


def flattened(b: Builder, array: MemoryArray) -> MemoryArray:
    """For reading at once, where it does not matter whether it is a view."""
    if len(array.shape) == 1:
        return array
    shape = (b.keep(arrays.product(array.shape)),)
    return _refolded(array, shape, ONE) if array.contiguous else _copy(b, array, shape)


def _new_shape(b: Builder, array: MemoryArray, sizes: Sequence[Value]) -> Shape:
    given = [b.keep(convert(b, integers.length(b, size), INT)) for size in sizes]
    total = b.keep(arrays.product(array.shape))
    free = [place for place, size in enumerate(given) if size.bounds.high < 0]
    if len(free) > 1 or not given:
        raise RefusalError("a new shape needs some lengths, of which only one may be -1")
    if len(given) == 1 and free:
        return (total,)
    known = ONE
    for place, size in enumerate(given):
        if place not in free:
            given[place] = size = require_within(b, size, 0, values.LONGEST_ARRAY, _BAD_RESHAPE)
            if known.bounds.high * size.bounds.high > values.LONGEST_ARRAY:
                is_huge = op(">", op("*", known.code_as("f64"), size.code_as("f64")), values.LONGEST_ARRAY)
                b.fail_if(is_huge, _BAD_RESHAPE)
            known = b.keep(offset_product(known, size))
    for place in free:
        known = require_within(b, known, 1, values.LONGEST_ARRAY, _BAD_RESHAPE)
        given[place] = b.keep(
            arithmetic.scalar(b, ast.FloorDiv, total, known if known.constant != 0 else ONE)
        )
    arrays.require_same(b, arrays.product(given), total, _BAD_RESHAPE)
    return tuple(given)


def _refolded(array: MemoryArray, shape: Shape, stride: Scalar) -> MemoryArray:
    """Of elements that lie `stride` apart, in C order."""
    packed = dataclasses.replace(array, shape=shape, strides=()).strides
    axes = [(size, offset_product(each, stride)) for size, each in zip(shape, packed, strict=True)]
    return with_axes(array, axes, contiguous=stride.constant == 1, order=AxisOrder.C)


def _copy(b: Builder, array: MemoryArray, shape: Shape) -> MemoryArray:
    return _refolded(elements.copied(b, elements.of(b, array), None), shape, ONE)


def _as_numpy_does(b: Builder, array: MemoryArray, shape: Shape, packed: bool) -> MemoryArray:
    old, strides, new = ([part.constant for part in parts] for parts in (array.shape, array.strides, shape))
    if math.prod(old) != math.prod(new):  # the item has failed
        return _refolded(array, shape, ONE)
    reach = sum(size * abs(stride) for size, stride in zip(old, strides, strict=True))
    room = np.empty(2 * reach + 1, np.int8)
    model = np.lib.stride_tricks.as_strided(room[reach:], old, strides)
    result = model.ravel() if packed else model.reshape(new)
    if not np.may_share_memory(room, result):
        return _copy(b, array, shape)
    return with_axes(array, list(zip(shape, map(values.constant, result.strides), strict=True)))


def _flat_view_or_copy(b: Builder, array: MemoryArray, shape: Shape, packed: bool) -> MemoryArray:
    """It is a view if the elements turn out to be evenly spaced."""

    def joined(inner: tuple[Scalar, Scalar], outer: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        (count, stride), (rows, gap) = inner, outer
        is_single = op("==", count.code, 1)
        tests.append(
            any_of(is_single, op("==", rows.code, 1), op("==", offset_product(count, stride).code, gap.code))
        )
        code = op("choose", is_single, gap.code, stride.code)
        return offset_product(count, rows), b.keep(
            expression(INT, code, bounds.join(gap.bounds, stride.bounds))
        )

    tests: list[Expression] = []
    count, stride = functools.reduce(joined, list(zip(array.shape, array.strides, strict=True))[::-1])
    if packed:
        tests.append(any_of(op("==", stride.code, 1), op("==", count.code, 1)))
    pointer, pace = b.var(array.pointer.storage, "memory"), b.var("i64", "stride")
    with b.nested() as copying:
        copy = _copy(b, array, shape)
        b.set(pointer, copy.pointer)
        b.set(pace, ONE)
    viewing: list[ir.Statement] = [
        ir.Assign(pointer, array.pointer.code),
        ir.Assign(pace, stride.code_as("i64")),
    ]
    b.emit(ir.If(all_of(*tests), viewing, copying))
    either = dataclasses.replace(
        array, pointer=expression(array.pointer.type, pointer), origins=array.origins | copy.origins
    )
    return _refolded(
        either, shape, ONE if packed else expression(INT, pace, bounds.join(stride.bounds, ONE.bounds))
    )
