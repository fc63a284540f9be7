"""Lets several threads launch one program under one tuner."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress

from gpuqueue.core.errors import DeviceError
from gpuqueue.core.stats import Stats
from gpuqueue.engine.native.busy_clock import KernelTime
from gpuqueue.engine.tuning.store import TuningStore
from gpuqueue.engine.tuning.tuner import Slice, Tuner

_TURN_WAIT_S = 0.1  # the other thread may be in an item that never ends


class SlicePlanner:
    """Gets each slice from the tuner for the threads that launch them.

    While the tuner searches, the threads take turns, since kernels that overlap cannot be timed.
    """

    def __init__(self, tuner: Tuner, store: TuningStore) -> None:
        self._tuner = tuner
        self._store = store
        self._state = threading.Lock()
        self._turn = threading.Lock()

    def run_next(
        self, items: int, items_done: int, launch: Callable[[Slice], tuple[Stats, KernelTime]]
    ) -> Stats:
        """Run a first slice of the `items` that remain."""
        has_turn = self._tuner.wants_trial(items) and self._turn.acquire(timeout=_TURN_WAIT_S)
        try:
            with self._state:
                planned = self._tuner.plan(items, items_done, may_try=has_turn)
            stats, time = launch(planned)
            with self._state:
                was_settled = self._tuner.is_settled
                self._tuner.observe(planned.schedule, stats, time.own_s, time.ran_alone)
                if self._tuner.is_settled and not was_settled and self._tuner.choice:
                    with suppress(DeviceError):  # a full cache only costs the next process a search
                        self._store.save(self._tuner.choice)
            return stats
        finally:
            if has_turn:
                self._turn.release()
