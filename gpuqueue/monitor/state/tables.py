"""The cells of the tables of jobs and workers, which the terminal and the page share."""

from __future__ import annotations

import math

from gpuqueue.core.figures import UNKNOWN, duration, format_bytes, one_line, percent, rounded, time_of_day
from gpuqueue.monitor.state.status import Status

DEVICE_CHARACTERS = 200  # a worker that can run nothing says why in this cell
TEXT_COLUMNS = frozenset({"Unit", "Started", "Status", "Queue", "Worker", "Device"})  # the rest align right


def progress_percent(job: Status) -> str:
    """Rounded down, so that 100% means done."""
    return f"{math.floor(job['progress'] * 100 + 1e-9)}%"


def job_cells(job: Status, now: float) -> dict[str, str]:
    return {
        "Unit": one_line(job["unit"]),
        "Status": job["status"],
        "Progress": progress_percent(job),
        "Items done": f"{job['items_done']:,}",
        "Items/s": rounded(job["items_per_s"]),
        "Elapsed": duration(job["elapsed_s"]),
        "Left": duration(job["time_left_s"]),
        "Failed": f"{job['failed']:,}",
        "Queue": job["kind"] or UNKNOWN,
        "Lanes busy": percent(job["lane_utilization"]),
        "Started": time_of_day(job["started_at"], now),
    }


def worker_cells(worker: Status) -> dict[str, str]:
    used, total = worker["memory_used_bytes"], worker["memory_total_bytes"]
    set_aside = worker["set_aside"] and f"set aside: {worker['set_aside']}"
    device = worker["problem"] or set_aside or worker["device_name"] or worker["device"] or UNKNOWN
    return {
        "Worker": one_line(worker["name"]),
        "Device": one_line(device, DEVICE_CHARACTERS),
        "Lanes busy": percent(worker["lane_utilization"]),
        "Kernels": percent(worker["kernel_share"]),
        "Copies": percent(worker["copy_share"]),
        "Idle": percent(worker["idle_share"]),
        "GPU memory": f"{format_bytes(used)} of {format_bytes(total)}" if total else UNKNOWN,
    }


def advice_line(job: Status) -> str:
    return f"{job['bottleneck']['finding']} {job['bottleneck']['remedy']}".strip()
