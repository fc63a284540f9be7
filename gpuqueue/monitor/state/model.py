"""A cluster's jobs and workers, built from events. It reads no clock, and knows neither Dask nor Bokeh."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from gpuqueue.cluster.protocol.events import (
    ChunkAccepted,
    ChunkReissued,
    Event,
    JobEnded,
    JobStarted,
    WorkerLost,
    WorkerMetric,
    WorkerRestarted,
    WorkerSetAside,
)
from gpuqueue.core.figures import abridged
from gpuqueue.monitor.state.job import KEPT_ERROR_CHARACTERS, KEPT_NAME_CHARACTERS, JobRecord
from gpuqueue.monitor.state.timeline import ChunkSpan, Mark, Track
from gpuqueue.monitor.state.totals import OTHER_UNITS, ClusterTotals

KEPT_FINISHED_JOBS = 20
RECENT_CHUNKS = 64
REMEMBERED_DEPARTURES = 1024
# A cancelled job's task is forgotten at once, and its driver reports the end a moment later.
VANISHED_AFTER_S = 15.0


@dataclass
class WorkerRecord:
    """A connected worker's last heartbeat and its latest chunks, of any job."""

    name: str
    metric: WorkerMetric
    set_aside: str = ""  # why its device failed, until it finishes a chunk again
    recent: deque[ChunkSpan] = field(default_factory=lambda: deque(maxlen=RECENT_CHUNKS))

    @property
    def memory_share(self) -> float:
        used, total = self.metric.memory_used_bytes, self.metric.memory_total_bytes
        return used / total if used and total else 0.0


@dataclass
class _Counted:
    """The most that a job has had done. A new driver may redo work, and it must count once."""

    items: int
    failed: int


class ClusterModel:
    """All that the monitor knows. Every display reads it, and only the plugin changes it."""

    def __init__(self) -> None:
        self.running: dict[str, JobRecord] = {}
        self.finished: dict[str, JobRecord] = {}  # oldest first
        self.workers: dict[str, WorkerRecord] = {}  # those connected now, by address
        self.totals = ClusterTotals()
        self._counted: dict[str, _Counted] = {}
        # Done jobs whose result Dask still holds. If their worker dies, a driver starts for each again.
        self._held: dict[str, _Counted] = {}
        self._missing_since: dict[str, float] = {}
        self._departures: deque[str] = deque(maxlen=REMEMBERED_DEPARTURES)

    @property
    def jobs(self) -> list[JobRecord]:
        """Those that run, oldest first, then those that ended, newest first."""
        return [*self.running.values(), *reversed(self.finished.values())]

    def job(self, key: str) -> JobRecord | None:
        return self.running.get(key) or self.finished.get(key)

    def handle(self, event: Event) -> None:
        match event:
            case JobStarted():
                self._start(event)
            case ChunkAccepted():
                self._accept(event)
            case ChunkReissued():
                self._reissue(event)
            case WorkerLost() | WorkerRestarted():
                self._depart(event)
            case WorkerSetAside():
                self._set_aside(event)
            case JobEnded():
                self._end(event)

    def see_workers(self, connected: Mapping[str, tuple[str, WorkerMetric]]) -> None:
        """Take the name and last heartbeat of each connected worker, by address."""
        for address in self.workers.keys() - connected.keys():
            del self.workers[address]
            # No event tells of a worker that retires, or that dies with the driver on it.
            for job in self.running.values():
                if (track := job.timeline.tracks.get(address)) and track.spans and track.left_at is None:
                    track.left_at = track.spans[-1].ended_at
        for address, (name, metric) in connected.items():
            self.workers.setdefault(
                address, WorkerRecord(name[:KEPT_NAME_CHARACTERS], metric)
            ).metric = metric

    def see_set_aside(self, reasons: Mapping[str, str]) -> None:
        """Take why each worker that is set aside failed, by address."""
        for address, worker in self.workers.items():
            worker.set_aside = abridged(reasons.get(address, ""), KEPT_ERROR_CHARACTERS)

    def see_tasks(self, live_keys: Container[str], now: float) -> None:
        """End the jobs whose task is gone, where no driver was left to say so."""
        self._missing_since = {
            key: self._missing_since.get(key, now) for key in self.running if key not in live_keys
        }
        for key, since in self._missing_since.items():
            if now - since >= VANISHED_AFTER_S:
                self._end(
                    JobEnded(key, since, "cancelled", "The job's task ended with no word from its driver.")
                )

    def forget_results(self, task_keys: Container[object]) -> None:
        """A done job whose task is gone cannot start again."""
        self._held = {key: counted for key, counted in self._held.items() if key in task_keys}

    def end_running_jobs(self, now: float) -> None:
        """The cluster is closing, so no driver will report these jobs' ends."""
        for key in list(self.running):
            self._end(JobEnded(key, now, "cancelled", "The cluster closed while the job ran."))

    def _start(self, event: JobStarted) -> None:
        was_done = event.job in self._held
        if job := self.running.get(event.job):
            self.totals.driver_restarts += 1
            job.restart(event)
        elif was_done and event.items_done == event.items:
            return  # the driver only puts the lost result together again
        else:
            job = self.running[event.job] = JobRecord(event)
            if (earlier := self.finished.pop(event.job, None)) and was_done:
                job.follow(earlier)
            self._counted[job.key] = self._held.get(job.key) or _Counted(job.items_done, job.failed)
            if len(self.running) > 1:
                # Those in between were marked when they started.
                job.shared = next(iter(self.running.values())).shared = True
        self._count_progress(job)

    def _accept(self, event: ChunkAccepted) -> None:
        worker = self.workers.get(event.worker)
        span = ChunkSpan.of(event, worker.memory_share if worker else 0.0)
        if worker:
            worker.recent.append(span)
        if job := self.running.get(event.job):
            job.accept(event)
            job.timeline.add(self._track(job, event.worker), span)
            self._count_progress(job)
        else:  # the job began before the monitor did
            self.totals.add(OTHER_UNITS, items=span.items, items_failed=event.stats.failed)
        self.totals.add_chunk(job.unit if job else OTHER_UNITS, event.stats)

    def _reissue(self, event: ChunkReissued) -> None:
        self.totals.reissues[event.reason] += 1
        if job := self.running.get(event.job):
            job.reissues += 1
            self._track(job, event.worker)
            note = f"Items {event.start:,} to {event.stop:,} were reissued: {event.reason}"
            job.timeline.marks.append(Mark(event.at, "reissue", event.worker, note))

    def _depart(self, event: WorkerLost | WorkerRestarted) -> None:
        if isinstance(event, WorkerRestarted):
            mark = Mark(
                event.at, "restart", event.worker, f"Restarted: {event.reason[:KEPT_NAME_CHARACTERS]}"
            )
        else:
            mark = Mark(event.at, "lost", event.worker, "The worker left with chunks unfinished")
        if event.worker not in self._departures:  # every job on the worker reports it
            self._departures.append(event.worker)
            self.totals.worker_restarts += mark.kind == "restart"
            self.totals.workers_lost += mark.kind == "lost"
        if job := self.running.get(event.job):
            track = self._track(job, event.worker)
            if not track.departure_is_marked:
                track.left_at, track.departure_is_marked = event.at, True
                job.timeline.marks.append(mark)

    def _set_aside(self, event: WorkerSetAside) -> None:
        if job := self.running.get(event.job):
            self._track(job, event.worker)
            note = f"Set aside: {event.reason[:KEPT_NAME_CHARACTERS]}"
            job.timeline.marks.append(Mark(event.at, "aside", event.worker, note))

    def _end(self, event: JobEnded) -> None:
        was_done = event.job in self._held
        if late := self.finished.get(event.job):
            if late.status != "done" or event.status == "failed":
                late.end(event)
            return
        if was_done and event.job not in self.running:
            return
        job = self.running.pop(event.job, None)
        if job is None:  # it never started, so only its key can name it
            job = JobRecord(JobStarted(event.job, event.at, unit=event.job, items=0))
        job.end(event)
        if job.key in self._counted:
            self._count_progress(job)
            counted = self._counted.pop(job.key)
            if event.status == "done":
                self._held[job.key] = counted
        if not was_done:
            self.totals.jobs[event.status] += 1
        self.finished[job.key] = job
        if len(self.finished) > KEPT_FINISHED_JOBS:
            del self.finished[next(iter(self.finished))]

    def _track(self, job: JobRecord, address: str) -> Track:
        worker = self.workers.get(address)
        return job.timeline.track(address, worker.name if worker else address)

    def _count_progress(self, job: JobRecord) -> None:
        before = self._counted[job.key]
        after = _Counted(max(before.items, job.items_done), max(before.failed, job.failed))
        self.totals.add(job.unit, items=after.items - before.items, items_failed=after.failed - before.failed)
        self._counted[job.key] = after
