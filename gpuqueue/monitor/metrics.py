"""Prometheus metrics, added to those that the scheduler serves at /metrics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gpuqueue.monitor.state.model import ClusterModel
from gpuqueue.monitor.state.status import describe_workers

_UNIT_COUNTERS = {
    "items": "Items accepted. An item that ran twice counts once.",
    "items_failed": "Accepted items that failed.",
    "chunks": "Chunks accepted.",
    "steps": "Steps that accepted items took.",
    "lane_steps": "Steps that GPU warps issued, times their 32 lanes.",
    "busy_lane_steps": "Lane steps in which the lane had an item.",
    "kernel_seconds": "Time in kernels, summed over devices.",
    "copy_seconds": "Time in copies to and from GPUs, summed over devices.",
    "compile_seconds": "Time spent compiling, summed over devices.",
}
_WORKER_GAUGES = {
    "worker_lane_utilization_ratio": ("lane_utilization", "Share of the GPU's lanes busy in the last 10 s."),
    "worker_kernel_ratio": ("kernel_share", "Share of the last 10 s spent in kernels."),
    "worker_copy_ratio": ("copy_share", "Share of the last 10 s spent in copies alone."),
    "worker_gpu_memory_used_bytes": ("memory_used_bytes", "GPU memory in use."),
    "worker_gpu_memory_limit_bytes": ("memory_total_bytes", "GPU memory in all."),
}
_DEVICES = ("gpu", "cpu", "python", "none")


def metric_families(model: ClusterModel, now: float) -> Iterator[Metric]:
    yield from _counters(model)
    running = model.running.values()
    yield GaugeMetricFamily("gpuqueue_jobs_running", "Jobs that run now.", len(running))
    remaining = sum(job.items - job.items_done for job in running)
    yield GaugeMetricFamily("gpuqueue_items_remaining", "Items that running jobs have yet to do.", remaining)

    workers = describe_workers(model, now)
    devices = Counter(worker["device"] or "none" for worker in workers)
    by_device = {device: devices[device] for device in _DEVICES}
    yield _family(GaugeMetricFamily, "workers", "Connected workers.", "device", by_device)
    set_aside = {worker["name"]: bool(worker["set_aside"]) for worker in workers}
    description = "1 from when the worker's device fails until it finishes a chunk again."
    yield _family(GaugeMetricFamily, "worker_set_aside", description, "worker", set_aside)
    for name, (figure, description) in _WORKER_GAUGES.items():
        by_worker = {worker["name"]: worker[figure] for worker in workers if worker[figure] is not None}
        yield _family(GaugeMetricFamily, name, description, "worker", by_worker)


def _counters(model: ClusterModel) -> Iterator[Metric]:
    totals = model.totals
    for name, description in _UNIT_COUNTERS.items():
        by_unit = {unit: sums.get(name, 0) for unit, sums in totals.by_unit.items()}
        yield _family(CounterMetricFamily, name, description, "unit", by_unit)
    yield _family(CounterMetricFamily, "jobs", "Jobs that ended.", "status", totals.jobs)
    yield _family(
        CounterMetricFamily, "chunks_reissued", "Chunks given out again.", "reason", totals.reissues
    )
    for name, description, count in (
        ("workers_lost", "Workers that left with chunks unfinished.", totals.workers_lost),
        ("worker_restarts", "Workers restarted after a GPU fault.", totals.worker_restarts),
        ("driver_restarts", "Times that a job's driver was restarted.", totals.driver_restarts),
    ):
        yield CounterMetricFamily(f"gpuqueue_{name}", description, count)


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    description: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    family = kind(f"gpuqueue_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class _ProcessCollector(Collector):
    """Adds our metrics to the process's one registry. Of several schedulers there, the newest shows."""

    def __init__(self) -> None:
        self.sources: list[tuple[ClusterModel, Callable[[], float]]] = []

    def collect(self) -> Iterator[Metric]:
        for model, clock in self.sources[-1:]:
            yield from metric_families(model, clock())


_COLLECTOR = _ProcessCollector()


@contextmanager
def serving_metrics(model: ClusterModel, clock: Callable[[], float]) -> Iterator[None]:
    if not _COLLECTOR.sources:
        REGISTRY.register(_COLLECTOR)
    _COLLECTOR.sources.append((model, clock))
    try:
        yield
    finally:
        _COLLECTOR.sources.remove((model, clock))
        if not _COLLECTOR.sources:
            REGISTRY.unregister(_COLLECTOR)
