"""The units that the cluster tests share, so that each is compiled once."""

import numpy as np

import gpuqueue
from gpuqueue import Array, Atomic, Tally


def square(x: int) -> int:
    return x * x


def draw(visits: Tally[int]) -> float:
    visits[gpuqueue.index() % 16] += gpuqueue.index()
    return gpuqueue.random()


def visits():
    return {"visits": np.full(16, 7, np.int64)}


def share(x: int, whole: int = 1000) -> int:
    return whole // x


def look_up(x: int, table: Array[int]) -> int:
    return table[x]


def largest(x: int, best: Atomic[int]) -> None:
    best.max(0, x)


def endless(x: int) -> int:
    while x >= 0:
        while x >= 0:
            x = (x * 3 + 1) % 1_000_003
    return x
