"""The views in which several elements share memory. None can be written through."""

from __future__ import annotations

import ast
import dataclasses

from gpuqueue.core.limits import MAX_ARRAY_RANK
from gpuqueue.units.translate.builder import integers, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert, require_within
from gpuqueue.units.translate.builder.values import (
    MemoryArray,
    RefusalError,
    Scalar,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.expressions import all_of, op
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import arithmetic, arrays
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import elements, making, shapes, views


def _locked(array: MemoryArray, axes: list[tuple[Scalar, Scalar]]) -> MemoryArray:
    view = views.with_axes(array, axes, contiguous=False)
    order = values.AxisOrder.UNKNOWN if len(axes) > 1 else values.AxisOrder.C
    return dataclasses.replace(view, element=view.element.strong, locked=True, order=order)


def broadcast_to(b: Builder, array: Value, shape: Value) -> Value:
    if shape == Tuple(()) and arrays.is_number(array):
        return making.as_array(b, array)
    source, sizes = shapes.at_least(1, b, array), arrays.checked_shape(b, shape)
    added = len(sizes) - len(source.shape)
    if added < 0:
        raise RefusalError(f"{values.describe(array)} has more dimensions than this shape; index it first")
    axes = [(size, ZERO) for size in sizes[:added]]
    for own, stride, size in zip(source.shape, source.strides, sizes[added:], strict=True):
        if own.code != size.code and own.constant != 1:
            differs = all_of(op("!=", own.code, 1), op("!=", own.code, size.code))
            b.fail_if(differs, "ValueError: the array cannot be broadcast to this shape")
            code = op("choose", op("==", own.code, 1), ZERO.code_as(stride.storage), stride.code)
            stride = b.keep(expression(INT, code, bounds.join(stride.bounds, ZERO.bounds)))
        axes.append((size, ZERO if own.constant == 1 else stride))
    return _locked(source, axes)


def broadcast_arrays(b: Builder, *args: Value) -> Value:
    if all(map(arrays.is_number, args)):
        return Tuple(tuple(making.as_array(b, part) for part in args))
    shape = Tuple(elements.combined(b, lambda *_: ZERO, args, None).shape)
    return Tuple(tuple(broadcast_to(b, part, shape) for part in args))


def sliding_window_view(b: Builder, x: Value, window_shape: Value, axis: Value = NONE) -> Value:
    source = elements.in_memory(b, x)
    widths = window_shape.items if isinstance(window_shape, Tuple) else (window_shape,)
    numbers, axes = (
        views.axis_numbers(axis, len(source.shape)),
        list(zip(source.shape, source.strides, strict=True)),
    )
    if len(widths) != len(numbers) or len(axes) + len(widths) > MAX_ARRAY_RANK:
        raise RefusalError("a window needs one length for each axis, and its view at most four dimensions")
    cause = "ValueError: the window's length must be from 0 to the array's"
    for number, given in zip(numbers, widths, strict=True):
        size, stride = axes[number]
        width = convert(b, integers.index(b, given, "a window's length"), INT)
        width = b.keep(require_within(b, width, 0, size.bounds.high, cause))
        left = require_within(b, arithmetic.scalar(b, ast.Sub, size, width), 0, INT.highest, cause)
        axes[number] = b.keep(values.offset_sum(left, ONE)), stride
        axes.append((width, stride))
    return _locked(source, axes)
