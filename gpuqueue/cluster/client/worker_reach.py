"""Finds out whether a client can connect to workers. Behind a tunnel, it reaches only the scheduler."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from typing import Any

from gpuqueue.cluster import dask_compat

PROBE_S = 2.0  # Dask would go on trying to connect for 30 s
RETRY_S = 600.0


class WorkerReach:
    """Remembers which workers answered one client."""

    def __init__(self) -> None:
        self._reached: set[str] = set()
        self._retry_at_s = 0.0

    async def reaches(self, client: Any, worker: str) -> bool:
        if worker in self._reached:
            return True
        if client.direct_to_workers is False or time.monotonic() < self._retry_at_s:
            return False
        with suppress(OSError):  # a timeout is one
            if (
                await asyncio.wait_for(dask_compat.ask_worker(client, worker, "gpuqueue_address"), PROBE_S)
                == worker
            ):
                self._reached.add(worker)
                return True
        if not self._reached:  # else the way is open, and this worker is busy or dead
            self._retry_at_s = time.monotonic() + RETRY_S
        return False
