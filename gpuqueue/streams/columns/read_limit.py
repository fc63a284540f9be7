"""Bounds a read of rows whose lengths nothing tells in advance, such as the text or lists in Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class TooManyBytes(MemoryError):
    """The rows are longer than was expected. Read fewer at once."""


@dataclass
class ReadLimit:
    """How many bytes of such rows may be read, and how many have been."""

    most_bytes: int | None
    read_bytes: int = 0


_current: ContextVar[ReadLimit | None] = ContextVar("read_limit", default=None)


@contextmanager
def read_limit(most_bytes: int | None) -> Iterator[ReadLimit]:
    """Within it, this thread's reads raise TooManyBytes as soon as they pass the limit together."""
    limit = ReadLimit(most_bytes)
    token = _current.set(limit)
    try:
        yield limit
    finally:
        _current.reset(token)


def count_read(size_bytes: int) -> None:
    if (limit := _current.get()) is not None:
        limit.read_bytes += size_bytes
        if limit.most_bytes is not None and limit.read_bytes > limit.most_bytes:
            raise TooManyBytes
