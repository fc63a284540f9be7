"""What the monitor knows of one job."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import replace

from gpuqueue.cluster.protocol.events import TOLD_FAILURES, ChunkAccepted, FailedItems, JobEnded, JobStarted
from gpuqueue.core.bottleneck import DeviceUsage
from gpuqueue.core.figures import abridged
from gpuqueue.core.stats import Stats, merge_stats
from gpuqueue.monitor.state.timeline import Mark, Timeline

KEPT_NAME_CHARACTERS = 200
KEPT_ERROR_CHARACTERS = 2000
# The speed is that of the last 32 samples, so the time left follows a stream whose cost changes.
SPEED_SAMPLES = 32
SPEED_SAMPLE_S = 0.5


class JobRecord:
    """One job's progress, stats, failures and timeline, built from its events."""

    def __init__(self, started: JobStarted) -> None:
        self.key = started.job
        self.unit = started.unit[:KEPT_NAME_CHARACTERS]
        self.items = started.items
        self.items_done = started.items_done
        self.failed = started.failed
        self.failures: FailedItems = ()
        self._add_failures(started.failures)
        self.priority = started.priority
        self.status = "running"
        self.error = ""
        self.started_at = started.at
        self.progressed_at = started.at
        self.ended_at: float | None = None
        self.reissues = 0
        self.shared = False  # whether another job ran at the same time
        self.timeline = Timeline(started.at)
        self._timed_from = started.at
        self._resumed_items = started.items_done
        self._stats = Stats()
        self._final_stats: Stats | None = None
        self._items_by_kind: Counter[str] = Counter()
        self._samples = deque([(started.at, started.items_done)], maxlen=SPEED_SAMPLES)

    def restart(self, started: JobStarted) -> None:
        """A new driver took over, and its ledger says what is done."""
        self.items_done, self.failed = started.items_done, started.failed
        self._add_failures(started.failures)
        self.progressed_at = started.at
        self._samples.clear()
        self._samples.append((started.at, started.items_done))
        self.timeline.marks.append(Mark(started.at, "driver", "", "The job's driver was restarted"))

    def follow(self, earlier: JobRecord) -> None:
        """Keep the history of the same job's earlier run, whose result was lost with a worker."""
        self.started_at, self.timeline, self.reissues = earlier.started_at, earlier.timeline, earlier.reissues
        note = "The job's result was lost with a worker, so it was computed again"
        self.timeline.marks.append(Mark(self._timed_from, "driver", "", note))

    def accept(self, chunk: ChunkAccepted) -> None:
        self.items_done += chunk.stop - chunk.start
        self.failed += chunk.stats.failed
        self._add_failures(chunk.failures)
        self.progressed_at = chunk.at
        self._stats = merge_stats([self._stats, chunk.stats])
        self._items_by_kind[chunk.stats.kind] += chunk.stop - chunk.start
        if chunk.at - self._samples[-1][0] >= SPEED_SAMPLE_S:
            self._samples.append((chunk.at, self.items_done))

    def end(self, ended: JobEnded) -> None:
        self.status, self.ended_at = ended.status, ended.at
        self.error = abridged(ended.error, KEPT_ERROR_CHARACTERS)
        self._add_failures(ended.failures)
        if ended.stats is not None:
            self._final_stats = replace(ended.stats, workers={})
            self.items = self.items_done = ended.stats.items  # fewer than it began with, after `until`
            self.failed = ended.stats.failed

    def _add_failures(self, failures: FailedItems) -> None:
        if failures:
            self.failures = sorted((dict(self.failures) | dict(failures)).items())[:TOLD_FAILURES]

    @property
    def failed_items(self) -> int:
        """Those that were skipped, or the one that failed the job."""
        return max(self.failed, len(self.failures))

    @property
    def is_running(self) -> bool:
        return self.ended_at is None

    @property
    def stats(self) -> Stats:
        """`result.stats` once the job is done. Until then, the sum of its chunks."""
        if self._final_stats is not None:
            return self._final_stats
        kind = max(self._items_by_kind, key=self._items_by_kind.__getitem__, default="")
        wall_s, devices = self.progressed_at - self._timed_from, self.timeline.most_workers or 1
        return self._stats.but(kind=kind, wall_s=wall_s, devices=devices, shared=self.shared)

    @property
    def usage(self) -> DeviceUsage:
        stats = self.stats
        if self._final_stats is not None or not stats.items:
            return DeviceUsage(stats)
        return DeviceUsage(stats, min(stats.items / max(self.items - self._resumed_items, 1), 1.0))

    def elapsed_s(self, now: float) -> float:
        if self._final_stats is not None:
            return self._final_stats.wall_s
        return max((now if self.ended_at is None else self.ended_at) - self._timed_from, 0.0)

    def items_per_s(self, now: float) -> float:
        if not self.is_running:
            return self.stats.items_per_s
        since, items_then = self._samples[0]
        return (self.items_done - items_then) / (now - since) if now > since else 0.0

    def time_left_s(self, now: float) -> float | None:
        speed = self.items_per_s(now)
        return max(self.items - self.items_done, 0) / speed if self.is_running and speed else None
