"""The names of our tasks. Dask groups tasks by name, and keeps each group, so only the last part varies."""

from __future__ import annotations

import uuid

PLUGIN_NAME = "gpuqueue"  # of the plugin in each worker
REMOVED_TOPIC = "gpuqueue-removed"  # tells clients that the scheduler no longer has our plugin
SPAN = "gpuqueue"  # all our tasks share one of Dask's spans, since Dask never drops one
JOB = "gpuqueue-job"
CHUNK = "gpuqueue-chunk"
INPUT = "gpuqueue-input"
UNPLACED = "gpuqueue-unplaced"  # the worker that a driver is pinned to until the scheduler picks one
_ROWS = "-rows"


def new_job_key() -> str:
    return f"{JOB}-{uuid.uuid4().hex}"


def is_job(key: object) -> bool:
    return isinstance(key, str) and key.startswith(f"{JOB}-")


def is_chunk(key: object) -> bool:
    return isinstance(key, tuple) and key[0] == CHUNK


def rows_of(job: str) -> str:
    """The name under which a client serves a job's row files. They last longer than its other files."""
    return f"{job}{_ROWS}"


def job_of_rows(name: str) -> str | None:
    return name.removesuffix(_ROWS) if name.endswith(_ROWS) else None


def input_holder(job: str) -> str:
    """The client, in name only, that keeps a job's input futures alive."""
    return f"{job}-inputs"
