"""On the client: reads and writes a job's files for the workers that do not see them."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
import weakref
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.client.hand_over import hand_over
from gpuqueue.cluster.client.worker_reach import WorkerReach
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.protocol.wire import Ticket, pack_answer, start_on, unpack
from gpuqueue.cluster.storage.job_files import JobFiles
from gpuqueue.cluster.transport.job_rows import INPUT, ClientRows
from gpuqueue.core.errors import StoppedError

RETRY_S = 0.2
LEAVE_PATIENCE_S = 10.0  # for the scheduler to say which inputs it needs


class FileServer:
    """Lets workers read and write a client's files.

    One for each client. It works for as long as the client has jobs, whatever becomes of their Service.
    """

    _of_clients: ClassVar[weakref.WeakKeyDictionary[Any, FileServer]] = weakref.WeakKeyDictionary()

    def __init__(self) -> None:
        self.reach = WorkerReach()
        self._files: dict[str, JobFiles] = {}
        self._rows: dict[str, ClientRows] = {}  # by `keys.rows_of(job)`
        self._rows_lock = threading.Lock()
        self._while_it_has_rows: dask_compat.Patches | None = None
        self._process = os.getpid()
        self._errands: set[asyncio.Task[None]] = set()
        self._hand_overs: set[asyncio.Task[None]] = set()
        self._may_leave = asyncio.Event()
        self._is_collecting = False

    @classmethod
    def of(cls, client: Any) -> FileServer:
        return cls._of_clients.setdefault(client, cls())

    def add(self, client: Any, job: str, files: JobFiles, installing: Awaitable[None] | None) -> None:
        self._files[job] = files
        client.loop.add_callback(self._collect, client, installing)

    def add_rows(self, client: Any, job: str, rows: ClientRows) -> None:
        """Call it before the job is submitted. The files stay open until Dask forgets the job."""
        with self._rows_lock:
            self._rows[keys.rows_of(job)] = rows
            if self._while_it_has_rows is None:
                self._while_it_has_rows = dask_compat.Patches(client)
                self._while_it_has_rows.before_close(partial(self._leave, client))
        addresses = {name: tuple(file.address) for name, file in rows.files.items()}
        dask_compat.tell_scheduler(client, "gpuqueue-rows-hold", job=job, addresses=addresses)
        client.loop.add_callback(self._collect, client, None)

    def rows_of(self, job: str) -> ClientRows | None:
        return self._rows.get(keys.rows_of(job))

    def drop_rows(self) -> None:
        self._drop_rows(list(self._rows))

    def close_all(self) -> None:
        """The cluster is gone, and its jobs with it."""
        for job in list(self._files):
            self._close(job)

    @classmethod
    def leave_all(cls) -> None:
        """At Python's exit, where Dask would give a client three seconds, or not close it at all."""
        for client, server in list(cls._of_clients.items()):
            if (
                server._rows
                and server._process == os.getpid()
                and dask_compat.event_loop(client).is_running()
            ):
                start_on(client, server._leave(client)).result()

    async def _leave(self, client: Any) -> None:
        """Returns once the scheduler has the input of each job that is to outlive this client."""
        if self._rows and dask_compat.has_connection(client):
            self._may_leave.clear()
            dask_compat.tell_scheduler(client, "gpuqueue-rows-leave")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._may_leave.wait(), LEAVE_PATIENCE_S)
            await asyncio.gather(*self._hand_overs)
        self.drop_rows()

    async def _collect(self, client: Any, installing: Awaitable[None] | None) -> None:
        if installing is not None:
            await installing
        if self._is_collecting:
            return
        self._is_collecting = True
        rows: list[str] = []
        try:
            while (rows := list(self._rows)) or self._files:
                connection = dask_compat.connection_of(client)
                try:
                    mail = await dask_compat.ask_scheduler(client, "gpuqueue_collect", client=client.id)
                except OSError:
                    await asyncio.sleep(RETRY_S)  # for the client to notice, if its scheduler has died
                    if not dask_compat.is_connected(client):
                        break
                    if connection is not dask_compat.connection_of(client):
                        self._drop_rows(rows)
                    continue
                if not mail:
                    break
                await self._take(client, mail)
        except (RuntimeError, AttributeError):
            if dask_compat.is_connected(client):
                raise
        finally:
            self._is_collecting = False
            self._drop_rows(rows)  # any that are left were of a scheduler or plugin that is gone
            self._may_leave.set()

    async def _take(self, client: Any, mail: dict[str, Any]) -> None:
        if "request" in mail:
            _start(self._run_errand(client, **mail), self._errands)
        elif "may_leave" in mail:
            self._may_leave.set()
        elif "hand_over" in mail:
            if rows := self.rows_of(mail["job"]):
                _start(hand_over(client, mail["job"], rows.files[INPUT]), self._hand_overs)
        elif mail["job"] in self._rows:
            self._drop_rows([mail["job"]])
        elif mail["job"] in self._files:
            with suppress(RuntimeError):  # no thread starts while Python exits, and the exit tidies too
                await asyncio.to_thread(self._close, mail["job"])

    async def _run_errand(self, client: Any, job: str, number: int, request: Any, ticket: Any) -> None:
        try:
            answer = None
            if ticket is None:
                answer = await asyncio.to_thread(pack_answer, self._call, job, request)
            else:
                await self._settle(client, job, Ticket(*ticket))
            if dask_compat.is_connected(client):
                await dask_compat.ask_scheduler(client, "gpuqueue_answer", number=number, answer=answer)
        except (OSError, RuntimeError):  # the scheduler tells the worker that its client has gone
            if dask_compat.is_connected(client) and threading.main_thread().is_alive():
                raise

    async def _settle(self, client: Any, job: str, ticket: Ticket) -> None:
        """Takes the request from its worker and answers there. Failing that, the worker asks again."""
        if await self.reach.reaches(client, ticket.worker):
            ask = partial(dask_compat.ask_worker, client, ticket.worker, number=ticket.number)
            with suppress(OSError):
                if (request := await ask("gpuqueue_errand_request")) is not None:
                    answer = await asyncio.to_thread(pack_answer, self._call, job, request)
                    await ask("gpuqueue_errand_answer", answer=answer)

    def _call(self, job: str, request: Any) -> Any:
        files = self._files.get(job) or self._rows.get(job)
        if files is None:
            raise StoppedError("the job has ended")
        errand, arguments = unpack(request)
        return errand(files, *arguments)

    def _close(self, job: str) -> None:
        if files := self._files.pop(job, None):
            files.close()

    def _drop_rows(self, names: list[str]) -> None:
        with self._rows_lock:
            for name in names:
                self._rows.pop(name, None)
            if not self._rows and self._while_it_has_rows is not None:
                self._while_it_has_rows.close()
                self._while_it_has_rows = None


def _start(work: Coroutine[Any, Any, None], running: set[asyncio.Task[None]]) -> None:
    task = asyncio.create_task(work)
    running.add(task)
    task.add_done_callback(running.discard)


atexit.register(FileServer.leave_all)  # after Dask's own hook, so that it runs first
