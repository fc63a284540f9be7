"""`gpuqueue.map` over Dask arrays, bare or in xarray objects."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from gpuqueue.cluster.client.slabs import array_of_objects, cut_slabs, given_chunks, lengths_of
from gpuqueue.cluster.worker.mapped_unit import MappedUnit
from gpuqueue.core.batch import is_cupy, to_gpu
from gpuqueue.core.errors import InputError
from gpuqueue.core.export import xarray_dataset
from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.streams.npy import column_indices
from gpuqueue.streams.shaped.arrays import stream_of
from gpuqueue.streams.shaped.labeled import is_xarray
from gpuqueue.streams.shaped.open import as_shaped


def map_arrays(collection: Any, request: ColumnRequest, bind: Callable[..., MappedUnit]) -> Any:
    if not (isinstance(collection, Mapping) or is_xarray(collection)):
        collection = _named_columns(collection, request)
    stream = as_shaped(collection, request)
    binding = request.bind(list(collection if stream is None else stream.columns))
    if stream is None:
        used = {name: v for name, v in collection.items() if name in binding.used_names} or collection
        if any(isinstance(values, da.Array) and math.isnan(values.size) for values in used.values()):
            mapped = bind(binding.parameter_names)
            return _one_or_all(_map_blocks(mapped, _unmeasured_blocks(used), _has_cupy(used.values())))
        _check_lengths(used)
        stream = stream_of(used, binding.ragged_names)

    mapped = bind(binding.parameter_names, stream.quotients(binding))
    mapped.work.options.check_count(stream.layout.count)
    arrays = _map_blocks(mapped, cut_slabs(stream), _has_cupy(c.values for c in stream.columns.values()))
    chunks = dict(enumerate(given_chunks(stream)))
    arrays = {name: array.rechunk(chunks) for name, array in arrays.items()}
    if stream.layout.dims is None:
        return _one_or_all(arrays)
    return _one_or_all(xarray_dataset(arrays, {}, stream.layout, 0))


def _named_columns(array: da.Array, request: ColumnRequest) -> dict[str, da.Array]:
    """As `consume` reads a bare array. Where that would refuse its shape, it feeds the only parameter."""
    try:
        indices = column_indices(array, request)
    except InputError:
        if not request.open_parameters:  # it gives only its shape and chunks
            return {"items": array}
        if len(request.needed_parameters) != 1 or array.dtype.names:
            raise
        return {request.needed_parameters[0].name: array}
    return {name: array[at] for name, at in indices.items()}


def _check_lengths(columns: Mapping[str, Any]) -> None:
    lengths = {name: operator.length_hint(values, -1) for name, values in columns.items()}
    if len(set(lengths.values())) > 1 or -1 in lengths.values():
        shown = {name: length if length >= 0 else None for name, length in lengths.items()}
        raise InputError(
            f"the columns have the lengths {shown}; give columns of equal length, and put what all items "
            "share in `constants`"
        )


def _unmeasured_blocks(columns: Mapping[str, Any]) -> da.Array:
    """An array each of whose blocks is a mapping of columns. Only computing one tells its length."""
    counts = {values.numblocks[0] if isinstance(values, da.Array) else None for values in columns.values()}
    if len(counts) > 1:
        raise InputError(
            "the columns' blocks have unknown lengths, so their rows cannot be matched; "
            "call compute_chunk_sizes() on each Dask array"
        )
    arrays = [values.rechunk(dict.fromkeys(range(1, values.ndim), -1)) for values in columns.values()]
    prefix, count = f"gpuqueue-block-{tokenize(list(columns), arrays)}", arrays[0].numblocks[0]
    graph: dict[Any, Any] = {}
    for at in range(count):
        parts = (TaskRef((array.name, at, *[0] * (array.ndim - 1))) for array in arrays)
        graph[prefix, at] = Task((prefix, at), _block_of, tuple(columns), *parts)
    return array_of_objects(prefix, graph, ((math.nan,) * count,), arrays)


def _map_blocks(mapped: MappedUnit, blocks: da.Array, gives_cupy: bool) -> dict[str, da.Array]:
    """An array for each of the unit's columns. `blocks` holds streams, which follow each other in C order."""
    token = tokenize(mapped.token, blocks.name)
    prefix, unit_key = f"{mapped.work.program.name}-{token}", f"gpuqueue-unit-{mapped.token}"
    numbers = list(np.ndindex(*blocks.numblocks))
    graph: dict[Any, Any] = {unit_key: DataNode(unit_key, mapped)}
    starts: list[Any] = list(itertools.accumulate(lengths_of(blocks.chunks), initial=0))
    for at, number in enumerate(numbers):
        block = TaskRef((blocks.name, *number))
        if isinstance(starts[at + 1], float):  # NaN, for a length that the graph must count
            key = (f"gpuqueue-end-{token}", at)
            graph[key], starts[at + 1] = Task(key, _end_of, block, starts[at]), TaskRef(key)
        run_key = (prefix, *number)
        graph[run_key] = Task(run_key, MappedUnit.arrays, TaskRef(unit_key), block, starts[at], gives_cupy)
    runs = array_of_objects(prefix, graph, blocks.chunks, [blocks]).dask

    arrays = {}
    for place, column in enumerate(mapped.work.outputs):
        name = f"gpuqueue-column-{tokenize(token, place)}"
        picks: dict[Any, Any] = {}
        for number in numbers:
            pick_key = (name, *number, *[0] * len(column.shape))
            picks[pick_key] = Task(pick_key, operator.getitem, TaskRef((prefix, *number)), column.name)
        layers = HighLevelGraph({**runs.layers, name: picks}, {**runs.dependencies, name: {prefix}})
        chunks = (*blocks.chunks, *((length,) for length in column.shape))
        meta = np.empty((0,) * len(chunks), column.dtype)
        if gives_cupy or mapped.work.options.on_error == "skip":
            meta = to_gpu(meta) if gives_cupy else np.ma.masked_array(meta)
        arrays[column.name] = da.Array(layers, name, chunks, meta=meta)
    return arrays


def _has_cupy(columns: Any) -> bool:
    return any(isinstance(values, da.Array) and is_cupy(meta_from_array(values)) for values in columns)


def _one_or_all(arrays: Mapping[Any, Any]) -> Any:
    return next(iter(arrays.values())) if len(arrays) == 1 else arrays


def _block_of(names: tuple[str, ...], *parts: Any) -> dict[str, Any]:
    return dict(zip(names, parts, strict=True))


def _end_of(block: Mapping[str, Any], start: int) -> int:
    return start + len(next(iter(block.values())))
