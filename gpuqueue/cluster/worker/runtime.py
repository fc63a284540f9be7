"""What gpuqueue keeps in each Dask worker: its engine, its jobs' plans, and a way to stop each task."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, get_worker

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.policy.sizing import GPU_LANES
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.protocol.events import METRIC, WorkerMetric
from gpuqueue.cluster.protocol.keys import PLUGIN_NAME
from gpuqueue.cluster.protocol.wire import answer_to, pack_answer
from gpuqueue.cluster.worker.device_lock import DeviceLock
from gpuqueue.cluster.worker.errands import Errands
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.core.errors import StoppedError
from gpuqueue.core.stop import StopSignal
from gpuqueue.engine.devices import gpu_problem, open_engine
from gpuqueue.engine.gpu.discovery import gpu_memory, visible_gpus

if TYPE_CHECKING:
    from gpuqueue.streams.source import Source

RESTART_PATIENCE_S = 10.0  # for the drivers to read which chunks were running
RESTART_DELAY_S = 1.0  # for a driver here to save that
REOPEN_S = 15.0  # between tries at a GPU that was full or failing
_RESTART_POLL_S = 0.05
_ENDED_JOBS_KEPT = 1000


@dataclass
class _CachedPlan:
    """A job's plan, which the first of its chunks fetches while the others wait."""

    epoch: int
    plan: Plan | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


def current_runtime() -> WorkerRuntime:
    return runtime_of(get_worker())


def runtime_of(worker: Any) -> WorkerRuntime:
    return worker.plugins[PLUGIN_NAME].runtime


class WorkerRuntime:
    """Serves all jobs on one worker, for as long as our plugin is registered there."""

    def __init__(self, worker: Any) -> None:
        self.worker = worker
        self.device_lock = DeviceLock()
        self.engines: dict[str, Any] = {}
        self.fault = ""  # what ruined this process's CUDA context
        self._metric = WorkerMetric()
        self._closed = threading.Event()
        self._signals: dict[Any, StopSignal] = {}
        self._connecting: asyncio.Future[Client] | None = None
        self._lock = threading.Lock()
        self._plans: dict[str, _CachedPlan] = {}
        self._ended_epochs: dask_compat.LRU[str, int] = dask_compat.LRU(_ENDED_JOBS_KEPT)
        self._driven: dict[tuple[str, int], tuple[Plan, Source | None]] = {}
        self._patches = dask_compat.Patches(worker)
        self.errands = Errands(worker, self._patches)
        self._patches.add_metric(METRIC, self._report)
        self._patches.answer("gpuqueue_fetch", self._serve)
        self._patches.receive("gpuqueue-forget", self._forget)
        threading.Thread(target=self._open, name="gpuqueue-open", daemon=True).start()

    @property
    def restart_reason(self) -> str:
        return self.fault if self.worker.nanny else ""

    def engine(self, device: str) -> Any:
        if device not in self.engines:
            self.engines[device] = open_engine(device)
        return self.engines[device]

    def stop_signal(self, key: Any) -> StopSignal:
        """Set when Dask no longer wants the task, whose thread it cannot stop."""
        return self._signals[key]

    def task_moved(self, key: Any, state: str) -> None:
        if not (keys.is_chunk(key) or keys.is_job(key)):
            return
        if state == "executing":
            self._signals.setdefault(key, StopSignal())
        elif state == "released" and key in self._signals:
            self._signals[key].set()
        elif state in ("memory", "error", "rescheduled", "forgotten"):
            self._signals.pop(key, None)

    async def client(self) -> Client:
        """For the drivers here. Dask's own `get_client` would take over or become the default client."""
        if self._connecting is None or (self._connecting.done() and self._connecting.exception()):
            self._connecting = asyncio.ensure_future(self._connect())
        return await asyncio.shield(self._connecting)

    async def _connect(self) -> Client:
        # Under the name "worker", a client presents the worker's certificate.
        options = {"security": self.worker.security, "name": "worker", "direct_to_workers": True}
        return await Client(self.worker.scheduler.address, asynchronous=True, set_as_default=False, **options)

    async def close(self) -> None:
        self._closed.set()
        if dask_compat.is_open(self.worker):  # a closing worker may still get our messages
            self._patches.close()
        for signal in self._signals.values():
            signal.set()
        if self._connecting is not None:
            with suppress(OSError):
                await (await self._connecting).close()

    @contextmanager
    def driving(self, plan: Plan, epoch: int, source: Source | None) -> Iterator[None]:
        """While a driver runs here, other workers fetch its plan and its rows."""
        self._driven[plan.key, epoch] = plan, source
        try:
            yield
        finally:
            del self._driven[plan.key, epoch]

    def plan(self, job: str, epoch: int, driver: str, stop: StopSignal) -> Plan:
        """One object for all of a job's chunks, so that the engine uploads its constants once."""
        with self._lock:
            if self._ended_epochs.get(job, -1) >= epoch:
                raise StoppedError("the job has ended")
            cached = self._plans.setdefault(job, _CachedPlan(epoch))
            if cached.epoch > epoch:
                raise StoppedError("the job has a new driver")
            if cached.epoch < epoch:  # a plan holds its driver's right to write, which the next one ends
                cached = self._plans[job] = _CachedPlan(epoch)
        with cached.lock:
            cached.plan = cached.plan or self.fetch(job, epoch, driver, stop)
            return cached.plan

    def fetch(self, job: str, epoch: int, driver: str, stop: StopSignal, span: tuple[int, ...] = ()) -> Any:
        """From the job's driver: its plan, or the rows of `span`."""
        if driver == self.worker.address:
            return self._driven_part(job, epoch, span)
        asking = dask_compat.ask_worker(
            self.worker, driver, "gpuqueue_fetch", job=job, epoch=epoch, span=tuple(span)
        )
        return answer_to(self.worker, asking, stop)

    def report_fault(self, message: str) -> None:
        """From a chunk's thread. The worker takes no more chunks, and restarts if it can."""
        with self._lock:
            if self.fault:
                return
            self.fault = message
        if self.worker.nanny:
            self._publish(WorkerMetric(name=self._metric.name, restarting=True))
            self.worker.loop.add_callback(self._restart)
        else:
            problem = f"has a ruined CUDA context ({message}) and no Nanny to restart it; start it anew"
            self._publish(WorkerMetric(name=self._metric.name, problem=problem))

    async def _restart(self) -> None:
        # A guilty chunk whose answer is lost would be run again, and ruin worker after worker.
        give_up_s = time.monotonic() + RESTART_PATIENCE_S
        while any(map(keys.is_chunk, dask_compat.known_keys(self.worker))) and time.monotonic() < give_up_s:
            await asyncio.sleep(_RESTART_POLL_S)
        await asyncio.sleep(RESTART_DELAY_S)
        await dask_compat.restart(self.worker, "gpuqueue-ruined-cuda-context")

    def _open(self) -> None:
        wanted = dask.config.get("gpuqueue.device", "auto")
        self._publish(self._open_device(wanted))
        while (
            wanted in ("auto", "gpu") and self._metric.device != "gpu" and not self.fault and visible_gpus()
        ):
            if self._closed.wait(REOPEN_S):
                return
            if gpu_problem() is None:
                self._publish(self._open_device(wanted))

    def _open_device(self, wanted: str) -> WorkerMetric:
        try:
            engine = open_engine(wanted)
            self.engines.setdefault(engine.device, engine)
            lanes = {"gpu": GPU_LANES, "cpu": CPU_COUNT}.get(engine.device, 1)
            metric = WorkerMetric(engine.device, engine.name, lanes=lanes)
            if engine.device != "gpu":
                why = gpu_problem() if wanted == "auto" else f"it was started with device={wanted!r}"
                metric = replace(metric, gpu_problem=why or "")
        except Exception as error:
            metric = WorkerMetric(problem=f"cannot open its device: {error}")
        return metric

    def _publish(self, metric: WorkerMetric) -> None:
        self._metric = metric
        self.worker.loop.add_callback(dask_compat.beat_now, self.worker)

    def _report(self, _: Any) -> dict[str, Any]:
        memory = gpu_memory() if self._metric.device == "gpu" else None
        used, total = memory or (None, None)
        return asdict(replace(self._metric, memory_used_bytes=used, memory_total_bytes=total))

    async def _serve(self, job: str, epoch: int, span: tuple[int, ...]) -> Any:
        return await asyncio.to_thread(pack_answer, self._driven_part, job, epoch, span)

    def _driven_part(self, job: str, epoch: int, span: tuple[int, ...]) -> Any:
        driven = self._driven.get((job, epoch))
        if driven is None:
            raise StoppedError("the job's driver has ended")
        plan, source = driven
        return source.cut(*span) if span and source else replace(plan)

    def _forget(self, job: str, epoch: int) -> None:
        with self._lock:
            self._ended_epochs[job] = epoch
            cached = self._plans.pop(job, None)
        for key, signal in self._signals.items():
            if keys.is_chunk(key) and key[1] == job:
                signal.set()
        self.device_lock.forget(job)
        if cached and cached.plan and cached.plan.source:  # a chunk that still reads closes it for itself
            cached.plan.source.close()
