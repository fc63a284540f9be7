"""The future of a job."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from distributed import Future

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.client.file_server import FileServer
from gpuqueue.cluster.client.install import has_plugins
from gpuqueue.cluster.protocol.wire import unpack
from gpuqueue.cluster.transport.job_rows import RESULT
from gpuqueue.cluster.transport.row_file import RowFile
from gpuqueue.core.errors import StoppedError
from gpuqueue.core.result import Result

SCHEDULER_LOST = "the job was lost, since its scheduler died or can no longer be reached"


class SchedulerLostError(dask_compat.FutureCancelledError, StoppedError):
    """The job went with its scheduler. It is still Dask's error, for the programs that catch that."""

    def __str__(self) -> str:
        return str(self.msg)


class JobFuture(Future[Result]):
    """Dask's future, but its rows bypass the scheduler, and Ctrl-C during a wait for it stops the job."""

    checkpoint: Path | None = None
    skips_items = False

    def result(self, timeout: Any = None) -> Any:
        with stopping_on_interrupt(self), self._explaining():
            rows = self.client and FileServer.of(self.client).rows_of(str(self.key))
            if rows or (self.client and self.skips_items):  # either may make the result large
                file = rows.files.get(RESULT) if rows else None
                result = self.client.sync(self._fetch, file, callback_timeout=timeout)
            else:
                result = super().result(timeout)
        return self._awaited(result) if inspect.isawaitable(result) else result

    async def _fetch(self, file: RowFile | None) -> Any:
        """Maps the result if the driver left it in `file`, and else asks its worker, directly if it can."""
        client = self.client
        await super().exception()
        if self.status == "finished":
            with suppress(OSError):  # Dask's own way says what became of the scheduler
                stored = file and await dask_compat.ask_scheduler(client, "gpuqueue_result", job=self.key)
                if stored is not None:
                    return unpack(stored).load(file)
                for worker in (await client.who_has([self])).get(self.key, ())[:1]:
                    if await FileServer.of(client).reach.reaches(client, worker):
                        return await client.gather(self, direct=True)
        return await cast(Any, super().result())

    async def _awaited(self, result: Awaitable[Result]) -> Result:
        with self._explaining():
            return await result

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except dask_compat.FutureCancelledError as error:
            if not dask_compat.is_scheduler_loss(error):
                raise
            remedy = (
                f"Submit the same job to a new Service, and it will resume from {self.checkpoint}"
                if self.checkpoint
                else "Submit it again to a new Service; with checkpoint=FOLDER, a job resumes where it ended"
            )
            raise SchedulerLostError(error.key, error.reason, f"{SCHEDULER_LOST}. {remedy}") from None

    def exception(self, timeout: Any = None, **options: Any) -> Any:
        with stopping_on_interrupt(self):
            return self.client.sync(self._error, callback_timeout=timeout, **options)

    async def _error(self) -> BaseException | None:
        """Dask's own answer for a job that went with its scheduler is None, as for one that succeeded."""
        error = await super().exception()
        if self.cancelled():
            try:
                await self._awaited(cast(Any, super().result()))
            except dask_compat.FutureCancelledError as reason:
                return reason if isinstance(reason, SchedulerLostError) else None
        return error


@contextmanager
def stopping_on_interrupt(future: Future[Any]) -> Iterator[None]:
    """Stops and does not cancel, so that a job that has finished keeps its result."""
    try:
        yield
    except KeyboardInterrupt:
        if isinstance(future, JobFuture) and not future.done() and has_plugins(future.client):
            dask_compat.tell_scheduler(future.client, "gpuqueue-stop", job=future.key)
        raise
