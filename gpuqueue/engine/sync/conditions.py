"""The storage for kernels/sync/conditions.cuh."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import DeviceError
from gpuqueue.core.options import check_integer
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.sync.storage import (
    DEFAULT_TIMEOUT_S,
    MAX_ELEMENTS,
    SyncStorage,
    pack_view,
    to_timeout_ns,
)


class ConditionSet(SyncStorage):
    """`size` 64-bit counters, zero at first, that a kernel's blocks signal and wait on.

    `timeout_s` bounds the kernel's `wait`. None means no bound.
    """

    def __init__(self, size: int = 0, *, timeout_s: float | None = DEFAULT_TIMEOUT_S) -> None:
        size = check_integer("size", size, 0, MAX_ELEMENTS)
        self._timeout_ns = to_timeout_ns(timeout_s)
        super().__init__()
        self._arrays["words"] = self._zeros(size + 1, np.uint64)  # the last one records a timeout

    @property
    def size(self) -> int:
        return len(self._array("words")) - 1

    @property
    def view(self) -> NDArray[np.void]:
        """The argument for a kernel's `gpuqueue::ConditionSet` parameter, good until `resize`."""
        return pack_view(self._array("words").data.ptr, self.size, self._timeout_ns)

    @property
    def values(self) -> AnyArray:
        """The counters themselves, as a CuPy array."""
        return self._array("words")[:-1]

    @property
    def timed_out(self) -> bool:
        """Whether a `wait` has failed since the last `fill` or `check`. Waits for the current stream."""
        return bool(self._array("words")[-1:].get()[0])

    def resize(self, size: int) -> None:
        """Change the number of counters. Those that remain keep their values, and new ones are zero."""
        size = check_integer("size", size, 0, MAX_ELEMENTS)
        old, new = self._array("words"), self._zeros(size + 1, np.uint64)
        kept = min(size, self.size)
        new[:kept] = old[:kept]
        new[-1:] = old[-1:]
        self._arrays["words"] = new

    def fill(self, value: int = 0) -> None:
        """Set every counter, and forget a timeout."""
        self.values.fill(np.uint64(check_integer("value", value, 0, 2**64 - 1)))
        self._forget_timeout()

    def check(self) -> None:
        """Wait for the current stream. If a `wait` has timed out, forget that and raise DeviceError."""
        if self.timed_out:
            self._forget_timeout()
            raise DeviceError(
                f"a thread waited on a condition for more than timeout_s={self._timeout_ns / 1e9:g}, so the "
                "kernel's results are incomplete; wait only for what a running block will signal, or raise "
                "timeout_s"
            )

    def _forget_timeout(self) -> None:
        self._array("words")[-1:].fill(0)
