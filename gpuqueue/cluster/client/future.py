"""The future of a job."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Future

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.client.install import has_plugins
from gpuqueue.core.result import Result


class JobFuture(Future[Result]):
    """Dask's future, but Ctrl-C during a wait for it stops the job, where Dask would end only the wait."""

    def result(self, timeout: Any = None) -> Result:
        with stopping_on_interrupt(self):
            return super().result(timeout)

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
