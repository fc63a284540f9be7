"""A job's life as the scheduler sees it: waiting for a driver, driven, and ended.

A job may go through many drivers. Each gets an epoch greater than any before it, and only the driver of the
job's present epoch may save progress or write files.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass

from gpuqueue.cluster.policy.chunks import MAX_LOSSES
from gpuqueue.cluster.policy.workers import READY, WorkerTable, all_broken
from gpuqueue.core.errors import DeviceError, GpuQueueError, StoppedError


@dataclass
class LifeCycle:
    """Decides when a job gets a new driver, and when it must end instead."""

    epoch: int = -1
    drivers: int = 0
    fruitless_drivers: int = 0  # those in a row that accepted no chunk
    has_ended: bool = False  # its end has been announced
    stop_reason: str = ""
    timeout_s: float = math.inf
    deadline_at: float = math.inf

    def limit_time(self, timeout_s: float, now_at: float) -> None:
        self.timeout_s, self.deadline_at = timeout_s, now_at + timeout_s

    def check_time(self, now_at: float) -> None:
        if now_at > self.deadline_at and not self.stop_reason:
            self.stop_reason = f"it took longer than timeout_s={self.timeout_s:g}"

    def ask_to_stop(self) -> None:
        if not self.has_ended:
            self.stop_reason = "it was asked to stop"

    def must_replace_driver(self, worker: str, table: WorkerTable, is_silent: Callable[[], bool]) -> bool:
        """When all workers are silent they stay in the table, but a job that is to stop does not wait."""
        return worker not in table or (bool(self.stop_reason) and is_silent())

    def driver_lost(self, epoch: int) -> None:
        """No driver has this new epoch, so one that only seemed dead is heard no more."""
        self.epoch = epoch

    def why_not_to_start(self, table: WorkerTable) -> GpuQueueError | None:
        if self.stop_reason:
            return StoppedError(f"the job was stopped while it waited for a worker: {self.stop_reason}")
        if self.fruitless_drivers >= MAX_LOSSES:
            return DeviceError(
                f"{self.fruitless_drivers} workers in a row died under the job, with no progress; "
                "look in the workers' logs for a crash or a lack of memory"
            )
        return all_broken(table)

    def driver_began(self, epoch: int) -> None:
        self.epoch = epoch
        self.drivers += 1
        self.fruitless_drivers += 1
        self.has_ended = False

    def is_current(self, epoch: int) -> bool:
        """Whether the driver of this epoch may still save its progress."""
        return epoch == self.epoch

    def progressed(self) -> None:
        self.fruitless_drivers = 0

    def end(self) -> bool:
        """Whether the end is yet to be announced."""
        is_news, self.has_ended = not self.has_ended, True
        return is_news

    def settle(self) -> None:
        """Dask has the job's result or error. Should it run the job again, old limits no longer count."""
        self.stop_reason, self.deadline_at, self.fruitless_drivers = "", math.inf, 0


def place_driver(table: WorkerTable, drivers: Mapping[str, int], failing: Container[str]) -> str | None:
    """The worker that is least likely to be restarted, and then has the fewest `drivers`."""

    def risk(worker: str) -> tuple[bool, bool, int]:
        return table[worker].name in failing, table[worker].device == "gpu", drivers.get(worker, 0)

    return min((worker for worker, row in table.items() if row.state == READY), key=risk, default=None)
