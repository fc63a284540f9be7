"""Follows a job's future until it ends."""

from __future__ import annotations

import asyncio
import sys
import threading
from contextlib import closing, suppress
from typing import Any, TextIO

from distributed import Future

from gpuqueue.core.errors import InputError
from gpuqueue.monitor.fetch import MonitorError, fetch_job
from gpuqueue.monitor.progress_views import ProgressView, open_view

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
    with closing(view):
        job = None
        while True:
            outcome = _outcome(future)
            with suppress(MonitorError):  # the job goes on without a monitor, and Service has warned of it
                job = fetch_job(future.client, str(future.key))
            view.show(job, outcome)
            if outcome:
                return None
            ended.wait(REFRESH_S)


async def _follow_asynchronously(future: Future, view: ProgressView) -> None:
    with closing(view):
        job = None
        while True:
            outcome = _outcome(future)
            with suppress(MonitorError):
                job = await fetch_job(future.client, str(future.key))
            view.show(job, outcome)
            if outcome:
                return
            await asyncio.sleep(REFRESH_S)


def _outcome(future: Future) -> str | None:
    return {"finished": "done", "error": "failed", "cancelled": "cancelled"}.get(future.status)
