"""Follows a job's future until it ends."""

from __future__ import annotations

import asyncio
import sys
import threading
from contextlib import closing
from typing import Any, TextIO

from distributed import Future

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.client.future import stopping_on_interrupt
from gpuqueue.core.errors import InputError
from gpuqueue.monitor.state.fetch import MonitorError, NoMonitorError, fetch_job
from gpuqueue.monitor.state.status import Status
from gpuqueue.monitor.terminal.progress_views import ProgressView, open_view

REFRESH_S = 0.25


def progress(future: Future, *, file: TextIO | None = None) -> Any:
    """Show a job's progress until it ends: a bar on a terminal or in a notebook, timed lines in a log.

    It writes to `file`, or to standard error. It does not raise the job's error: `future.result()` does.
    Await it on an asynchronous client.
    """
    if not isinstance(future, Future):
        raise InputError(
            f"progress() was given a {type(future).__name__}; give it what Service.submit returns"
        )
    view = open_view(file or sys.stderr, may_use_notebook=file is None)
    if future.client.asynchronous:
        return _follow_asynchronously(future, view)
    ended = threading.Event()
    future.add_done_callback(lambda _: ended.set())
    watch = _Watch(future)
    with closing(view), stopping_on_interrupt(future):
        while True:
            job, outcome = future.client.sync(watch.look)
            view.show(job, outcome)
            if outcome:
                return None
            ended.wait(REFRESH_S)


async def _follow_asynchronously(future: Future, view: ProgressView) -> None:
    watch = _Watch(future)
    with closing(view):
        while True:
            job, outcome = await watch.look()
            view.show(job, outcome)
            if outcome:
                return
            await asyncio.sleep(REFRESH_S)


class _Watch:
    """Asks the scheduler about one job. If it does not answer, its last answer stands."""

    def __init__(self, future: Future) -> None:
        self._future = future
        self._job: Status | None = None
        self._has_monitor = True

    async def look(self) -> tuple[Status | None, str | None]:
        # The outcome is read first, so that the figures shown with it are the final ones.
        outcome = _outcome(self._future)
        if self._has_monitor:
            try:
                self._job = await self._ask() or self._job
            except MonitorError as error:
                self._has_monitor = not isinstance(error, NoMonitorError)
        return self._job, outcome

    async def _ask(self) -> Status | None:
        """Gives up once the client has lost its scheduler, which Dask would go on calling for 30 s."""
        client = self._future.client
        asking = asyncio.ensure_future(fetch_job(client, str(self._future.key)))
        try:
            while not asking.done() and dask_compat.is_connected(client):
                await asyncio.wait([asking], timeout=REFRESH_S)
            return asking.result() if asking.done() else None
        finally:
            asking.cancel()


def _outcome(future: Future) -> str | None:
    return {"finished": "done", "error": "failed", "cancelled": "cancelled"}.get(future.status or "")
