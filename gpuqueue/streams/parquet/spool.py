"""Holds a table that is parsed once: in memory while it is small, and then in a temporary Parquet file."""

from __future__ import annotations

import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.table import MemoryTable, Table
from gpuqueue.streams.parquet.parts import find_parts
from gpuqueue.streams.parquet.table import ParquetTable, StoredColumn
from gpuqueue.streams.stores.location import Location
from gpuqueue.streams.stores.stamp import LocalStamp

_MEMORY_BYTES = 64 * 2**20


class _SpoolStamp(LocalStamp):
    """The file's path would tell the user nothing."""

    def _check(self) -> None:
        if not self.is_unchanged():
            raise InputError(
                "the rows parsed from the CSV file went with the process that parsed them; keep that process "
                "and its client open until the job ends, or give a Parquet file"
            ) from None


class _SpooledTable(ParquetTable):
    """A Parquet file with no name, so that it goes when it is closed or its process ends in any way."""

    def __init__(self, file: IO[bytes]) -> None:
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}"  # by which the user's other processes here open it
        (part,) = find_parts(Location.of(path))
        columns = {field.name: StoredColumn(field.type) for field in part.schema}
        super().__init__([replace(part, stamp=_SpoolStamp.of(path))], columns)
        self._close_file: weakref.finalize[[], Any] | None = weakref.finalize(self, file.close)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_close_file": None}  # only the process that made the file holds it

    def close(self) -> None:
        super().close()
        if self._close_file is not None:
            self._close_file()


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
    try:
        with ExitStack() as undo:
            file = undo.enter_context(tempfile.TemporaryFile())
            path = f"/proc/self/fd/{file.fileno()}"
            with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
                for piece in pieces:
                    writer.write_table(piece)
            table = _SpooledTable(file)
            undo.pop_all()
    except OSError as error:
        raise InputError(
            f"cannot store its rows in {tempfile.gettempdir()} ({error}); set TMPDIR to a roomier folder"
        ) from None
    return table
