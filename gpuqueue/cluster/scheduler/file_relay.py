"""On the scheduler: passes errands from workers to the client that owns a job, and the answers back."""

from __future__ import annotations

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.protocol.wire import pack
from gpuqueue.core.errors import InputError


class FileRelay:
    """Passes workers' requests for files on to clients.

    Has a mailbox for each client, which has no port of its own and so must ask for its mail.
    """

    def __init__(self, scheduler: Any, patches: dask_compat.Patches, is_over: Callable[[str], bool]) -> None:
        """`is_over` says whether the client has let go of a job's files, and so would never answer."""
        self._is_over = is_over
        self._scheduler = scheduler
        self._boxes: defaultdict[str, asyncio.Queue[dict[str, Any]]] = defaultdict(asyncio.Queue)
        self._answers: dict[int, tuple[str, asyncio.Future[Any]]] = {}
        self._numbers = itertools.count()
        patches.answer("gpuqueue_errand", self._errand)
        patches.answer("gpuqueue_collect", self._collect)
        patches.answer("gpuqueue_answer", self._answer)

    def job_is_over(self, client: str, job: str) -> None:
        self.post(client, {"job": job})

    def post(self, client: str, mail: dict[str, Any]) -> None:
        if dask_compat.has_client(self._scheduler, client):
            self._boxes[client].put_nowait(mail)

    def client_left(self, client: str) -> None:
        if client in self._boxes:
            self._boxes.pop(client).put_nowait({})  # ends its wait in `_collect`
        for number, (owner, _) in list(self._answers.items()):
            if owner == client:
                self._answer(number, _nobody_there())

    async def _errand(self, client: str, job: str, request: Any = None, ticket: Any = None) -> Any:
        if not dask_compat.has_client(self._scheduler, client):
            return _nobody_there()
        if self._is_over(job):
            return pack(InputError("the job's files were given up when it ended; submit it again"))
        number = next(self._numbers)
        answer = asyncio.get_running_loop().create_future()
        self._answers[number] = client, answer
        self.post(client, {"job": job, "number": number, "request": request, "ticket": ticket})
        return await answer

    async def _collect(self, client: str) -> dict[str, Any]:
        return await self._boxes[client].get() if dask_compat.has_client(self._scheduler, client) else {}

    def _answer(self, number: int, answer: Any) -> None:
        if number in self._answers:
            self._answers.pop(number)[1].set_result(answer)


def _nobody_there() -> Any:
    return pack(
        InputError(
            "a worker does not see the job's input or output, and the client that does has closed; "
            "keep the client open, or use a file system that the workers share"
        )
    )
