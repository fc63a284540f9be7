"""Reads rows of a Parquet row group in bounded memory, going on from where the last range ended."""

from __future__ import annotations

import functools
import secrets
import threading
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpuqueue.streams.columns.read_limit import count_read
from gpuqueue.streams.parquet.parts import reading
from gpuqueue.streams.stores.location import Location
from gpuqueue.streams.stores.stamp import FileStamp

_BATCH_BYTES = 8 * 2**20
_BATCH_ROWS = 2**20
_READ_BUFFER_BYTES = 2**20
_REMOTE_BUFFER_BYTES = 8 * 2**20  # each refill is a request
_IDLE_CURSORS = 4


@dataclass(frozen=True)
class OpenedFile:
    """A file as one job opened it. Copies are equal, so that they share a footer and cursors."""

    location: Location = field(compare=False)
    stamp: FileStamp = field(compare=False)
    opening: str = field(default_factory=lambda: secrets.token_hex(16))


@functools.lru_cache(maxsize=4)
def _footer(file: OpenedFile) -> pq.FileMetaData:
    """A footer grows with the number of row groups, so it is not parsed again for each."""
    with file.location.open() as opened:
        return pq.read_metadata(opened)


class _Cursor:
    """A place in one row group. Parquet cannot seek within a group, so the next range goes on from here."""

    def __init__(self, file: OpenedFile, group: int, names: tuple[str, ...]) -> None:
        self.key = (file, group, names)
        buffer_bytes = _REMOTE_BUFFER_BYTES if file.location.is_remote else _READ_BUFFER_BYTES
        parquet = pq.ParquetFile(
            file.location.open(), metadata=_footer(file), buffer_size=buffer_bytes, pre_buffer=False
        )
        metadata = parquet.metadata.row_group(group)
        self.group_rows = metadata.num_rows
        self.row = 0  # where `_batch` starts
        self._batch: Any = ()
        batch_rows = _BATCH_BYTES * metadata.num_rows * metadata.num_columns
        batch_rows //= max(metadata.total_byte_size, 1) * len(names)
        self._batches = parquet.iter_batches(min(max(batch_rows, 1), _BATCH_ROWS), [group], list(names))

    def read(self, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        while start < stop:
            if start < self.row + len(self._batch):
                rows = self._batch.slice(start - self.row, stop - start)
                start += len(rows)
                count_read(
                    sum(column.nbytes for column in rows.columns if not pa.types.is_primitive(column.type))
                )
                yield rows
            else:
                self.row += len(self._batch)
                self._batch = next(self._batches, None)
                if self._batch is None:
                    raise pa.ArrowInvalid("a row group has fewer rows than its footer says")


# Held by the process, not by a table, because each of a job's tasks may unpickle a table of its own.
_idle_cursors: list[_Cursor] = []
_cursors_lock = threading.Lock()


def read_group(
    file: OpenedFile, group: int, names: tuple[str, ...], start: int, stop: int
) -> list[pa.RecordBatch]:
    with _cursors_lock:
        behind = [c for c in _idle_cursors if c.key == (file, group, names) and c.row <= start]
        cursor = max(behind, key=lambda c: c.row, default=None)
        if cursor is not None:
            _idle_cursors.remove(cursor)
    with file.stamp.checked(), reading(file.location):
        cursor = cursor or _Cursor(file, group, names)
        batches = list(cursor.read(start, stop))
    if stop < cursor.group_rows:
        with _cursors_lock:
            _idle_cursors.append(cursor)
            del _idle_cursors[:-_IDLE_CURSORS]
    return batches


def drop_cursors(files: Container[OpenedFile]) -> None:
    """An idle cursor holds a batch in memory, and its file's room on disk even once that is removed."""
    with _cursors_lock:
        _idle_cursors[:] = [cursor for cursor in _idle_cursors if cursor.key[0] not in files]
