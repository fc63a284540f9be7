"""Accounts for the time of a GPU's kernels, which two streams may run at once."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class KernelTime:
    own_s: float
    counted_s: float  # the part that no earlier kernel has counted, so that these sum to the GPU's busy time
    ran_alone: bool


class BusyClock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counted_until_ns = 0
        self._begun = 0
        self._running = 0

    def time(self, run: Callable[[], tuple[int, int]]) -> KernelTime:
        """`run` runs a kernel to its end, and returns when it began and ended by the GPU's clock."""
        with self._lock:
            began_alone = self._running == 0
            self._running += 1
            self._begun += 1
            number = self._begun
        try:
            began_ns, ended_ns = run()
        finally:
            with self._lock:
                self._running -= 1
        with self._lock:
            counted_ns = max(ended_ns - max(began_ns, self._counted_until_ns), 0)
            self._counted_until_ns = max(self._counted_until_ns, ended_ns)
            return KernelTime(
                (ended_ns - began_ns) / 1e9, counted_ns / 1e9, began_alone and number == self._begun
            )
