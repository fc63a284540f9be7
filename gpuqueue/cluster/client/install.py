"""Makes a Dask cluster ready for jobs."""

from __future__ import annotations

import warnings
import weakref
from typing import Any

import cloudpickle

import gpuqueue
from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.protocol.events import METRIC
from gpuqueue.cluster.protocol.keys import REMOVED_TOPIC
from gpuqueue.cluster.scheduler.jobs_plugin import JobsPlugin
from gpuqueue.cluster.worker import bootstrap
from gpuqueue.core.errors import GpuQueueError

_NAMED_WORKERS = 5
# For each client, its connection to the scheduler that has our plugins.
_connections: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()

cloudpickle.register_pickle_by_value(bootstrap)


def has_plugins(client: Any) -> bool:
    """False once they are removed, or the client has reconnected, perhaps to a new scheduler."""
    return _connections.get(client) is dask_compat.connection_of(client)


async def install_plugins(client: Any) -> None:
    """Checks the versions on the cluster, and registers the plugins unless they are there."""
    version = gpuqueue.__version__
    if problem := await client.run_on_scheduler(bootstrap.version_problem, version):
        raise GpuQueueError(f"the scheduler {client.scheduler.address} {problem}")
    answers = await client.run(bootstrap.version_problem, version, on_error="ignore")
    problems = [f"the worker {worker} {problem}" for worker, problem in sorted(answers.items()) if problem]
    if problems:
        more = len(problems) - _NAMED_WORKERS
        message = "\n".join(problems[:_NAMED_WORKERS]) + (f"\nand {more:,} more workers" if more > 0 else "")
        if len(problems) == len(answers):
            raise GpuQueueError(message)
        warnings.warn(f"some workers will get no chunks:\n{message}", stacklevel=2)
    await client.register_plugin(JobsPlugin())
    await client.register_plugin(bootstrap.RuntimePlugin(version, METRIC))
    _connections[client] = dask_compat.connection_of(client)
    client.subscribe_topic(REMOVED_TOPIC, lambda _: _connections.pop(client, None))
