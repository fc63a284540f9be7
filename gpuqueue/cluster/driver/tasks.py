"""Submits a driver's chunks as pinned Dask tasks, and brings their answers to its thread."""

from __future__ import annotations

import asyncio
import concurrent.futures
import queue
from collections.abc import Iterator
from typing import Any

from distributed import Future, KilledWorker

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.policy.chunks import Chunk
from gpuqueue.cluster.protocol.wire import start_on
from gpuqueue.cluster.worker.chunk import Failure, Order, run_chunk
from gpuqueue.core.errors import InputError


class ChunkTasks:
    """Submits a job's chunks as Dask tasks, and collects their answers.

    An answer is what `run_chunk` returned, or None when the worker could not give it.
    """

    def __init__(self, worker: Any, client: Any, priority: int) -> None:
        self._worker = worker
        self._client = client
        self._priority = priority
        self._running: dict[Chunk, tuple[Future[Any], concurrent.futures.Future[None]]] = {}
        self._answers: queue.SimpleQueue[tuple[Chunk, Any]] = queue.SimpleQueue()

    def start(self, chunk: Chunk, order: Order, block: Future[Any] | None) -> None:
        future = self._client.submit(
            run_chunk, order, block, key=order.key, workers=[chunk.worker], priority=self._priority
        )
        dask_compat.hurry_client(self._client)
        self._running[chunk] = future, start_on(self._client, self._watch(chunk, future))

    def release(self, chunk: Chunk) -> None:
        """Dask forgets the task, and the worker's WorkerRuntime stops it if it runs."""
        future, watching = self._running.pop(chunk)
        watching.cancel()
        future.release()

    def release_all(self) -> None:
        for chunk in list(self._running):
            self.release(chunk)

    def answers(self, wait_s: float) -> Iterator[tuple[Chunk, Any]]:
        """Those that are here, or else the first to come within `wait_s`. Their tasks are released."""
        for _ in range(max(self._answers.qsize(), 1)):
            try:
                chunk, answer = self._answers.get(timeout=wait_s)
            except queue.Empty:
                return
            if chunk in self._running:
                self.release(chunk)
                yield chunk, answer

    async def _watch(self, chunk: Chunk, future: Any) -> None:
        try:
            error = await future.exception()
            if future.cancelled():
                error = InputError("a future in the job's input was lost or cancelled; make it anew")
            # Shielded, since a worker logs a traceback when a transfer is cut off.
            answer = Failure(error) if error else await asyncio.shield(self._fetch(future.key, chunk.worker))
        except Exception as error:
            answer = Failure(error)
        if isinstance(answer, Failure) and isinstance(answer.error, KilledWorker):
            answer = None
        self._answers.put((chunk, answer))

    async def _fetch(self, key: Any, worker: str) -> Any:
        if worker == self._worker.address:
            return self._worker.data.get(key)
        return await dask_compat.fetch_value(self._client, worker, key)
