"""How the values that items give a tally become one."""

from __future__ import annotations

import enum

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.types import AnyArray


class TallyKind(enum.Enum):
    """The one operation that a tally takes. The values are those of kernels/unit/extreme_keys.cuh."""

    SUM = 0
    MIN = 1
    MAX = 2

    def blank(self, start: AnyArray) -> NDArray[np.generic]:
        """A tally like `start` that no item has touched, and that so changes nothing it is combined with."""
        if self is TallyKind.SUM:
            return np.zeros(start.shape, start.dtype)
        if start.dtype.kind == "f":
            lowest, highest = -np.inf, np.inf
        else:
            lowest, highest = np.iinfo(start.dtype).min, np.iinfo(start.dtype).max
        return np.full(start.shape, highest if self is TallyKind.MIN else lowest, start.dtype)

    def combine(self, first: AnyArray, second: AnyArray) -> AnyArray:
        """Two tallies as one. As in Python's `min` and `max`, a NaN stays only if it is first."""
        if self is TallyKind.SUM:
            return first + second
        low, high = (second, first) if self is TallyKind.MIN else (first, second)
        replaces = low < high
        if first.dtype.kind == "f":  # -0.0 counts as less than 0.0, or the order of chunks would show
            replaces |= (low == high) & np.signbit(low)
        return np.where(replaces, second, first)
