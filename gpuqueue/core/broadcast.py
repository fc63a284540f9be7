"""Where an item finds its value in a column that is smaller than the stream."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.layout import Shape


@dataclass(frozen=True)
class Broadcast:
    """Maps the items of a stream of `shape` to the places of a column of `own_shape`, both in C order.

    The shapes have one rank, and each length of `own_shape` is the stream's or 1.
    """

    shape: Shape
    own_shape: Shape

    @property
    def is_identity(self) -> bool:
        """Whether each item has a value of its own."""
        return math.prod(self.own_shape) == math.prod(self.shape)

    @cached_property
    def terms(self) -> dict[int, int]:
        """The factor of each divisor. An item's place is the sum of `item // divisor * factor`."""
        factors: Counter[int] = Counter()
        for axis, stride in enumerate(self._strides):
            # The item's index along this axis is item // inner - item // (inner * length) * length.
            inner, length = math.prod(self.shape[axis + 1 :]), self.shape[axis]
            factors[inner] += stride
            factors[inner * length] -= stride * length
        count = math.prod(self.shape)
        return {divisor: factor for divisor, factor in factors.items() if factor and divisor < count}

    @property
    def quotients(self) -> int:
        """The divisions that a device makes room for. It is 0 only for a column that is not broadcast."""
        return 0 if self.is_identity else max(len(self.terms.keys() - {1}), 1)

    def place(self, item: int) -> int:
        return sum(item // divisor * factor for divisor, factor in self.terms.items())

    def places(self, start: int, stop: int) -> NDArray[np.int64]:
        items = np.arange(start, stop, dtype=np.int64)
        parts = (items // divisor * factor for divisor, factor in self.terms.items())
        return sum(parts, np.zeros_like(items))

    def window(self, start: int, stop: int) -> slice:
        """A run of places that holds those of the items from `start` to `stop`."""
        if start == stop:
            return slice(0, 0)
        first, last = np.unravel_index(start, self.shape), np.unravel_index(stop - 1, self.shape)
        low = high = 0
        has_parted = False  # after the first axis on which the two ends differ, any index may occur
        for begin, end, length, stride in zip(first, last, self.shape, self._strides, strict=True):
            low += 0 if has_parted else int(begin) * stride
            high += (length - 1 if has_parted else int(end)) * stride
            has_parted |= bool(begin != end)
        return slice(low, high + 1)

    @cached_property
    def _strides(self) -> list[int]:
        own = self.own_shape
        return [math.prod(own[axis + 1 :]) if length > 1 else 0 for axis, length in enumerate(own)]
