"""The future of a job."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Future

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.client.install import has_plugins
from gpuqueue.core.errors import StoppedError
from gpuqueue.core.result import Result

SCHEDULER_LOST = "the job was lost, since its scheduler died or can no longer be reached"


class SchedulerLostError(dask_compat.FutureCancelledError, StoppedError):
    """The job went with its scheduler. It is still Dask's error, for the programs that catch that."""

    def __str__(self) -> str:
        return str(self.msg)


class JobFuture(Future[Result]):
    """Dask's future, but Ctrl-C during a wait for it stops the job, where Dask would end only the wait."""

    checkpoint: Path | None = None

    def result(self, timeout: Any = None) -> Any:
        with stopping_on_interrupt(self), self._explaining():
            result = super().result(timeout)
        return self._awaited(result) if inspect.isawaitable(result) else result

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
            return super().exception(timeout, **options)


@contextmanager
def stopping_on_interrupt(future: Future[Any]) -> Iterator[None]:
    """Stops and does not cancel, so that a job that has finished keeps its result."""
    try:
        yield
    except KeyboardInterrupt:
        if isinstance(future, JobFuture) and not future.done() and has_plugins(future.client):
            dask_compat.tell_scheduler(future.client, "gpuqueue-stop", job=future.key)
        raise
