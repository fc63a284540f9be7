"""Gives a column its one type, where what the unit returns has several."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuqueue.units.program import TOO_LARGE_FOR_COLUMN
from gpuqueue.units.translate.builder import branches, mixed, outlines, splits, values
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import convert, hand_over, to_complex
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Tuple, Value
from gpuqueue.units.translate.ir.expressions import all_of, op
from gpuqueue.units.translate.ir.number_types import FLOAT, FLOAT32, FLOAT64, INT, UINT64, Type, promote
from gpuqueue.units.translate.syntax.inline import RETURNED_NONE

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def is_number(value: Value) -> bool:
    return all(isinstance(part, Scalar) for part in mixed.alternatives(value))


def each_result(b: Builder, conform: Callable[[Value], Value], value: Mixed) -> Value:
    """No column holds None, so an item that returns it fails."""

    def rule(part: Value) -> Value:
        if part == Static(None):
            branches.fail(b, RETURNED_NONE)
            raise UnreachableError
        return conform(part)

    return splits.each(b, rule, value, strict=True)


def as_its_variable(b: Builder, value: Value) -> Value:
    """A returned variable's column has the type to which all its values promote, if that loses nothing.

    That dtype is released, and is part of a checkpoint's identity.
    """
    source = getattr(value, "variable", None)
    if source is None or not isinstance(source.outline, Mixed):
        return value
    type = _promoted(source.outline.numbers)
    numbers = [values.number(part) for part in mixed.alternatives(value)]
    stays_int = type == FLOAT and all(number.type == INT for number in numbers)
    if stays_int or not all(mixed.holds(type, number) for number in numbers):
        return value
    return splits.each(b, lambda number: convert(b, number, type), mixed.exact_wide(value) or value)


def settled(b: Builder, value: Value) -> Value:
    if isinstance(value, Tuple):
        return outlines.with_parts(value, (settled(b, item) for item in value.items))
    if not isinstance(value, Mixed):
        return value
    if not value.only_numbers:
        parts = mixed.alternatives(value)
        if all(isinstance(part, Scalar | Complex) for part in parts):
            common = _promoted(parts)
            return splits.each(b, lambda part: to_complex(b, part, common), value)
        raise RefusalError(f"this gives {value.describe()}, but all items must have the same columns")
    return in_column(b, value, _column_type(value.numbers), "the column")


def in_column(b: Builder, value: Value, type: Type, what: str) -> Scalar:
    """A float that would become an infinity fails the item, as an integer that does not fit does."""
    for condition, (number,) in splits.cases(b, [value]) if type == FLOAT32 else ():
        if isinstance(number, Scalar) and number.type == FLOAT and _may_be_too_large(number):
            lost = op("is_inf", number.code_as("f32")), op("is_finite", number.code)
            b.fail_if(all_of(condition, *lost), TOO_LARGE_FOR_COLUMN)
    return hand_over(b, value, type, what)


def _may_be_too_large(number: Scalar) -> bool:
    return number.constant is None or _LARGEST_FLOAT32 < abs(float(number.constant)) < np.inf


def _promoted(numbers: list[Any]) -> Type:
    return functools.reduce(promote, (number.type for number in numbers))


def _column_type(numbers: list[Scalar]) -> Type:
    """NumPy's promotion, or a wider type where that would not hold every answer to rounding."""
    type = _promoted(numbers)
    if all(number.type.is_whole for number in numbers):
        fitting = (wide for wide in (type, INT, UINT64) if all(mixed.holds(wide, x) for x in numbers))
        return next((wide for wide in fitting if wide.is_whole), type if type.is_whole else INT)
    too_large = any(number.constant is not None and _may_be_too_large(number) for number in numbers)
    return FLOAT64 if too_large else type
