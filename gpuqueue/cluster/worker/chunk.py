"""The Dask task that runs one range of a job on one worker."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from distributed import secede

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.protocol.report import Report
from gpuqueue.cluster.worker import files
from gpuqueue.cluster.worker.clock import SteadyClock
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.cluster.worker.runtime import WorkerRuntime, current_runtime
from gpuqueue.core.errors import DeviceFaultError, DeviceMemoryError, GpuQueueError
from gpuqueue.core.stop import StopSignal

if TYPE_CHECKING:
    from gpuqueue.cluster.worker.block import InputBlock
    from gpuqueue.streams.source import Source


@dataclass(frozen=True)
class Order:
    """What a driver tells a worker of one chunk."""

    job: str
    epoch: int
    number: int
    driver: str  # the address of the driver's worker
    span: Span
    device: str
    alone: bool
    most_bytes: int | None = None  # of text and lists in its rows. With more, it is to be cut smaller

    @property
    def key(self) -> tuple[str, str, int, int]:
        return keys.CHUNK, self.job, self.epoch, self.number


@dataclass(frozen=True)
class Failure:
    """The error with which a chunk ended.

    Returned, not raised: what to do about it is the driver's choice, not Dask's.
    """

    error: Exception
    restart_reason: str = ""  # why the worker is about to restart, if it is


@dataclass(frozen=True)
class Refusal:
    """The chunk did not start, because the worker's CUDA context was already ruined."""

    restart_reason: str


def run_chunk(order: Order, block: InputBlock | None = None) -> Report | Failure | Refusal:
    runtime = current_runtime()
    stop = runtime.stop_signal(order.key)
    secede()  # the device lock limits the chunks that run, however many threads the worker has
    try:
        plan = runtime.plan(order.job, order.epoch, order.driver, stop)
        if plan.checkpoint is not None:
            plan.checkpoint.wait_until_visible(stop)
        read_bytes = 0
        if block is not None:
            rows = block.rows
        elif plan.source is None:
            shared = plan.shared_rows.open_source()
            rows = shared or runtime.fetch(order.job, order.epoch, order.driver, stop, order.span)
        else:
            rows, read_bytes = files.read_rows(runtime.worker, plan, order.span, order.most_bytes, stop)
        report = _run(runtime, plan, order, rows, stop)
        if isinstance(report, Refusal):
            return report
        report = replace(report, origin=block.origin if block else None, read_bytes=read_bytes)
        return _store(runtime, plan, report, rows, stop)
    except GpuQueueError as error:
        # Its frames would keep the chunk's rows and GPU memory until Python next collects all garbage.
        error.__traceback__ = error.__context__ = None
        return Failure(error, runtime.restart_reason)
    except MemoryError:
        return Failure(DeviceMemoryError(f"the worker {runtime.worker.address} ran out of memory"))


def _run(
    runtime: WorkerRuntime, plan: Plan, order: Order, rows: Source, stop: StopSignal
) -> Report | Refusal:
    engine = runtime.engine(order.device)
    batch = rows.read(*order.span)
    with runtime.device_lock.turn(order.job, plan.priority, order.alone, stop) as turn:
        if runtime.fault:
            return Refusal(runtime.restart_reason)
        clock = SteadyClock(runtime.worker)
        started_at = clock.now_at()
        try:
            outcome = engine.run(plan.work, batch, replace(plan.queue, device=order.device), stop)
        except DeviceFaultError as error:
            runtime.report_fault(str(error))
            raise
    outcome = replace(outcome, stats=replace(outcome.stats, wall_s=turn.busy_s))
    return Report(outcome, runtime.worker.address, started_at, clock.now_at())


def _store(runtime: WorkerRuntime, plan: Plan, report: Report, rows: Source, stop: StopSignal) -> Report:
    """Puts the rows where they outlive this worker and the driver, before the driver hears of them."""
    span, rows_crc32 = report.span, None
    if plan.output is not None and plan.output.has_rows:
        table = plan.output.table(report.outcome, rows.kept(*span))
        report = replace(report, outcome=replace(report.outcome, columns={}, index=None))
        if plan.checkpoint is None:
            files.write_rows(runtime.worker, plan, table, span, stop)
        else:
            rows_crc32 = plan.checkpoint.write_rows(plan.output, table, span)
    if plan.checkpoint is not None:
        plan.checkpoint.write_part(report, rows_crc32)
    return plan.shared_rows.store(report)
