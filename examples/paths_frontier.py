"""Shortest paths from one vertex. A ping-pong pass relaxes the edges of the vertices that got nearer."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gpuqueue
from gpuqueue import Array, Atomic

# A pass lasts as long as its longest item, so a hub's edges are cut into items for the next pass.
EDGES_PER_ITEM = 32
CUTS_PER_ITEM = 32
EDGES_AT_ONCE = 4  # whose waits for memory overlap

# An item far beyond the nearest of the last pass waits, since a shorter way will likely overtake it.
WINDOW_EDGES = 8  # how far is far, in edges of mean weight
WINDOW_VERTICES = 1 << 18  # a smaller graph cannot fill a GPU's lanes, so its wasted items cost little
SAMPLE_EVERY = 61  # one vertex in so many reports its distance, since atomics on one word take turns

WHOLE_UNREACHED = np.iinfo(np.int32).max


class Graph(NamedTuple):
    """The edges from vertex v are those from starts[v] up to starts[v + 1]. NumPy or CuPy arrays."""

    starts: np.ndarray
    targets: np.ndarray
    weights: np.ndarray  # empty if each is 1
    window: float = 0  # 0 if no item is to wait


def make_graph(
    vertices: int, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> Graph:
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
    window = WINDOW_EDGES * float(weights.mean()) if len(weights) and vertices >= WINDOW_VERTICES else 0
    return Graph(
        starts.astype(np.uint32),
        targets[order].astype(np.uint32),
        weights.astype(np.int32) if whole else weights,
        min(math.ceil(window), WHOLE_UNREACHED) if whole else window,
    )


def unreached(length: type) -> float:
    return WHOLE_UNREACHED if length is np.int32 else math.inf


@functools.cache
def search_unit(length: type) -> Callable:
    """The unit for weights and distances of one NumPy type."""
    far = unreached(length)

    @gpuqueue.unit
    def visit(
        vertex: np.uint32,
        starts: Array[np.uint32],
        targets: Array[np.uint32],
        weights: Array[length],
        window: length,
        distances: Atomic[length],
        nearest: Atomic[length],
        distance: length = 0,
        first: np.uint32 = 0,
        last: np.uint32 = 0,
        turn: np.uint32 = 0,
    ) -> None:
        """Relaxes the edges from `first` up to `last`, or all those of the vertex if `last` is 0."""
        if last == 0:
            first, last = starts[vertex], starts[vertex + 1]
        # The three words of `nearest` take turns: a pass reads one, lowers the next and clears the third.
        too_far, following = window > 0 and distance - window > nearest[turn], (turn + 1) % 3
        if distances[vertex] < distance:  # a shorter way has been found since, and has its own item
            return
        if window > 0:
            nearest[(turn + 2) % 3] = far
            if vertex % SAMPLE_EVERY == 0:
                nearest.min(following, distance)
        if too_far:
            gpuqueue.spawn(vertex=vertex, distance=distance, first=first, last=last, turn=following)
            return
        if last - first > EDGES_PER_ITEM:
            size = EDGES_PER_ITEM
            while size * CUTS_PER_ITEM < int(last - first):
                size *= CUTS_PER_ITEM
            for cut in range(first, last, size):
                stop = min(cut + size, int(last))
                gpuqueue.spawn(vertex=vertex, distance=distance, first=cut, last=stop, turn=following)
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
                gpuqueue.spawn(vertex=ends[k], distance=offers[k], first=0, last=0, turn=following)

    return visit


def search_job(graph: Graph, source: int) -> dict:
    """The arguments of `consume` or `submit`. Give its result's "distances" to `with_infinities`."""
    vertices, length = len(graph.starts) - 1, graph.weights.dtype.type
    if not 0 <= source < vertices:
        raise ValueError(f"source {source} is not a vertex; the graph has {vertices:,}, counted from 0")
    distances = np.full_like(graph.starts, unreached(length), length, shape=vertices)
    nearest = np.full_like(distances, unreached(length), shape=3)
    distances[source] = 0
    return {
        "unit": search_unit(length),
        "stream": {"vertex": range(source, source + 1)},
        "constants": {**graph._asdict(), "distances": distances, "nearest": nearest},
    }


def with_infinities(distances: np.ndarray) -> np.ndarray:
    """The distances as floats, infinite where no path leads."""
    return (
        np.where(distances == WHOLE_UNREACHED, np.inf, distances)
        if distances.dtype.kind == "i"
        else distances
    )
