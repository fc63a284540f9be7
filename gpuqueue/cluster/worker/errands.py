"""Has a job's client do what this worker cannot, such as read a file that only the client sees."""

from __future__ import annotations

import uuid
from dataclasses import dataclass
from typing import Any

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.protocol.wire import Ticket, pack
from gpuqueue.core.errors import InputError


@dataclass
class _Errand:
    """A packed request that waits for its client, and then the packed answer."""

    request: Any
    answer: Any = None


class Errands:
    """A worker's requests that wait for a client to serve them.

    A client has no port, so a ticket reaches it through the scheduler, and it then connects to the worker.

    The request and the answer pass through the scheduler only if the client cannot reach this worker.
    """

    def __init__(self, worker: Any, patches: dask_compat.Patches) -> None:
        self._worker = worker
        self._waiting: dict[str, _Errand] = {}
        patches.answer("gpuqueue_address", lambda: worker.address)
        patches.answer("gpuqueue_errand_request", self._request)
        patches.answer("gpuqueue_errand_answer", self._answer)

    async def ask(self, client: str, job: str, request: Any) -> Any:
        """The packed answer to a packed request."""
        ticket = Ticket(self._worker.address, uuid.uuid4().hex)
        errand = self._waiting[ticket.number] = _Errand(request)
        try:
            refusal = await self._relay(client, job, ticket=tuple(ticket))
        finally:
            del self._waiting[ticket.number]
        if errand.answer is not None:
            return errand.answer
        answer = await self._relay(client, job, request=request) if refusal is None else refusal
        return pack(InputError("gpuqueue's plugin has left the scheduler")) if answer is None else answer

    async def _relay(self, client: str, job: str, **mail: Any) -> Any:
        return await dask_compat.ask_scheduler(
            self._worker, "gpuqueue_errand", client=client, job=job, **mail
        )

    def _request(self, number: str) -> Any:
        return self._waiting[number].request if number in self._waiting else None

    def _answer(self, number: str, answer: Any) -> None:
        if number in self._waiting:
            self._waiting[number].answer = answer
