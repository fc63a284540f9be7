"""The units that the tests of shapes share, so that each is compiled once."""

from typing import NamedTuple

import numpy as np

import gpuqueue


class Seen(NamedTuple):
    mixed: float
    at: int
    drawn: float


def see(x: float, y: int) -> Seen:
    if y < 0:
        raise ValueError("y is negative")
    return Seen(1000 * x + y, gpuqueue.index(), gpuqueue.random())


def dot(t: gpuqueue.Ragged[float], row: gpuqueue.Ragged[float], scale: float = 1.0) -> float:
    total = 0.0
    for at in range(len(t)):
        total += t[at] * row[at]
    return total * scale


def count_hits(hits: gpuqueue.Tally[int]):
    hits[int(gpuqueue.random() ** 2 + gpuqueue.random() ** 2 < 1)] += 1


class Path(NamedTuple):
    points: gpuqueue.Array[float]
    end: float


def trace(x: float, y: int, n: int = 3) -> Path:
    points = np.empty((n, 2))
    for at in range(n):
        points[at, 0] = x / y + at
        points[at, 1] = gpuqueue.random()
    return Path(points, points[n - 1, 1])


def echo(x: float, y: int, best: gpuqueue.Tally[float]):
    for _ in range(y % 3):
        drawn = gpuqueue.random()
        best.max(0, drawn)
        yield x + drawn


def no_best():
    return {"best": [-np.inf]}


def no_hits():
    return {"hits": np.zeros(2, int)}


def flat(*arrays):
    """The columns as a user would have built them with no broadcasting."""
    return [array.ravel() for array in np.broadcast_arrays(*arrays)]


def assert_same(result, expected, shape=None):
    assert list(result) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(result[name], array.reshape(shape or array.shape), name, strict=True)
