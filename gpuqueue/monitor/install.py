"""Starts the monitor on a client's scheduler."""

from __future__ import annotations

import warnings
from typing import Any

from distributed import Client, Scheduler

from gpuqueue.monitor.plugin import attach_monitor


def install_monitor(client: Client) -> Any:
    """Add the page, the metrics and the status, once a scheduler. Await it on an asynchronous client.

    It never raises: a job does not need the monitor, so a problem is only a warning.
    """
    return client.sync(_install, client)


async def _install(client: Client) -> None:
    try:
        problem = await client.run_on_scheduler(_attach)
    except Exception as error:
        problem = (
            f"gpuqueue's monitor is missing ({type(error).__name__}: {error}). Jobs still run. "
            "Install the same version of gpuqueue on the scheduler."
        )
    if problem:
        warnings.warn(problem, RuntimeWarning, stacklevel=1)


def _attach(dask_scheduler: Scheduler) -> str | None:
    return attach_monitor(dask_scheduler)
