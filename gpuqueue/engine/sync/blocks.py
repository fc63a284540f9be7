"""The storage and the launcher for kernels/sync/sync_blocks.cuh."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import DeviceError, InputError
from gpuqueue.core.options import check_integer
from gpuqueue.engine.sync.storage import DEFAULT_TIMEOUT_S, SyncStorage, pack_view, to_timeout_ns

_WORDS = 16  # kSyncBlocksWords
_TIMED_OUT_BIT = 1

Shape = int | Sequence[int]


class SyncBlocks(SyncStorage):
    """A reusable barrier across the blocks of one kernel at a time.

    A wait that lasts longer than `timeout_s` fails in every block. None means no bound.
    """

    def __init__(self, *, timeout_s: float | None = DEFAULT_TIMEOUT_S) -> None:
        self._timeout_ns = to_timeout_ns(timeout_s)
        super().__init__()
        self._arrays["state"] = self._zeros(_WORDS, np.uint64)

    @property
    def view(self) -> NDArray[np.void]:
        """The argument for a kernel's `gpuqueue::SyncBlocks` parameter."""
        return pack_view(self._array("state").data.ptr, self._timeout_ns)

    @property
    def timed_out(self) -> bool:
        """Whether a wait has failed since the last `clear`. Waits for the current stream."""
        return bool(int(self._array("state").get()[0]) & _TIMED_OUT_BIT)

    def clear(self) -> None:
        """Forget a timeout and any arrivals."""
        self._array("state").fill(0)

    def check(self) -> None:
        """Wait for the current stream. If a wait has timed out, clear the barrier and raise DeviceError."""
        if self.timed_out:
            self.clear()
            raise DeviceError(
                f"a block waited at the barrier for more than timeout_s={self._timeout_ns / 1e9:g}, so the "
                "kernel's results are incomplete; make every thread of every block call wait() equally "
                "often, or raise timeout_s"
            )

    def max_blocks(self, kernel: Any, block: Shape, *, shared_bytes: int = 0) -> int:
        """The most blocks of a `cupy.RawKernel` that the GPU can hold at once."""
        threads = math.prod(_check_shape("block", block))
        if threads > kernel.max_threads_per_block:
            raise InputError(
                f"block={block!r} has {threads:,} threads, but kernel {kernel.name!r} allows "
                f"{kernel.max_threads_per_block:,}; use a smaller block"
            )
        shared_bytes = check_integer("shared_bytes", shared_bytes, 0, kernel.max_dynamic_shared_size_bytes)
        cuda = self._cupy.cuda
        each = cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel.kernel.ptr, threads, shared_bytes)
        return int(each * cuda.Device().attributes["MultiProcessorCount"])

    def launch(
        self, kernel: Any, grid: Shape, block: Shape, args: Sequence[Any], *, shared_bytes: int = 0
    ) -> None:
        """Run a `cupy.RawKernel` with all its blocks resident, wait for it, and `check`.

        `args` are the kernel's arguments, this barrier's `view` among them.
        """
        self._array("state")  # a closed barrier's view points at freed memory
        grid_shape = _check_shape("grid", grid)
        most = self.max_blocks(kernel, block, shared_bytes=shared_bytes)
        # CuPy would shrink such a grid and go on, which changes the answer of most kernels.
        if math.prod(grid_shape) > most:
            raise InputError(
                f"grid={grid!r} has {math.prod(grid_shape):,} blocks, but only {most:,} blocks of kernel "
                f"{kernel.name!r} can be resident at once, and a barrier needs them all; launch at most "
                f"{most:,} and loop over the items"
            )
        # Only a cooperative launch promises residence while other streams use the GPU too.
        kernel.kernel(
            grid_shape,
            _check_shape("block", block),
            tuple(args),
            shared_mem=shared_bytes,
            enable_cooperative_groups=True,
        )
        self.check()


def _check_shape(name: str, shape: Shape) -> tuple[int, ...]:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"{name}={shape!r} has {len(sizes)} dimensions; give one, two or three")
    return tuple(check_integer(name, size, 1, 2**31 - 1) for size in sizes)
