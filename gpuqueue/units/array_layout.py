"""What a translation may assume of an array's shape. It is coarse, so that few jobs need a new one."""

from __future__ import annotations

import math
from typing import NamedTuple

_LONGEST_FIXED = 1024
_LONGEST_TABLE = 64
# The margin lets an index run a little past the end, and still have 32 bits.
_MOST_SMALL_VALUES = 2**31 - 2**20
_MOST_VALUES = 2**56


class ArrayLayout(NamedTuple):
    """What a translation may assume of an array constant's shape.

    The first axis is the one that differs between jobs, so it is fixed only for a table of a few rows.
    """

    later_axes: tuple[int | None, ...]  # None for a long one
    most_values: int
    rows: int | None = None

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> ArrayLayout:
        is_small = math.prod(max(length, 1) for length in shape) <= _MOST_SMALL_VALUES
        later = tuple(length if length <= _LONGEST_FIXED else None for length in shape[1:])
        rows = shape[0] if 0 < shape[0] <= _LONGEST_TABLE else None
        return cls(later, _MOST_SMALL_VALUES if is_small else _MOST_VALUES, rows)

    def with_any_rows(self) -> ArrayLayout:
        return self._replace(rows=None)

    def loosened(self) -> ArrayLayout:
        return ArrayLayout((None,) * len(self.later_axes), self.most_values)

    def extent(self, axis: int) -> tuple[int, int]:
        """The shortest and the longest that an axis may be."""
        axes = (self.rows, *self.later_axes)
        if axis < len(axes) and (length := axes[axis]) is not None:
            return length, length
        return 0, self.most_values // math.prod(length or 1 for length in self.later_axes)


Layouts = tuple[tuple[str, ArrayLayout], ...]  # by the parameter's name
