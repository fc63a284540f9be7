"""On the client: reads and writes a job's files for the workers that do not see them."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Awaitable
from typing import Any, ClassVar

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.protocol.wire import pack_answer, unpack
from gpuqueue.cluster.storage.job_files import JobFiles
from gpuqueue.core.errors import StoppedError


class FileServer:
    """One for each client. It works for as long as the client has jobs, whatever becomes of their Service."""

    _of_clients: ClassVar[weakref.WeakKeyDictionary[Any, FileServer]] = weakref.WeakKeyDictionary()

    def __init__(self) -> None:
        self._files: dict[str, JobFiles] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_collecting = False

    @classmethod
    def of(cls, client: Any) -> FileServer:
        return cls._of_clients.setdefault(client, cls())

    def add(self, client: Any, job: str, files: JobFiles, installing: Awaitable[None] | None) -> None:
        self._files[job] = files
        client.loop.add_callback(self._collect, client, installing)

    def close_all(self) -> None:
        """The cluster is gone, and its jobs with it."""
        for job in list(self._files):
            self._close(job)

    async def _collect(self, client: Any, installing: Awaitable[None] | None) -> None:
        if installing is not None:
            await installing
        if self._is_collecting:
            return
        self._is_collecting = True
        try:
            while self._files and (
                mail := await dask_compat.ask_scheduler(client, "gpuqueue_collect", client=client.id)
            ):
                if "request" in mail:
                    task = asyncio.create_task(self._run_errand(client, **mail))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)
                else:
                    await asyncio.to_thread(self._close, mail["job"])
        except (OSError, RuntimeError, AttributeError):
            if dask_compat.is_connected(client):
                raise
        finally:
            self._is_collecting = False

    async def _run_errand(self, client: Any, job: str, number: int, request: Any) -> None:
        answer = await asyncio.to_thread(pack_answer, self._call, job, request)
        if client.status == "running":
            await dask_compat.ask_scheduler(client, "gpuqueue_answer", number=number, answer=answer)

    def _call(self, job: str, request: Any) -> Any:
        if job not in self._files:
            raise StoppedError("the job has ended")
        errand, arguments = unpack(request)
        return errand(self._files[job], *arguments)

    def _close(self, job: str) -> None:
        if files := self._files.pop(job, None):
            files.close()
