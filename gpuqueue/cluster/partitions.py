"""The driver's hold on a Dask stream: a block is computed when it is needed, and let go when done."""

from __future__ import annotations

import contextlib
import itertools
import uuid
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from distributed import Future

from gpuqueue.cluster import keys
from gpuqueue.cluster.dask_stream import DaskStream
from gpuqueue.cluster.job import Plan
from gpuqueue.cluster.ranges import RangeSet, Span
from gpuqueue.cluster.wire import start_on
from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_ITEMS
from gpuqueue.core.types import Role
from gpuqueue.streams.binding import Request
from gpuqueue.streams.open import open_stream
from gpuqueue.streams.source import HeldSource, Source

if TYPE_CHECKING:
    import pyarrow as pa

POLL_S = 0.05


class Partitions:
    def __init__(self, client: Any, stream: DaskStream, plan: Plan) -> None:
        self.edges: list[int] = []
        self.kept: pa.Table | None = None  # no rows, but the types of the kept columns
        self._client = client
        self._stream = stream
        self._priority = plan.priority
        self._blocks: dict[int, Future[Any]] = {}
        self._sources: dict[int, Future[Any]] = {}

    def __enter__(self) -> Partitions:
        return self

    def __exit__(self, *_: object) -> None:
        for future in (*self._blocks.values(), *self._sources.values()):
            future.release()

    @property
    def count(self) -> int:
        return self.edges[-1]

    def measure(self, poll: Callable[[], None]) -> None:
        stream, lengths = self._stream, self._stream.lengths
        if lengths is None:
            # Kept until they are done: a shuffle would be run anew, and might order its rows anew, for each.
            self._blocks = dict(enumerate(self._client.compute(list(stream.blocks), priority=self._priority)))
            lengths = self._gather(
                [self._submit(_length, b, stream.request) for b in self._blocks.values()], poll
            )
        self.edges = list(itertools.accumulate(lengths, initial=0))
        if self.count > MAX_ITEMS:
            raise InputError(
                f"the input has {self.count:,} items, and the limit is {MAX_ITEMS:,}; split the job"
            )
        if stream.request.keep:
            first = next((at for at, length in enumerate(lengths) if length), 0)
            [self.kept] = self._gather([self._submit(_kept_types, self._source(first))], poll)

    def holding(self, span: Span) -> Future[Any]:
        """The future of a Source that has these rows."""
        return self._source(bisect_right(self.edges, span.start) - 1)

    def release_if_done(self, span: Span, done: RangeSet) -> None:
        at = bisect_right(self.edges, span.start) - 1
        if done.covers(Span(*self.edges[at : at + 2])):
            self._sources.pop(at).release()
            self._blocks.pop(at).release()

    def _source(self, at: int) -> Future[Any]:
        if at not in self._sources:
            stream = self._stream
            if at not in self._blocks:
                self._blocks[at] = self._client.compute(stream.blocks[at], priority=self._priority)
            span = Span(*self.edges[at : at + 2])
            self._sources[at] = self._submit(
                _open, self._blocks[at], stream.request, stream.column_names, span
            )
        return self._sources[at]

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        key = keys.INPUT, uuid.uuid4().hex
        return self._client.submit(function, *arguments, key=key, priority=self._priority)

    def _gather(self, futures: list[Future[Any]], poll: Callable[[], None]) -> list[Any]:
        async def gather() -> list[Any]:
            for future in futures:
                if error := await future.exception():
                    raise error
                if future.cancelled():
                    raise InputError("a future in the job's input was lost or cancelled; make it anew")
            return await self._client.gather(futures)

        gathering = start_on(self._client, gather())
        try:
            while not gathering.done():
                poll()
                with contextlib.suppress(TimeoutError):
                    gathering.exception(POLL_S)
            return gathering.result()
        finally:
            gathering.cancel()
            for future in futures:
                future.release()


def _open_block(block: Any, request: Request, first_row: int = 0) -> Source:
    return open_stream(
        block, request.parameters, request.constant_names, keep=request.keep, first_row=first_row
    )


def _length(block: Any, request: Request) -> int:
    # Opening checks the values, and would name a bad one's row without knowing where the block starts.
    if hasattr(block, "iloc"):
        return len(block)
    if isinstance(block, dict) and block and all(hasattr(column, "__len__") for column in block.values()):
        return len(next(iter(block.values())))
    return _open_block(block, request).count


def _open(block: Any, request: Request, column_names: frozenset[str], span: Span) -> Source:
    source = _open_block(block, request, span.start)
    if source.count != span.items:
        raise InputError(
            f"the partition at row {span.start:,} has {source.count:,} rows, not the {span.items:,} that "
            "Dask stated; correct the array's chunks, or persist the input"
        )
    lacking = [p for p in request.parameters if p.name in column_names - source.column_names]
    if not lacking:
        return source
    if ragged := [p.name for p in lacking if p.role is Role.RAGGED]:
        raise InputError(f"the future has no column {ragged[0]!r}; give that parameter's value in constants")
    batch = source.read(*span)
    defaults = {p.name: np.full(span.items, p.default, p.dtype) for p in lacking}
    return HeldSource(replace(batch, columns={**batch.columns, **defaults}), source.kept(*span))


def _kept_types(source: Source) -> pa.Table:
    kept = source.kept(source.first_row, source.first_row + min(source.count, 1))
    assert kept is not None
    return kept.schema.empty_table()
