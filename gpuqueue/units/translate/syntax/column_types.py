"""Gives a column its one type, where what the unit returns has several."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpuqueue.units.program import TOO_LARGE_FOR_COLUMN
from gpuqueue.units.translate.builder import branches, mixed, splits, values
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import hand_over, to_complex
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Value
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


def settled(b: Builder, columns: Iterable[tuple[str, Value]]) -> list[tuple[str, Value]]:
    promoted = b.knowledge.lasting.promoted_columns
    return [(name, _settled(b, value, promoted.get(name))) for name, value in columns]


def _holds_to_rounding(type: Type, numbers: list[Scalar]) -> bool:
    """A float64 is rounded to a float32 only in a column where some answers may be float32 themselves."""
    if type.is_whole:
        return all(mixed.holds(type, number) for number in numbers)
    too_large = any(number.constant is not None and _may_be_too_large(number) for number in numbers)
    wider = [number for number in numbers if number.type.kind == "f" and not mixed.holds(type, number)]
    return not wider or (not too_large and _promoted(numbers) == type)


def _settled(b: Builder, value: Value, promoted: Type | None) -> Value:
    if (
        promoted
        and is_number(value)
        and _holds_to_rounding(promoted, [*map(values.number, mixed.alternatives(value))])
    ):
        return in_column(b, value, promoted, "the column")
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
        fitting = (
            wide for wide in (type, INT, UINT64) if wide.is_whole and _holds_to_rounding(wide, numbers)
        )
        return next(fitting, UINT64 if type == UINT64 else INT)
    return type if _holds_to_rounding(type, numbers) else FLOAT64
