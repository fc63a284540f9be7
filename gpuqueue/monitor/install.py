"""Starts and ends the monitor on a client's scheduler."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import Any

from distributed import Client, Scheduler

from gpuqueue.monitor.plugin import LAST_REFRESH_S, PLUGIN_NAME, attach_monitor


def install_monitor(client: Client) -> Any:
    """Add the page, the metrics and the status, once a scheduler. Await it on an asynchronous client.

    It never raises: a job does not need the monitor, so a problem is only a warning.
    """
    return client.sync(_install, client)


def close_monitor(client: Client) -> None:
    """Give the open pages their last refresh, before a cluster is ended by force. It never raises."""
    if client.status == "running":
        with suppress(Exception):  # the scheduler may be dead or frozen, and must be ended all the same
            client.sync(_close, client, callback_timeout=LAST_REFRESH_S + 1)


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


async def _close(client: Client) -> None:
    await client.run_on_scheduler(_close_pages)


async def _close_pages(dask_scheduler: Scheduler) -> None:
    await dask_scheduler.plugins[PLUGIN_NAME].before_close()
