"""Translated units in the engine's own kernels, on the queues that move a suspended item between lanes.

The CPU never moves an item, so without a GPU only this shows that a unit's whole state survives a move.
"""

import ctypes

import numpy as np
import pytest

import gpuqueue
from gpuqueue.core.batch import Batch
from gpuqueue.core.options import RunOptions
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.engine.native.arguments import Arguments, address, column_words
from gpuqueue.engine.native.launch import WARP_LANES, Counters, new_launch
from gpuqueue.engine.native.memory import HostMemory
from gpuqueue.engine.native.pools import Pools
from gpuqueue.units.prepare import prepare

BLOCKS, THREADS, CAPACITY = 2, 96, 150
SPARE_BYTES_PER_THREAD = 4096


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


def as_argument(data):
    return np.frombuffer(data, np.uint8)


@pytest.mark.parametrize(
    ("function", "kind"), [(shuffle_memory, "threads"), (shuffle_memory, "multipass"), (in_stages, "regroup")]
)
def test_a_moved_item_gives_pythons_answer(emulator, function, kind):
    sizes = np.random.default_rng(0).choice([0, 1, 2, 5, 24], 400, p=[0.2, 0.3, 0.2, 0.2, 0.1])
    expected = gpuqueue.WorkQueue(device="python").consume(function, {"size": sizes})[function.__name__]

    work = prepare(gpuqueue.unit(function), frozenset({"size"}), None, RunOptions())
    module = emulator.RawModule(
        code=kernel_source(work.program, kind), options=(f"-I{gpuqueue.include_dir()}",)
    )
    answers, counters = np.zeros(len(sizes), np.int64), Counters()
    spare = np.empty(BLOCKS * THREADS * SPARE_BYTES_PER_THREAD, np.uint8)
    arguments = Arguments(
        work, column_words(work.program, Batch(0, len(sizes), {"size": sizes}), np.asarray), [answers]
    )
    launch = new_launch(work.options, 0, len(sizes))
    launch.counters, launch.spare, launch.capacity = ctypes.addressof(counters), address(spare), CAPACITY
    launch.burst, launch.round_bursts, launch.claim, launch.max_idle_lanes = 3, 2, WARP_LANES, 8

    def run(name, pool_fields, *more):
        packed = arguments.pack(pools=pool_fields)[:-8]  # the last word only pads an empty struct
        module.get_function(name)((BLOCKS,), (THREADS,), (as_argument(packed), as_argument(launch), *more))

    lengths = emulator.zeros(len(work.program.pools), np.int64)
    run("gpuqueue_measure", (), lengths)
    pools = Pools(HostMemory(), work.program, lengths.tolist(), CAPACITY, WARP_LANES)
    run("gpuqueue_run", pools.fields)
    assert counters.failure is None
    np.testing.assert_array_equal(answers, expected)
