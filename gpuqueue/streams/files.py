"""Opens the file or folder that a user named, with the reader for its format."""

from __future__ import annotations

import os
from pathlib import Path

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.binding import Binding, ColumnRequest
from gpuqueue.streams.columns.table import Table
from gpuqueue.streams.csv.options import CsvFile
from gpuqueue.streams.npy import NpyTable

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".zip", ".npz", ".json", ".jsonl", ".pkl", ".h5", ".feather")


def open_file(
    stream: str | os.PathLike[str] | CsvFile, request: ColumnRequest
) -> tuple[Table, Binding, Path | None]:
    named = stream.path if isinstance(stream, CsvFile) else stream
    if not isinstance(named, str | os.PathLike) or not os.fspath(named):
        raise InputError(f"the input's path {named!r} is empty, or is no path; name a file or a folder")
    if "://" in str(named):
        raise InputError(f"{named} is not a local path; copy the file here, or give a Dask dataframe")
    path = Path(named).expanduser()
    try:
        table, binding = _open_table(path, stream if isinstance(stream, CsvFile) else None, request)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    return table, binding, path.absolute()


def _open_table(path: Path, options: CsvFile | None, request: ColumnRequest) -> tuple[Table, Binding]:
    suffix = path.suffix.lower()
    if suffix in _UNREAD_SUFFIXES and not path.is_dir():
        raise InputError(f"{path} is a {suffix} file, which is not read; save it as CSV, Parquet or NPY")
    if not (path.is_dir() or suffix in (".npy", *_PARQUET_SUFFIXES)):
        from gpuqueue.streams.csv.read import read_csv

        return read_csv(path, options or CsvFile(path), request)
    if options is not None:
        raise InputError(f"{path} is not a CSV file, so the CSV options do not apply; leave them out")
    if suffix == ".npy" and not path.is_dir():
        array = NpyTable(path, request)
        return array, request.bind(array.names)
    from gpuqueue.streams.parquet.table import ParquetTable

    parquet = ParquetTable(path)
    return parquet, request.bind(parquet.names)
