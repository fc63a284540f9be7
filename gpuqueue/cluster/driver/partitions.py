"""The driver's hold on a Dask stream: a block is computed when it is needed, and let go when done."""

from __future__ import annotations

import contextlib
import itertools
import uuid
from bisect import bisect_right
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from distributed import Future

from gpuqueue.cluster.policy.ranges import RangeSet, Span
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.protocol.dask_stream import DaskStream
from gpuqueue.cluster.protocol.wire import start_on
from gpuqueue.cluster.worker.block import block_layout, kept_types, open_block
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_ITEMS

if TYPE_CHECKING:
    import pyarrow as pa

POLL_S = 0.05


class Partitions:
    """Holds the blocks of a Dask stream that a job's chunks still need."""

    def __init__(self, client: Any, stream: DaskStream, plan: Plan) -> None:
        self.edges: list[int] = []
        self.kept: pa.Table | None = None  # no rows, but the types of the kept columns
        self.layout = stream.layout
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
            layouts = self._gather(
                [self._submit(block_layout, b, stream.request) for b in self._blocks.values()], poll
            )
            lengths = [layout.count for layout in layouts]
            self.layout = layouts[0] if len(layouts) == 1 else None  # a future may hold a shape
        self.edges = list(itertools.accumulate(lengths, initial=0))
        if self.count > MAX_ITEMS:
            raise InputError(
                f"the input has {self.count:,} items, and the limit is {MAX_ITEMS:,}; split the job"
            )
        if stream.request.keep:
            first = next((at for at, length in enumerate(lengths) if length), 0)
            [self.kept] = self._gather([self._submit(kept_types, self._source(first))], poll)

    def holding(self, span: Span) -> Future[Any]:
        """The future of a Block that has these rows."""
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
                open_block, self._blocks[at], stream.request, stream.column_names, span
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
