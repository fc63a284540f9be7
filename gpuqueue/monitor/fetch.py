"""What a client can ask the scheduler's monitor. Await each on an asynchronous client."""

from __future__ import annotations

import pickle
from typing import Any

from distributed import Client

from gpuqueue.core.errors import GpuQueueError
from gpuqueue.monitor.dask_internals import request


class MonitorError(GpuQueueError):
    """The scheduler has no monitor, or did not answer."""


def fetch_status(client: Client) -> Any:
    """The jobs and workers of a cluster, as a dict that JSON can hold. It changes nothing on the cluster."""
    return client.sync(_ask, client, about="cluster")


def fetch_job(client: Client, key: str) -> Any:
    """One entry of the status's `jobs`, or None for a job that has not started or ended long ago."""
    return client.sync(_ask, client, about="job", job=key)


def fetch_model(client: Client) -> Any:
    """A copy of the scheduler's `ClusterModel`, and the time on its clock."""
    return client.sync(_ask_for_model, client)


async def _ask_for_model(client: Client) -> Any:
    return pickle.loads(await _ask(client, about="model"))


async def _ask(client: Client, **question: str) -> Any:
    try:
        return await request(client, **question)
    except Exception as error:
        raise MonitorError(f"the scheduler's gpuqueue monitor did not answer: {error}") from error
