"""Tells a stream with a shape from a flat one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.streams.shaped.arrays import broadcast_stream
from gpuqueue.streams.shaped.labeled import is_xarray, labeled_stream
from gpuqueue.streams.shaped.stream import ShapedStream


def as_shaped(stream: Any, request: ColumnRequest) -> ShapedStream | None:
    """None for a flat stream. No column is computed or converted, so Dask arrays stay lazy."""
    if isinstance(stream, ShapedStream):
        return stream
    if is_xarray(stream):
        return labeled_stream(stream, request)
    if not isinstance(stream, Mapping) or not all(isinstance(name, str) for name in stream):
        return None
    if any(map(is_xarray, stream.values())):
        return labeled_stream(stream, request)
    return broadcast_stream(stream, request)
