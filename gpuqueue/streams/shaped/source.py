"""An opened stream with a shape. Each column keeps its own size, however large the stream is."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuqueue.core.batch import Batch, BroadcastColumn, Column, is_cupy
from gpuqueue.core.broadcast import Broadcast
from gpuqueue.core.layout import Layout
from gpuqueue.streams.shaped.stream import ShapedStream
from gpuqueue.streams.source import Source

if TYPE_CHECKING:
    import pyarrow as pa

_SMALL_BYTES = 2**20  # of columns that go to every worker whole, and not with each chunk


class OwnValues(NamedTuple):
    """One column's values as a flat stream of their own, and how the items share them."""

    source: Source
    broadcast: Broadcast


def flatten(stream: ShapedStream, name: str) -> tuple[Any, Broadcast]:
    """A column's values along one axis, in C order, and where each item finds its own."""
    values, own_shape = stream.aligned(name), stream.own_shape(name)
    if isinstance(values, np.ndarray) or is_cupy(values):
        # An axis that NumPy broadcast already would be copied out in full by the next reshape.
        strides = values.strides[: len(own_shape)]
        if values.size and 0 in strides and not np.ma.is_masked(values):
            values = values[tuple(slice(None) if stride else slice(1) for stride in strides)]
            own_shape = values.shape[: len(own_shape)]
        values = values.reshape(math.prod(own_shape), *stream.columns[name].row_shape)
    return values, Broadcast(stream.shape, own_shape)


class ShapedSource(Source):
    """Reads a range of items as the part of each column that they use, which the device then indexes."""

    def __init__(
        self, layout: Layout, parts: Sequence[OwnValues], keep: Sequence[str], first_row: int
    ) -> None:
        self.count = layout.count
        self.first_row = first_row
        self.layout = layout
        self.column_names = frozenset(name for part in parts for name in part.source.column_names)
        self.quotients = frozenset(
            (name, part.broadcast.quotients)
            for part in parts
            for name in part.source.column_names
            if part.broadcast.quotients
        )
        self._parts = parts
        self._keep = keep

    def read(self, start: int, stop: int) -> Batch:
        items = start - self.first_row, stop - self.first_row
        columns: dict[str, Column] = {}
        nulls: dict[str, Any] = {}
        for source, broadcast in self._parts:
            if broadcast.is_identity:
                batch = source.read(source.first_row + items[0], source.first_row + items[1])
                columns |= batch.columns
                nulls.update(batch.nulls)
                continue
            window = broadcast.window(*items)
            batch = source.read(window.start, window.stop)
            for name, values in batch.columns.items():
                columns[name] = BroadcastColumn(values, window.start, broadcast, *items)
            for name, mask in batch.nulls.items():
                nulls[name] = mask[broadcast.places(*items) - window.start]
        return Batch(start, stop, columns, nulls)

    def kept(self, start: int, stop: int) -> pa.Table | None:
        if not self._keep:
            return None
        import pyarrow as pa

        items = start - self.first_row, stop - self.first_row
        columns: dict[str, pa.ChunkedArray] = {}
        for source, broadcast in self._parts:
            window = slice(*items) if broadcast.is_identity else broadcast.window(*items)
            table = source.kept(source.first_row + window.start, source.first_row + window.stop)
            if table is not None:
                table = (
                    table if broadcast.is_identity else table.take(broadcast.places(*items) - window.start)
                )
                columns.update(zip(table.column_names, table.columns, strict=True))
        return pa.table({name: columns[name] for name in self._keep})

    @property
    def is_small(self) -> bool:
        held = (source for source, _ in self._parts if not source.is_small)
        return sum(source.count * source.item_bytes() for source in held) <= _SMALL_BYTES

    def item_bytes(self) -> float:
        kept = self.kept(self.first_row, self.first_row + min(self.count, 1))
        own_bytes = sum(source.count * source.item_bytes() for source, _ in self._parts)
        return own_bytes / max(self.count, 1) + getattr(kept, "nbytes", 0)

    def fingerprint(self, earlier: str | None = None) -> str:
        """Reads each column's own values, and so takes no longer for a larger grid."""
        parts = sorted((source.fingerprint(), broadcast.own_shape) for source, broadcast in self._parts)
        return hashlib.sha256(
            repr((self.layout and self.layout.shape, parts, self._keep)).encode()
        ).hexdigest()
