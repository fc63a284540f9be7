"""Dask arrays, Dask dataframes and futures as streams. The client describes them; only workers read them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import numpy as np
from dask.base import is_dask_collection, tokenize
from dask.delayed import Delayed
from dask.utils import parse_bytes
from distributed import Future, futures_of

from gpuqueue.cluster.protocol.dask_stream import DaskStream
from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.streams.columns.convert import as_sliceable
from gpuqueue.streams.npy import column_indices
from gpuqueue.streams.shaped.open import as_shaped
from gpuqueue.streams.shaped.stream import ShapedStream


def is_on_cluster(stream: Any) -> bool:
    return any(map(_is_lazy, stream.values() if isinstance(stream, Mapping) else [stream]))


def open_dask_stream(stream: Any, request: ColumnRequest, *, whole: bool) -> DaskStream:
    """With `whole`, there is one block."""
    if _is_opaque(stream):
        # Its columns are not known yet. Workers fill in the default of any parameter that it lacks.
        names = frozenset(parameter.name for parameter in request.open_parameters)
        return DaskStream(
            [dask.delayed(_same)(stream)], None, request, names, _token(stream), futures_of(stream)
        )
    has_opaque = isinstance(stream, Mapping) and any(map(_is_opaque, stream.values()))
    if not has_opaque and (shaped := as_shaped(stream, request)) is not None:
        return _open_slabs(shaped, request, whole)
    if isinstance(stream, Mapping):
        return _open_columns(stream, request, whole)
    if hasattr(stream, "columns") and stream.ndim == 2:
        return _open_frame(stream, request, whole)
    indices = column_indices(_sample(stream), request)
    return _open_columns({name: _column_of(stream, at) for name, at in indices.items()}, request, whole)


def _open_slabs(stream: ShapedStream, request: ColumnRequest, whole: bool) -> DaskStream:
    from gpuqueue.cluster.client.slabs import cut_slabs, lengths_of

    binding = request.bind(list(stream.columns))
    # A job computes its slabs one by one, and so computes a block again for each slab that cuts it.
    slabs = cut_slabs(stream, whole=whole, room_bytes=parse_bytes(dask.config.get("array.chunk-size")))
    return DaskStream(
        list(np.ravel(slabs.to_delayed())),
        lengths_of(slabs.chunks),
        request,
        binding.parameter_names,
        slabs.name,
        futures_of(slabs),
        stream.layout,
        stream.quotients(binding),
    )


def used_frame(frame: Any, request: ColumnRequest) -> tuple[Any, frozenset[str]]:
    """The Dask dataframe with only the columns that are used or kept, and the parameters that they give."""
    index = [] if frame.index.name is None or frame.index.name in frame.columns else [frame.index.name]
    names, used = _bind(request, [*index, *frame.columns])
    return frame[[label for label in frame.columns if str(label) in used]], names


def _open_frame(frame: Any, request: ColumnRequest, whole: bool) -> DaskStream:
    frame, names = used_frame(frame, request)
    blocks = [dask.delayed(_same)(frame)] if whole else frame.to_delayed()
    return DaskStream(blocks, None, request, names, _token(frame), futures_of(frame))


def _open_columns(columns: Mapping[str, Any], request: ColumnRequest, whole: bool) -> DaskStream:
    names, used = _bind(request, list(columns))
    # With no column in use, any one still gives the number of items.
    columns = {name: v for name, v in columns.items() if name in used} or dict(list(columns.items())[:1])
    token = tokenize([(name, _token(values)) for name, values in columns.items()])
    futures = futures_of(list(filter(_is_lazy, columns.values())))
    return DaskStream(*_column_blocks(columns, whole), request, names, token, futures)


def _bind(request: ColumnRequest, labels: Sequence[Any]) -> tuple[frozenset[str], frozenset[str]]:
    """The parameters that columns give, and the columns that are used or kept."""
    binding = request.bind([str(label) for label in labels])
    return binding.parameter_names, binding.used_names


def _is_lazy(value: Any) -> bool:
    return isinstance(value, Future) or is_dask_collection(value)


def _is_opaque(value: Any) -> bool:
    return isinstance(value, Future | Delayed)


def _token(value: Any) -> str:
    return tokenize(value.key if isinstance(value, Future) else value)


def _same(value: Any) -> Any:
    return value


def _named(names: Sequence[str], *columns: Any) -> dict[str, Any]:
    return dict(zip(names, columns, strict=True))


def _sample(column: Any) -> Any:
    """An empty array that has the columns of a Dask array or series."""
    if not hasattr(column, "to_delayed") or not getattr(column, "ndim", 0):
        raise InputError(f"a {type(column).__name__} is not a stream; give a Dask array, series or dataframe")
    return np.empty((0, *column.shape[1:]), column.dtype) if hasattr(column, "chunks") else np.empty(0)


def _column_of(column: Any, at: Any) -> Any:
    return column if at == slice(None) else column[at]


def _column_blocks(columns: Mapping[str, Any], whole: bool) -> tuple[list[Any], Sequence[int] | None]:
    names = list(columns)
    lazy = {name: values for name, values in columns.items() if _is_lazy(values)}
    if whole or not lazy or any(map(_is_opaque, lazy.values())):
        wrapped = [v if name in lazy else _literal(as_sliceable(v, name)) for name, v in columns.items()]
        return [dask.delayed(_named)(names, *wrapped)], None
    for values in lazy.values():
        _sample(values)
    if all(hasattr(values, "chunks") and not np.isnan(values.shape[0]) for values in lazy.values()):
        lengths = next(iter(lazy.values())).chunks[0]
        parts = [_cut(name, values, lengths) for name, values in columns.items()]
    else:
        lengths = None
        parts = [_row_blocks(values) for values in lazy.values()]
        if len(lazy) < len(columns) or len(set(map(len, parts))) > 1:
            raise InputError(
                "the columns' partitions have unknown lengths, so their rows cannot be matched; give one "
                "Dask dataframe, or Dask arrays on which compute_chunk_sizes() was called"
            )
    return [dask.delayed(_named)(names, *block) for block in zip(*parts, strict=True)], lengths


def _cut(name: str, values: Any, lengths: Sequence[int]) -> list[Any]:
    values = values if _is_lazy(values) else as_sliceable(values, name)
    if len(values) != sum(lengths):
        raise InputError(
            f"column {name!r} has {len(values):,} rows, but the first Dask column has {sum(lengths):,}; "
            "give columns of equal length"
        )
    if _is_lazy(values):
        return _row_blocks(values.rechunk({0: tuple(lengths)}))
    edges = itertools.accumulate(lengths, initial=0)
    return [_literal(values[start:stop]) for start, stop in itertools.pairwise(edges)]


def _row_blocks(values: Any) -> list[Any]:
    if not hasattr(values, "chunks"):
        return values.to_delayed()
    return list(values.rechunk(dict.fromkeys(range(1, values.ndim), -1)).to_delayed().ravel())


def _literal(values: Any) -> Any:
    return dask.delayed(values, traverse=False)
