"""Units that return arrays, yield rows or keep extremes. Tests share them, so that each is compiled once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import gpuqueue
from gpuqueue import Array, Tally


@gpuqueue.unit
def powers(x: int, n: int) -> Array[int]:
    """Leaves its last row unwritten, and fails halfway on a negative number."""
    out = np.zeros((n + 1, 2), np.int64)
    for i in range(n):
        out[i, 0], out[i, 1] = i, (x + i) ** 2
        assert x >= 0
    return out


class Divisor(NamedTuple):
    divisor: np.int32
    share: float


@gpuqueue.unit
def divisors(n: int, tried: Tally[int], largest: Tally[int]) -> Iterator[Divisor]:
    """Fails on 28, once it has yielded."""
    for divisor in range(1, n + 1):
        tried[0] += 1
        if n % divisor == 0:
            largest.max(divisor % 2, divisor)
            yield Divisor(divisor, divisor / n)
    assert n != 28


def divisor_tallies():
    return {"tried": [0], "largest": [-1, -1]}


def divisor_rows(numbers):
    """The index, divisor and share of each row."""
    rows = [(at, d, d / n) for at, n in enumerate(numbers) for d in range(1, n + 1) if n % d == 0 and n != 28]
    return [list(column) for column in zip(*rows, strict=True)]


@gpuqueue.unit
def count_up(n: int) -> Iterator[int]:
    """Never ends for a negative number."""
    at = 0
    while at != n:
        yield at
        at += 1


@gpuqueue.unit
def multiples(of: int) -> Iterator[int]:
    if gpuqueue.index() & (of - 1) == of - 1:
        yield gpuqueue.index() + 1


@gpuqueue.unit
def extremes(
    x: float, n: int, low: Tally[float], high: Tally[float], least: Tally[int], most: Tally[np.uint64]
):
    low.min(n % 2, x)
    high.max(n % 2, x)
    least.min(0, n)
    most.max(0, np.uint64(abs(n)) << np.uint64(60))
