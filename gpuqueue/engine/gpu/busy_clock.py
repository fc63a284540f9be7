"""Counts the time in which a GPU ran kernels. Where two streams overlap, that time counts once."""

from __future__ import annotations

import threading

import cupy


class BusyClock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_end: cupy.cuda.Event | None = None

    def add(self, began: cupy.cuda.Event, ended: cupy.cuda.Event) -> tuple[float, float]:
        """The seconds of a finished kernel, and those of them that no earlier kernel has counted."""
        own_s = new_s = cupy.cuda.get_elapsed_time(began, ended) / 1e3
        with self._lock:
            if self._last_end is not None:
                new_s = min(own_s, cupy.cuda.get_elapsed_time(self._last_end, ended) / 1e3)
            if new_s > 0:
                self._last_end = ended
        return own_s, max(new_s, 0.0)
