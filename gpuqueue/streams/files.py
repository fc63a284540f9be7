"""Opens the file or folder that a user named, with the reader for its format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.binding import Binding, ColumnRequest
from gpuqueue.streams.columns.table import Table
from gpuqueue.streams.csv.options import CsvFile
from gpuqueue.streams.npy import NpyTable
from gpuqueue.streams.parquet.names import is_parquet_file
from gpuqueue.streams.stores.address import is_remote, local_path, without_credentials

if TYPE_CHECKING:
    from gpuqueue.streams.stores.location import Location

_UNREAD_SUFFIXES = frozenset(
    {".xlsx", ".xls", ".ods", ".zip", ".tar", ".zst", ".npz", ".json", ".jsonl", ".ndjson", ".pkl", ".h5"}
    | {".feather", ".arrow", ".ipc", ".orc", ".avro", ".lz4", ".7z", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"}
)
_LOCAL_SUFFIXES = (".csv", ".tsv", ".txt", ".npy")


def open_file(
    stream: str | os.PathLike[str] | CsvFile, request: ColumnRequest
) -> tuple[Table, Binding, Path | Location]:
    """The table, its binding, and where it is."""
    options = stream if isinstance(stream, CsvFile) else None
    named = stream.path if isinstance(stream, CsvFile) else stream
    if not isinstance(named, str | os.PathLike) or not os.fspath(named):
        raise InputError(f"the input's path {named!r} is empty, or is no path; name a file or a folder")
    if is_remote(named):
        shown = without_credentials(named)
        if options is not None or shown.lower().removesuffix(".gz").endswith(_LOCAL_SUFFIXES):
            raise InputError(
                f"{shown} is not a local path, and only Parquet is read from an address; "
                "copy the file here, or give a Dask dataframe"
            )
        return _open_parquet(named, request)
    path = local_path(named)
    try:
        return *_open_local(path, options, request), path.absolute()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _open_local(path: Path, options: CsvFile | None, request: ColumnRequest) -> tuple[Table, Binding]:
    suffix = path.suffix.lower()
    if (archive := "".join(path.suffixes[-2:]).lower()) in _UNREAD_SUFFIXES:
        suffix = archive
    is_parquet = path.is_dir() or is_parquet_file(path)
    if not is_parquet and suffix in _UNREAD_SUFFIXES:
        raise InputError(f"{path} is a {suffix} file, which is not read; save it as CSV, Parquet or NPY")
    if not is_parquet and suffix != ".npy":
        from gpuqueue.streams.csv.read import read_csv

        return read_csv(path, options or CsvFile(path), request)
    if options is not None:
        raise InputError(f"{path} is not a CSV file, so the CSV options do not apply; leave them out")
    if is_parquet:
        return _open_parquet(path, request)[:2]
    array = NpyTable(path, request)
    return array, request.bind(array.names)


def _open_parquet(named: str | os.PathLike[str], request: ColumnRequest) -> tuple[Table, Binding, Location]:
    from gpuqueue.streams.parquet.open import open_parquet
    from gpuqueue.streams.stores.location import Location

    location = Location.of(named)
    return *open_parquet(location, request), location
