"""Events such as a driver publishes, for clusters that the tests cannot have."""

import random

from gpuqueue.cluster.protocol.events import (
    ChunkAccepted,
    ChunkReissued,
    JobEnded,
    JobStarted,
    WorkerLost,
    WorkerMetric,
    WorkerRestarted,
)
from gpuqueue.core.stats import Stats
from gpuqueue.monitor.state.model import ClusterModel

HOSTILE = "<script>window.injected=1</script>\"'\n[bold]$$x$$\x1b[2J"
GIB = 2**30


def address(number):
    return f"tcp://gpu-node:{9000 + number}"


def gpus(count):
    metric = WorkerMetric("gpu", "Simulated GPU", 20 * GIB, 80 * GIB)
    return {address(number): (f"gpu-{number}", metric) for number in range(count)}


def gpu_stats(items=1_000_000, lanes_busy=0.8, **changes):
    figures = {
        "device": "gpu",
        "device_name": "Simulated GPU",
        "kind": "threads",
        "items": items,
        "steps": items * 100,
        "steps_max": 1000,
        "lane_steps": round(items * 100 / lanes_busy),
        "lane_fetches": items * 2,
        "kernel_s": 0.9,
        "copy_s": 0.05,
        "wall_s": 1.0,
        "steps_histogram": (0, 0, 0, 0, items // 8, items // 4, items // 2, items // 10, 0, 0, items // 40),
    }
    return Stats(**figures | changes)


def chunk(job, at, start, stop, worker=0, seconds=1.0, **changes):
    stats = gpu_stats(stop - start, **changes)
    return ChunkAccepted(job, at, address(worker), start, stop, at - seconds, at, stats)


def job_events(job, workers, seconds, *, at=0.0, unit="escape", done_share=1.0, troubles=False):
    """Each worker ends a chunk about every second, with two in flight. Worker 3 keeps few lanes busy."""
    draw = random.Random(1)
    ends = sorted(
        (at + second + 2 + draw.uniform(-0.1, 0.1), worker)
        for worker in range(workers)
        for second in range(seconds - 2)
        if not (troubles and worker < 2 and second + 3 > seconds * (1 + worker) / 3)
    )
    size = 1_000_000
    events = [JobStarted(job, at, unit, round(len(ends) * size / done_share))]
    for number, (ended_at, worker) in enumerate(ends):
        figures = {
            "lanes_busy": (0.35 if worker == 3 else 0.85) + draw.uniform(-0.04, 0.04),
            "kernel_s": draw.uniform(0.8, 0.9),
            "pass_sizes": (size, size * 2, size // 2, size // 9),
        }
        events.append(chunk(job, ended_at, number * size, (number + 1) * size, worker, 1.9, **figures))
    if troubles:
        events += [
            WorkerLost(job, at + seconds / 3, address(0)),
            ChunkReissued(job, at + seconds / 3, address(0), 0, size, "lost"),
            JobStarted(job, at + seconds / 3, unit, events[0].items, _done_by(ends, at + seconds / 3) * size),
            WorkerRestarted(job, at + seconds * 2 / 3, address(1), HOSTILE),
            ChunkReissued(job, at + seconds * 0.9, address(workers - 1), 0, size, "straggler"),
        ]
    return sorted(events, key=lambda event: event.at)


def _done_by(ends, at):
    return sum(ended_at <= at for ended_at, _ in ends)


def model_of(events, workers=1):
    model = ClusterModel()
    model.see_workers(gpus(workers))
    for event in events:
        model.handle(event)
    return model


def finish(model, job, at):
    model.handle(JobEnded(job, at, "done", stats=model.job(job).stats))
