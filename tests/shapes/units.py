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


def no_hits():
    return {"hits": np.zeros(2, int)}


def flat(*arrays):
    """The columns as a user would have built them with no broadcasting."""
    return [array.ravel() for array in np.broadcast_arrays(*arrays)]


def assert_same(result, expected, shape=None):
    assert list(result) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(result[name], array.reshape(shape or array.shape), name, strict=True)
