"""Runs a peer in a process of its own, so that its crash or hang costs only its own rows."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from time import monotonic
from typing import Any


def _send_all(pipe: Connection, peer: Callable[..., Iterator[Any]], arguments: tuple[Any, ...]) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # its banners would break the table; errors still show
    for figures in peer(*arguments):
        pipe.send(figures)
    pipe.send(None)


def run_apart(peer: Callable[..., Iterator[Any]], *arguments: Any, limit_s: float) -> list[Any]:
    """What the generator `peer` yields before it ends, fails or runs out of time."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_send_all, args=(theirs, peer, arguments))
    process.start()
    theirs.close()
    found, deadline_s = [], monotonic() + limit_s
    try:
        while ours.poll(max(deadline_s - monotonic(), 0)):
            if (figures := ours.recv()) is None:
                return found
            found.append(figures)
        print(f"\n{peer.__name__} did not end within {limit_s} s")
    except EOFError:
        print(f"\n{peer.__name__} failed")
    finally:
        process.kill()
        process.join()
    return found
