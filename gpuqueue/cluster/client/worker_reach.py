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
        self._probes: set[asyncio.Task[None]] = set()

    async def reaches(self, client: Any, worker: str) -> bool:
        if worker in self._reached:
            return True
        if client.direct_to_workers is False or time.monotonic() < self._retry_at_s:
            return False
        probe = asyncio.create_task(self._probe(client, worker))
        self._probes.add(probe)
        probe.add_done_callback(self._probes.discard)
        await asyncio.wait([probe], timeout=PROBE_S)
        if not self._reached:  # else the way is open, though this worker may be busy or dead
            self._retry_at_s = time.monotonic() + RETRY_S
        return worker in self._reached

    async def _probe(self, client: Any, worker: str) -> None:
        """It goes on when nobody waits for it, since a busy worker's late answer still opens the way."""
        with suppress(OSError, RuntimeError):  # the latter once the client has closed
            if await dask_compat.ask_worker(client, worker, "gpuqueue_address") == worker:
                self._reached.add(worker)
                self._retry_at_s = 0.0
