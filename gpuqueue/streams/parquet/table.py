"""The parts of a Parquet table as one run of rows."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.arrow import decoded
from gpuqueue.streams.columns.table import Table
from gpuqueue.streams.columns.values import range_array
from gpuqueue.streams.parquet.cursor import OpenedFile, drop_cursors, read_group
from gpuqueue.streams.parquet.parts import Part


@dataclass(frozen=True)
class StoredColumn:
    """A column that the files hold."""

    type: pa.DataType
    ranges: Mapping[int, range] = field(default_factory=dict)  # by part, where it is only pandas' metadata


@dataclass(frozen=True)
class PartitionColumn:
    """A column with one value for each part."""

    values: pa.Array

    @property
    def type(self) -> pa.DataType:
        return self.values.type


class ParquetTable(Table):
    """Reads any range of the parts' rows."""

    def __init__(self, parts: Sequence[Part], columns: Mapping[str, StoredColumn | PartitionColumn]) -> None:
        self.files = tuple(part.stamp for part in parts)
        self._opened = [OpenedFile(part.location, part.stamp) for part in parts]
        self._columns = columns
        self._groups: list[tuple[int, int]] = []  # each is a part, and a row group in it
        self._part_starts = []
        starts = [0]
        for at, part in enumerate(parts):
            self._part_starts.append(starts[-1])
            for group, rows in enumerate(part.group_rows):
                if rows:
                    self._groups.append((at, group))
                    starts.append(starts[-1] + rows)
        self.count = starts[-1]
        self.boundaries = starts

    def is_visible(self) -> bool:
        # Asking a store costs a request for each part, and it looks the same from every machine.
        return self.files[0].is_unchanged() if self._opened[0].location.is_remote else super().is_visible()

    def close(self) -> None:
        drop_cursors(self._opened)

    def read(self, names: tuple[str, ...], start: int, stop: int) -> dict[str, Any]:
        chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
        at = bisect.bisect_right(self.boundaries, start) - 1
        while start < stop:
            part, group = self._groups[at]
            first, end = self.boundaries[at], min(stop, self.boundaries[at + 1])
            stored = []
            for name in names:
                column = self._columns[name]
                if isinstance(column, PartitionColumn):
                    chunks[name].append(pa.repeat(column.values[part], end - start))
                elif part in column.ranges:
                    index = column.ranges[part][start - self._part_starts[part] :][: end - start]
                    chunks[name].append(self._cast(pa.array(range_array(index)), name, part))
                else:
                    stored.append(name)
            if stored:
                for batch in read_group(self._opened[part], group, tuple(stored), start - first, end - first):
                    for name in stored:
                        chunks[name].append(self._cast(batch.column(name), name, part))
            start, at = end, at + 1
        return {name: pa.chunked_array(chunks[name], self._columns[name].type) for name in names}

    def _cast(self, values: pa.Array, name: str, part: int) -> pa.Array:
        kind = self._columns[name].type
        try:
            return (
                values
                if values.type == kind
                else decoded(pa.chunked_array([values])).cast(kind).combine_chunks()
            )
        except pa.ArrowException as error:
            raise InputError(
                f"column {name!r} of {self.files[part]} does not fit {kind}, the type that it shares with "
                f"the other parts ({error}); give it one type"
            ) from None
