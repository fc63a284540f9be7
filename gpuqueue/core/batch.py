"""A range of a stream's items, in the form that a device takes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


@dataclass(frozen=True)
class RaggedColumn:
    """Row i is `values[offsets[i]:offsets[i + 1]]`. Offsets are int64 and start at 0."""

    values: NDArray[Any]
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


# An array is one-dimensional, contiguous, aligned, native-endian and of its parameter's dtype.
# A range stands only for an integer parameter whose type holds all its values.
Column = AnyArray | range | RaggedColumn


@dataclass(frozen=True)
class Batch:
    """Items `start` to `stop` of a stream. `columns` and `nulls` are keyed by parameter name."""

    start: int
    stop: int
    columns: Mapping[str, Column] = field(default_factory=dict)
    nulls: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)  # only columns that hold a null

    def __len__(self) -> int:
        return self.stop - self.start

    def cut(self, start: int, stop: int) -> Batch:
        """The items from `start` to `stop`, both counted in the whole stream."""
        rows = slice(start - self.start, stop - self.start)
        return Batch(
            start,
            stop,
            {name: column[rows] for name, column in self.columns.items()},
            {name: mask[rows] for name, mask in self.nulls.items()},
        )
