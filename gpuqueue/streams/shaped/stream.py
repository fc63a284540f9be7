"""The one form that every stream with a shape takes before it is opened."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuqueue.core.batch import is_cupy
from gpuqueue.core.broadcast import Broadcast
from gpuqueue.core.errors import InputError
from gpuqueue.core.layout import Layout, Shape
from gpuqueue.core.limits import MAX_AXES, MAX_ITEMS
from gpuqueue.core.types import Quotients
from gpuqueue.streams.columns.binding import Binding
from gpuqueue.streams.columns.convert import as_sliceable


@dataclass(frozen=True, eq=False)
class ShapedColumn:
    """A column and the axes of the stream along which it varies."""

    values: Any  # an array of any library, or a list, a range or an Arrow array, which has one axis
    shape: Shape  # of its items. Leading axes of length 1 may be left out, as in NumPy
    row_shape: Shape = ()  # the last axis of `values`, where a Ragged parameter takes that


@dataclass(frozen=True, eq=False, repr=False)
class ShapedStream:
    """Named columns that each broadcast to the shape of `layout`."""

    layout: Layout
    columns: Mapping[str, ShapedColumn]

    def __post_init__(self) -> None:
        if len(self.shape) > MAX_AXES:
            raise InputError(f"the stream has {len(self.shape)} axes, and the limit is {MAX_AXES}; join some")
        if self.layout.count > MAX_ITEMS:
            raise InputError(
                f"a stream of the shape {self.shape} has {self.layout.count:,} items, and the limit is "
                f"{MAX_ITEMS:,}; split the job"
            )

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    def own_shape(self, name: str) -> Shape:
        """The shape of a column's items, with as many axes as the stream has."""
        shape = self.columns[name].shape
        return (1,) * (len(self.shape) - len(shape)) + shape

    def aligned(self, name: str) -> Any:
        """A column as a NumPy or CuPy array with the stream's axes, or else as a sequence along its one."""
        column = self.columns[name]
        values = column.values
        if hasattr(values, "ndim"):
            values = as_sliceable(values if values.ndim else np.ravel(values), name)
        if not (isinstance(values, np.ndarray) or is_cupy(values)):
            return values
        values = np.asarray(values) if isinstance(values, np.matrix) else values
        return values.reshape(self.own_shape(name) + column.row_shape)

    def quotients(self, binding: Binding) -> Quotients:
        """Enough for the whole stream, and so for any block of it."""
        counts = {
            p.name: Broadcast(self.shape, self.own_shape(name)).quotients for p, name in binding.columns
        }
        return frozenset((name, count) for name, count in counts.items() if count)

    def __repr__(self) -> str:
        return f"<gpuqueue stream of shape {self.shape}: {', '.join(self.columns)}>"


def common_shape(shapes: Mapping[str, Shape]) -> Shape:
    """As `np.broadcast_shapes`, but for a shape of any size, and with an error that names the columns."""
    rank = max(map(len, shapes.values()), default=0)
    lengths, givers = [1] * rank, [""] * rank
    for name, shape in shapes.items():
        for axis, length in enumerate(shape, rank - len(shape)):
            if lengths[axis] == 1:
                lengths[axis], givers[axis] = length, name
            elif length not in (1, lengths[axis]):
                raise InputError(
                    f"column {name!r} has items of the shape {shape}, which does not broadcast with the "
                    f"{shapes[givers[axis]]} of {givers[axis]!r}; give each axis one length or 1, as with "
                    "x[:, None], or use gpuqueue.grid for every combination"
                )
    return tuple(lengths)


def holds_numbers(values: Any) -> bool:
    """Whether a column's elements are numbers, and not text or lists that are each a Ragged row."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "O":
        values = list(values.flat[:1])
    if isinstance(values, list | tuple | range):
        return bool(values) and isinstance(values[0], numbers.Number | np.bool_)
    # A tensor's dtype has no kind, but DLPack carries only numbers.
    is_tensor = hasattr(values, "ndim") and hasattr(values, "__dlpack__")
    return getattr(getattr(values, "dtype", None), "kind", "f" if is_tensor else "O") not in "OSUT"
