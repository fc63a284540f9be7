"""The driver's part in a checkpoint. Workers write the parts; it holds the lock and saves large tallies."""

from __future__ import annotations

import time
from contextlib import ExitStack, suppress

from gpuqueue.cluster.driver.early_stop import EarlyStop
from gpuqueue.cluster.driver.job import JobSpec
from gpuqueue.cluster.driver.partial_result import ChunkRows, PartialResult
from gpuqueue.cluster.driver.scheduler_link import SchedulerLink
from gpuqueue.cluster.policy.ranges import RangeSet
from gpuqueue.cluster.storage.checkpoint import Checkpoint, TallySums, are_summed
from gpuqueue.cluster.storage.folder_lock import FolderLock
from gpuqueue.core.errors import OutputError

SAVE_S = 1.0  # the least time between two saves of the tallies
SAVING_SHARE = 0.1  # of the driver's time, at most


class Checkpointer:
    """Holds a job's checkpoint for one driver, from entering to leaving."""

    def __init__(self, job: JobSpec, partial: PartialResult, link: SchedulerLink) -> None:
        assert job.plan.checkpoint is not None
        self._job = job
        self._partial = partial
        self._link = link
        self._lock = FolderLock(job.plan.checkpoint.folder, job.plan.key, link.epoch, link.poll)
        self.checkpoint = Checkpoint(job.plan.checkpoint.folder, self._lock.drafts)
        self._saved_items = 0
        self._next_save_s = 0.0

    def __enter__(self) -> Checkpointer:
        assert self._job.identity is not None
        with ExitStack() as undo:
            undo.enter_context(self._lock)
            self.checkpoint.begin(self._job.identity)
            self._held = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        # A job that stops or fails keeps all that it accepted, and its own error is the one to report.
        with self._held, suppress(OutputError, OSError):
            self.save_tallies()

    def resume(self, early_stop: EarlyStop) -> list[ChunkRows]:
        """Adds what earlier runs saved to the partial result."""
        snapshot, sums = self._partial.snapshot, self.checkpoint.read_sums()
        snapshot.tallies.update(sums.tallies)
        snapshot.counted = RangeSet(sums.counted)
        self._saved_items = sums.counted.items
        chunk_rows, busy_ms = [], RangeSet()
        # An item that was skipped must fail again if errors are now to be raised.
        skips = self._job.plan.work.options.on_error == "skip"
        for report in self.checkpoint.read_parts(sums.counted, with_failures=skips):
            self._link.poll()
            chunk_rows += [rows for _, rows in early_stop.add(report)]
            busy_ms.add(report.span_ms)
        snapshot.earlier_s = busy_ms.items / 1000
        return chunk_rows

    def tend(self) -> None:
        """For each round of the driver's loop."""
        self._lock.check()
        if time.monotonic() >= self._next_save_s:
            self.save_tallies()

    def save_tallies(self) -> None:
        snapshot = self._partial.snapshot
        if snapshot.counted.items == self._saved_items or not are_summed(snapshot.tallies):
            return
        began_s = time.monotonic()
        self.checkpoint.write_sums(TallySums(snapshot.tallies, snapshot.counted))
        self._saved_items = snapshot.counted.items
        self._next_save_s = began_s + max(SAVE_S, (time.monotonic() - began_s) / SAVING_SHARE)
