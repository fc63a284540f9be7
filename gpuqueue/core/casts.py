"""Casts that never lose a value in silence.

A float may be rounded to a narrower float, since the parameter's type asks for that. So may a decimal that
is a fraction, or too large for 64 bits. Every other value arrives exactly, or is refused.
"""

from __future__ import annotations

import math
import numbers
import reprlib
from contextlib import suppress
from decimal import Decimal
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuqueue.core.batch import is_cupy, to_host
from gpuqueue.core.complex_parts import part_dtype
from gpuqueue.core.errors import InputError
from gpuqueue.core.nulls import holds_null
from gpuqueue.core.types import AnyArray

_NUMBER_KINDS = "biuf"
_MOST_DIGITS = 400  # more than any float64 has


def cast_scalar(value: Any, dtype: DTypeLike, what: str) -> np.generic:
    """`value` as a NumPy scalar of `dtype`. `what` names it in errors, as in "constant 'mu'"."""
    dtype = np.dtype(dtype)
    if (type(value) is int and dtype.kind in "iu") or (type(value) is float and dtype == np.float64):
        with suppress(OverflowError):  # the usual case, which NumPy checks several times faster
            return cast("np.dtype[Any]", dtype).type(value)
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise InputError(f"{what} is masked, so it has no value; give a number")
    if (isinstance(value, np.ndarray) or is_cupy(value)) and value.ndim == 0:
        value = to_host(value)[()]
    elif getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic):  # as xarray's mean() gives
        value = np.asarray(value)[()]
    if problem := _problem(value, dtype):
        raise InputError(f"{what} is {_shown(value)}, which {problem}")
    return dtype.type(_plain(value, dtype))


def widest(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Of floats and complex numbers, the type with 64 bits in each part. Any other type is its own."""
    return np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype


def parse_number(text: str, dtype: np.dtype[Any]) -> bool | complex | Decimal | str:
    """What `text` spells, for `cast_scalar` to check against `dtype`. What is no number stays text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if dtype.kind == "c" and text.rstrip(")").lower().endswith("j"):
        with suppress(ValueError):
            return complex(text)
    try:
        number = Decimal(text)
    except ArithmeticError:
        return text
    if "_" in text:  # Python would read 2026_01 as a number
        return text
    # Programs print a float with the fewest digits that tell it, so 1e12 is a float and not a whole number.
    if dtype.kind not in "fc" or not number.is_finite() or math.isinf(rounded := float(number)):
        return number
    return rounded if "e" in text.lower() or ("." in text and rounded == number) else number


def cast_array(values: Any, dtype: DTypeLike, what: str, first_row: int = 0) -> AnyArray:
    """`values` as a C-contiguous, aligned, native array of `dtype`, copied only if it is not one already.

    A CuPy array stays on its GPU. Errors count rows from `first_row`.
    """
    dtype = np.dtype(dtype)
    if hasattr(values, "__dask_graph__"):
        values = values.compute()  # NumPy would compute it too, and drop its nulls
    if not isinstance(values, np.ndarray) and holds_null(values):
        raise InputError(f"{what} holds a null, which is not a number; fill it in, with NaN if that is meant")
    array = as_array(values, what)
    if array.dtype != dtype:
        array = _convert(array, dtype, what, first_row)
    if is_cupy(array):
        usable = array.flags.c_contiguous and array.data.ptr % dtype.alignment == 0
        return array if usable else array.copy(order="C")
    if not (array.flags.c_contiguous and array.flags.aligned):
        array = array.copy(order="C")
    if dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        return np.asarray(array.view(np.uint8) != 0)  # NumPy takes any other byte for True; C++ does not
    return array


def as_array(values: Any, what: str) -> AnyArray:
    """`values` as a NumPy or CuPy array of whatever dtype keeps every value."""
    if type(values) is np.ndarray or is_cupy(values):
        return values
    if isinstance(values, np.ndarray) and np.ma.is_masked(values):
        raise InputError(
            f"{what} has masked values, which cannot be used here; fill them with .filled(VALUE)"
        )
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is not an array of numbers with rows of equal length: {error}") from None
    # NumPy makes text of numbers that stand beside text, and rounds large integers beside floats.
    if not isinstance(values, np.ndarray) and (
        array.dtype.kind in "SU" or (array.dtype.kind == "f" and (np.abs(array) >= np.float64(2**53)).any())
    ):
        return np.asarray(values, object)
    return array


def _convert(array: AnyArray, dtype: np.dtype[Any], what: str, first_row: int) -> AnyArray:
    if array.size == 0 and not is_cupy(array):
        return np.empty(array.shape, dtype)
    if array.dtype.kind == "O":
        return _convert_objects(array, dtype, what, first_row)
    if array.dtype.kind in "SUT":
        raise _refusal(array, _first_non_number(array, 0), dtype, what, first_row)
    if dtype.kind == "c" and array.dtype.kind in _NUMBER_KINDS + "c":
        for part in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
            _convert(part, part_dtype(dtype), what, first_row)  # refuses what would be lost
        return array.astype(dtype, order="C")
    if array.dtype.kind not in _NUMBER_KINDS or dtype.kind not in _NUMBER_KINDS:
        raise InputError(
            f"{what} has the type {array.dtype}, which cannot be read as {dtype}; convert it first"
        )
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C")
        lost = _lost(array, converted)
    if lost is not None and lost.any():
        raise _refusal(array, int(lost.argmax()), dtype, what, first_row)
    return converted


def _lost(array: AnyArray, converted: AnyArray) -> AnyArray | None:
    """Where `converted` does not stand for `array`. None if the types alone rule that out."""
    source, target = array.dtype, converted.dtype
    if source.kind == "b":
        return None
    if target.kind == "b":
        return (array != 0) & (array != 1)
    if source.kind == "f" and target.kind == "f":
        return np.isinf(converted) & np.isfinite(array) if target.itemsize < source.itemsize else None
    if source.kind == "f":
        return ~_within(array, target) | (np.trunc(array) != array)
    if target.kind == "f":
        if source.itemsize < target.itemsize:
            return None
        return ~_within(converted, source) | (converted.astype(source) != array)
    if np.can_cast(source, target):
        return None
    have, want = np.iinfo(source), np.iinfo(target)
    return (array < source.type(max(have.min, want.min))) | (array > source.type(min(have.max, want.max)))


def _within(floats: AnyArray, integers: np.dtype[Any]) -> AnyArray:
    # Both bounds are powers of two, and so exact as floats; the largest integer is not.
    bounds = np.iinfo(integers)
    return (floats >= np.float64(bounds.min)) & (floats < np.float64(bounds.max + 1))


def _convert_objects(array: NDArray[Any], dtype: np.dtype[Any], what: str, first_row: int) -> NDArray[Any]:
    for at, value in enumerate(array.flat):
        if isinstance(value, str | bytes):
            raise _refusal(array, _first_non_number(array, at), dtype, what, first_row)
        if _problem(value, dtype):
            raise _refusal(array, at, dtype, what, first_row)
    return np.array([_plain(value, dtype) for value in array.flat], dtype).reshape(array.shape)


def _first_non_number(texts: NDArray[Any], default: int) -> int:
    """The text most likely to be why the column is not of numbers."""
    for at, text in enumerate(texts.flat):
        try:
            float(text)
        except (ValueError, TypeError, OverflowError):
            return at
    return default


def _plain(value: Any, dtype: np.dtype[Any]) -> Any:
    return {"f": float, "c": complex}.get(dtype.kind, int)(value)


def _problem(value: Any, dtype: np.dtype[Any]) -> str | None:
    """Why `dtype` cannot hold `value`, with the remedy, as the end of a sentence."""
    if isinstance(value, str | bytes):
        return f"is text, not a number; give numbers that {dtype} can hold"
    if dtype.kind == "c":
        parts = (value.real, value.imag) if isinstance(value, complex | np.complexfloating) else (value,)
        return next(filter(None, (_problem(part, part_dtype(dtype)) for part in parts)), None)
    if isinstance(value, np.timedelta64) or not isinstance(value, numbers.Real | np.bool_ | Decimal):
        return f"is not a real number; give one that {dtype} can hold"
    if isinstance(value, Decimal) and (value.is_snan() or (value and value.adjusted() > _MOST_DIGITS)):
        return f"{dtype} cannot hold; give a smaller number"  # int() would spell out every digit
    if dtype.kind == "f":
        return _float_problem(value, dtype)
    return _whole_problem(value, dtype)


def _whole_problem(value: Any, dtype: np.dtype[Any]) -> str | None:
    try:
        whole = int(value)
    except (ValueError, OverflowError):
        whole = None
    if dtype.kind == "b":
        return (
            None if whole in (0, 1) and whole == value else "is not a truth value; give True, False, 0 or 1"
        )
    if whole is None or whole != value:
        return f"is not a whole number, as {dtype} needs; round it, or annotate the parameter as float"
    bounds = np.iinfo(dtype)
    if not bounds.min <= whole <= bounds.max:
        return f"is outside the range of {dtype} ({bounds.min:,} to {bounds.max:,}); use a type that holds it"
    return None


def _float_problem(value: Any, dtype: np.dtype[Any]) -> str | None:
    too_large = f"is too large for {dtype}; scale it, or use a wider type"
    if type(value) is float and dtype.itemsize == 8:
        return None
    try:
        with np.errstate(over="ignore"):
            rounded = float(dtype.type(float(value)))
    except OverflowError:
        return too_large
    if math.isinf(rounded) and value not in (math.inf, -math.inf):
        return too_large
    if _must_be_exact(value) and int(rounded) != int(value):
        return f"{dtype} cannot hold exactly; convert it to a float to round it, or use an integer parameter"
    return None


def _must_be_exact(value: Any) -> bool:
    if isinstance(value, Decimal):
        return value.is_finite() and -(2**64) < value < 2**64 and value == int(value)
    return isinstance(value, numbers.Integral)


def _refusal(array: AnyArray, at: int, dtype: np.dtype[Any], what: str, first_row: int) -> InputError:
    index = tuple(map(int, np.unravel_index(at, array.shape)))
    value = to_host(array[index])[()] if is_cupy(array) else array[index]
    place = f" in row {first_row + index[0]}" if index else ""
    return InputError(f"{what} holds {_shown(value)}{place}, which {_problem(value, dtype)}")


def _shown(value: Any) -> str:
    if isinstance(value, np.str_ | np.bytes_):
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length():,} bits"
    return str(value) if isinstance(value, np.number | Decimal) else reprlib.repr(value)
