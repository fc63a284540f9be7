"""NumPy's ways to make a working array."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import store_as
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Tuple, Value
from gpuqueue.units.translate.ir.number_types import Type, promote
from gpuqueue.units.translate.library import arrays, iterables
from gpuqueue.units.translate.library.item_calls import PYTHON_FLOAT, named_type

_INFERRED = Static(None)


def _zeros(b: Builder, shape: Value, dtype: Value = PYTHON_FLOAT) -> Value:
    return arrays.zeros(b, shape, named_type(dtype).strong)


def _ones(b: Builder, shape: Value, dtype: Value = PYTHON_FLOAT) -> Value:
    return _full(b, shape, values.constant(True), dtype)


def _full(b: Builder, shape: Value, fill_value: Value, dtype: Value = _INFERRED) -> Value:
    element = _element_type([values.number(fill_value)], dtype)
    value = b.keep(store_as(b, fill_value, element, "this array"))
    array = arrays.zeros(b, shape, element)
    arrays.fill(b, array, value)
    return array


def _zeros_like(b: Builder, a: Value, dtype: Value = _INFERRED) -> Value:
    if not isinstance(a, arrays.ArrayValue):
        raise RefusalError(f"an array is needed here, not {values.describe(a)}; use np.zeros")
    element = a.element if dtype == _INFERRED else named_type(dtype)
    return arrays.zeros(b, Tuple(arrays.shape(b, a)), element.strong)


def _array(b: Builder, object: Value, dtype: Value = _INFERRED) -> Value:
    shape, numbers = _flattened(b, object)
    element = _element_type(numbers, dtype)
    numbers = [b.keep(store_as(b, number, element, "this array")) for number in numbers]
    array = arrays.zeros(b, Tuple(tuple(map(values.constant, shape))), element)
    for place, number in enumerate(numbers):
        arrays.store(b, array, values.constant(place), number)
    return array


def _flattened(b: Builder, value: Value) -> tuple[tuple[int, ...], list[Scalar]]:
    if isinstance(value, Scalar):
        return (), [value]
    rows = [_flattened(b, item) for item in iterables.spread(b, value)]
    if len({shape for shape, _ in rows}) != 1:
        raise RefusalError("np.array needs some numbers, in rows of one length; use np.zeros")
    return (len(rows), *rows[0][0]), [number for _, numbers in rows for number in numbers]


def _element_type(numbers: list[Scalar], dtype: Value) -> Type:
    if dtype == _INFERRED:
        return functools.reduce(promote, (number.type.strong for number in numbers))
    return named_type(dtype).strong


RULES: dict[Any, Callable[..., Value]] = {
    **dict.fromkeys((np.zeros, np.empty), _zeros),
    **dict.fromkeys((np.zeros_like, np.empty_like), _zeros_like),
    np.ones: _ones,
    np.full: _full,
    np.array: _array,
}
