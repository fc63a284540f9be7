"""The scheduler's view of its workers, and which of them a job may use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gpuqueue.core.errors import DeviceError

READY, OPENING, AWAY, BROKEN = "ready", "opening", "away", "broken"
_BEST_FIRST = ("gpu", "cpu", "python")


class WorkerRow(NamedTuple):
    """What the scheduler tells drivers about one worker."""

    state: str  # a worker is away while it retires, restarts or is paused for memory
    device: str
    lanes: int
    problem: str  # why it is broken, or else why it has no GPU
    name: str = ""  # stays the same when its Nanny restarts it, unlike its address
    is_resting: bool = False  # its device has just failed for some job


WorkerTable = dict[str, WorkerRow]


def all_broken(table: Mapping[str, WorkerRow]) -> DeviceError | None:
    if not table or any(row.state != BROKEN for row in table.values()):
        return None
    worker = min(table)
    return DeviceError(f"no worker can run the job: the worker {worker} {table[worker].problem}")


def choose_device(wanted: str, so_far: str, table: Mapping[str, WorkerRow], had_gpu: bool) -> str:
    """The device that a job runs on now, or nothing while it must wait.

    Under "auto" a job moves to a better device when one joins, and never back: a GPU may be restarting.
    """
    if error := all_broken(table):
        raise error
    ready = {row.device for row in table.values() if row.state == READY}
    unsettled = any(row.state in (OPENING, AWAY) and row.device in ("", "gpu") for row in table.values())
    if wanted == "gpu" and ready and "gpu" not in ready and not unsettled and not had_gpu:
        worker = min(worker for worker, row in table.items() if row.state == READY)
        raise DeviceError(f"device='gpu', but no worker has a GPU; on {worker}: {table[worker].problem}")
    if wanted != "auto":
        return wanted
    best = next((device for device in _BEST_FIRST if device in ready or device == so_far), "")
    return so_far if unsettled and best != "gpu" else best


def possible_workers(wanted: str, device: str, table: Mapping[str, WorkerRow]) -> WorkerTable:
    """Those that can run the job, or may once they have opened their device or come back."""
    any_worker = wanted in ("cpu", "python")
    return {
        worker: row
        for worker, row in table.items()
        if row.state != BROKEN and (any_worker or row.device in ("", device))
    }


def usable_workers(wanted: str, device: str, table: Mapping[str, WorkerRow]) -> WorkerTable:
    return {w: row for w, row in possible_workers(wanted, device, table).items() if row.state == READY}
