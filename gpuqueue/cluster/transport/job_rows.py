"""The files of one job's rows: what they hold, and the client's hold on them.

The input file has the copy that `submit` took. The result file has the gathered columns, where their size is
known at `submit`. After them comes a journal of the rows that have no place there, and at last the Result.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.transport.result_layout import ResultLayout
from gpuqueue.cluster.transport.row_file import Extent, RowFile
from gpuqueue.cluster.transport.stored_value import StoredValue, append_parts

INPUT = "input"
RESULT = "result"
BLOCK_BYTES = 8 * 2**20  # of one message between machines
SMALL_CHUNK_BYTES = 4096  # so few rows go with a chunk's own messages


@dataclass(frozen=True)
class RowContents:
    """What a job's files hold. It travels with the job, in place of the rows."""

    source: StoredValue | None = None
    constants: StoredValue | None = None  # None if there is no input file
    layout: ResultLayout | None = None


@dataclass(frozen=True)
class ClientRows:
    """The client's hold on a job's files. Its methods are errands for a driver on another machine."""

    files: Mapping[str, RowFile]
    contents: RowContents

    def read(self, name: str, extent: Extent) -> NDArray[np.uint8]:
        return self.files[name].map(extent)

    def write(self, span: Span, rows: Mapping[str, NDArray[Any]]) -> None:
        assert self.contents.layout is not None
        self.contents.layout.write(self.files[RESULT], span, rows)

    def append(self, parts: Iterable[NDArray[np.uint8] | Extent]) -> StoredValue:
        return append_parts(self.files[RESULT], parts)


def blocks_of(extent: Extent) -> list[Extent]:
    starts = range(extent.offset, extent.end, BLOCK_BYTES)
    return [Extent(start, min(BLOCK_BYTES, extent.end - start)) for start in starts]
