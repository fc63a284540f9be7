"""The driver's line to the scheduler's JobsPlugin."""

from __future__ import annotations

import concurrent.futures
import time
from dataclasses import dataclass
from typing import Any

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.driver.partial_result import ChunkRows, Snapshot
from gpuqueue.cluster.policy.workers import WorkerRow, WorkerTable
from gpuqueue.cluster.protocol.events import Event, encode
from gpuqueue.cluster.protocol.wire import pack, start_on, unpack, wait_for, wait_on
from gpuqueue.core.errors import StoppedError
from gpuqueue.core.stop import StopSignal

SYNC_S = 0.1
SAVED_BYTES_PER_S = 50e6  # large tallies are saved less often
LAST_WORD_S = 5.0


class Dismissed(Exception):
    """The job was cancelled, or has another driver now."""


@dataclass(frozen=True)
class Handover:
    """What the earlier drivers left."""

    restarts: int
    snapshot: Snapshot | None
    chunk_rows: list[ChunkRows]


class SchedulerLink:
    """Events, rows and the snapshot are saved together or not at all, one call at a time."""

    def __init__(self, worker: Any, job: str, stop: StopSignal) -> None:
        self.epoch = -1
        self.table: WorkerTable = {}
        self.table_version = -1
        self.had_gpu = False
        self.is_shared = False  # whether another job has run beside this one
        self.backlog_s = 0.0
        self.snapshot: Snapshot | None = None
        self._worker = worker
        self._job = job
        self._stop = stop
        self._events: list[Event] = []
        self._chunk_rows: list[ChunkRows] = []
        self._call: concurrent.futures.Future[dict[str, Any]] | None = None
        self._next_call_s = 0.0
        self._next_save_s = 0.0
        self._stop_reason = ""

    def now_at(self) -> float:
        return dask_compat.scheduler_time(self._worker)

    def open(self) -> Handover:
        request = dask_compat.ask_scheduler(
            self._worker, "gpuqueue_open", job=self._job, worker=self._worker.address
        )
        answer = wait_on(self._worker, request, self._stop)
        if answer is None:
            raise Dismissed
        self.epoch = answer["epoch"]
        self._take(answer)
        snapshot = None if answer["snapshot"] is None else unpack(answer["snapshot"])
        return Handover(
            answer["restarts"], snapshot, [p for packed in answer["chunk_rows"] for p in unpack(packed)]
        )

    def add(self, event: Event, *chunk_rows: ChunkRows) -> None:
        self._events.append(event)
        self._chunk_rows += chunk_rows

    def poll(self) -> None:
        """Never waits. Raises StoppedError when the job is to stop."""
        self._stop.raise_if_set()
        if self._call is not None and self._call.done():
            self._finish_call()
        if self._stop_reason:
            raise StoppedError(f"the job was stopped: {self._stop_reason}")
        if self._call is None and time.monotonic() >= self._next_call_s:
            self._start_call(save=time.monotonic() >= self._next_save_s)

    def flush(self) -> None:
        """Returns once the snapshot and all that was added are saved."""
        if self._call is not None:
            self._finish_call()
        self._start_call(save=True, even_with_no_event=True)
        self._finish_call()

    def was_cancelled(self) -> bool:
        """Whether a dismissed driver has no successor."""
        request = dask_compat.ask_scheduler(
            self._worker, "gpuqueue_sync", job=self._job, epoch=-2, table_version=-1
        )
        try:
            answer = start_on(self._worker, request).result(LAST_WORD_S)
            return answer is None or answer["standing"] == "cancelled"
        except (OSError, RuntimeError, concurrent.futures.CancelledError):  # this worker is closing
            return False

    def _start_call(self, *, save: bool, even_with_no_event: bool = False) -> None:
        saved: dict[str, Any] = {}
        if save and (self._events or even_with_no_event):
            saved["events"] = [encode(event) for event in self._events]
            if self.snapshot is not None:
                saved["snapshot"] = pack(self.snapshot)
                size_bytes = sum(tally.nbytes for tally in self.snapshot.tallies.values())
                self._next_save_s = time.monotonic() + size_bytes / SAVED_BYTES_PER_S
            if self._chunk_rows:
                saved |= {
                    "chunk_rows": pack(self._chunk_rows),
                    "rows_bytes": sum(p.nbytes for p in self._chunk_rows),
                }
            self._events, self._chunk_rows = [], []
        request = dask_compat.ask_scheduler(
            self._worker,
            "gpuqueue_sync",
            job=self._job,
            epoch=self.epoch,
            table_version=self.table_version,
            backlog_s=self.backlog_s,
            **saved,
        )
        self._call = start_on(self._worker, request)
        self._next_call_s = time.monotonic() + SYNC_S

    def _finish_call(self) -> None:
        call, self._call = self._call, None
        assert call is not None
        try:
            answer = wait_for(call, self._stop)
        except OSError:  # nobody knows whether it was saved, so start again from what the scheduler has
            raise Dismissed from None
        if answer is None or answer["standing"] != "current":  # None once the plugin is removed
            raise Dismissed
        self._take(answer)

    def _take(self, answer: dict[str, Any]) -> None:
        self._stop_reason = answer["stop_reason"]
        self.is_shared = answer["is_shared"]
        if "table" in answer:
            self.table = {worker: WorkerRow(*row) for worker, row in answer["table"].items()}
            self.table_version, self.had_gpu = answer["table_version"], answer["had_gpu"]
