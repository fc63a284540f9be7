"""A mapping of arrays that broadcast as in NumPy, as a stream."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuqueue.core.casts import as_array
from gpuqueue.core.errors import InputError
from gpuqueue.core.layout import Layout
from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.streams.shaped.stream import ShapedColumn, ShapedStream, common_shape, holds_numbers


def broadcast_stream(given: Mapping[str, Any], request: ColumnRequest) -> ShapedStream | None:
    """None for a flat table: columns that each have one value or row for each item."""
    if not any(_has_own_axes(values) or _is_nested(values) for values in given.values()):
        return None
    binding = request.bind(list(given))
    scalar_names = {name for _, name in binding.columns} - binding.ragged_names
    given = {
        name: as_array(values, f"column {name!r}") if name in scalar_names and _is_nested(values) else values
        for name, values in given.items()
    }
    shapes = {name: _shape(values) for name, values in given.items()}
    if not any(map(_has_own_axes, given.values())) and all(len(shape) <= 1 for shape in shapes.values()):
        return None
    used = [name for name in given if name in binding.used_names] or list(given)
    if all(len(shapes[name]) <= 1 for name in used) and len({shapes[name] for name in used} - {()}) != 1:
        return None  # such a table is refused, even where a length is 1
    is_table = len({shape[:1] for shape in shapes.values()} - {(None,)}) <= 1 and all(
        len(shapes[name]) - _takes_last_axis(given[name], name in binding.ragged_names) == 1
        for _, name in binding.columns
    )
    return None if is_table else stream_of({name: given[name] for name in used}, binding.ragged_names)


def stream_of(given: Mapping[str, Any], ragged_names: frozenset[str]) -> ShapedStream:
    columns = {name: shaped_column(values, name, name in ragged_names) for name, values in given.items()}
    return ShapedStream(Layout(common_shape({name: c.shape for name, c in columns.items()})), columns)


def shaped_column(values: Any, name: str, is_ragged: bool) -> ShapedColumn:
    if isinstance(values, numbers.Number | str | bytes) or (not is_ragged and _is_nested(values)):
        values = as_array(values, f"column {name!r}")
    shape = _shape(values)
    if None in shape:
        raise InputError(
            f"column {name!r} has an unknown length, so it cannot be broadcast; give an array, and call "
            "compute_chunk_sizes() on a Dask array"
        )
    if not _takes_last_axis(values, is_ragged):
        return ShapedColumn(values, shape)
    is_listed = isinstance(values, list | tuple | range)
    return ShapedColumn(as_array(values, f"column {name!r}") if is_listed else values, shape[:-1], shape[-1:])


def _has_own_axes(values: Any) -> bool:
    """Whether it is an array with more dimensions than a table's column, or with none."""
    return getattr(values, "ndim", 1) != 1 and not np.isscalar(values)


def _takes_last_axis(values: Any, is_ragged: bool) -> bool:
    return is_ragged and holds_numbers(values)


def _is_nested(values: Any) -> bool:
    first = values[0] if isinstance(values, list | tuple) and values else None
    return isinstance(first, list | tuple | range) or (isinstance(first, np.ndarray) and first.ndim > 0)


def _shape(values: Any) -> tuple[Any, ...]:
    """With None for a length that only computing the column would tell."""
    if np.isscalar(values):
        return ()
    if isinstance(shape := getattr(values, "shape", None), tuple):
        return tuple(int(length) if isinstance(length, numbers.Integral) else None for length in shape)
    try:
        return (len(values),)
    except (TypeError, OverflowError):
        return (None,)
