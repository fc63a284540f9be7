"""A column of a unit's answers: how it is sized, allocated, joined and written."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.batch import to_host
from gpuqueue.core.complex_parts import arrow_array, arrow_type, numpy_array
from gpuqueue.core.types import AnyArray

if TYPE_CHECKING:
    import pyarrow as pa

# Beside yielded rows, the column that holds the item of each.
INDEX_NAME = "index"


@dataclass(frozen=True)
class OutputColumn:
    """One of a unit's results. Each row holds a number, or an array of `shape`."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()

    @classmethod
    def of_array(cls, name: str, values: AnyArray) -> OutputColumn:
        return cls(name, values.dtype, values.shape[1:])

    @classmethod
    def of_field(cls, field: pa.Field) -> OutputColumn:
        import pyarrow as pa

        kind, shape = field.type, []
        while pa.types.is_fixed_size_list(kind):
            shape.append(kind.list_size)
            kind = kind.value_type
        return cls(field.name, numpy_array(pa.array([], kind)).dtype, tuple(shape))

    @property
    def row_values(self) -> int:
        return math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        return self.row_values * self.dtype.itemsize

    def allocate(self, rows: int, arrays: Any = np) -> AnyArray:
        """Room for `rows`, from NumPy or CuPy. Arrays start at zero, since an item may fill only a part."""
        return (arrays.zeros if self.shape else arrays.empty)((rows, *self.shape), self.dtype)

    def join(self, parts: Sequence[AnyArray]) -> AnyArray:
        """The rows of `parts`, which are all NumPy's or all CuPy's, one after another."""
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts) if parts else self.allocate(0)

    def field(self) -> pa.Field:
        import pyarrow as pa

        kind = arrow_type(self.dtype)
        for length in reversed(self.shape):
            kind = pa.list_(kind, length)
        return pa.field(self.name, kind)

    def to_arrow(self, values: AnyArray, failed: NDArray[np.bool_] | None = None) -> pa.Array:
        """Arrays become fixed-size lists. The numbers of each `failed` row are null.

        The lists themselves never are, since most versions of Arrow cannot read such a list from Parquet.
        """
        import pyarrow as pa

        values = to_host(values)
        column = arrow_array(values.reshape(-1), None if failed is None else failed.repeat(self.row_values))
        for axis in reversed(range(1, values.ndim)):
            kind = pa.list_(column.type, values.shape[axis])
            column = pa.Array.from_buffers(kind, math.prod(values.shape[:axis]), [None], children=[column])
        return column

    def flat_names(self) -> Iterator[str]:
        """A name for each number of a row, in C order: orbit_0_0, orbit_0_1 and so on."""
        return ("_".join([self.name, *map(str, place)]) for place in np.ndindex(self.shape))


def to_arrow(values: AnyArray, failed: NDArray[np.bool_] | None = None) -> pa.Array:
    return OutputColumn.of_array("", values).to_arrow(values, failed)


def flat_columns(name: str, values: AnyArray) -> dict[str, AnyArray]:
    """A column of numbers for each place in the rows' arrays."""
    column = OutputColumn.of_array(name, values)
    return dict(zip(column.flat_names(), values.reshape(len(values), column.row_values).T, strict=True))
