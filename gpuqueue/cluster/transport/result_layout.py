"""A gathered result's columns in a RowFile: workers write their rows in place, and the client maps them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.transport.row_file import HEADER, Extent, RowFile
from gpuqueue.core.errors import OutputError
from gpuqueue.core.output_column import OutputColumn


@dataclass(frozen=True)
class ResultLayout:
    """Where each row lies in the file, for a job that gives one row for each of `count` items."""

    columns: tuple[OutputColumn, ...]
    count: int

    @property
    def end(self) -> int:
        return max(extent.end for _, extent in self._extents(Span(0, self.count)))

    def write(self, file: RowFile, span: Span, rows: Mapping[str, NDArray[Any]]) -> None:
        """A chunk that runs twice writes twice, perhaps after the job has ended, but the same rows."""
        try:
            for column, extent in self._extents(span):
                values = np.ascontiguousarray(rows[column.name], column.dtype)
                file.write(extent.offset, values.reshape(-1).view(np.uint8))
        except OSError as error:
            raise OutputError(
                f"cannot keep the job's rows in the temporary folder: {error.strerror}; make room there, "
                "or name another in TMPDIR"
            ) from None

    def read(self, span: Span, read_bytes: Callable[[Extent], Any]) -> dict[str, NDArray[Any]]:
        return {
            column.name: np.ndarray((span.items, *column.shape), column.dtype, read_bytes(extent))
            for column, extent in self._extents(span)
        }

    def _extents(self, span: Span) -> Iterator[tuple[OutputColumn, Extent]]:
        whole = HEADER
        for column in self.columns:
            whole = whole.followed_by(self.count * column.row_bytes)
            yield column, Extent(whole.offset + span.start * column.row_bytes, span.items * column.row_bytes)


@dataclass(frozen=True)
class ColumnsInPlace:
    """A result's columns, in a file that this process has open."""

    file: RowFile
    layout: ResultLayout

    def write(self, span: Span, rows: Mapping[str, NDArray[Any]]) -> None:
        self.layout.write(self.file, span, rows)

    def map(self, span: Span) -> dict[str, NDArray[Any]]:
        content = self.file.map(Extent(0, self.layout.end))
        return self.layout.read(span, lambda extent: content[extent.offset : extent.end])
