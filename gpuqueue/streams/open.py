"""Turns whatever the user gave as a stream into a Source."""

from __future__ import annotations

import numbers
import os
import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.core.batch import Batch, is_cupy
from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_ITEMS
from gpuqueue.core.options import check_integer
from gpuqueue.core.types import Parameter, Role
from gpuqueue.streams.columns.binding import Binding, ColumnRequest
from gpuqueue.streams.columns.convert import as_sliceable
from gpuqueue.streams.columns.pandas_index import check_index_fits, metadata_index
from gpuqueue.streams.columns.table import MemoryTable, Table
from gpuqueue.streams.columns.values import library_of, range_array
from gpuqueue.streams.csv.options import CsvFile
from gpuqueue.streams.files import open_file
from gpuqueue.streams.npy import column_indices
from gpuqueue.streams.shaped.open import as_shaped
from gpuqueue.streams.shaped.source import OwnValues, ShapedSource, flatten
from gpuqueue.streams.shaped.stream import ShapedStream
from gpuqueue.streams.source import HeldSource, Source, TableSource
from gpuqueue.streams.stores.address import is_remote, without_credentials

# Up to this many rows in memory are converted, and so checked, at once. More could double a large input.
_EAGER_ROWS = 2**24


def open_stream(
    stream: Any,
    parameters: Sequence[Parameter],
    constant_names: Collection[str],
    *,
    keep: str | Iterable[str] | None = (),
    first_row: int = 0,
) -> Source:
    """Bind the columns of `stream` to the parameters that no constant gives.

    `keep` names the columns that `Source.kept` returns. For one partition of a larger stream, `first_row`
    is its place in the whole: the Source then takes and reports rows by that count.
    """
    if isinstance(stream, Source):  # opened early, to be checked before a cluster starts
        return stream
    request = ColumnRequest(parameters, constant_names, kept_names(keep))
    if isinstance(stream, numbers.Integral):
        count = check_integer("count", stream, 0, MAX_ITEMS)
        request.bind(())
        return HeldSource(Batch(first_row, first_row + count))
    if isinstance(stream, str | os.PathLike | CsvFile):
        table, binding, path = open_file(stream, request)
        source = _source(table, binding, first_row)
        source.path = path
        return source
    _refuse_list_of_files(stream, request)
    if (shaped := as_shaped(stream, request)) is not None:
        return _open_shaped(shaped, request, first_row)
    names, columns, count = _memory_columns(stream, request)
    binding = request.bind(names)
    values = {name: as_sliceable(columns[name], name) for name in binding.used_names}
    return _memory_source(values, count, binding, first_row)


def _refuse_list_of_files(stream: Any, request: ColumnRequest) -> None:
    """Other readers take one. Here it would be read as a column, and the error would quote an address."""
    if not isinstance(stream, list | tuple) or not stream or not isinstance(stream[0], str | os.PathLike):
        return
    is_file = is_remote(stream[0]) or os.path.isfile(stream[0])
    if is_file and not any(parameter.role is Role.RAGGED for parameter in request.open_parameters):
        raise InputError(
            f"a list of files, such as {without_credentials(stream[0])}, is not a stream; "
            "name one file or their folder, or give a Dask dataframe"
        )


def _open_shaped(stream: ShapedStream, request: ColumnRequest, first_row: int) -> Source:
    binding = request.bind(list(stream.columns))
    parts = []
    for name in filter(binding.used_names.__contains__, stream.columns):
        values, broadcast = flatten(stream, name)
        own_first_row = first_row if broadcast.is_identity else 0
        source = _memory_source({name: values}, len(values), binding.of_column(name), own_first_row)
        parts.append(OwnValues(source, broadcast))
    return ShapedSource(stream.layout, parts, request.keep, first_row)


def _memory_source(values: dict[str, Any], count: int, binding: Binding, first_row: int) -> Source:
    for _, name in binding.kept:
        if isinstance(values[name], list | tuple) and count > _EAGER_ROWS:
            from gpuqueue.streams.columns.arrow import to_arrow

            values[name] = to_arrow(values[name], name)  # so that all ranges get one type
    return _source(MemoryTable(values, count), binding, first_row)


def kept_names(keep: Any) -> tuple[str, ...]:
    if keep is None:
        return ()
    names = (keep,) if isinstance(keep, str) or not isinstance(keep, Iterable) else tuple(keep)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"keep={reprlib.repr(keep)} is not a list of column names")
    return tuple(dict.fromkeys(names))


def _source(table: Table, binding: Binding, first_row: int) -> Source:
    if table.count > MAX_ITEMS:
        raise InputError(
            f"the input has {table.count:,} items, and the limit is {MAX_ITEMS:,}; split the job"
        )
    source = TableSource(table, binding, first_row)
    if table.count <= _EAGER_ROWS and not table.is_small:
        return source.cut(first_row, first_row + table.count)
    if table.is_small and not table.files and table.count:
        source.read(first_row + table.count - 1, first_row + table.count)  # a range's far end must fit too
    source.cut(first_row, first_row + min(table.count, 1))  # a column of a wrong type is refused now
    return source


def _memory_columns(stream: Any, request: ColumnRequest) -> tuple[Sequence[str], Any, int]:
    """The columns' names, something that gives a column for a name, and the number of rows."""
    if isinstance(stream, Mapping):
        return _mapping_names(stream), stream, _common_length(stream)
    if isinstance(stream, np.ndarray | list | tuple | range) or is_cupy(stream):
        columns = {name: stream[at] for name, at in column_indices(stream, request).items()}
        return list(columns), columns, _common_length(columns)
    if hasattr(stream, "iloc") and hasattr(stream, "columns") and not hasattr(stream, "dask"):
        levels = [name for name in stream.index.names if name is not None and name not in stream.columns]
        frame = stream.reset_index(levels) if levels else stream
        names = [str(name) for name in frame.columns]
        return names, frame.set_axis(names, axis="columns"), len(frame)
    if library_of(stream) == "pandas" and hasattr(stream, "isna"):
        return _memory_columns(dict.fromkeys(column_indices(stream, request), stream), request)
    if library_of(stream) == "polars" and hasattr(stream, "get_column"):
        return stream.columns, stream, len(stream)  # an unused column may have a type that Arrow lacks
    if hasattr(stream, "__arrow_c_stream__") or hasattr(stream, "__arrow_c_array__"):
        import pyarrow as pa

        if isinstance(stream, pa.Array | pa.ChunkedArray) and not pa.types.is_struct(stream.type):
            return _memory_columns(dict.fromkeys(column_indices(stream, request), stream), request)
        return _arrow_columns(pa.table(stream), request)
    if isinstance(stream, float):
        raise InputError(f"the count {stream!r} is a float; give an int, as in 10**6")
    raise InputError(
        f"a {type(stream).__name__} is not a stream here; give a count, a mapping of names to columns, "
        "a grid, an xarray Dataset, a pandas or Arrow table, or the path of a CSV, Parquet or NPY file"
    )


def _mapping_names(columns: Mapping[Any, Any]) -> list[str]:
    for name in columns:
        if not isinstance(name, str):
            raise InputError(f"the column name {name!r} is not a string; name each column after a parameter")
    return list(columns)


def _common_length(columns: Mapping[str, Any]) -> int:
    if not columns:
        raise InputError("the stream has no columns; give at least one, or a count of items")
    lengths = {name: _length(values, name) for name, values in columns.items()}
    first, count = next(iter(lengths.items()))
    for name, length in lengths.items():
        if length != count:
            raise InputError(
                f"column {name!r} has {length:,} rows, but {first!r} has {count:,}; give columns of equal "
                "length, and put an array that all items share in `constants`"
            )
    return count


def _length(values: Any, name: str) -> int:
    try:
        if not isinstance(values, str | bytes):
            return len(values)
    except OverflowError:
        raise InputError(
            f"column {name!r} has more than the limit of {MAX_ITEMS:,} items; split the job"
        ) from None
    except TypeError:
        pass
    raise InputError(
        f"column {name!r} is {reprlib.repr(values)}, not an array, list or range; "
        "give one of those, or put a value that all items share in `constants`"
    )


def _arrow_columns(table: Any, request: ColumnRequest) -> tuple[Sequence[str], Any, int]:
    columns = table
    if indices := metadata_index(table.schema):
        binding = request.bind([*table.column_names, *indices], indices)
        for name in indices.keys() & {name for _, name in (*binding.columns, *binding.kept)}:
            check_index_fits(name, indices[name], table.num_rows, "the table")
            columns = columns.append_column(name, [range_array(indices[name])])
    return columns.column_names, columns, table.num_rows
