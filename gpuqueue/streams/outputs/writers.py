"""Writers that append tables, in order, to one file."""

from __future__ import annotations

import abc
import csv
import functools
import io
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from gpuqueue.core.complex_parts import PARTS, is_complex, numpy_array
from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_COLUMNS
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.streams.columns.arrow import is_number, is_text

_ROW_GROUP_BYTES = 16 * 2**20
_LARGEST_ROW_GROUP_BYTES = 64 * 2**20  # of the unit's arrays
_MOST_RECORD_BYTES = 2**31 - 1  # NumPy's limit
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^\s*[+-]([0-9][0-9.,]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*$"


def rows_within(schema: pa.Schema, size_bytes: int, most_rows: int) -> int:
    """The most rows, up to `most_rows`, whose arrays fit in `size_bytes`. At least one."""
    row_bytes = sum(column.row_bytes for column in map(_array_column, schema) if column)
    return max(min(size_bytes // max(row_bytes, 1), most_rows), 1)


def _array_column(field: pa.Field) -> OutputColumn | None:
    return OutputColumn.of_field(field) if pa.types.is_fixed_size_list(field.type) else None


def _numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The numbers of all rows' arrays, in C order."""
    while pa.types.is_fixed_size_list(column.type):
        column = pc.list_flatten(column)
    return column


class FileWriter(abc.ABC):
    """Writes one format. Fixed-size lists among the columns are the unit's arrays."""

    @abc.abstractmethod
    def __init__(self, path: Path, schema: pa.Schema, count: int) -> None:
        """`count` is the number of rows that will come."""

    @staticmethod
    @abc.abstractmethod
    def holds(kind: pa.DataType) -> bool:
        """Whether a kept column may have this type."""

    @staticmethod
    def check(schema: pa.Schema) -> None:
        """Refuses columns that the format can hold one by one, but not together."""
        return

    @abc.abstractmethod
    def append(self, table: pa.Table) -> None: ...

    @abc.abstractmethod
    def close(self) -> None: ...


class ParquetWriter(FileWriter):
    """Gathers small tables into row groups, and cuts wide ones into several."""

    def __init__(self, path: Path, schema: pa.Schema, count: int) -> None:
        # Floats seldom repeat, so a dictionary of them would be built only to be dropped.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        self._writer = pq.ParquetWriter(path, schema, use_dictionary=repeating)
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    @staticmethod
    def holds(kind: pa.DataType) -> bool:
        return not (pa.types.is_union(kind) or pa.types.is_interval(kind))

    def append(self, table: pa.Table) -> None:
        self._waiting.append(table)
        self._waiting_bytes += table.nbytes
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if waiting:
            table = pa.concat_tables(waiting)
            self._writer.write_table(table, rows_within(table.schema, _LARGEST_ROW_GROUP_BYTES, 2**20))

    def close(self) -> None:
        with self._writer:
            self._flush()


class CsvWriter(FileWriter):
    """Writes a header and rows of text. An array takes a column for each number, and a complex number two."""

    def __init__(self, path: Path, schema: pa.Schema, count: int) -> None:
        self._names = _flat_names(schema)
        header = io.StringIO()
        csv.writer(header).writerow(_as_text(pa.array(self._names)).to_pylist())
        self._file = path.open("wb")
        self._file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")

    @staticmethod
    def holds(kind: pa.DataType) -> bool:
        plain = pa.types.is_temporal(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind)
        return (
            (plain and not pa.types.is_interval(kind)) or is_number(kind) or is_text(kind) or is_complex(kind)
        )

    @staticmethod
    def check(schema: pa.Schema) -> None:
        count = sum(len(_endings(field.type)) * _row_values(field) for field in schema)
        if count > MAX_COLUMNS:
            raise InputError(
                f"a .csv file would have {count:,} columns, one for each number of the unit's arrays, and "
                f"the limit is {MAX_COLUMNS:,}; write .parquet or .npy"
            )
        for name, uses in Counter(_flat_names(schema)).most_common(1):
            if uses > 1:
                raise InputError(
                    f"two columns of a .csv file would be named {name!r}, since an array takes a column for "
                    "each of its numbers, and a complex number two; rename one, or write .parquet or .npy"
                )

    def append(self, table: pa.Table) -> None:
        columns = [part for column in table.columns for part in _csv_columns(column)]
        options = arrow_csv.WriteOptions(include_header=False)
        # Readers drop a blank line, and take bare commas for one, so a row of nulls gets one "".
        all_null = functools.reduce(pc.and_, (column.is_null() for column in columns))
        text_at = next((at for at, column in enumerate(columns) if is_text(column.type)), None)
        if text_at is not None:
            columns[text_at] = pc.if_else(all_null, pa.scalar("", pa.large_string()), columns[text_at])
        buffer = io.BytesIO()
        arrow_csv.write_csv(pa.table(columns, self._names), buffer, options)
        lines = buffer.getvalue()
        if text_at is None and pc.any(all_null).as_py():
            lines = re.sub(rb"(?m)^(?=,*\n)", b'""', lines)
        self._file.write(lines)

    def close(self) -> None:
        self._file.close()


def _flat_names(schema: pa.Schema) -> list[str]:
    names: list[str] = []
    for field in schema:
        array = _array_column(field)
        stems, endings = array.flat_names() if array else [field.name], _endings(field.type)
        names += [stem + ending for stem in stems for ending in endings]
    return names


def _row_values(field: pa.Field) -> int:
    return array.row_values if (array := _array_column(field)) else 1


def _endings(kind: pa.DataType) -> list[str]:
    """What each CSV column of one number adds to its name."""
    while pa.types.is_fixed_size_list(kind):
        kind = kind.value_type
    return [f"_{part}" for part in PARTS] if is_complex(kind) else [""]


def _csv_columns(column: pa.ChunkedArray) -> list[pa.ChunkedArray]:
    array = _array_column(pa.field("", column.type))
    if is_complex(column.type):
        return [pc.struct_field(column, part) for part in PARTS]
    if array is None:
        return [_as_text(column) if is_text(column.type) else column]
    rows, width = len(column), array.row_values
    by_place = _numbers(column).take(np.arange(rows * width).reshape(rows, width).T.reshape(-1))
    return [part for place in range(width) for part in _csv_columns(by_place.slice(place * rows, rows))]


def _as_text(column: pa.Array) -> pa.Array:
    """Puts an apostrophe before whatever a spreadsheet would run as a formula."""
    column = column.cast(pa.large_string())
    formulas = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(formulas).as_py():
        return column
    formulas = pc.and_not(formulas, pc.match_substring_regex(column, _SIGNED_NUMBER))
    return pc.if_else(formulas, pc.utf8_replace_slice(column, 0, 0, "'"), column)


class NpyWriter(FileWriter):
    """One column makes a plain array, and several an array of records. Arrays add their dimensions.

    NPY has no null. One is written as NaN or zero, and a second file then says which rows are whole.
    """

    def __init__(self, path: Path, schema: pa.Schema, count: int) -> None:
        columns = [OutputColumn.of_field(field) for field in schema]
        self._dtype = np.dtype([(column.name, column.dtype, column.shape) for column in columns])
        self._valid_path = self.valid_path(path)
        self._has_nulls = False
        self._file = _start_npy(path, self._dtype if len(columns) > 1 else self._dtype[0], count)
        self._valid = _start_npy(self._valid_path, np.dtype(np.bool_), count)

    @staticmethod
    def valid_path(path: Path) -> Path:
        return path.with_name(f"{path.name}.valid.npy")

    @staticmethod
    def holds(kind: pa.DataType) -> bool:
        return is_number(kind) or is_complex(kind)

    @staticmethod
    def check(schema: pa.Schema) -> None:
        row_bytes = sum(OutputColumn.of_field(field).row_bytes for field in schema)
        if row_bytes > _MOST_RECORD_BYTES:
            raise InputError(
                f"a row of a .npy file would take {row_bytes:,} bytes, and the limit is "
                f"{_MOST_RECORD_BYTES:,}; write .parquet"
            )

    def append(self, table: pa.Table) -> None:
        rows = np.empty(len(table), self._dtype)
        valid = np.ones(len(table), np.bool_)
        for name, column in zip(table.column_names, map(_numbers, table.columns), strict=True):
            if column.null_count:
                self._has_nulls = True
                valid &= column.is_valid().to_numpy().reshape(len(table), -1).all(axis=1)
                if not (pa.types.is_floating(column.type) or is_complex(column.type)):
                    column = column.fill_null(pa.scalar(0).cast(column.type))
            rows[name] = numpy_array(column).reshape(rows[name].shape)
        self._file.write(rows.view(np.uint8).data)
        self._valid.write(valid.data)

    def close(self) -> None:
        with self._file, self._valid:
            if not self._has_nulls:
                self._valid_path.unlink(missing_ok=True)


def _start_npy(path: Path, dtype: np.dtype[np.generic], count: int) -> io.BufferedRandom:
    # NumPy writes the header, in the version that the names need. The rows go through plain writes,
    # which report a full disk as an error where a mapping would get a signal.
    header_bytes = np.lib.format.open_memmap(path, "w+", dtype.base, (count, *dtype.shape)).offset
    file = path.open("r+b")
    file.seek(header_bytes)
    return file


WRITERS: dict[str, type[FileWriter]] = {".csv": CsvWriter, ".parquet": ParquetWriter, ".npy": NpyWriter}
