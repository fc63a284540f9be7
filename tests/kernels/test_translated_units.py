"""Translated units in the engine's own kernels, on the queues that move a suspended item between lanes.

The CPU never moves an item, so without a GPU only this shows that a unit's whole state survives a move.
"""

import numpy as np
import pytest

import gpuqueue
from gpuqueue.engine.tuning.cost_model import UnitCosts
from tests.kernels.emulated_engine import consume_on_emulator


def digit_sum(n):
    total = 0
    while n:
        total += n % 10
        n //= 10
    return total


def shuffle_memory(size: int) -> int:
    """Keeps small arrays, pooled arrays, swapped handles, a helper's loop and random draws alive at once."""
    left, right = np.zeros(3, np.int64), np.zeros(3, np.int64)
    old, new = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
    for turn in range(size):
        for at in range(size + 1):
            new[at] = (old[at - 1] * 31 + left[at % 3] + turn) % 1_000_003
        right[turn % 3] += digit_sum(new[turn]) + int(gpuqueue.random() * 100)
        old, new = new, old
        left, right = right, left
    return old[size] + left[0] + 7 * right[1]


def in_stages(size: int) -> int:
    """Carries all of that through three loops in turn, and an array that variables index."""
    marks = np.zeros(20, np.int64)
    marks[size % 20] = digit_sum(size**5)
    total = shuffle_memory(size)
    return total + digit_sum(total) + marks[size % 20] + marks[total % 20]


def paths(size: int, first: int = 0) -> int:
    """Keeps lists in its frames, while it makes enough others for them to be collected."""
    if size < 2:
        return first + 1
    kept = [first] * (10 * size)
    return paths(size // 2, first + 1) * 3 + paths(size // 3, len(kept[1:] + kept)) + kept[-1]


def sieve(size: int) -> int:
    """Its arrays, of two widths, must be zero for each item."""
    crossed, counts = np.zeros(60, np.uint8), np.zeros(11, np.int64)
    for factor in range(2, size):
        for multiple in range(2 * factor, 60, factor):
            counts[multiple % 11] += int(crossed[multiple])
            crossed[multiple] += np.uint8(1)
    return counts[size % 11] * 100 + int(crossed[2 * size])


def test_arrays_in_shared_memory_stay_each_lanes_own():
    sizes = np.random.default_rng(0).integers(0, 30, 400)
    assert UnitCosts.of(gpuqueue.unit(sieve).program(frozenset(["size"]))).may_share_locals
    answers = consume_on_emulator(sieve, {"size": sizes}, shares_locals=True)["sieve"]
    assert answers.tolist() == [sieve(size) for size in sizes]


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (shuffle_memory, "threads"),
        (shuffle_memory, "multipass"),
        (in_stages, "regroup"),
        (paths, "multipass"),
    ],
)
def test_a_moved_item_gives_pythons_answer(function, kind):
    sizes = np.random.default_rng(0).choice([0, 1, 2, 5, 24], 400, p=[0.2, 0.3, 0.2, 0.2, 0.1])
    expected = gpuqueue.WorkQueue(device="python").consume(function, {"size": sizes})[function.__name__]

    answers = consume_on_emulator(function, {"size": sizes}, kind)[function.__name__]
    np.testing.assert_array_equal(answers, expected)


def around_two_loops(n: int):
    total = 0
    for k in range(3):
        total += k * n
    while n > 50:
        n -= 7
    while n > 20:
        n -= 3
    for k in range(5):
        total ^= k * n
    return total


@pytest.mark.parametrize("kind", ["inplace", "threads", "regroup"])
def test_the_steps_before_and_after_several_loops_are_all_counted(kind):
    stream = {"n": range(70)}
    expected = gpuqueue.WorkQueue(device="python").consume(around_two_loops, stream).stats
    stats = consume_on_emulator(around_two_loops, stream, kind).stats
    assert stats.steps == expected.steps and stats.lane_steps >= stats.steps
