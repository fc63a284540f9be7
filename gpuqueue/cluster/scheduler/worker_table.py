"""Reads the table of workers from their heartbeats."""

from __future__ import annotations

from typing import Any

import dask
from dask.utils import parse_timedelta

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.policy.health import DeviceHealth
from gpuqueue.cluster.policy.workers import AWAY, BROKEN, OPENING, READY, WorkerRow, WorkerTable
from gpuqueue.cluster.protocol.events import WorkerMetric, read_metric


def silence_s() -> float:
    """A worker that sends no heartbeat for this long is frozen."""
    return parse_timedelta(dask.config.get("gpuqueue.worker-silence", "20s"))


def read_table(scheduler: Any, health: DeviceHealth, now_at: float) -> WorkerTable:
    """The workers that answer. A frozen one is left out, as if it had died."""
    workers = dask_compat.workers_of(scheduler)
    # Against the latest heartbeat, not the clock: a stalled scheduler hears from nobody.
    since_s = max((worker.last_seen for worker in workers.values()), default=0.0) - silence_s()
    return {
        address: _row(worker, health.is_resting(worker.lasting_address, now_at))
        for address, worker in workers.items()
        if worker.last_seen > since_s
    }


def _row(worker: dask_compat.WorkerFacts, is_resting: bool) -> WorkerRow:
    status, metric = worker.status, read_metric(worker.metrics) or WorkerMetric()
    if metric.problem:
        state = BROKEN
    elif metric.restarting or status not in ("running", "init"):
        state = AWAY
    else:
        state = READY if metric.device and status == "running" else OPENING
    problem = metric.problem or metric.gpu_problem
    return WorkerRow(state, metric.device, metric.lanes, problem, worker.lasting_address, is_resting)
