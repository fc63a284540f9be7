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


def new_job_key() -> str:
    return f"{JOB}-{uuid.uuid4().hex}"


def is_job(key: object) -> bool:
    return isinstance(key, str) and key.startswith(f"{JOB}-")


def is_chunk(key: object) -> bool:
    return isinstance(key, tuple) and key[0] == CHUNK


def input_holder(job: str) -> str:
    """The client, in name only, that keeps a job's input futures alive."""
    return f"{job}-inputs"
