"""Times a GPU's kernels, which two streams may run at once."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass

import cupy


@dataclass(frozen=True)
class KernelTime:
    own_s: float
    counted_s: float  # the part that no earlier kernel has counted, so that these sum to the GPU's busy time
    ran_alone: bool


class BusyClock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_end: cupy.cuda.Event | None = None
        self._begun = 0
        self._running = 0

    def time(self, run: Callable[[], tuple[cupy.cuda.Event, cupy.cuda.Event]]) -> KernelTime:
        """`run` runs a kernel to its end, and returns the events around it."""
        with self._lock:
            began_alone = self._running == 0
            self._running += 1
            self._begun += 1
            number = self._begun
        try:
            began, ended = run()
        finally:
            with self._lock:
                self._running -= 1
        own_s = counted_s = cupy.cuda.get_elapsed_time(began, ended) / 1e3
        with self._lock:
            if self._last_end is not None:
                counted_s = min(own_s, cupy.cuda.get_elapsed_time(self._last_end, ended) / 1e3)
            if counted_s > 0:
                self._last_end = ended
            return KernelTime(own_s, max(counted_s, 0.0), began_alone and number == self._begun)
