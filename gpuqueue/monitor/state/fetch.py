"""What a client can ask the scheduler's monitor. Await each on an asynchronous client."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable
from typing import Any

from distributed import Client

from gpuqueue.cluster.dask_compat import ask_scheduler
from gpuqueue.core.errors import GpuQueueError

REQUEST = "gpuqueue_monitor"


class MonitorError(GpuQueueError):
    """The scheduler could not say what was asked."""


class NoMonitorError(MonitorError):
    """The scheduler runs no monitor. It logs an error each time that it is asked."""


def fetch_status(client: Client) -> Any:
    """The jobs and workers of a cluster, as a dict that JSON can hold. It changes nothing on the cluster."""
    return client.sync(_ask, client, json.loads, about="cluster")


def fetch_job(client: Client, key: str) -> Any:
    """One entry of the status's `jobs`, or None for a job that has not started or ended long ago."""
    return client.sync(_ask, client, json.loads, about="job", job=key)


def fetch_model(client: Client) -> Any:
    """A copy of the scheduler's `ClusterModel`, and the time on its clock."""
    return client.sync(_ask, client, pickle.loads, about="model")


async def _ask(client: Client, read: Callable[[Any], Any], **question: str) -> Any:
    try:
        answer = await ask_scheduler(client, REQUEST, **question)
    except Exception as error:
        raise MonitorError(f"the scheduler did not answer ({type(error).__name__}: {error})") from error
    if answer is None:
        raise NoMonitorError(
            "the scheduler has no gpuqueue monitor; make a Service on it, "
            "or start it with --preload gpuqueue.monitor.preload"
        )
    return read(answer)
