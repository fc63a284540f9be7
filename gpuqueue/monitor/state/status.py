"""A cluster's jobs and workers as plain data: the JSON of `gpuqueue status`, and what every display reads."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from gpuqueue.monitor.state.activity import measure_activity
from gpuqueue.monitor.state.advice import job_advice
from gpuqueue.monitor.state.job import JobRecord
from gpuqueue.monitor.state.model import ClusterModel, WorkerRecord

STATUS_FORMAT = "gpuqueue-status"
STATUS_VERSION = 1
RECENT_S = 10.0

Status = dict[str, Any]


def describe_cluster(model: ClusterModel, now: float) -> Status:
    return {
        "format": STATUS_FORMAT,
        "version": STATUS_VERSION,
        "at": now,
        "jobs": [describe_job(job, model, now) for job in model.jobs],
        "workers": describe_workers(model, now),
    }


def describe_job(job: JobRecord, model: ClusterModel, now: float) -> Status:
    usage = job.usage
    stats = usage.stats
    return {
        "job": job.key,
        "unit": job.unit,
        "status": job.status,
        "error": job.error,
        "priority": job.priority,
        "started_at": job.started_at,
        "items": job.items,
        "items_done": job.items_done,
        "progress": job.items_done / job.items if job.items else float(job.status == "done"),
        "failed": job.failed_items,
        "failures": [{"index": index, "message": message} for index, message in job.failures],
        "items_per_s": job.items_per_s(now),
        "elapsed_s": job.elapsed_s(now),
        "time_left_s": job.time_left_s(now),
        "device": stats.device,
        "device_name": stats.device_name,
        "kind": stats.kind,
        "workers": stats.devices if stats.items else 0,
        "reissues": job.reissues,
        "steps_mean": stats.steps_mean,
        "steps_max": stats.steps_max,
        "lane_utilization": stats.lane_utilization,
        "kernel_share": usage.time_share(stats.kernel_s) if stats.items else None,
        "bottleneck": asdict(job_advice(job, model, now)),
    }


def describe_workers(model: ClusterModel, now: float, limit: int | None = None) -> list[Status]:
    by_name = sorted(model.workers.items(), key=lambda entry: name_order(entry[1].name))
    return [
        {
            "worker": address,
            "name": worker.name,
            "device": worker.metric.device,
            "device_name": worker.metric.name,
            "problem": worker.metric.problem,
            "set_aside": worker.set_aside,
            "gpu_problem": worker.metric.gpu_problem,
            "memory_used_bytes": worker.metric.memory_used_bytes,
            "memory_total_bytes": worker.metric.memory_total_bytes,
            **_recent_shares(worker, now, jobs_run=bool(model.running)),
        }
        for address, worker in by_name[:limit]
    ]


def name_order(name: str) -> tuple[int, str]:
    """Puts gpu-2 before gpu-10."""
    return len(name), name


def _recent_shares(worker: WorkerRecord, now: float, *, jobs_run: bool) -> dict[str, float | None]:
    """The last RECENT_S seconds. While jobs run, silence may be a long chunk, so it is not taken as idle."""
    spans = [span for span in worker.recent if span.ended_at > now - RECENT_S]
    since = max(min((span.started_at for span in spans), default=-math.inf), now - RECENT_S)
    until = max((span.ended_at for span in spans), default=since) if jobs_run else now
    activity = measure_activity(spans, np.array([since, until]))
    shares = {
        "lane_utilization": activity.lanes[0],
        "kernel_share": activity.kernels[0],
        "copy_share": activity.copies[0],
        "idle_share": activity.idle[0],
    }
    return {name: None if math.isnan(share) else float(share) for name, share in shares.items()}
