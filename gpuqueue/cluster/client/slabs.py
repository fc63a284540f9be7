"""Cuts a stream with a shape, some of whose columns are Dask arrays, into slabs.

A slab is a block whose items follow each other in C order, so that it is a range of the stream.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from gpuqueue.core.layout import Layout, Shape
from gpuqueue.streams.shaped.stream import ShapedColumn, ShapedStream

Chunks = tuple[tuple[int, ...], ...]


def given_chunks(stream: ShapedStream) -> Chunks:
    """Along each axis, the chunks of the first Dask array that varies along it."""
    arrays = _dask_arrays(stream).values()
    return tuple(
        next((array.chunks[axis] for array in arrays if array.shape[axis] == length), (length,))
        for axis, length in enumerate(stream.shape)
    )


def cut_slabs(stream: ShapedStream, *, whole: bool = False, room_bytes: int = 0) -> da.Array:
    """An array of the stream's shape, each of whose blocks is a ShapedStream in memory.

    A slab may outgrow the given blocks up to `room_bytes`, so that fewer slabs need the same block.
    """
    chunks = tuple((length,) for length in stream.shape) if whole else _slab_chunks(stream, room_bytes)
    arrays = {name: _rechunked(array, stream, chunks) for name, array in _dask_arrays(stream).items()}
    held = {name: stream.aligned(name) for name in stream.columns if name not in arrays}
    prefix = f"gpuqueue-slab-{tokenize(arrays, held, chunks, list(map(stream.own_shape, stream.columns)))}"
    row_shapes = {name: column.row_shape for name, column in stream.columns.items()}
    graph: dict[Any, Any] = {}
    for block, box in boxes(chunks):
        shape = tuple(side.stop - side.start for side in box)
        parts, own_shapes = [], []
        for number, name in enumerate(stream.columns):
            varies = [length != 1 for length in stream.own_shape(name)]
            own_block = tuple(at if does else 0 for at, does in zip(block, varies, strict=True))
            own_shapes.append(tuple(n if does else 1 for n, does in zip(shape, varies, strict=True)))
            if name in arrays:
                key = (arrays[name].name, *own_block, *[0] * len(row_shapes[name]))
            elif (key := (f"{prefix}-column", number, *own_block)) not in graph:
                graph[key] = DataNode(key, _cut(held[name], box, varies))
            parts.append(TaskRef(key))
        key = (prefix, *block)
        graph[key] = Task(key, _slab, shape, own_shapes, row_shapes, *parts)
    return array_of_objects(prefix, graph, chunks, arrays.values())


def array_of_objects(name: str, graph: Mapping[Any, Any], chunks: Any, inputs: Iterable[Any]) -> da.Array:
    """A Dask array whose blocks are whatever the tasks of `graph` give. `inputs` are the arrays they read."""
    layers = HighLevelGraph.from_collections(name, graph, list(inputs))
    return da.Array(layers, name, chunks, meta=np.empty((0,) * len(chunks), object))


def boxes(chunks: Chunks) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
    """Each block's number and its extent along each axis, in C order."""
    sides = [itertools.starmap(slice, itertools.pairwise(itertools.accumulate(c, initial=0))) for c in chunks]
    return zip(np.ndindex(*map(len, chunks)), itertools.product(*sides), strict=True)


def lengths_of(chunks: Chunks) -> list[int]:
    """The items of each block, in C order."""
    return list(map(math.prod, itertools.product(*chunks)))


def _dask_arrays(stream: ShapedStream) -> dict[str, da.Array]:
    return {
        name: column.values.reshape(stream.own_shape(name) + column.row_shape)
        for name, column in stream.columns.items()
        if isinstance(column.values, da.Array)
    }


def _slab_chunks(stream: ShapedStream, room_bytes: int) -> Chunks:
    """Slabs that keep the edges of the given blocks where they can."""
    shape, chunks = stream.shape, given_chunks(stream)
    if not shape or not stream.layout.count:
        return tuple((length,) for length in shape)
    # A slab takes whole rows of a Ragged parameter, which may lie in many blocks.
    arrays = _dask_arrays(stream).values()
    row_blocks = max((math.prod(array.numblocks[len(shape) :]) for array in arrays), default=1)
    roomy_items = room_bytes * stream.layout.count // max(sum(int(array.nbytes) for array in arrays), 1)
    most_items = max(math.prod(map(max, chunks)) // row_blocks, roomy_items, 1)
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most_items)
    most = most_items // math.prod(shape[axis + 1 :])
    along = tuple(min(most, length - at) for length in chunks[axis] for at in range(0, length, most))
    return (*((1,) * length for length in shape[:axis]), along, *((length,) for length in shape[axis + 1 :]))


def _rechunked(array: da.Array, stream: ShapedStream, chunks: Chunks) -> da.Array:
    wanted = [c if own != 1 else -1 for c, own in zip(chunks, array.shape, strict=False)]
    # Dask's other method needs all blocks to be computed together, and a job computes them one by one.
    return array.rechunk((*wanted, *[-1] * (array.ndim - len(stream.shape))), method="tasks")


def _cut(values: Any, box: tuple[slice, ...], varies: list[bool]) -> Any:
    if isinstance(values, np.ndarray):
        sides: list[Any] = [side if does else slice(None) for side, does in zip(box, varies, strict=True)]
        return values[(*sides, ...)]
    return values[next(itertools.compress(box, varies), slice(None))]


def _slab(
    shape: Shape, own_shapes: list[Shape], row_shapes: Mapping[str, Shape], *parts: Any
) -> ShapedStream:
    columns = map(ShapedColumn, parts, own_shapes, row_shapes.values())
    return ShapedStream(Layout(shape), dict(zip(row_shapes, columns, strict=True)))
