"""Collects the rows that a unit yields, and puts them in order. Nothing here is sized by the items."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.batch import is_cupy
from gpuqueue.core.errors import DeviceMemoryError
from gpuqueue.core.figures import format_bytes
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.native.memory import HostMemory, Memory
from gpuqueue.units.work import Work

_SURELY_FREE_BYTES = 64 << 20
_SORTED_ON_GPU_BYTES = 1 << 30  # more than this at once goes to the host in several sorted blocks


class RowBlock(NamedTuple):
    """Some yielded rows, in NumPy's or in CuPy's arrays."""

    items: AnyArray  # the item that gave each row
    columns: dict[str, AnyArray]

    def pick(self, rows: slice | AnyArray) -> RowBlock:
        return self.convert(lambda values: values[rows])

    def convert(self, change: Callable[[AnyArray], AnyArray]) -> RowBlock:
        return RowBlock(change(self.items), {name: change(values) for name, values in self.columns.items()})


class YieldedRows:
    """The rows of a range of `items`. They come in `memory`, and with `downloads` end on the host."""

    def __init__(self, memory: Memory, work: Work, items: int, downloads: bool = False) -> None:
        self._memory = memory
        self._final_memory = HostMemory() if downloads else memory
        self._work = work
        self._downloads = downloads
        # A chunk over its budget is cut smaller and run again, so one that cannot be cut has a larger one.
        is_whole = items == 1 or work.is_atomic
        self._budget_bytes = work.whole_yield_budget_bytes if is_whole else work.yield_budget_bytes
        self._blocks: list[RowBlock] = []  # in the final memory
        self._on_gpu: list[RowBlock] = []  # not yet downloaded
        self._next_drop_bytes = _SURELY_FREE_BYTES

    def add(self, blocks: list[RowBlock], failed_items: Callable[[], NDArray[np.int64]]) -> None:
        """Empties `blocks`, which must be later than all before. `failed_items` are those known so far."""
        (self._on_gpu if self._downloads else self._blocks).extend(blocks)
        blocks.clear()
        on_gpu_bytes = self._bytes(self._on_gpu)
        # Sorting takes twice their size again, and the chunk beside this one needs as much.
        if on_gpu_bytes > _SURELY_FREE_BYTES and (
            on_gpu_bytes > min(_SORTED_ON_GPU_BYTES, self._memory.available_bytes() // 8)
        ):
            self._download()
        # Items that yield without end may be skipped one after another, and their rows must not pile up.
        if self._bytes(self._blocks) > self._next_drop_bytes:
            self._drop(failed_items())
            self._next_drop_bytes = max(self._bytes(self._blocks) * 3 // 2, _SURELY_FREE_BYTES)
        self._check_room()

    def finish(self, failed_items: NDArray[np.int64]) -> RowBlock:
        """All rows but those of `failed_items`, by item and then as they were yielded."""
        self._download()
        self._drop(failed_items)
        if not self._blocks:
            arrays = self._final_memory.arrays
            columns = {column.name: column.allocate(0, arrays) for column in self._work.outputs}
            return RowBlock(arrays.empty(0, np.int64), columns)
        is_sorted = self._downloads and len(self._blocks) == 1
        return self._blocks.pop() if is_sorted else _take_sorted(self._blocks)

    def _download(self) -> None:
        if self._on_gpu:
            self._blocks.append(_take_sorted(self._on_gpu).convert(self._memory.download))

    def _drop(self, failed_items: NDArray[np.int64]) -> None:
        if len(failed_items):
            failed = self._final_memory.arrays.asarray(failed_items)
            for at, block in enumerate(self._blocks):
                self._blocks[at] = block.pick(~np.isin(block.items, failed))

    def _bytes(self, blocks: Iterable[RowBlock]) -> int:
        return sum(len(block.items) for block in blocks) * self._work.row_bytes

    def _check_room(self) -> None:
        size_bytes = self._bytes([*self._blocks, *self._on_gpu])
        if self._budget_bytes is not None and size_bytes > self._budget_bytes:
            limit = f"one chunk may hold {format_bytes(self._budget_bytes)}"
        elif size_bytes > _SURELY_FREE_BYTES and 2 * size_bytes > self._final_memory.available_bytes():
            limit = f"{self._final_memory.name} has no room to put more in order"
        else:
            return
        remedy = "run fewer items at once, or give submit an output"
        if self._work.yield_budget_bytes is not None:
            remedy = "spread the rows over more items, or give the workers more memory"
        raise DeviceMemoryError(
            f"{self._work.program.name} has yielded {size_bytes // self._work.row_bytes:,} rows "
            f"({format_bytes(size_bytes)}), and {limit}; check that its loops end, or else {remedy}"
        )


def _take_sorted(blocks: list[RowBlock]) -> RowBlock:
    """Empties `blocks` into new arrays, a column at a time, so that few copies live at once."""
    items = [block.items for block in blocks]
    parts = {name: [block.columns[name] for block in blocks] for name in blocks[0].columns}
    blocks.clear()
    joined = _take_joined(items)
    order = joined.argsort() if is_cupy(joined) else joined.argsort(kind="stable")  # CuPy's is always stable
    joined = joined[order]
    return RowBlock(joined, {name: _take_joined(arrays)[order] for name, arrays in parts.items()})


def _take_joined(arrays: list[AnyArray]) -> AnyArray:
    joined = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    arrays.clear()
    return joined
