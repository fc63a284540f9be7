"""Makes a Dask cluster ready for jobs."""

from __future__ import annotations

import warnings
from typing import Any

import cloudpickle

import gpuqueue
from gpuqueue.cluster.protocol.events import METRIC
from gpuqueue.cluster.scheduler.jobs_plugin import JobsPlugin
from gpuqueue.cluster.worker import bootstrap
from gpuqueue.core.errors import GpuQueueError

_NAMED_WORKERS = 5

cloudpickle.register_pickle_by_value(bootstrap)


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
