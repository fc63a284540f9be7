"""The driver's line to the scheduler's JobsPlugin."""

from __future__ import annotations

import concurrent.futures
import time
from dataclasses import dataclass
from typing import Any

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.driver.partial_result import ChunkRows, Snapshot
from gpuqueue.cluster.driver.row_store import RowsLost, RowStore, SavedRows
from gpuqueue.cluster.policy.workers import WorkerRow, WorkerTable
from gpuqueue.cluster.protocol.events import Event, encode
from gpuqueue.cluster.protocol.wire import pack, start_on, unpack, wait_for, wait_on
from gpuqueue.cluster.transport.stored_value import StoredValue
from gpuqueue.cluster.worker.clock import SteadyClock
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


@dataclass(frozen=True)
class _Save:
    """A message for the scheduler that waits until its chunks' rows are stored."""

    events: list[Event]
    message: dict[str, Any]
    chunk_rows: list[concurrent.futures.Future[SavedRows]]


class SchedulerLink:
    """A driver's connection to the scheduler, where it saves its progress.

    Events, rows and the snapshot are saved together or not at all, one call at a time.
    """

    def __init__(self, worker: Any, job: str, rows: RowStore, stop: StopSignal) -> None:
        self.rows = rows
        self.stored_result: StoredValue | None = None  # its place in the client's file
        self.epoch = -1
        self.table: WorkerTable = {}
        self.table_version = -1
        self.had_gpu = False
        self.is_shared = False  # whether another job has run beside this one
        self.backlog_s = 0.0
        self.snapshot: Snapshot | None = None
        self._worker = worker
        self._clock = SteadyClock(worker)
        self._job = job
        self._stop = stop
        self._events: list[Event] = []
        self._chunk_rows: list[concurrent.futures.Future[SavedRows]] = []
        self._save: _Save | None = None
        self._call: concurrent.futures.Future[dict[str, Any]] | None = None
        self._next_call_s = 0.0
        self._next_save_s = 0.0
        self._stop_reason = ""

    def now_at(self) -> float:
        return self._clock.now_at()

    def open(self, *, afresh: bool = False) -> Handover:
        request = dask_compat.ask_scheduler(
            self._worker, "gpuqueue_open", job=self._job, worker=self._worker.address, afresh=afresh
        )
        answer = wait_on(self._worker, request, self._stop)
        if answer is None:
            raise Dismissed
        self.epoch = answer["epoch"]
        self._take(answer)
        snapshot = None if answer["snapshot"] is None else unpack(answer["snapshot"])
        saved = [rows for packed in answer["chunk_rows"] for rows in unpack(packed)]
        try:
            chunk_rows = self.rows.restore(saved, self.poll)
        except RowsLost:  # they went with the client, so every item must run again
            self.flush()
            return self.open(afresh=True)
        return Handover(answer["restarts"], snapshot, chunk_rows)

    def add(self, event: Event, *chunk_rows: ChunkRows) -> None:
        self._events.append(event)
        self._chunk_rows += map(self.rows.save, chunk_rows)

    def poll(self) -> None:
        """Never waits. Raises StoppedError when the job is to stop."""
        self._stop.raise_if_set()
        if self._call is not None and self._call.done():
            self._finish_call()
        self._raise_if_stopped()
        if self._call is None and time.monotonic() >= self._next_call_s:
            if self._events and self._save is None and time.monotonic() >= self._next_save_s:
                self._cut_save()
            self._start_call()

    def flush(self) -> None:
        """Returns once the snapshot and all that was added are saved."""
        if self._call is not None:
            self._finish_call()
        self._finish_save()
        self._cut_save()
        self._finish_save()

    def forget_progress(self) -> None:
        """For a job that has failed, and should not wait for its rows to be stored. Its events are kept."""
        if self._save is not None:
            self._events[:0] = self._save.events
        self.snapshot, self._save, self._chunk_rows = None, None, []

    def _finish_save(self) -> None:
        while self._save is not None:
            concurrent.futures.wait(self._save.chunk_rows, SYNC_S)
            self._start_call()
            self._finish_call()
            if self._save is not None:
                self._raise_if_stopped()

    def _raise_if_stopped(self) -> None:
        if self._stop_reason:
            raise StoppedError(f"the job was stopped: {self._stop_reason}")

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

    def _cut_save(self) -> None:
        message: dict[str, Any] = {"events": [encode(event) for event in self._events]}
        if self.snapshot is not None:
            message["snapshot"] = pack(self.snapshot)
            size_bytes = sum(tally.nbytes for tally in self.snapshot.tallies.values())
            self._next_save_s = time.monotonic() + size_bytes / SAVED_BYTES_PER_S
        if self.stored_result is not None:
            message["result"] = pack(self.stored_result)
        self._save = _Save(self._events, message, self._chunk_rows)
        self._events, self._chunk_rows = [], []

    def _start_call(self) -> None:
        """With the waiting save, if its rows are stored. The news cannot wait for a slow client."""
        saved: dict[str, Any] = {}
        if self._save and all(rows.done() for rows in self._save.chunk_rows):
            saved, kept = self._save.message, [rows.result() for rows in self._save.chunk_rows]
            if kept:
                # Only gathered rows count. They can be computed again, where a published output cannot.
                rows_bytes = sum(rows.nbytes for rows in kept if isinstance(rows, ChunkRows) and rows.columns)
                saved |= {"chunk_rows": pack(kept), "rows_bytes": rows_bytes}
            self._save = None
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
