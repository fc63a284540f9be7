"""The driver's loop: it carries out the policy's choices, and tells it what came of them."""

from __future__ import annotations

from collections.abc import Callable

from gpuqueue.cluster.driver.early_stop import EarlyStop
from gpuqueue.cluster.driver.partial_result import PartialResult
from gpuqueue.cluster.driver.partitions import Partitions
from gpuqueue.cluster.driver.scheduler_link import SchedulerLink
from gpuqueue.cluster.driver.tasks import ChunkTasks
from gpuqueue.cluster.policy.chunks import Chunk
from gpuqueue.cluster.policy.faults import FaultRules, Lost, Reissued, Release, Restarted, SetAside
from gpuqueue.cluster.protocol.events import (
    ChunkAccepted,
    ChunkReissued,
    WorkerLost,
    WorkerRestarted,
    WorkerSetAside,
    failed_items,
)
from gpuqueue.cluster.protocol.report import Report
from gpuqueue.cluster.worker.chunk import Failure, Order, Refusal
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.cluster.worker.runtime import WorkerRuntime

POLL_S = 0.05
NOTICEABLE_COMPILE_S = 0.02
STARTS_AT_ONCE = 8  # then answers are read, so that later chunks are sized from them


class Dispatcher:
    """Connects the rules of a job to Dask: it starts their chunks, and brings them the answers."""

    def __init__(
        self,
        runtime: WorkerRuntime,
        tasks: ChunkTasks,
        plan: Plan,
        link: SchedulerLink,
        policy: FaultRules,
        partial: PartialResult,
        partitions: Partitions | None,
        early_stop: EarlyStop,
    ) -> None:
        self._runtime = runtime
        self._plan = plan
        self._link = link
        self._policy = policy
        self._partial = partial
        self._partitions = partitions
        self._early_stop = early_stop
        self._tasks = tasks
        self._table_version = -1

    def run(self, each_round: Callable[[], None]) -> None:
        """Returns when every item is done, or enough of them."""
        try:
            self._follow_workers()
            while not self._is_over():
                self._policy.check(self._link.now_at())
                self._link.poll()
                each_round()
                self._follow_workers()
                has_more = self._start_chunks()
                for chunk, answer in self._tasks.answers(0.0 if has_more else POLL_S):
                    self._take(chunk, answer)
                    self._carry_out()
                self._link.backlog_s = self._policy.chunks.backlog_s() or 0.0
        finally:
            self._carry_out()
            self._tasks.release_all()

    def _is_over(self) -> bool:
        is_complete = self._policy.chunks.ledger.is_complete
        return self._early_stop.is_met(at_once=is_complete) or is_complete

    def _follow_workers(self) -> None:
        link = self._link
        if self._table_version != link.table_version:
            self._table_version = link.table_version
            self._policy.follow(link.table, link.had_gpu, link.now_at())
            self._carry_out()

    def _start_chunks(self) -> bool:
        """Whether there may be more to start."""
        if self._runtime.restart_reason:
            return False  # this driver would not live to hear that a suspect ruined another worker
        snapshot = self._partial.snapshot
        for _ in range(STARTS_AT_ONCE):
            chunk = self._policy.next_chunk(self._link.now_at())
            if chunk is None:
                return False
            self._carry_out()
            snapshot.began_at = snapshot.began_at or self._link.now_at()
            order = Order(
                self._plan.key,
                self._link.epoch,
                chunk.number,
                self._runtime.worker.address,
                chunk.span,
                snapshot.faults.device,
                chunk.alone,
                self._policy.chunks.most_read_bytes(chunk),
            )
            self._tasks.start(
                chunk, order, self._partitions.holding(chunk.span) if self._partitions else None
            )
        return True

    def _take(self, chunk: Chunk, answer: Report | Failure | Refusal | None) -> None:
        if isinstance(answer, Report):
            self._accept(chunk, answer)
        elif isinstance(answer, Refusal):
            self._policy.refused(chunk, answer.restart_reason, self._link.now_at())
        elif answer is None:
            self._policy.lost(chunk)
        else:
            self._policy.failed(chunk, answer.error, answer.restart_reason, self._link.now_at())

    def _accept(self, chunk: Chunk, report: Report) -> None:
        stats = report.outcome.stats
        spoilt = stats.compile_s > max(NOTICEABLE_COMPILE_S, 0.1 * stats.wall_s)
        if not self._policy.finished(chunk, None if spoilt else stats.wall_s, report.started_at):
            return
        self._policy.chunks.count_rows(chunk, stats.yielded, report.read_bytes)
        for added, rows in self._early_stop.add(self._link.rows.with_rows(report)):
            self._link.add(self._accepted(added), rows)
        self._policy.chunks.horizon = self._early_stop.horizon()
        if self._partitions:
            self._partitions.release_if_done(chunk.span, self._policy.chunks.ledger.done)

    def _accepted(self, report: Report) -> ChunkAccepted:
        facts = *report.span, report.started_at, report.ended_at, report.outcome.stats
        failures = failed_items(report.outcome.failures)
        return ChunkAccepted(self._plan.key, self._link.now_at(), report.worker, *facts, failures)

    def _carry_out(self) -> None:
        job, now_at = self._plan.key, self._link.now_at()
        for decision in self._policy.take_decisions():
            match decision:
                case Release(chunk):
                    self._tasks.release(chunk)
                case Reissued(worker, span, reason):
                    self._link.add(ChunkReissued(job, now_at, worker, *span, reason))
                case Lost(worker):
                    self._link.add(WorkerLost(job, now_at, worker))
                case Restarted(worker, reason):
                    self._link.add(WorkerRestarted(job, now_at, worker, reason))
                case SetAside(worker, reason):
                    self._link.add(WorkerSetAside(job, now_at, worker, reason))
