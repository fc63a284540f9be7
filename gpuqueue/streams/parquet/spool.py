"""Holds a table that is parsed once: in memory while it is small, and then in a temporary Parquet file."""

from __future__ import annotations

import atexit
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.table import MemoryTable, Table
from gpuqueue.streams.parquet.parts import find_parts
from gpuqueue.streams.parquet.table import ParquetTable, StoredColumn
from gpuqueue.streams.stores.location import Location

_MEMORY_BYTES = 64 * 2**20


class _SpooledTable(ParquetTable):
    """A temporary Parquet file, which closing removes."""

    def __init__(self, path: Path, remove: partial[None]) -> None:
        (part,) = find_parts(Location.of(path))
        super().__init__([part], {field.name: StoredColumn(field.type) for field in part.schema})
        self._remove: partial[None] | None = remove

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_remove": None}  # only the process that made the file removes it

    def close(self) -> None:
        if self._remove is not None:
            self._remove()
            atexit.unregister(self._remove)


def spool(schema: pa.Schema, pieces: Iterator[pa.Table]) -> Table:
    held, held_bytes = [schema.empty_table()], 0
    for piece in pieces:
        held.append(piece)
        held_bytes += piece.nbytes
        if held_bytes > _MEMORY_BYTES:
            return _spool_to_file(schema, itertools.chain(held[1:], pieces))
    table = pa.concat_tables(held)
    return MemoryTable(dict(zip(table.column_names, table.columns, strict=True)), len(table))


def _spool_to_file(schema: pa.Schema, pieces: Iterator[pa.Table]) -> Table:
    path = Path(tempfile.mkdtemp(prefix="gpuqueue-"), "parsed.parquet")
    remove = partial(shutil.rmtree, path.parent, ignore_errors=True)
    atexit.register(remove)
    try:
        with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
            for piece in pieces:
                writer.write_table(piece)
    except BaseException as error:
        remove()
        if isinstance(error, OSError):
            raise InputError(
                f"cannot store its rows in {path.parent} ({error}); set TMPDIR to a roomier folder"
            ) from None
        raise
    return _SpooledTable(path, remove)
