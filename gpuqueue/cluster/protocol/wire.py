"""Sends objects through Dask's connections, and lets a task's thread wait for the answer."""

from __future__ import annotations

import asyncio
import concurrent.futures
import pickle
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuqueue.cluster import dask_compat
from gpuqueue.core.errors import StoppedError
from gpuqueue.core.stop import StopSignal

T = TypeVar("T")


class Ticket(NamedTuple):
    """Stands for a request that waits on a worker, for the client to fetch it there."""

    worker: str
    number: str


def pack(value: object) -> Any:
    """A copy of `value` as one frame, which the scheduler keeps or passes on without opening it.

    Arrays are pickled in band, because Dask's own frames do not keep them aligned.
    """
    return dask_compat.to_serialize(np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8))


def unpack(frame: Any) -> Any:
    return pickle.loads(frame)


def pack_answer(function: Callable[..., object], *arguments: Any) -> Any:
    """What the function returns or raises. Dask would log an error here that is the caller's to report."""
    try:
        return pack(function(*arguments))
    except Exception as error:
        return pack(error)


def answer_to(worker: Any, question: Coroutine[Any, Any, Any], stop: StopSignal) -> Any:
    """Waits for a `pack_answer` from another process, and returns or raises what it holds."""
    try:
        answer = unpack(wait_on(worker, question, stop))
    except OSError as error:
        raise StoppedError(f"the work was stopped by a broken connection: {error}") from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def start_on(owner: Any, coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Run a coroutine on the event loop of a Dask worker or client."""
    return asyncio.run_coroutine_threadsafe(coroutine, dask_compat.event_loop(owner))


def wait_on(owner: Any, coroutine: Coroutine[Any, Any, T], stop: StopSignal) -> T:
    return wait_for(start_on(owner, coroutine), stop)


def wait_for(running: concurrent.futures.Future[T], stop: StopSignal) -> T:
    """The other side may be frozen, so `stop` ends the wait."""

    def cancel() -> None:
        running.cancel()

    with stop.calling(cancel):
        try:
            return running.result()
        except concurrent.futures.CancelledError:
            raise StoppedError("the work was stopped before it was done") from None
