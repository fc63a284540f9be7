"""Parquet files and folders, read a range at a time in bounded memory."""

from __future__ import annotations

import bisect
import functools
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.table import FileStamp, Table

_BATCH_BYTES = 8 * 2**20
_BATCH_ROWS = 2**20
_READ_BUFFER_BYTES = 2**20
_IDLE_CURSORS = 4
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetTable(Table):
    """A file, or the files under a folder in natural order: part.2 comes before part.10."""

    def __init__(self, path: Path) -> None:
        paths = _parts(path) if path.is_dir() else [path]
        self.files = tuple(map(FileStamp.of, paths))
        self._groups: list[tuple[FileStamp, int]] = []
        starts = [0]
        schemas = []
        for file in self.files:
            with _reading(file.path), pq.ParquetFile(file.path) as parquet:
                schemas.append(parquet.schema_arrow.remove_metadata())
                for group in range(parquet.num_row_groups):
                    if rows := parquet.metadata.row_group(group).num_rows:
                        self._groups.append((file, group))
                        starts.append(starts[-1] + rows)
        self._schema = _common_schema(schemas, paths)
        self._partitions = _partition_values(path, self.files, self._schema.names)
        self.names: list[str] = [*self._schema.names, *self._partitions]
        self.count = starts[-1]
        self.boundaries = starts

    def read(self, names: tuple[str, ...], start: int, stop: int) -> dict[str, Any]:
        stored = tuple(name for name in names if name not in self._partitions)
        chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
        at = bisect.bisect_right(self.boundaries, start) - 1
        while start < stop:
            file, group = self._groups[at]
            first, end = self.boundaries[at], min(stop, self.boundaries[at + 1])
            for batch in _read_group(file, group, stored, start - first, end - first) if stored else ():
                for name in stored:
                    chunks[name].append(batch.column(name).cast(self._type(name)))
            for name in self._partitions.keys() & names:
                chunks[name].append(pa.repeat(self._partitions[name][self.files.index(file)], end - start))
            start, at = end, at + 1
        return {name: pa.chunked_array(chunks[name], self._type(name)) for name in names}

    def _type(self, name: str) -> pa.DataType:
        return (self._partitions[name] if name in self._partitions else self._schema.field(name)).type


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"cannot read {path} as Parquet ({str(error).strip()}); check that the file is whole"
        ) from None


def _parts(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        found += [Path(parent, name) for name in names if not name.startswith((".", "_"))]
    parts = [path for path in found if path.suffix.lower() in (".parquet", ".parq", ".pq", "")]
    if not parts:
        raise InputError(
            f"the folder {folder} holds no Parquet files; name a file, or a folder of .parquet parts"
        )
    return sorted(parts, key=_natural_key)


def _natural_key(path: Path) -> list[Any]:
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"([0-9]+)", str(path)))]


def _common_schema(schemas: Sequence[pa.Schema], paths: Sequence[Path]) -> pa.Schema:
    common = schemas[0]
    for schema, path in zip(schemas, paths, strict=True):
        if schema == common:
            continue
        try:
            if sorted(schema.names) != sorted(common.names):
                raise pa.ArrowInvalid(f"{schema.names} against {common.names}")
            common = pa.unify_schemas([common, schema])  # only a column of nulls takes the others' type
        except pa.ArrowException as error:
            raise InputError(
                f"{path} has other columns than {paths[0]} ({error}); keep one table's parts in a folder"
            ) from None
    return common


def _partition_values(folder: Path, files: Sequence[FileStamp], stored: Sequence[str]) -> dict[str, pa.Array]:
    """For each column that is written as NAME=VALUE in the subfolders' names, its value in each file."""
    subfolders = [file.path.relative_to(folder.absolute()).parts[:-1] for file in files]
    keys = [dict(part.split("=", 1) for part in folders if "=" in part) for folders in subfolders]
    names = dict.fromkeys(name for key in keys for name in key if unquote(name) not in stored)
    return {
        unquote(name): _partition_column([key.get(name, _NULL_PARTITION) for key in keys]) for name in names
    }


def _partition_column(words: Sequence[str]) -> pa.Array:
    """Numbers where they spell the very same words, so that an id like 007 stays text."""
    texts = pa.array([None if word == _NULL_PARTITION else unquote(word) for word in words], pa.string())
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            if texts.cast(kind).cast(pa.string()).equals(texts):
                return texts.cast(kind)
    return texts


@functools.lru_cache(maxsize=4)
def _footer(file: FileStamp) -> pq.FileMetaData:
    """A footer grows with the number of row groups, so it is not parsed again for each."""
    return pq.read_metadata(file.path)


class _Cursor:
    """A place in one row group. Parquet cannot seek within a group, so the next range goes on from here."""

    def __init__(self, file: FileStamp, group: int, names: tuple[str, ...]) -> None:
        self.key = (file, group, names)
        parquet = pq.ParquetFile(
            file.path, metadata=_footer(file), buffer_size=_READ_BUFFER_BYTES, pre_buffer=False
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
                yield rows
            else:
                self.row += len(self._batch)
                self._batch = next(self._batches, None)
                if self._batch is None:
                    raise pa.ArrowInvalid("a row group has fewer rows than its footer says")


# Held by the process, not by a table, because each of a job's tasks may unpickle a table of its own.
_idle_cursors: list[_Cursor] = []
_cursors_lock = threading.Lock()


def _read_group(
    file: FileStamp, group: int, names: tuple[str, ...], start: int, stop: int
) -> list[pa.RecordBatch]:
    file.check()
    with _cursors_lock:
        behind = [c for c in _idle_cursors if c.key == (file, group, names) and c.row <= start]
        cursor = max(behind, key=lambda c: c.row, default=None)
        if cursor is not None:
            _idle_cursors.remove(cursor)
    with _reading(file.path):
        cursor = cursor or _Cursor(file, group, names)
        batches = list(cursor.read(start, stop))
    if stop < cursor.group_rows:
        with _cursors_lock:
            _idle_cursors.append(cursor)
            del _idle_cursors[:-_IDLE_CURSORS]
    return batches
