"""Shares one worker's device among the chunks of all jobs."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gpuqueue.cluster.policy.turns import Turn, Turns
from gpuqueue.core.stop import StopSignal

RECHECK_S = 0.05


class DeviceLock:
    """Holds each chunk's thread until `Turns` lets it run."""

    def __init__(self) -> None:
        self._turns = Turns()
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, job: str, priority: int, alone: bool, stop: StopSignal) -> Iterator[Turn]:
        with self._changed:
            turn = self._turns.arrive(job, priority, alone)
        try:
            with self._changed:
                while not self._turns.try_start(turn, time.monotonic()):
                    stop.raise_if_set()
                    self._changed.wait(RECHECK_S)
            yield turn
        finally:
            with self._changed:
                self._turns.leave(turn, time.monotonic())
                self._changed.notify_all()

    def forget(self, job: str) -> None:
        with self._changed:
            self._turns.forget(job)
