"""Runs units on a Dask cluster: a local one that it starts, or the user's own."""

from __future__ import annotations

import asyncio
import atexit
import math
import numbers
import os
import weakref
from collections.abc import Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gpuqueue.cluster.processes.local import LocalProcesses
from gpuqueue.core.errors import GpuQueueError, InputError
from gpuqueue.core.options import QueueOptions, RunOptions, check_integer
from gpuqueue.core.result import Result
from gpuqueue.core.until import Until

if TYPE_CHECKING:
    from distributed import Client, Future, Security

MAX_PRIORITY = 10**9
_DISCONNECTED = "this Service's client is closed or has lost its scheduler; make a new Service"


class Service:
    """Spreads a unit's items over the GPUs of a Dask cluster.

    `Service(client)` uses that client's cluster. With an asynchronous client, await the Service or enter it
    with `async with`, so that a problem with the cluster is raised at once.

    `Service()` starts a cluster on this machine, with one worker for each GPU or else one CPU worker. It
    listens only on 127.0.0.1, and ends with this process. `workers` asks for another number of workers, which
    take the GPUs in turn, and `device` for the device that they use. `security` turns on Dask's TLS.
    """

    def __init__(
        self,
        client: Client | None = None,
        *,
        workers: int | None = None,
        device: str = "auto",
        security: Security | None = None,
        dashboard_address: str = "127.0.0.1:8787",
    ) -> None:
        self._processes: LocalProcesses | None = None
        self._installing: asyncio.Future[None] | None = None
        self._futures: weakref.WeakSet[Future[Result]] = weakref.WeakSet()
        self._is_closed = False
        if client is None:
            self._processes = LocalProcesses(workers, device, dashboard_address, security)
            atexit.register(self.close)
        elif not hasattr(client, "run_on_scheduler"):
            raise InputError(f"{client!r} is not a Dask client; give Service(distributed.Client(address))")
        elif workers is not None or device != "auto" or security is not None:
            raise InputError(
                "workers, device and security describe a local cluster; leave them out with a client"
            )
        try:
            self.client: Client = client or self._connect(security)
            self._start_installing()
        except BaseException:
            self.close()
            raise

    def _connect(self, security: Security | None) -> Client:
        # Imported while the cluster's processes start.
        from distributed import Client

        import gpuqueue.cluster.client.submit
        import gpuqueue.monitor.install  # noqa: F401

        assert self._processes is not None
        address = self._processes.wait_for_address()
        # Registered again, so that it runs before Dask's own hook closes the client.
        atexit.unregister(self.close)
        atexit.register(self.close)
        return Client(address, security=security, direct_to_workers=True)

    def _start_installing(self) -> None:
        if self.client.asynchronous:
            self._installing = asyncio.ensure_future(self._install())
        else:
            self.client.sync(self._install)

    async def _install(self) -> None:
        from gpuqueue.cluster.client.install import install_plugins
        from gpuqueue.monitor.install import install_monitor

        await self.client
        await install_plugins(self.client)
        await install_monitor(self.client)

    @property
    def dashboard_link(self) -> str:
        """The address of gpuqueue's page on Dask's dashboard."""
        return self.client.dashboard_link.removesuffix("/status") + "/gpuqueue"

    def submit(
        self,
        unit: Any,
        stream: Any,
        *,
        constants: Mapping[str, Any] | None = None,
        seed: int | None = 0,
        max_steps: int | None = None,
        on_error: str = "raise",
        kind: str = "auto",
        device: str = "auto",
        capacity: int | None = None,
        min_utilization: float | None = None,
        output: str | os.PathLike[str] | None = None,
        keep: str | Iterable[str] | None = None,
        overwrite: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        timeout_s: float | None = None,
        priority: int = 0,
        first_index: int = 0,
        until: Until | None = None,
    ) -> Future[Result]:
        """Start `unit` on every item of `stream`, and return the Dask future of its `Result`.

        The stream is anything that `WorkQueue.consume` takes, a Dask array or dataframe, or a future. With
        `output`, the rows go to that file or folder, after the input columns named in `keep`. With
        `checkpoint`, finished ranges are saved in that folder, and the same job resumes from them. A job
        stops `timeout_s` after this call, and one of higher `priority` goes first. As with any Dask future,
        dropping it cancels the job. `seed=None` takes the checkpoint's seed, or else picks one.
        `first_index` and `until` are as for `WorkQueue.consume`.
        """
        from gpuqueue.cluster.client.describe import Destinations, describe_job, job_seed
        from gpuqueue.cluster.client.install import has_plugins
        from gpuqueue.cluster.client.submit import submit_job
        from gpuqueue.cluster.dask_compat import is_connected, may_submit

        if self._is_closed:
            raise GpuQueueError("this Service is closed; make a new one")
        if self._installing is not None and self._installing.done():
            self._installing.result()
            self._installing = None
        if not may_submit(self.client):
            raise GpuQueueError(_DISCONNECTED)
        if self._installing is None and not has_plugins(self.client):
            try:
                self._start_installing()
            except (OSError, RuntimeError) as error:
                if is_connected(self.client):
                    raise
                raise GpuQueueError(_DISCONNECTED) from error
        timeout_s = _check_timeout(timeout_s)
        job = describe_job(
            self.client.id,
            unit,
            stream,
            constants,
            RunOptions(job_seed(seed, checkpoint), max_steps, on_error, first_index),
            QueueOptions(kind, device, capacity, min_utilization),
            Destinations(output, keep, overwrite, checkpoint),
            check_integer("priority", priority, -MAX_PRIORITY, MAX_PRIORITY),
            until,
        )
        future = submit_job(self.client, job, timeout_s, self._installing)
        self._futures.add(future)
        return future

    def stop(self, future: Future[Result]) -> None:
        """Ask a job to stop. It does not wait, so a signal handler may call it.

        The future raises `StoppedError` once the job has let go of its checkpoint, which then holds every
        range that finished. A job that finishes first keeps its result.
        """
        from gpuqueue.cluster.client.submit import stop_job

        stop_job(self.client, str(future.key), self._installing)

    def close(self) -> None:
        """End a local cluster and its jobs. A client that was given stays open, and its jobs run on."""
        was_closed, self._is_closed = self._is_closed, True
        if was_closed or self._processes is None:
            return
        atexit.unregister(self.close)
        if not self._processes.is_ours:  # in a forked child
            return
        client = getattr(self, "client", None)
        try:
            if client is not None:
                from gpuqueue.cluster.client.file_server import FileServer
                from gpuqueue.monitor.install import close_monitor

                FileServer.of(client).drop_rows()  # no job outlives this cluster
                close_monitor(client)
                client.close()
        finally:
            self._processes.close()
            if client is not None:
                FileServer.of(client).close_all()

    def __enter__(self) -> Service:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt and self._processes is None and self._installing is None:
            self.client.cancel([future for future in self._futures if not future.done()])
        self.close()

    def __await__(self) -> Generator[Any, None, Service]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Service:
        if self._installing is not None:
            await self._installing
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        from gpuqueue.cluster.dask_compat import is_connected

        if self._is_closed:
            return "<Service: closed>"
        return f"<Service: {self.dashboard_link if is_connected(self.client) else 'not connected'}>"


def _check_timeout(timeout_s: object) -> float | None:
    if timeout_s is None:
        return None
    if (
        isinstance(timeout_s, bool)
        or not isinstance(timeout_s, numbers.Real)
        or not 0 < float(timeout_s) < math.inf
    ):
        raise InputError(
            f"timeout_s={timeout_s!r} is not a time limit; give a number of seconds above 0, or None"
        )
    return float(timeout_s)
