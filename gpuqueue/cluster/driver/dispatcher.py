"""The driver's loop: it carries out the policy's choices, and tells it what came of them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from gpuqueue.cluster.driver.partial_result import PartialResult
from gpuqueue.cluster.driver.partitions import Partitions
from gpuqueue.cluster.driver.scheduler_link import SchedulerLink
from gpuqueue.cluster.driver.tasks import ChunkTasks
from gpuqueue.cluster.policy.chunks import Chunk, ChunkPolicy
from gpuqueue.cluster.policy.workers import choose_device, usable_workers
from gpuqueue.cluster.protocol.events import ChunkAccepted, ChunkReissued, WorkerLost, WorkerRestarted
from gpuqueue.cluster.protocol.report import Report
from gpuqueue.cluster.worker.chunk import Failure, Order, Refusal
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.cluster.worker.runtime import WorkerRuntime
from gpuqueue.core.errors import DeviceFaultError, DeviceMemoryError, InputError, ItemError, StoppedError

POLL_S = 0.05
LOWER_FAILURE_S = 2.0  # how long a failed job waits to learn whether an earlier item fails too
NOTICEABLE_COMPILE_S = 0.02
STARTS_AT_ONCE = 8  # then answers are read, so that later chunks are sized from them


class Dispatcher:
    def __init__(
        self,
        runtime: WorkerRuntime,
        tasks: ChunkTasks,
        plan: Plan,
        link: SchedulerLink,
        policy: ChunkPolicy,
        partial: PartialResult,
        partitions: Partitions | None,
    ) -> None:
        self._runtime = runtime
        self._plan = plan
        self._link = link
        self._policy = policy
        self._partial = partial
        self._partitions = partitions
        self._tasks = tasks
        self._table_version = -1
        self._ruined: set[str] = set()
        self._failure: tuple[int, Exception] | None = None  # with the first index of its chunk
        self._give_up_s = math.inf

    def run(self, each_round: Callable[[], None]) -> None:
        """Returns when every item is done."""
        try:
            self._follow_workers()
            while not self._policy.ledger.is_complete:
                self._link.poll()
                each_round()
                self._follow_workers()
                has_more = self._start_chunks()
                for chunk, answer in self._tasks.answers(0.0 if has_more else POLL_S):
                    self._take(chunk, answer)
                self._raise_lowest_failure()
                self._link.backlog_s = self._policy.backlog_s() or 0.0
                self._partial.snapshot.suspects = frozenset(self._policy.suspects)
        finally:
            self._tasks.release_all()

    def _follow_workers(self) -> None:
        link, snapshot, options = self._link, self._partial.snapshot, self._plan.queue
        if self._table_version == link.table_version:
            return
        self._table_version = link.table_version
        snapshot.device = choose_device(options.device, snapshot.device, link.table, link.had_gpu)
        usable = usable_workers(options.device, snapshot.device, link.table)
        self._policy.keeps_spare = snapshot.device == "gpu"
        known = self._policy.workers
        for worker in known - link.table.keys():
            self._remove(worker)
        for worker in sorted(usable.keys() - known):
            lanes = usable[worker].lanes if usable[worker].device == snapshot.device else 1
            self._policy.add_worker(worker, min(lanes, options.capacity or lanes))
        self._ruined &= link.table.keys()  # a restarted worker may return at the same address
        for worker in self._policy.workers:
            self._policy.hold_back(worker, worker not in usable or worker in self._ruined)

    def _remove(self, worker: str) -> None:
        if not self._policy.is_held_back(worker):
            self._link.add(WorkerLost(self._plan.key, self._link.now_at(), worker))
        chunks = self._policy.remove_worker(worker)
        for chunk in chunks:
            self._tasks.release(chunk)
            self._reissued(chunk, chunk.worker, "lost")

    def _start_chunks(self) -> bool:
        """Whether there may be more to start."""
        if self._runtime.restart_reason:
            return False  # this driver would not live to hear that a suspect ruined another worker
        snapshot = self._partial.snapshot
        for _ in range(STARTS_AT_ONCE):
            chunk = self._policy.next_chunk(time.monotonic())
            if chunk is None:
                return False
            snapshot.began_at = snapshot.began_at or self._link.now_at()
            if chunk.backs_up:
                self._reissued(chunk, chunk.backs_up, "straggler")
            order = Order(
                self._plan.key,
                self._link.epoch,
                chunk.number,
                self._runtime.worker.address,
                chunk.span,
                snapshot.device,
                chunk.alone,
            )
            self._tasks.start(
                chunk, order, self._partitions.holding(chunk.span) if self._partitions else None
            )
        return True

    def _take(self, chunk: Chunk, answer: Report | Failure | Refusal | None) -> None:
        if isinstance(answer, Report):
            self._accept(chunk, answer)
        elif isinstance(answer, Refusal):
            self._shun(chunk.worker, answer.restart_reason)
            self._policy.returned(chunk)
        elif answer is None or isinstance(answer.error, StoppedError):
            self._policy.returned(chunk, blame=True)
            self._reissued(chunk, chunk.worker, "lost")
        elif isinstance(answer.error, DeviceMemoryError):
            self._policy.out_of_memory(chunk, str(answer.error))
            self._reissued(chunk, chunk.worker, "memory")
        elif isinstance(answer.error, DeviceFaultError):
            self._shun(chunk.worker, answer.restart_reason)
            self._policy.faulted(chunk, str(answer.error))
            self._reissued(chunk, chunk.worker, "fault")
        elif isinstance(answer.error, ItemError | InputError):
            self._take_failure(chunk, answer.error)
        else:
            raise answer.error

    def _accept(self, chunk: Chunk, report: Report) -> None:
        stats = report.outcome.stats
        spoilt = stats.compile_s > max(NOTICEABLE_COMPILE_S, 0.1 * stats.wall_s)
        losers = self._policy.finished(chunk, None if spoilt else stats.wall_s)
        if losers is None:
            return
        for loser in losers:
            self._tasks.release(loser)
        times = report.started_at, report.ended_at
        event = ChunkAccepted(self._plan.key, self._link.now_at(), chunk.worker, *chunk.span, *times, stats)
        self._link.add(event, self._partial.add(report))
        if self._partitions:
            self._partitions.release_if_done(chunk.span, self._policy.ledger.done)

    def _shun(self, worker: str, restart_reason: str) -> None:
        """At once: the scheduler's table lags, and each new chunk there would bounce."""
        if restart_reason and worker not in self._ruined:
            self._link.add(WorkerRestarted(self._plan.key, self._link.now_at(), worker, restart_reason))
        self._ruined.add(worker)
        self._policy.hold_back(worker)

    def _take_failure(self, chunk: Chunk, error: Exception) -> None:
        self._failure = chunk.span.start, error
        self._give_up_s = min(self._give_up_s, time.monotonic() + LOWER_FAILURE_S)
        for later in self._policy.end_at(chunk.span.start):
            if later is not chunk:
                self._tasks.release(later)

    def _raise_lowest_failure(self) -> None:
        if self._failure is not None:
            start, error = self._failure
            if self._policy.ledger.is_done_below(start) or time.monotonic() > self._give_up_s:
                raise error

    def _reissued(self, chunk: Chunk, worker: str, reason: str) -> None:
        self._link.add(ChunkReissued(self._plan.key, self._link.now_at(), worker, *chunk.span, reason))
