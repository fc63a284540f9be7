"""The units that the engine's tests share, so that each is compiled once."""

import numpy as np

import gpuqueue
from gpuqueue import Array, Atomic, Ragged, Tally


@gpuqueue.unit
def collatz(start: int) -> int:
    steps = 0
    while start != 1:
        start = start // 2 if start % 2 == 0 else 3 * start + 1
        steps += 1
    return steps


@gpuqueue.unit
def visit(visits: Tally[int], total: Tally[float], parity: Tally[int]) -> int:
    place = gpuqueue.index()
    left = place % 13
    while left > 0:
        left -= 1
        total[0] += 0.5
    visits[place] += 1
    parity[place % 2] += 1
    return place


@gpuqueue.unit
def countdown(steps: int) -> int:
    """Takes exactly `steps` steps. Fails on a negative number, and never ends on 999,999."""
    if steps < 0:
        raise ValueError("steps is negative")
    left = steps
    while left > 0:
        if steps != 999_999:
            left -= 1
    return steps


@gpuqueue.unit
def spin(steps: int) -> int:
    """As `countdown`, with the endless loop inside another."""
    while steps > 0:
        while steps == 999_999:
            pass
        steps -= 1
    return steps


@gpuqueue.unit
def edit_distance(query: Ragged[np.uint8], target: Ragged[np.uint8]) -> int:
    above = np.zeros(len(target) + 1, np.int32)
    row = np.zeros(len(target) + 1, np.int32)
    for j in range(len(target) + 1):
        above[j] = j
    for i in range(len(query)):
        row[0] = i + 1
        for j in range(len(target)):
            row[j + 1] = min(above[j] + (query[i] != target[j]), above[j + 1] + 1, row[j] + 1)
        above, row = row, above
    return above[len(target)]


@gpuqueue.unit
def last_of_zeros(length: int) -> float:
    cells = np.zeros(length, np.float64)
    return cells[length - 1]


@gpuqueue.unit
def walk(scale: float) -> float:
    position = 0.0
    while gpuqueue.random() < 0.9:
        position += scale * gpuqueue.normal()
    return position


@gpuqueue.unit
def search(vertex: int, level: int, offsets: Array[int], targets: Array[int], levels: Atomic[int]) -> None:
    for edge in range(offsets[vertex], offsets[vertex + 1]):
        if levels.compare_and_swap(targets[edge], -1, level + 1) == -1:
            gpuqueue.spawn(vertex=targets[edge], level=level + 1)


@gpuqueue.unit
def tree(node: int, depth: int, width: int, leaves: Tally[int]) -> None:
    if depth == 0:
        leaves[node % len(leaves)] += 1
        return
    for child in range(width):
        gpuqueue.spawn(node=node * width + child, depth=depth - 1)


@gpuqueue.unit
def scaled(x: np.float32, factor: float) -> np.float32:
    return x * factor


@gpuqueue.unit
def high_indices(counts: Tally[int], sums: Tally[np.uint64]) -> None:
    counts[gpuqueue.index() >> 32] += 1
    sums[0] += np.uint64(gpuqueue.index())


@gpuqueue.unit(fastmath=True)
def logistic(c: np.float32) -> np.float32:
    """Chaotic, so that one different rounding shows. Its condition shares a product with its body."""
    x, steps = c, 0
    while x * x + c < 4 and steps < 100:
        x = x * x + c
        steps += 1
    return x


@gpuqueue.unit
def three_loops(n: int) -> int:
    """An item may skip any of the loops, and fails between the last two if `n` ends in 99."""
    x, y, z = n % 37, n * 7 % 53, n * 11 % 29
    while x > 1:
        x = x // 2 if x % 2 == 0 else 3 * x + 1
        n += 100
    while y > 9:
        y -= 1 + y % 3
        n += 10_000
    share = 1000 // (99 - n % 100)
    while z > 5:
        z -= 1 + z % 2
        n += share
    return n
