"""The arena that a unit yields into. kernels/unit/outputs.cuh and queues/parking.cuh are its other side."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.batch import Batch
from gpuqueue.core.errors import DeviceError
from gpuqueue.engine.native.arguments import Word, address, fixed
from gpuqueue.engine.native.launch import Counters, Launch, Sizes
from gpuqueue.engine.native.memory import Memory
from gpuqueue.engine.native.yielded_rows import RowBlock, YieldedRows
from gpuqueue.units.work import Work

_SIZE_STRIDE = 16  # YieldArena::kSizeStride
_CALLS_PAST_FULL = 3  # of one lane, before it parks
_FIRST_BYTES = 8 << 20
_LARGEST_BYTES = 128 << 20
_GROWTH = 4
_MARGIN_BYTES = 256 << 20


def affordable_lanes(work: Work, lanes: int) -> int:
    """As many of `lanes` as may run at once, given the margin that each needs."""
    return min(lanes, max(_MARGIN_BYTES // (_margin_rows(work) * work.row_bytes), 1))


def _margin_rows(work: Work) -> int:
    return _CALLS_PAST_FULL * work.program.rows_per_call


class YieldArena:
    """Takes the rows of one batch, over any number of launches."""

    def __init__(
        self,
        memory: Memory,
        work: Work,
        batch: Batch,
        failed_rows: Callable[[], NDArray[np.int64]],
        *,
        segments: int,
        lanes: int,
        downloads: bool = False,
    ) -> None:
        """Up to `lanes` share each segment. `failed_rows` gives the batch's items that have failed so far."""
        self._memory = memory
        self._work = work
        self._first_item = batch.start
        self._failed_items = lambda: failed_rows() + batch.start
        self._rows = YieldedRows(memory, work, len(batch), downloads)
        self._segments = segments
        self._margin_rows = lanes * _margin_rows(work)
        self._size_bytes = _FIRST_BYTES
        self._allocate()

    def words(self) -> list[Word]:
        """The fields of the outputs, and then the arena's own. They change whenever lanes have parked."""
        words = []
        for column, values in zip(self._work.outputs, self._room.columns.values(), strict=True):
            words += fixed(address(values), column.row_values) if column.shape else fixed(address(values))
        words += fixed(address(self._room.items), address(self._sizes), self._full_rows, self._segment_rows)
        return [*words, (self._first_item, 1)]

    def attach(self, launch: Launch, threads: int, sizes: Sizes) -> None:
        self._parking = self._memory.arrays.empty(threads * sizes.parking_bytes, np.uint8)
        launch.parking = address(self._parking)

    def renew_if_full(self, counters: Counters, launch: Launch) -> bool:
        """If the launch ended with parked lanes, make room, ready it to resume, and return True."""
        if not counters.parked or counters.stopped:
            return False
        self._hand_over()
        self._size_bytes = min(self._size_bytes * _GROWTH, _LARGEST_BYTES)
        self._allocate()
        counters.parked, launch.resuming = 0, 1
        return True

    def finish(self, failed_indices: NDArray[np.int64]) -> RowBlock:
        """The batch's rows in order, without those of the items that failed."""
        self._hand_over()
        return self._rows.finish(failed_indices)

    def _hand_over(self) -> None:
        blocks = list(self._blocks())
        del self._room  # it now lives for as long as the blocks, which are views of it
        self._rows.add(blocks, self._failed_items)

    def _blocks(self) -> Iterator[RowBlock]:
        for segment, size in enumerate(self._memory.download(self._sizes)[::_SIZE_STRIDE].tolist()):
            if size > self._segment_rows:
                raise DeviceError(
                    f"{self._work.program.name} yielded {size:,} rows into room for {self._segment_rows:,}, "
                    "which is a fault of gpuqueue; please report it"
                )
            if size:
                yield self._room.pick(
                    slice(segment * self._segment_rows, segment * self._segment_rows + size)
                )

    def _allocate(self) -> None:
        arrays = self._memory.arrays
        self._full_rows = max(self._size_bytes // self._segments // self._work.row_bytes, 1)
        self._segment_rows = self._full_rows + self._margin_rows
        rows = self._segments * self._segment_rows
        columns = {column.name: column.allocate(rows, arrays) for column in self._work.outputs}
        self._room = RowBlock(arrays.empty(rows, np.int64), columns)
        self._sizes = arrays.zeros(self._segments * _SIZE_STRIDE, np.uint64)
