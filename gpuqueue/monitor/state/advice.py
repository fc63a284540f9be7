"""The one line that says what holds a job back: first its own state, then what its stats show."""

from __future__ import annotations

from gpuqueue.core.bottleneck import SHORT_RUN_S, Bottleneck, usage_bottleneck
from gpuqueue.core.display import MESSAGE_CHARACTERS
from gpuqueue.core.figures import duration, one_line
from gpuqueue.monitor.state.job import JobRecord
from gpuqueue.monitor.state.model import ClusterModel

STALLED_AFTER_S = 30.0


def job_advice(job: JobRecord, model: ClusterModel, now: float) -> Bottleneck:
    if job.status == "failed":
        return Bottleneck("failed", "warning", f"The job failed: {one_line(job.error, MESSAGE_CHARACTERS)}")
    if job.status in ("cancelled", "stopped"):
        return Bottleneck(
            job.status,
            "note",
            f"The job was {job.status}.",
            "If it has a checkpoint, submit it again to resume.",
        )
    if job.is_running and (hindrance := _no_workers(model) or _no_progress(job, now)):
        return hindrance
    found = usage_bottleneck(job.usage)
    if job.shared and found.name == "waiting":
        return Bottleneck(
            "shared", "note", "The job shares its workers with others.", "A higher priority puts it first."
        )
    problems = (worker.metric.gpu_problem for worker in model.workers.values())
    if found.name == "cpu" and (problem := next(filter(None, problems), "")):
        return Bottleneck("cpu", "note", f"This runs on the CPU: {one_line(problem, MESSAGE_CHARACTERS)}")
    return found


def idle_advice(model: ClusterModel) -> Bottleneck:
    return _no_workers(model) or Bottleneck(
        "no_jobs", "note", "No job has run yet.", "Start one with service.submit() or `gpuqueue run`."
    )


def _no_workers(model: ClusterModel) -> Bottleneck | None:
    problems = [worker.metric.problem for worker in model.workers.values()]
    if not problems:
        return Bottleneck(
            "no_workers", "warning", "No worker is connected.", "Start some with `gpuqueue worker ADDRESS`."
        )
    if all(problems):
        finding = f"No worker can run chunks: {one_line(problems[0], MESSAGE_CHARACTERS)}"
        return Bottleneck("no_workers", "warning", finding)
    return None


def _no_progress(job: JobRecord, now: float) -> Bottleneck | None:
    quiet_s = now - job.progressed_at
    if quiet_s >= STALLED_AFTER_S:
        remedy = "If an item may never end, set max_steps."
        if job.shared:
            remedy += " If other jobs hold the workers, raise its priority."
        return Bottleneck("stalled", "warning", f"No chunk has finished for {duration(quiet_s)}.", remedy)
    if job.progressed_at - job.started_at < SHORT_RUN_S:
        return Bottleneck(
            "starting", "note", "Starting: the first chunks compile the unit and size the rest."
        )
    return None
