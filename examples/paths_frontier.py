"""Shortest paths from one vertex. A ping-pong pass relaxes the edges of the vertices that got nearer."""

import functools
from typing import NamedTuple

import numpy as np

import gpuqueue
from gpuqueue import Array, Atomic

# A pass lasts as long as its longest item, so a hub's edges are cut into items for the next pass.
EDGES_PER_ITEM = 32
CUTS_PER_ITEM = 32
EDGES_AT_ONCE = 4  # whose waits for memory overlap

WHOLE_UNREACHED = np.iinfo(np.int32).max


class Graph(NamedTuple):
    """The edges from vertex v are those from starts[v] up to starts[v + 1]. NumPy or CuPy arrays."""

    starts: np.ndarray
    targets: np.ndarray
    weights: np.ndarray  # empty if each is 1


def make_graph(vertices: int, sources, targets, weights=None) -> Graph:
    """Parallel edges all stay, so the lightest wins. No weight may be negative."""
    if max(vertices, len(sources)) >= WHOLE_UNREACHED:
        raise ValueError(
            f"{vertices:,} vertices and {len(sources):,} edges are too many; keep each below 2^31"
        )
    order = np.argsort(sources)
    starts = np.cumsum(np.bincount(sources + 1, minlength=vertices + 1))
    weights = targets[:0] if weights is None else weights[order]
    weights = weights.astype(np.float64)
    # Whole distances take half the memory, and a GPU has an instruction for their atomic minimum.
    whole = (weights == np.floor(weights)).all() and (
        not len(weights) or min(float(weights.sum()), float(weights.max()) * vertices) < WHOLE_UNREACHED
    )
    return Graph(
        starts.astype(np.uint32),
        targets[order].astype(np.uint32),
        weights.astype(np.int32) if whole else weights,
    )


@functools.cache
def search_unit(length: type):
    """The unit for weights and distances of one NumPy type."""

    @gpuqueue.unit
    def visit(
        vertex: np.uint32,
        starts: Array[np.uint32],
        targets: Array[np.uint32],
        weights: Array[length],
        distances: Atomic[length],
        distance: length = 0,
        first: np.uint32 = 0,
        last: np.uint32 = 0,
    ) -> None:
        """Relaxes the edges from `first` up to `last`, or all those of the vertex if `last` is 0."""
        if last == 0:
            first, last = starts[vertex], starts[vertex + 1]
        if distances[vertex] < distance:  # a shorter way has been found since, and has its own item
            return
        if last - first > EDGES_PER_ITEM:
            size = EDGES_PER_ITEM
            while size * CUTS_PER_ITEM < int(last - first):
                size *= CUTS_PER_ITEM
            for cut in range(first, last, size):
                gpuqueue.spawn(vertex=vertex, distance=distance, first=cut, last=min(cut + size, int(last)))
            return

        for edge in range(first, last, EDGES_AT_ONCE):
            edges = tuple(min(np.uint32(edge) + k, last - 1) for k in range(EDGES_AT_ONCE))
            ends = tuple(targets[e] for e in edges)
            offers = tuple(distance + (weights[e] if len(weights) else length(1)) for e in edges)
            seen = tuple(distances[end] for end in ends)
            found = tuple(
                distances.min(ends[k], offers[k]) if offers[k] < seen[k] else seen[k]
                for k in range(EDGES_AT_ONCE)
            )
            nearer = sum(int(offers[k] < found[k]) << k for k in range(EDGES_AT_ONCE))
            while nearer:
                k = (nearer.bit_length() - 1) % EDGES_AT_ONCE
                nearer &= ~(1 << k)
                gpuqueue.spawn(vertex=ends[k], distance=offers[k], first=0, last=0)

    return visit


def search_job(graph: Graph, source: int) -> dict:
    """The arguments of `consume` or `submit`. Give its result's "distances" to `with_infinities`."""
    vertices, length = len(graph.starts) - 1, graph.weights.dtype.type
    if not 0 <= source < vertices:
        raise ValueError(f"source {source} is not a vertex; the graph has {vertices:,}, counted from 0")
    unreached = WHOLE_UNREACHED if length is np.int32 else np.inf
    distances = np.full_like(graph.starts[1:], unreached, length)
    distances[source] = 0
    return {
        "unit": search_unit(length),
        "stream": {"vertex": range(source, source + 1)},
        "constants": {**graph._asdict(), "distances": distances},
    }


def with_infinities(distances: np.ndarray) -> np.ndarray:
    """The distances as floats, infinite where no path leads."""
    return (
        np.where(distances == WHOLE_UNREACHED, np.inf, distances)
        if distances.dtype.kind == "i"
        else distances
    )
