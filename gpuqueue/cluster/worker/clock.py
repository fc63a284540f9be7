"""The scheduler's time, as a task on a worker tells it."""

from __future__ import annotations

import time
from typing import Any

from gpuqueue.cluster import dask_compat


class SteadyClock:
    """Set once. Dask's own estimate moves at each heartbeat, under load by more than a short job lasts."""

    def __init__(self, worker: Any) -> None:
        self._offset_s = dask_compat.scheduler_time(worker) - time.monotonic()

    def now_at(self) -> float:
        return time.monotonic() + self._offset_s
