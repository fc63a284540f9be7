"""`gpuqueue.grid`: every combination of some values, as a stream."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Set, ValuesView
from importlib import import_module
from typing import Any

import numpy as np

from gpuqueue.core.batch import to_host
from gpuqueue.core.errors import InputError
from gpuqueue.core.layout import Layout
from gpuqueue.core.limits import MAX_ITEMS
from gpuqueue.streams.columns.convert import as_sliceable
from gpuqueue.streams.columns.values import library_of
from gpuqueue.streams.gpu_arrays import as_cupy, is_foreign_gpu_array
from gpuqueue.streams.shaped.labeled import is_xarray
from gpuqueue.streams.shaped.stream import ShapedColumn, ShapedStream


def grid(**axes: Any) -> ShapedStream:
    """A stream with an item for each combination of the axes' values. The last axis varies fastest.

    An axis is an array, a list or a range, and feeds the parameter of its name if the unit has one.
    The combinations are never stored, so a grid takes only the memory of its axes.
    """
    if not axes:
        raise InputError("the grid has no axes; name at least one, as in gpuqueue.grid(a=[1, 2, 5])")
    columns, coords = {}, {}
    for later_axes, (name, given) in zip(reversed(range(len(axes))), axes.items(), strict=True):
        values = _axis_values(given, name)
        shape = (len(values), *[1] * later_axes)
        columns[name] = ShapedColumn(values, shape, getattr(values, "shape", ())[1:])
        if library_of(given) == "pandas" and given.ndim == 1:  # keeps a time zone, or categories
            coords[name] = (
                import_module("pandas").Index(given, name=name, tupleize_cols=False).to_flat_index()
            )
        elif _can_label(values):
            coords[name] = values
    shape = tuple(column.shape[0] for column in columns.values())
    return ShapedStream(Layout(shape, tuple(axes), coords), columns)


def _axis_values(given: Any, name: str) -> Any:
    is_single = isinstance(given, str | bytes) or getattr(given, "ndim", 1) == 0
    if is_single or isinstance(given, Set | Mapping | ValuesView) or not hasattr(given, "__len__"):
        raise InputError(
            f"the axis {name!r} is {reprlib.repr(given)}; give an array, a list or a range, "
            "or put a value that all items share in `constants`"
        )
    if isinstance(given, range) and given[MAX_ITEMS:]:
        raise InputError(f"the axis {name!r} has more than the limit of {MAX_ITEMS:,} items; split the job")
    values = given.data if is_xarray(given) else given
    values = to_host(as_cupy(values, name) if is_foreign_gpu_array(values) else values)
    values = as_sliceable(values, name)
    if getattr(values, "ndim", 1) > 2:
        raise InputError(
            f"the axis {name!r} has the shape {values.shape}; give one dimension, or two for a Ragged "
            "parameter"
        )
    return values


def _can_label(values: Any) -> bool:
    """Rows of numbers, which a Ragged parameter takes, make no coordinate."""
    if isinstance(values, list | tuple):
        return all(map(np.isscalar, values))
    return getattr(values, "ndim", 1) == 1
