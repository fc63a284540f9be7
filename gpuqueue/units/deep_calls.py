"""Lets Python go as deep as a unit's own limits allow."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_SPARE_FRAMES = 500  # for those of the caller
_MIB = 2**20


class _RecursionLimit(contextlib.ContextDecorator):
    """Puts Python's limit back once the last thread that may have raised it is done."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._usual: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and self._usual:
                sys.setrecursionlimit(self._usual)
                self._usual = None

    def allow(self, frames: int) -> None:
        if _SPARE_FRAMES + frames > sys.getrecursionlimit():
            with self._lock:
                self._usual = self._usual or sys.getrecursionlimit()
                sys.setrecursionlimit(max(_SPARE_FRAMES + frames, sys.getrecursionlimit()))


recursion_limit = _RecursionLimit()


def call_with_stack(call: Callable[[], None], stack_bytes: int, interrupt: Callable[[], None]) -> None:
    """Calls that pass through C, as one inside `sum` does, would overflow a thread's usual stack."""
    with ThreadPoolExecutor(1) as thread:
        usual = threading.stack_size(-(-stack_bytes // _MIB) * _MIB)
        try:
            outcome = thread.submit(call)
        finally:
            threading.stack_size(usual)
        try:
            outcome.result()
        except KeyboardInterrupt:
            interrupt()
            raise
