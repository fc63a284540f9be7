"""A range of a stream's items, in the form that a device takes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.broadcast import Broadcast
from gpuqueue.core.types import AnyArray


def is_cupy(value: object) -> bool:
    """Whether `value` is a CuPy array, without importing CuPy."""
    kind: type = type(value)
    return _is_cupy_type(kind)


@functools.lru_cache(maxsize=256)
def _is_cupy_type(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "cupy" and hasattr(kind, "shape")


def to_host(array: AnyArray) -> NDArray[Any]:
    return array.get() if is_cupy(array) else array


def to_gpu(array: AnyArray) -> AnyArray:
    import cupy

    return cupy.asarray(array)


@dataclass(frozen=True)
class RaggedColumn:
    """Row i is `values[offsets[i]:offsets[i + 1]]`. Offsets are int64, start at 0 and lie on the host."""

    values: AnyArray
    offsets: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice) -> RaggedColumn:
        start, stop, _ = rows.indices(len(self))
        offsets = self.offsets[start : stop + 1]
        return RaggedColumn(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.offsets.nbytes

    def take(self, rows: NDArray[np.int64]) -> RaggedColumn:
        lengths = np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        places = np.arange(offsets[-1]) + np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        return RaggedColumn(self.values[places], offsets)


@dataclass(frozen=True)
class BroadcastColumn:
    """The items from `start` to `stop` of a stream with a shape, which share the fewer `values`."""

    values: AnyArray | range | RaggedColumn  # the places from `first_place` on
    first_place: int
    broadcast: Broadcast
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, rows: slice) -> BroadcastColumn:
        items = range(self.start, self.stop)[rows]
        window = self.broadcast.window(items.start, items.stop)
        values = (
            self.values[window.start - self.first_place : window.stop - self.first_place]
            if items
            else self.values
        )
        return BroadcastColumn(values, window.start, self.broadcast, items.start, items.stop)

    @property
    def nbytes(self) -> int:
        return getattr(self.values, "nbytes", 0)

    def place(self, row: int) -> int:
        """Where this row's value is in `values`."""
        return self.broadcast.place(self.start + row) - self.first_place

    def expanded(self, dtype: np.dtype[Any]) -> AnyArray | RaggedColumn:
        """With a value or a row of its own for each item."""
        places = self.broadcast.places(self.start, self.stop) - self.first_place
        if isinstance(self.values, RaggedColumn):
            return self.values.take(places)
        values = self.values
        return (np.fromiter(values, dtype, len(values)) if isinstance(values, range) else values)[places]


# An array is one-dimensional, contiguous, aligned, native-endian and of its parameter's dtype.
# A range stands only for an integer parameter whose type holds all its values.
Column = AnyArray | range | RaggedColumn | BroadcastColumn


@dataclass(frozen=True)
class Batch:
    """Items `start` to `stop` of a stream. `columns` and `nulls` are keyed by parameter name."""

    start: int
    stop: int
    columns: Mapping[str, Column] = field(default_factory=dict)
    nulls: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)  # only columns that hold a null

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def is_on_gpu(self) -> bool:
        """Whether a column of numbers is a CuPy array."""
        columns = self.columns.values()
        return any(is_cupy(c.values if isinstance(c, BroadcastColumn) else c) for c in columns)

    def cut(self, start: int, stop: int) -> Batch:
        """The items from `start` to `stop`, both counted in the whole stream."""
        rows = slice(start - self.start, stop - self.start)
        return Batch(
            start,
            stop,
            {name: column[rows] for name, column in self.columns.items()},
            {name: mask[rows] for name, mask in self.nulls.items()},
        )
