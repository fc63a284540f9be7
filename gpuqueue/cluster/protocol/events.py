"""What jobs and workers tell the scheduler, in a versioned form that msgpack can carry.

A `SchedulerPlugin.log_event` hook sees each event under `TOPIC`, and `decode` turns it back into one of the
classes below. Times named `*_at` are Unix seconds on the scheduler's clock. Workers are Dask addresses.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, get_args

from gpuqueue.core.errors import ItemError
from gpuqueue.core.figures import abridged
from gpuqueue.core.stats import Stats

TOPIC = "gpuqueue"
VERSION = 1
METRIC = "gpuqueue"  # the key of a worker's heartbeat metric, in the scheduler's `WorkerState.metrics`
TOLD_FAILURES = 10
TOLD_MESSAGE_CHARACTERS = 2000

FailedItems = Sequence[tuple[int, str]]  # the index and the message of each, lowest index first


@dataclass(frozen=True)
class JobStarted:
    """A driver began. It comes again, for the same job, each time that the driver is restarted.

    `items_done` are the items that a checkpoint or an earlier driver had finished, and `failed` those of
    them that failed. No `ChunkAccepted` follows for them.
    """

    job: str  # the key of the future that the user holds
    at: float
    unit: str
    items: int
    items_done: int = 0
    failed: int = 0
    priority: int = 0
    restarts: int = 0  # how many drivers the job had before this one
    failures: FailedItems = ()  # the first of those that `failed` counts


@dataclass(frozen=True)
class ChunkAccepted:
    """Items `start` to `stop` are done. It comes exactly once for a range, however often the range ran."""

    job: str
    at: float
    worker: str
    start: int
    stop: int
    started_at: float  # two chunks run at once on a worker, so their spans overlap
    ended_at: float
    stats: Stats
    failures: FailedItems = ()  # the first of those that were skipped


@dataclass(frozen=True)
class ChunkReissued:
    """A range that `worker` was given has to run again."""

    job: str
    at: float
    worker: str
    start: int
    stop: int
    reason: str  # straggler, lost, memory, fault or device


@dataclass(frozen=True)
class WorkerLost:
    """A worker of this job died or froze. Each job that used it reports it."""

    job: str
    at: float
    worker: str


@dataclass(frozen=True)
class WorkerRestarted:
    """A worker was told to restart, since its CUDA context is ruined. It returns under a new address."""

    job: str
    at: float
    worker: str
    reason: str


@dataclass(frozen=True)
class WorkerSetAside:
    """A worker's device failed. It gets no chunks for a while, and is then tried again."""

    job: str
    at: float
    worker: str
    reason: str


@dataclass(frozen=True)
class JobEnded:
    """The last event of a job. A job that fails or is cancelled before it starts has only this one."""

    job: str
    at: float
    status: str  # done, failed, cancelled or stopped
    error: str = ""
    stats: Stats | None = None  # `result.stats` when the job is done, else None
    failures: FailedItems = ()  # the item that failed the job, if one did


Event = JobStarted | ChunkAccepted | ChunkReissued | WorkerLost | WorkerRestarted | WorkerSetAside | JobEnded
_EVENT_TYPES = {kind.__name__: kind for kind in get_args(Event)}


@dataclass(frozen=True)
class WorkerMetric:
    """What a worker's heartbeat holds under `METRIC`, as a plain dict of these fields."""

    device: str = ""  # gpu, cpu or python; empty while the engine opens, and when it is of no use
    name: str = ""
    memory_used_bytes: int | None = None  # of the GPU; None without one
    memory_total_bytes: int | None = None
    lanes: int = 1  # the fewest items that keep the device busy
    restarting: bool = False
    gpu_problem: str = ""  # why the device is not a GPU
    problem: str = ""  # why this worker can run no chunks at all


def read_metric(metrics: Mapping[str, Any]) -> WorkerMetric | None:
    """Our part of a worker's heartbeat, or None before the worker has the plugin."""
    return WorkerMetric(**metrics[METRIC]) if METRIC in metrics else None


def failed_items(errors: Sequence[BaseException]) -> FailedItems:
    """What an event tells of the first of `errors` that are an item's."""
    first = [error for error in errors[:TOLD_FAILURES] if isinstance(error, ItemError)]
    return tuple((int(error.index), abridged(error.message, TOLD_MESSAGE_CHARACTERS)) for error in first)


def encode(event: Event) -> dict[str, Any]:
    message = {"version": VERSION, "type": type(event).__name__, **vars(event)}
    if message.get("stats") is not None:
        message["stats"] = encode_stats(message["stats"])
    return message


def decode(message: object) -> Event | None:
    """The event in a message, or None when it is not an event of this version."""
    if not isinstance(message, Mapping) or message.get("version") != VERSION:
        return None
    kind = _EVENT_TYPES.get(message.get("type", ""))
    if kind is None:
        return None
    values = {field.name: message[field.name] for field in fields(kind) if field.name in message}
    if values.get("stats") is not None:
        values["stats"] = decode_stats(values["stats"])
    return kind(**values)


def encode_stats(stats: Stats) -> dict[str, Any]:
    """Plain numbers, text, lists and dicts, fit for msgpack and for JSON."""
    encoded = {field.name: _plain(getattr(stats, field.name)) for field in fields(stats)}
    encoded["workers"] = {worker: encode_stats(part) for worker, part in stats.workers.items()}
    return encoded


def decode_stats(encoded: Mapping[str, Any]) -> Stats:
    known = {field.name for field in fields(Stats)}
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in encoded.items()
        if name in known
    }
    values["workers"] = {worker: decode_stats(part) for worker, part in encoded["workers"].items()}
    return Stats(**values)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(entry) for entry in value]
    return value.item() if hasattr(value, "item") else value  # msgpack refuses NumPy's scalars
