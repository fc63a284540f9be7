"""Casts between types, and Python objects as values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuqueue.core.limits import MAX_TABLE_VALUES, MAX_TUPLE_VALUES
from gpuqueue.units.signature import is_named_tuple, number_type
from gpuqueue.units.stand_ins import stand_in
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import (
    MemoryArray,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.expressions import (
    TRUE,
    Operation,
    Table,
    negation,
    op,
)
from gpuqueue.units.translate.ir.number_types import (
    BOOL,
    FLOAT,
    INT,
    Type,
    pointer_to,
    type_of,
)
from gpuqueue.units.translate.source.classes import overridden_operator

OVERFLOW = "OverflowError: the integer does not fit in 64 bits"
EXACT_IN_FLOAT = 2**53
_BUILT_IN = (int, float, complex, tuple, list, bytes, np.ndarray)


@ByKind
def from_python(b: Builder, thing: Any) -> Value:
    kind = type(thing)
    derived = kind not in _BUILT_IN and isinstance(thing, _BUILT_IN) and not is_named_tuple(kind)
    if derived and (name := overridden_operator(kind)):
        raise RefusalError(
            f"a unit cannot honour the {name} of {kind.__name__}; use a NamedTuple or a dataclass"
        )
    if isinstance(thing, np.generic) and number_type(thing.dtype) is None:
        raise RefusalError(f"a unit cannot use a {thing.dtype}; use an integer, np.float32 or np.float64")
    if isinstance(thing, complex | np.complexfloating):
        return Complex.of_constant(thing)
    if isinstance(thing, np.generic):
        return values.constant(thing)
    if isinstance(thing, int | float):
        wide = isinstance(thing, int) and not INT.lowest <= thing <= INT.highest
        return Static(thing) if wide else values.constant(thing)
    if isinstance(thing, np.ndarray):
        return _from_array(b, thing)
    if isinstance(thing, tuple | list | bytes):
        if len(thing) > MAX_TUPLE_VALUES:
            raise RefusalError(f"{len(thing):,} values are over {MAX_TUPLE_VALUES:,}; pass them as an Array")
        if isinstance(thing, list):
            b.environment.watch_contents(thing)
        b.spend(max(len(thing) // 4, any(isinstance(item, tuple | list) for item in thing)))
        sites = frozenset([values.OUTSIDE_SITE] if isinstance(thing, list) else [])
        named = type(thing) if is_named_tuple(type(thing)) else None
        return Tuple(tuple(from_python(b, item) for item in thing), named, sites)
    return Static(stand_in(thing))


def _from_array(b: Builder, array: np.ndarray[Any, Any]) -> Value:
    dtype = array.dtype.newbyteorder("=")
    if number_type(dtype) is None or isinstance(array, np.ma.MaskedArray):
        raise RefusalError(f"a unit cannot read this array of {array.dtype}; use a plain array of numbers")
    if array.size > MAX_TABLE_VALUES:
        raise RefusalError(f"{array.size:,} values are over {MAX_TABLE_VALUES:,}; pass them as an Array")
    b.environment.watch_contents(array)
    if array.ndim == 0:
        return from_python(b, array[()])
    if id(array) not in b.arrays:
        b.arrays[id(array)] = table(b, type_of(dtype), np.ravel(array).tolist(), array.shape)
    return b.arrays[id(array)]


def table(b: Builder, element: Type, numbers: Sequence[Any], shape: Sequence[int]) -> MemoryArray:
    if element.kind == "c":
        numbers = [part for number in numbers for part in (number.real, number.imag)]
    pointer = expression(pointer_to(element, writable=False), Table(element.part.storage, tuple(numbers)))
    return MemoryArray(element, pointer, tuple(map(values.constant, shape)))


def fold(b: Builder, function: Callable[..., Any], operands: Sequence[Value]) -> Value | None:
    """What Python itself makes of constant operands. None if one is not constant, or Python raises."""
    numbers = []
    for operand in operands:
        if isinstance(operand, Static) and values.is_wide(operand):
            numbers.append(operand.object)
        elif isinstance(operand, Scalar | Complex) and operand.constant is not None:
            numbers.append(operand.constant)
        else:
            return None
    try:
        with np.errstate(all="ignore"):
            result = from_python(b, function(*numbers))
    except (ArithmeticError, ValueError, TypeError, RefusalError):
        return None
    literal = all(operand.literal for operand in operands if isinstance(operand, Scalar))
    if isinstance(result, Scalar):
        return result._replace(literal=literal)
    # Only the text may spell a number past 64 bits, as in 2**64 - 1. A variable that gets there overflows.
    return None if values.is_wide(result) and not literal else result


def beside(value: Value, other: Value) -> Scalar:
    """`value` as a number. An integer past 64 bits takes the type of `other`, if that holds it."""
    if isinstance(value, Static) and values.is_wide(value) and isinstance(other, Scalar):
        if other.type.kind == "f" and abs(value.object) < 2**1023:
            return values.constant(float(value.object))
        if other.type.storage == "u64" and 0 <= value.object <= other.type.highest:
            return values.constant(np.uint64(value.object))
    return values.number(value)


@ByKind
def truth(b: Builder, value: Value) -> Scalar:
    if isinstance(value, Tuple):
        return values.constant(bool(value.items))
    if isinstance(value, Static) and isinstance(value.object, str | int | None):
        return values.constant(bool(value.object))
    if isinstance(value, MemoryArray):
        raise RefusalError("an array is neither true nor false; test its len(...)")
    value = values.number(value)
    if value.constant is not None:
        return values.constant(bool(value.constant))
    if value.type.kind == "b":
        return value._replace(type=BOOL)
    return expression(BOOL, op("!=", value.code, 0))


def require_within(b: Builder, value: Scalar, low: int, high: int, cause: str) -> Scalar:
    """Fails the item unless the integer is from `low` to `high`."""
    too_low, too_high = value.bounds.low < low, value.bounds.high > high
    if not (too_low or too_high):
        return value
    if value.bounds.high < low or value.bounds.low > high:
        b.fail_if(TRUE, cause)
        return values.constant(value.type.python(max(low, value.type.lowest)))._replace(literal=False)
    value = b.reusable(value)
    if too_low and too_high:
        b.fail_if(op("outside", value.code, low, high), cause)
    else:
        b.fail_if(op("<", value.code, low) if too_low else op(">", value.code, high), cause)
    return values.with_bounds(value, value.bounds.clip(low, high))


def convert(b: Builder, value: Scalar, to: Type, wrap: bool = False) -> Scalar:
    """An integer that `to` cannot hold wraps if `wrap` or fastmath say so, and else fails the item."""
    if value.type.storage == to.storage:
        constant = None if value.constant is None else to.python(value.constant)
        return value._replace(type=to, constant=constant, array_sites=frozenset())
    if to.kind == "b":
        return convert(b, truth(b, value), to)
    if to.kind == "f":
        if isinstance(folded := fold(b, to.python, [value]), Scalar):
            return folded
        if b.fastmath and value.type.kind == "f":
            return expression(to, Operation("fast_cast", to.storage, (value.code,)))
        large = max(-value.bounds.low, value.bounds.high) > EXACT_IN_FLOAT
        if value.type == INT and to.bits == 32 and large and not b.fastmath:
            value = convert(b, value, FLOAT)  # NumPy rounds a Python int twice
        return expression(to, value.code)
    if value.type.kind == "f":
        return _truncate(b, value, to)
    if not (wrap or b.fastmath):
        value = require_within(b, value, to.lowest, to.highest, _out_of_bounds(to))
    known = value.bounds if value.bounds.fits(to) else None
    if value.constant is not None:
        wrapped = (int(value.constant) - to.lowest) % (1 << to.bits) + to.lowest
        known = bounds.Bounds(wrapped, wrapped)
    return expression(to, value.code, known)


@ByKind
def to_complex(b: Builder, value: Value, to: Type) -> Complex:
    """Any number, as one of the complex type `to`."""
    zero = values.constant(0.0)
    real, imag = value.leaves() if isinstance(value, Complex) else (beside(value, zero), zero)
    return Complex(convert(b, real, to.part), convert(b, imag, to.part))


def _truncate(b: Builder, value: Scalar, to: Type) -> Scalar:
    if not b.fastmath:
        value = b.reusable(value)
        # An i64's limits are exact in any float. The number just below another type's needs a float64.
        x = value.code if to.storage == "i64" else value.code_as("f64")
        above = op(">=", x, to.lowest) if to.storage == "i64" else op(">", x, to.lowest - 1)
        b.fail_if(op("is_nan", value.code), "ValueError: cannot convert float NaN to integer")
        if b.guards:  # a handler may catch this one, but not the next
            b.fail_if(op("is_inf", value.code), "OverflowError: cannot convert float infinity to integer")
        b.fail_if(negation(op("and", above, op("<", x, to.highest + 1))), _out_of_bounds(to))
    return expression(to, value.code)


@ByKind
def hand_over(b: Builder, value: Value, to: Type, what: str) -> Scalar:
    """As `store_as`, for a value that leaves the item. That is rare, so even fastmath checks its range."""
    if isinstance(value, Scalar) and value.type.is_whole and to.kind in "iu":
        value = require_within(b, value, to.lowest, to.highest, _out_of_bounds(to))
    return store_as(b, value, to, what)


def _out_of_bounds(type: Type) -> str:
    return OVERFLOW if type.weak else f"OverflowError: the number is out of bounds for {type.dtype}"


@ByKind
def store_as(b: Builder, value: Value, to: Type, what: str, wrap: bool = False) -> Scalar:
    """The value for a place whose type is fixed. No fraction is dropped in silence."""
    scalar = beside(value, values.outline(to, bounds.of_type(to)))
    if (to.is_whole and scalar.type.kind == "f") or (to.kind == "b" and scalar.type.kind != "b"):
        cast = "bool" if to.kind == "b" else "int"
        raise RefusalError(f"{what} holds {to}, but this is {scalar.type}; convert it with {cast}(...)")
    return convert(b, scalar, to, wrap)
