"""Between Arrow's arrays and NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpuqueue.core.batch import to_host
from gpuqueue.core.complex_parts import PARTS, arrow_array, is_complex, numpy_array
from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.values import Nulls, check_takes_text, library_of, range_array

_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def is_text(kind: pa.DataType) -> bool:
    return kind in _TEXTS


def unpack_scalars(column: Any, what: str) -> tuple[NDArray[Any], Nulls]:
    """The values, with zero for a null, and where the nulls are."""
    column = decoded(column)
    kind = column.type
    if pa.types.is_decimal(kind) or pa.types.is_null(kind) or is_text(kind):
        values = np.array([0 if value is None else value for value in column.to_pylist()], object)
        return values, _nulls(column)
    if is_complex(kind):
        missing = pc.or_(*(pc.struct_field(column, part).is_null() for part in PARTS))
        either = missing.to_numpy(zero_copy_only=False)
        return np.where(either, 0, numpy_array(column)), either
    if not is_number(kind):
        remedy = "annotate the parameter as Ragged" if isinstance(kind, LIST_TYPES) else "convert it first"
        raise InputError(f"{what} has the type {kind}, but its parameter takes one number an item; {remedy}")
    nulls = _nulls(column)
    if nulls is not None:
        column = column.cast(pa.float32()) if kind == pa.float16() else column
        column = column.fill_null(pa.scalar(0).cast(column.type))
    return _single(column).to_numpy(zero_copy_only=False), nulls


def unpack_rows(
    column: Any, dtype: np.dtype[Any], what: str
) -> tuple[NDArray[Any], NDArray[np.int64], Nulls]:
    """All rows' values end to end, their offsets, and the rows that are null or hold a null."""
    column = decoded(column)
    kind = column.type
    if is_text(kind) or kind in _BYTES or pa.types.is_fixed_size_binary(kind) or pa.types.is_null(kind):
        if column.null_count < len(column):
            check_takes_text(dtype, what)
        return *_unpack_bytes(_single(column.cast(pa.large_binary()))), _nulls(column)
    if not isinstance(kind, LIST_TYPES):
        raise InputError(
            f"{what} has the type {kind}, but its parameter is Ragged; give a list, string or bytes column"
        )
    offsets = np.zeros(len(column) + 1, np.int64)
    np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy(), out=offsets[1:])
    values, null_values = unpack_scalars(pc.list_flatten(column), f"each row of {what}")
    nulls = column.is_null().to_numpy(zero_copy_only=False).copy()
    if null_values is not None:
        nulls[np.searchsorted(offsets, np.flatnonzero(null_values), "right") - 1] = True
    return values, offsets, nulls


def _unpack_bytes(array: pa.LargeBinaryArray) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    _, offsets_buffer, data = array.buffers()
    if len(array) == 0 or data is None:
        return np.empty(0, np.uint8), np.zeros(len(array) + 1, np.int64)
    offsets = np.frombuffer(offsets_buffer, np.int64, len(array) + 1, array.offset * 8)
    return np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def _nulls(column: Any) -> Nulls:
    return column.is_null().to_numpy(zero_copy_only=False) if column.null_count else None


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's values, less the encodings and views that most of Arrow's functions refuse."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    return _UNVIEWED.get(kind.id, kind)


def decoded(column: Any) -> Any:
    """The column with a value for each row, if it has a dictionary or runs of values."""
    if pa.types.is_dictionary(column.type):
        kind = plain_type(column.type)
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        return pa.chunked_array([chunk.dictionary.cast(kind).take(chunk.indices) for chunk in chunks], kind)
    return pc.run_end_decode(column) if pa.types.is_run_end_encoded(column.type) else column


def _single(column: Any) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_arrow(values: Any, name: str) -> Any:
    """A column to keep, as an Arrow array."""
    if library_of(values) == "pyarrow":
        return decoded(values)
    values = range_array(values) if isinstance(values, range) else to_host(values)
    if isinstance(values, np.ndarray):
        if values.ndim == 1 and values.dtype.kind == "c":
            numbers = np.asarray(values, values.dtype.newbyteorder("="))
            return arrow_array(numbers, np.ma.getmaskarray(values) if np.ma.is_masked(values) else None)
        if values.ndim > 1 or values.dtype.kind == "T":
            values = values.tolist()
        elif not values.dtype.isnative:
            values = values.astype(values.dtype.newbyteorder("="))
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"column {name!r} cannot be kept ({error}); give it one plain type") from None


def compact(table: pa.Table) -> pa.Buffer:
    """The table's own rows as bytes. A slice would otherwise drag its whole parent into a pickle."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue()


def expand(buffer: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(buffer).read_all()
