"""The one line that says what holds a job back: first its own state, then what its stats show."""

from __future__ import annotations

from gpuqueue.core.bottleneck import SHORT_RUN_S, Bottleneck, find_bottleneck
from gpuqueue.core.figures import duration, message_line
from gpuqueue.monitor.state.job import JobRecord
from gpuqueue.monitor.state.model import ClusterModel

STALLED_AFTER_S = 30.0


def job_advice(job: JobRecord, model: ClusterModel, now: float) -> Bottleneck:
    """A done job's advice follows from its stats alone, so it is the same wherever those are shown."""
    if job.status == "done":
        return find_bottleneck(job.stats)
    if job.status == "failed":
        return Bottleneck("failed", "warning", f"The job failed: {message_line(job.error)}")
    if not job.is_running:
        reason = message_line(job.error).rstrip(".") or f"the job was {job.status}"
        remedy = "If it has a checkpoint, submit it again to resume."
        return Bottleneck(job.status, "note", f"{reason[0].upper()}{reason[1:]}.", remedy)
    usage = job.usage
    found = _no_workers(model) or _no_progress(job, now) or find_bottleneck(usage.stats, usage.done_share)
    problems = (worker.metric.gpu_problem for worker in model.workers.values())
    if found.name == "cpu" and (problem := next(filter(None, problems), "")):
        return Bottleneck("cpu", "note", f"This runs on the CPU: {message_line(problem)}")
    return found


def idle_advice(model: ClusterModel) -> Bottleneck:
    return _no_workers(model) or Bottleneck(
        "no_jobs", "note", "No job has run yet.", "Start one with service.submit() or `gpuqueue run`."
    )


def _no_workers(model: ClusterModel) -> Bottleneck | None:
    problems = [worker.metric.problem or worker.set_aside for worker in model.workers.values()]
    if not problems:
        return Bottleneck(
            "no_workers", "warning", "No worker is connected.", "Start some with `gpuqueue worker ADDRESS`."
        )
    if all(problems):
        finding = f"No worker can run chunks: {message_line(problems[0])}"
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
