"""NumPy's ways to make a working array: filled with one number, copied, or evenly spaced."""

from __future__ import annotations

import ast
import dataclasses
import functools

import numpy as np

from gpuqueue.units.translate.builder import integers, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert, require_within
from gpuqueue.units.translate.builder.values import (
    MemoryArray,
    RefusalError,
    Static,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir.expressions import op
from gpuqueue.units.translate.ir.number_types import FLOAT, INT, Type, promote, type_of
from gpuqueue.units.translate.library import arithmetic, arrays, comparisons, iterables, math_calls
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.item_calls import named_type
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import (
    assignments,
    elements,
    loops,
    operators,
    reductions,
    sequences,
)
from gpuqueue.units.translate.library.ndarray.elements import Elements
from gpuqueue.units.translate.library.ndarray.loops import Places

TRUE, C_ORDER = values.constant(True), Static("C")
_FIFTY = values.constant(50)


def chosen_type(dtype: Value, otherwise: Type) -> Type:
    return (otherwise if dtype == NONE else named_type(dtype)).strong


def _laid_out(array: MemoryArray, order: Value, like: values.AxisOrder = values.AxisOrder.C) -> MemoryArray:
    is_plain = order == C_ORDER or (order in (Static("K"), Static("A")) and like is values.AxisOrder.C)
    return (
        array
        if is_plain or len(array.shape) == 1
        else dataclasses.replace(array, order=values.AxisOrder.UNKNOWN)
    )


def zeros(b: Builder, shape: Value, dtype: Value = NONE, order: Value = C_ORDER) -> Value:
    return _laid_out(arrays.zeros(b, shape, chosen_type(dtype, FLOAT)), order)


def empty(b: Builder, shape: Value, dtype: Value = NONE, order: Value = C_ORDER) -> Value:
    """Zeroed, so that no answer depends on an earlier item. The prelude writes its arrays before use."""
    return _laid_out(
        arrays.zeros(b, shape, chosen_type(dtype, FLOAT), zeroed=not loops.is_in_prelude(b)), order
    )


def ones(b: Builder, shape: Value, dtype: Value = NONE, order: Value = C_ORDER) -> Value:
    return full(b, shape, values.constant(1.0), dtype, order)


def full(b: Builder, shape: Value, fill_value: Value, dtype: Value = NONE, order: Value = C_ORDER) -> Value:
    filling = elements.of(b, fill_value)
    array = arrays.zeros(b, shape, chosen_type(dtype, filling.element), zeroed=False)
    if filling.shape or array.element.kind == "c":
        assignments.assign(b, array, fill_value, None)
    else:
        arrays.fill(b, array, values.number(arrays.assigned_as(b, filling.at(()), array.element)))
    return _laid_out(array, order)


def full_like(b: Builder, a: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    model = elements.of(b, a)
    element = chosen_type(dtype, model.element)
    if not model.shape:
        return arrays.assigned_as(b, fill_value, element)
    array = full(b, Tuple(model.shape), fill_value, Static(element.dtype))
    assert isinstance(array, MemoryArray)
    return _laid_out(array, Static("K"), model.order)


def zeros_like(b: Builder, a: Value, dtype: Value = NONE) -> Value:
    return full_like(b, a, ZERO, dtype)


def ones_like(b: Builder, a: Value, dtype: Value = NONE) -> Value:
    return full_like(b, a, ONE, dtype)


def astype(b: Builder, a: Value, dtype: Value, *, copy: Value = TRUE) -> Value:
    """Also the other ways to copy, which give None for the dtype."""
    source = elements.of(b, a)
    element = chosen_type(dtype, source.element)
    if not source.shape:
        return arrays.as_element(b, source.at(()), element)
    if not reductions.flag(b, copy, "copy"):
        return as_array(b, a, dtype)
    if element != source.element:
        return elements.cast(b, source, element, loops.counter(b, ast.Call))
    return elements.ready(b, dataclasses.replace(source, node=loops.counter(b, ast.Call), source=None))


def copy_method(b: Builder, a: Value, order: Value = C_ORDER) -> Value:
    source = elements.of(b, a)
    if not source.shape:
        return a
    plain = dataclasses.replace(source, order=values.AxisOrder.C)
    return (
        astype(b, plain, NONE)
        if order == C_ORDER
        else _laid_out(elements.in_memory(b, astype(b, plain, NONE)), order, source.order)
    )


def array(
    b: Builder, object: Value, dtype: Value = NONE, *, copy: Value = TRUE, order: Value = NONE
) -> Value:
    copy = values.constant(False) if copy == NONE else copy
    if order not in (NONE, C_ORDER, Static("K")):
        raise RefusalError("a unit's np.array takes the orders 'C' and 'K'; leave order out")
    if elements.is_array(object) and order == C_ORDER:
        if not reductions.flag(b, copy, "copy"):
            raise RefusalError("whether this copies hangs on the array's layout; use np.ascontiguousarray")
        object = dataclasses.replace(elements.of(b, object), order=values.AxisOrder.C)
    if elements.is_array(object):
        return astype(b, object, dtype, copy=copy)
    return as_array(b, object, dtype)


def as_array(b: Builder, a: Value, dtype: Value = NONE) -> Value:
    """An array of that dtype is given back itself. This takes no step."""
    if arrays.is_number(a):
        return arrays.assigned_as(b, a, chosen_type(dtype, arrays.type_of_number(a)))
    if not elements.is_array(a):
        return sequences.as_array(b, a, None if dtype == NONE else named_type(dtype).strong)
    found = elements.in_memory(b, a)
    element = chosen_type(dtype, found.element)
    if element == found.element.strong:
        return dataclasses.replace(found, element=element)
    return elements.copied(b, elements.cast(b, elements.of(b, found), element), None)


def result_type(b: Builder, first: Value, /, *others: Value) -> Static:
    def example(value: Value) -> object:
        if isinstance(value, Static) and not values.is_wide(value):
            return named_type(value).dtype
        type = arrays.type_of_number(value) if arrays.is_number(value) else elements.of(b, value).element
        return type.python(0) if type.weak else type.dtype

    return Static(np.result_type(*map(example, (first, *others))))  # type: ignore[arg-type]


def arange(b: Builder, start: Value, /, stop: Value = NONE, step: Value = NONE, dtype: Value = NONE) -> Value:
    start, stop = (ZERO, start) if stop == NONE else (start, stop)
    first, last, pace = (b.keep(values.number(part)) for part in (start, stop, ONE if step == NONE else step))
    natural = functools.reduce(promote, (part.type.strong for part in (first, last, pace)), INT.strong)
    element = chosen_type(dtype, natural)
    if pace.constant is None or not pace.constant:
        b.fail_if(op("==", pace.code, 0), "ZeroDivisionError: division by zero")
    if natural.is_whole:
        count = iterables.range_of(b, first, last, ONE if pace.constant == 0 else pace).count()
    else:
        span = arithmetic.binary(b, ast.Div, arithmetic.binary(b, ast.Sub, last, first), pace)
        count = comparisons.extreme(b, "max", (_ceiling(b, values.number(span)), ZERO))
    origin = b.keep_all(arrays.assigned_as(b, first, element))
    second = arrays.as_element(b, arithmetic.binary(b, ast.Add, first, pace), element)
    gap = b.keep_all(arithmetic.binary(b, ast.Sub, second, origin))

    def at(places: Places) -> Value:
        moved = arithmetic.binary(b, ast.Mult, arrays.as_element(b, places[0], element), gap)
        return arithmetic.binary(b, ast.Add, origin, moved)

    return _spaced(b, element, count, at)


def _ceiling(b: Builder, span: values.Scalar) -> values.Scalar:
    if span.constant is not None and np.isfinite(span.constant) and abs(span.constant) < INT.highest:
        return values.constant(int(np.ceil(span.constant)))
    return math_calls.to_integer("ceil", b, span)


def _spaced(b: Builder, element: Type, count: Value, at: elements.ElementAt) -> Elements:
    return elements.ready(
        b, Elements(element, arrays.checked_shape(b, count), at, loops.counter(b, ast.Call))
    )


def linspace(
    b: Builder, start: Value, stop: Value, num: Value = _FIFTY, endpoint: Value = TRUE, *, dtype: Value = NONE
) -> Value:
    if not all(isinstance(end, values.Scalar) for end in (start, stop)):
        raise RefusalError(
            "np.linspace takes real numbers for its ends; use start + t[:, None] * (stop - start)"
        )
    work = type_of(result_type(b, start, stop, values.constant(1.0)).object)
    element, has_end = chosen_type(dtype, work), reductions.flag(b, endpoint, "endpoint")
    count = convert(b, integers.index(b, num, "the number of samples"), INT)
    count = b.keep(require_within(b, count, 0, INT.highest, "ValueError: the number of samples is negative"))
    first, last = (b.keep(convert(b, values.number(end), work)) for end in (start, stop))
    final = b.keep(arithmetic.scalar(b, ast.Sub, count, ONE))
    gaps = convert(b, comparisons.extreme(b, "max", (final if has_end else count, ONE)), work)
    step = b.keep(arithmetic.scalar(b, ast.Div, arithmetic.binary(b, ast.Sub, last, first), gaps))

    def at(places: Places) -> Value:
        moved = arithmetic.binary(b, ast.Mult, convert(b, places[0], work), step)
        found = arithmetic.binary(b, ast.Add, moved, first)
        if has_end:
            is_last = comparisons.compare(b, ast.Eq, places[0], comparisons.extreme(b, "max", (final, ONE)))
            found = operators.choice(b, is_last, last, found)
        return expression(work, op("floor", values.number(found).code)) if element.is_whole else found

    spaced = (
        _spaced(b, work, count, at) if element == work else Elements(work, arrays.checked_shape(b, count), at)
    )
    return elements.cast(b, spaced, element, loops.counter(b, ast.Call))
