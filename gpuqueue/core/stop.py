"""A request to stop that reaches into a running kernel."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuqueue.core.errors import StoppedError


class StopSignal:
    """Set from any thread. `set` does not block, so an event loop may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_set = False
        self._listeners: list[Callable[[], None]] = []

    def set(self) -> None:
        with self._lock:
            self._is_set = True
            for listener in self._listeners:
                listener()

    def is_set(self) -> bool:
        return self._is_set

    def raise_if_set(self) -> None:
        if self._is_set:
            raise StoppedError("the work was stopped before it was done")

    @contextmanager
    def calling(self, listener: Callable[[], None]) -> Iterator[None]:
        """Call `listener` if the signal is or becomes set during the block, and never after it."""
        with self._lock:
            self._listeners.append(listener)
            if self._is_set:
                listener()
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)
