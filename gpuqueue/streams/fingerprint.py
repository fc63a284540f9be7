"""Digests a stream's values, by which a checkpoint knows its input.

Rows are digested in blocks, and the digest depends on where those are cut. A fingerprint therefore lists the
cuts that long rows forced, after an @, so that a later one can be taken in the same way.
"""

from __future__ import annotations

import hashlib
from bisect import bisect_right
from typing import Any, Protocol

import numpy as np

from gpuqueue.core.batch import Batch, BroadcastColumn, RaggedColumn, to_host
from gpuqueue.streams.columns.read_limit import TooManyBytes, read_limit

_BLOCK_ROWS = 2**18  # released checkpoints depend on it
_BLOCK_BYTES = 32 * 2**20


class Rows(Protocol):
    """What a fingerprint reads of a Source."""

    count: int
    first_row: int
    column_names: frozenset[str]

    def read(self, start: int, stop: int) -> Batch: ...

    def kept(self, start: int, stop: int) -> Any: ...


def fingerprint(source: Rows, rows: int, earlier: str | None) -> str:
    """Of the first `rows`. It is equal to `earlier` if that is of the same values."""
    digest = hashlib.sha256(repr((source.count, sorted(source.column_names))).encode())
    cuts = [] if earlier is None else _cuts_of(earlier)
    start, step = 0, _BLOCK_ROWS
    while start < rows:
        end = min(start - start % _BLOCK_ROWS + _BLOCK_ROWS, rows)
        stop = min(end, start + step, *cuts[(later := bisect_right(cuts, start)) : later + 1])
        try:
            with read_limit(_BLOCK_BYTES if earlier is None and stop - start > 1 else None) as limit:
                span = source.first_row + start, source.first_row + stop
                batch, kept = source.read(*span), source.kept(*span)
        except TooManyBytes:
            step = max((stop - start) // 4, 1)
            continue
        _add_block(digest, batch, kept)
        if earlier is None and stop < end:
            cuts.append(stop)
        if limit.read_bytes < _BLOCK_BYTES // 4:
            step = min(2 * step, _BLOCK_ROWS)
        start = stop
    return "@".join([digest.hexdigest(), *map(str, cuts)])


def _cuts_of(fingerprint: str) -> list[int]:
    return sorted(int(cut) for cut in fingerprint.split("@")[1:] if cut.isdecimal())


def _add_block(digest: Any, batch: Batch, kept: Any) -> None:
    for name, column in (*sorted(batch.columns.items()), *sorted(batch.nulls.items())):
        digest.update(name.encode())
        for part in _buffers(column):
            digest.update(part)
    if kept is not None:
        from gpuqueue.streams.columns.arrow import compact

        digest.update(compact(kept))


def _buffers(column: Any) -> list[Any]:
    if isinstance(column, range):
        return [repr(column).encode()]
    if isinstance(column, BroadcastColumn):
        return [repr((column.broadcast, column.start)).encode(), *_buffers(column.values)]
    arrays = (
        [column.offsets, to_host(column.values)] if isinstance(column, RaggedColumn) else [to_host(column)]
    )
    return [array.view(np.uint8) for array in arrays]
