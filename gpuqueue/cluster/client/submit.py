"""On the client: hands a job to the cluster, and later asks it to stop."""

from __future__ import annotations

import io
import pickle
import warnings
from collections.abc import Awaitable
from typing import Any

import cloudpickle
import numpy as np
from distributed import Future

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.client.file_server import FileServer
from gpuqueue.cluster.client.future import JobFuture
from gpuqueue.cluster.client.install import has_plugins
from gpuqueue.cluster.client.row_files import store_rows
from gpuqueue.cluster.driver.drive import drive
from gpuqueue.cluster.driver.job import JobSpec
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.storage.job_files import JobFiles
from gpuqueue.core.result import Result


class _Pickler(cloudpickle.Pickler):
    """Notes the futures in what it pickles."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.future_keys: set[Any] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Future):
            self.future_keys.add(value.key)
        return super().reducer_override(value)


def submit_job(
    client: Any, job: JobSpec, timeout_s: float | None, installing: Awaitable[None] | None
) -> Future[Result]:
    """`installing` is for an asynchronous client whose cluster may not have the plugins yet."""
    plan = job.plan
    files = JobFiles(plan.source if plan.source and plan.source.is_file_backed else None, plan.output)
    rows = None
    try:
        if installing is None:  # else the scheduler could not yet be told of the files
            job, rows = store_rows(job)
        # Pickled here and now: the caller may change its arrays later, and the scheduler need not open it.
        buffer = io.BytesIO()
        pickler = _Pickler(buffer)
        pickler.dump(job)
        payload = np.frombuffer(buffer.getbuffer(), np.uint8)
        if rows is not None:
            FileServer.of(client).add_rows(client, plan.key, rows)
        with warnings.catch_warnings(), dask_compat.in_span(keys.SPAN):
            warnings.filterwarnings("ignore", "Sending large graph")  # if the rows found no room in a file
            future = client.submit(
                drive, plan.key, payload, key=plan.key, workers=[keys.UNPLACED], priority=plan.priority
            )
    except BaseException:
        files.close()
        if rows is not None:  # a job that the scheduler does not know is over, and its rows are let go
            _tell_scheduler(
                client, None, "gpuqueue-adopt", job=plan.key, timeout_s=None, has_file_server=False
            )
        raise
    if pickler.future_keys:
        # As the driver's dependencies, they would all be copied to its worker.
        dask_compat.hold_keys(client, pickler.future_keys, keys.input_holder(plan.key))
    has_file_server = files.source is not None or files.output is not None
    if has_file_server:
        FileServer.of(client).add(client, plan.key, files, installing)
    _tell_scheduler(
        client,
        installing,
        "gpuqueue-adopt",
        job=plan.key,
        timeout_s=timeout_s,
        has_file_server=has_file_server,
    )
    dask_compat.hurry_client(client)
    job_future = JobFuture(future.key, client)
    job_future.checkpoint = plan.checkpoint.folder if plan.checkpoint else None
    job_future.skips_items = plan.work.options.on_error == "skip"
    return job_future


def stop_job(client: Any, key: str, installing: Awaitable[None] | None) -> None:
    if installing is not None or has_plugins(client):
        _tell_scheduler(client, installing, "gpuqueue-stop", job=key)


def _tell_scheduler(client: Any, installing: Awaitable[None] | None, op: str, **message: Any) -> None:
    """On the client's own stream, where it cannot overtake the job's graph."""

    async def when_installed(installed: Awaitable[None]) -> None:
        await installed
        dask_compat.tell_scheduler(client, op, **message)

    if installing is None:
        dask_compat.tell_scheduler(client, op, **message)
    else:
        client.loop.add_callback(when_installed, installing)
