"""The Dask task that is a job. It may start many times, and goes on from what the scheduler kept."""

from __future__ import annotations

import inspect
import pickle
import traceback
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from distributed import Reschedule, secede

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.driver.checkpointing import Checkpointer
from gpuqueue.cluster.driver.dispatcher import Dispatcher
from gpuqueue.cluster.driver.early_stop import EarlyStop
from gpuqueue.cluster.driver.job import JobSpec, check_gathered
from gpuqueue.cluster.driver.partial_result import PartialResult
from gpuqueue.cluster.driver.partitions import Partitions
from gpuqueue.cluster.driver.publishing import Publisher
from gpuqueue.cluster.driver.row_store import RowStore
from gpuqueue.cluster.driver.scheduler_link import Dismissed, SchedulerLink
from gpuqueue.cluster.driver.tasks import ChunkTasks
from gpuqueue.cluster.policy.faults import FaultRules
from gpuqueue.cluster.policy.ledger import Ledger
from gpuqueue.cluster.policy.sizing import ChunkRules
from gpuqueue.cluster.protocol.dask_stream import DaskStream
from gpuqueue.cluster.protocol.events import JobEnded, JobStarted, failed_items
from gpuqueue.cluster.protocol.wire import wait_on
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.cluster.worker.runtime import WorkerRuntime, current_runtime
from gpuqueue.core.errors import StoppedError
from gpuqueue.core.limits import MAX_ITEMS
from gpuqueue.core.result import Result
from gpuqueue.core.stop import StopSignal
from gpuqueue.units.work import Work

CHUNK_BYTES = 32 * 2**20
MAPPED_CHUNK_FACTOR = 4  # rows that lie in files need no message, so fewer and larger chunks are quicker
# Such a job is often over in a few round trips, so its chunks grow sooner.
MAPPED_LEAP_PARTS = 128
MAPPED_GROWTH = 32
YIELD_BUDGET_BYTES = 2**30  # a chunk that yields more is cut smaller, and run again
SENT_TALLY_BYTES_PER_S = 20e6  # of one worker; a chunk with large tallies is made longer


def drive(key: str, pickled_job: Any) -> Result:
    runtime = current_runtime()
    stop = runtime.stop_signal(key)
    secede()
    job: JobSpec = pickle.loads(pickled_job)
    link = SchedulerLink(runtime.worker, key, RowStore(runtime, job, stop), stop)
    try:
        with link.rows:
            return _run(runtime, link, stop)
    except Exception as error:
        _clear_frames(error)
        if not (stop.is_set() or isinstance(error, Dismissed)) and _report_failure(link, key, error):
            _abandon(job.plan)
            raise
    if link.was_cancelled():
        _abandon(job.plan)
    # Dask drops this if the task is no longer ours. If it gave the task back to this worker, it starts anew.
    raise Reschedule


def _clear_frames(error: BaseException | None) -> None:
    """Dask leaves an error in a cycle, where its frames would keep the job's rows on an idle worker."""
    while error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            # Clearing would end a coroutine that is waiting, and is refused for a frame that runs.
            if not frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_GENERATOR):
                with suppress(RuntimeError):
                    frame.clear()
        error = error.__context__


def _report_failure(link: SchedulerLink, key: str, error: Exception) -> bool:
    """Tells the scheduler that the job has failed. False if this driver has been replaced."""
    status = "stopped" if isinstance(error, StoppedError) else "failed"
    link.forget_progress()
    link.add(JobEnded(key, link.now_at(), status, str(error), failures=failed_items([error])))
    with suppress(Dismissed, StoppedError):
        link.flush()
        return True
    return False


def _abandon(plan: Plan) -> None:
    if plan.output is not None:
        plan.output.abandon()


def _run(runtime: WorkerRuntime, link: SchedulerLink, stop: StopSignal) -> Result:
    worker = runtime.worker
    handover = link.open()
    job = link.rows.whole_job(link.poll)
    client = wait_on(worker, runtime.client(), stop)
    with ExitStack() as stack:
        plan, partitions, source = job.plan, None, None
        if isinstance(job.held, DaskStream):
            partitions = stack.enter_context(Partitions(client, job.held, plan))
            partitions.measure(link.poll)
            plan = replace(
                plan, output=plan.output and plan.output.resized(partitions.count, partitions.kept)
            )
            count, rules = partitions.count, ChunkRules(edges=partitions.edges, within_edges=True)
            layout = partitions.layout
            plan.work.options.check_count(count)
        else:
            source = job.held or plan.source
            assert source is not None
            count, rules = source.count, ChunkRules(edges=source.boundaries)
            layout = source.layout
        memory_bytes = dask_compat.memory_limit_bytes(worker)

        def check_size(size_bytes: int) -> None:
            check_gathered(size_bytes, job.gather_limit_bytes)
            if memory_bytes:
                check_gathered(size_bytes, memory_bytes // 2, "half of a worker's memory")

        grows = job.until is not None
        check_size(0 if grows else plan.gathered_bytes(count))
        if plan.work.program.yields:
            plan = replace(plan, work=_with_yield_budgets(plan.work, memory_bytes))

        partial = PartialResult(
            plan,
            count,
            handover.snapshot,
            handover.chunk_rows,
            check_size,
            layout=layout,
            grows=grows,
            in_place=link.rows.in_place,
        )
        early_stop = EarlyStop(
            job.until.load() if job.until else None,
            partial,
            lambda: partial.result(link.now_at(), cupy=job.wants_cupy, flat=True),
        )
        handover.chunk_rows.clear()
        snapshot = partial.snapshot
        publisher = Publisher(worker, plan, stop) if plan.output else None
        if publisher and snapshot.ended_at is None:
            plan = replace(plan, output=publisher.take_over(link.epoch))
            if partitions and not grows and handover.snapshot is None:  # the client could not count its items
                publisher.check_room()
        checkpointer, resumed = None, []
        if plan.checkpoint and snapshot.ended_at is None:
            checkpointer = stack.enter_context(Checkpointer(job, partial, link))
            plan = replace(plan, checkpoint=checkpointer.checkpoint)
            resumed = checkpointer.resume(early_stop) if handover.snapshot is None else []
        partial.check_blocks(rules.edges)
        link.snapshot = snapshot
        ledger = Ledger(count, [*partial.spans, *early_stop.waiting_spans])
        facts = (
            count,
            sum(span.items for span in partial.spans),
            partial.failed,
            plan.priority,
            handover.restarts,
        )
        failures = failed_items(partial.snapshot.failures)
        link.add(JobStarted(plan.key, link.now_at(), plan.work.program.name, *facts, failures), *resumed)
        del resumed

        stack.enter_context(runtime.driving(plan, link.epoch, source))
        policy = FaultRules(
            ledger, _sized(rules, job, partial, link.rows.is_mapped), plan.queue, snapshot.faults
        )
        tasks = ChunkTasks(worker, client, plan.priority)
        dispatcher = Dispatcher(runtime, tasks, plan, link, policy, partial, partitions, early_stop)
        dispatcher.run(checkpointer.tend if checkpointer else lambda: None)
        if checkpointer:
            checkpointer.save_tallies()
        if publisher and snapshot.ended_at is None:
            link.flush()
            publisher.place(sorted(partial.spans), partial.result(0.0))
        snapshot.ended_at = snapshot.ended_at or link.now_at()
        result = partial.result(snapshot.ended_at, cupy=job.wants_cupy)
        result.stats = result.stats.but(shared=link.is_shared)
        if job.rows is not None:
            if not link.rows.is_mapped:
                link.flush()  # only then is it known whether the client has every row
            result, link.stored_result = link.rows.offer(result)
        link.add(JobEnded(plan.key, link.now_at(), "done", stats=result.stats))
        link.flush()
        if publisher:
            publisher.tidy()  # only now: until the end was saved, a successor needed the working folder
        return result


def _with_yield_budgets(work: Work, memory_bytes: int | None) -> Work:
    """Rows are copied as they are put in order, so more than half of a worker's memory would kill it."""
    if not memory_bytes:
        return replace(work, yield_budget_bytes=YIELD_BUDGET_BYTES)
    budget_bytes = min(YIELD_BUDGET_BYTES, memory_bytes // 8)
    return replace(work, yield_budget_bytes=budget_bytes, whole_yield_budget_bytes=memory_bytes // 2)


def _sized(rules: ChunkRules, job: JobSpec, partial: PartialResult, is_mapped: bool) -> ChunkRules:
    plan = job.plan
    item_bytes = job.item_bytes + plan.row_bytes
    chunk_bytes = CHUNK_BYTES * (MAPPED_CHUNK_FACTOR if is_mapped else 1)
    return replace(
        rules,
        max_items=max(int(chunk_bytes / item_bytes), 1) if item_bytes else MAX_ITEMS,
        max_rows=max(int(CHUNK_BYTES / (job.item_bytes + plan.work.row_bytes)), 1)
        if plan.work.program.yields
        else None,
        shortest_s=partial.tally_bytes / SENT_TALLY_BYTES_PER_S / 2,
        walls=[
            edge for span in partial.snapshot.counted for edge in span
        ],  # a chunk's tallies count, or do not
        whole=plan.work.is_atomic,
        growth=MAPPED_GROWTH if is_mapped else rules.growth,
        leap_items=partial.count // MAPPED_LEAP_PARTS if is_mapped else 0,
    )
