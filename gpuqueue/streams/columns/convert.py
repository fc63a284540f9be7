"""A user's column, of whatever library, as the array that its parameter takes."""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.batch import Column, RaggedColumn, is_cupy, to_host
from gpuqueue.core.casts import as_array, cast_array, cast_scalar
from gpuqueue.core.errors import InputError
from gpuqueue.core.types import Parameter, Role
from gpuqueue.streams.columns.values import Nulls, check_takes_text, first_refused, library_of, range_array


def as_sliceable(values: Any, name: str) -> Any:
    """`values` as a NumPy, CuPy or Arrow array, a range, a list or a tuple."""
    if isinstance(values, range | list | tuple) or (
        library_of(values) == "pyarrow" and hasattr(values, "slice")
    ):
        return values
    if isinstance(values, np.ndarray) or is_cupy(values):
        array = values
    elif hasattr(values, "isna") and getattr(values, "ndim", None) == 1:
        return _from_pandas(values)
    elif hasattr(values, "__arrow_c_stream__"):
        import pyarrow as pa

        try:
            return pa.chunked_array(values)
        except pa.ArrowException as error:
            raise InputError(f"column {name!r} cannot be read ({error}); cast it to a plain type") from None
    else:
        array = as_array(values, f"column {name!r}")
    if array.ndim == 0:
        raise InputError(
            f"column {name!r} is {reprlib.repr(values)}, not an array, list or range; "
            "give one of those, or put a value that all items share in `constants`"
        )
    return array


def _from_pandas(series: Any) -> Any:
    if not isinstance(series.dtype, np.dtype):
        import pyarrow as pa

        with suppress(pa.ArrowException):  # Arrow has no type for a sparse column, or for mixed categories
            return pa.array(series)
    array = series.to_numpy()
    if array.dtype.kind != "O":
        return array
    # pandas spells a missing object as None, NA or NaN. Among numbers, NaN is a value.
    missing = np.asarray(series.isna())
    if any(isinstance(value, int | float | np.number) for value in array[~missing][:1]):
        missing = missing & np.array([not isinstance(value, float) for value in array])
    return np.where(missing, None, array)


def to_column(values: Any, parameter: Parameter, name: str, first_row: int) -> tuple[Column, Nulls]:
    """The column for `parameter`, and where it is null if it is anywhere. A null's own value is zero."""
    what = f"column {name!r}"
    convert = _ragged if parameter.role is Role.RAGGED else _scalars
    column, nulls = convert(values, parameter.dtype, what, first_row)
    return column, nulls if nulls is not None and nulls.any() else None


def _scalars(values: Any, dtype: np.dtype[Any], what: str, first_row: int) -> tuple[Column, Nulls]:
    nulls = None
    if isinstance(values, range):
        return _from_range(values, dtype, what, first_row), None
    if library_of(values) == "pyarrow":
        from gpuqueue.streams.columns.arrow import unpack_scalars

        values, nulls = unpack_scalars(values, what)
    elif isinstance(values, np.ndarray) and type(values) is not np.ndarray:
        values, nulls = _unmask(values)
    elif isinstance(values, list | tuple) and type(np.ma.masked) in set(map(type, values)):
        values = [None if value is np.ma.masked else value for value in values]  # NumPy would make it NaN
    array = as_array(values, what)
    if array.ndim != 1:
        raise InputError(
            f"{what} has the shape {array.shape}, but its parameter takes one number an item; "
            "give a one-dimensional column, or annotate the parameter as Ragged"
        )
    if array.dtype.kind == "O":
        missing = np.fromiter(map(_is_null, array), np.bool_, len(array))
        array = np.where(missing, 0, array)
        nulls = missing if nulls is None else nulls | missing
    return cast_array(array, dtype, what, first_row), nulls


def _unmask(array: NDArray[Any]) -> tuple[NDArray[Any], Nulls]:
    if array.dtype.names or not np.ma.is_masked(array):
        return np.asarray(array), None
    return np.asarray(np.ma.filled(array, 0)), np.ma.getmaskarray(array).copy()


def _from_range(values: range, dtype: np.dtype[Any], what: str, first_row: int) -> Column:
    if not values:
        return np.empty(0, dtype)
    if dtype.kind in "iu":
        cast_scalar(values[0], dtype, f"row {first_row} of {what}")
        cast_scalar(values[-1], dtype, f"row {first_row + len(values) - 1} of {what}")
        return values
    return cast_array(range_array(values), dtype, what, first_row)


def _ragged(values: Any, dtype: np.dtype[Any], what: str, first_row: int) -> tuple[Column, Nulls]:
    nulls: Nulls
    if library_of(values) == "pyarrow":
        from gpuqueue.streams.columns.arrow import unpack_rows

        flat, offsets, nulls = unpack_rows(values, dtype, what)
    elif getattr(values, "ndim", 1) == 2:
        rows, masked = (values, None) if is_cupy(values) else _unmask(values)
        flat, offsets = rows.reshape(-1), np.arange(len(rows) + 1, dtype=np.int64) * rows.shape[1]
        nulls = None if masked is None else np.asarray(masked.any(axis=1))
    else:
        rows = values.tolist() if hasattr(values, "ndim") and values.ndim == 1 else values
        flat, offsets, nulls = _join_rows(rows, dtype, what, first_row)
    try:
        return RaggedColumn(cast_array(flat, dtype, what), offsets), nulls
    except InputError:
        at = first_refused(flat, lambda part: cast_array(part, dtype, what))
        row = first_row + int(np.searchsorted(offsets, at, "right")) - 1
        cast_scalar(flat[at], dtype, f"a value in row {row} of {what}")
        raise


def _join_rows(
    rows: Sequence[Any], dtype: np.dtype[Any], what: str, first_row: int
) -> tuple[NDArray[Any], NDArray[np.int64], Nulls]:
    nulls = np.zeros(len(rows), np.bool_)
    parts: list[Any] = []
    for at, row in enumerate(rows):
        if isinstance(row, str | bytes):
            check_takes_text(dtype, what)
        if isinstance(row, str):
            row = row.encode(errors="surrogatepass")
        if _is_null_row(row):
            nulls[at], row = True, b""
        elif not isinstance(row, bytes | bytearray | list | tuple | range) and getattr(row, "ndim", 0) != 1:
            raise InputError(
                f"{what} holds {reprlib.repr(row)} in row {first_row + at}, but its parameter is Ragged; "
                "give a list, a one-dimensional array, a string or bytes for each item"
            )
        parts.append(to_host(row))
    offsets = np.cumsum([0, *map(len, parts)], dtype=np.int64)
    parts = [part for part in parts if len(part)]
    if not parts:
        return np.empty(0, dtype), offsets, nulls
    if all(isinstance(part, bytes | bytearray) for part in parts):
        return np.frombuffer(b"".join(parts), np.uint8), offsets, nulls
    if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):
        return np.concatenate(parts), offsets, nulls
    flat = as_array(list(itertools.chain.from_iterable(parts)), what)
    if flat.ndim != 1:
        raise InputError(f"{what} holds lists of lists, but a Ragged row is flat; flatten each row")
    return flat, offsets, nulls


def _is_null(value: Any) -> bool:
    return (
        value is None or value is np.ma.masked or type(value).__name__ == "NAType"
    )  # pandas is not imported


def _is_null_row(row: Any) -> bool:
    if isinstance(row, list | tuple):
        return any(map(_is_null, row))
    return _is_null(row) or (isinstance(row, np.ndarray) and np.ma.is_masked(row))
