"""The C++ `consume`, from a plain CuPy module."""

import numpy as np
import pytest

from gpuqueue import SyncBlocks
from tests.kernels.modules import kernel, large_odd, struct

KINDS = ["inplace", "warps", "threads", "multipass", "multipass_with_mover"]
PASS_STEPS = 32
GUARD = -7


def consume(cupy, kind, lengths, capacity=2**32 - 1, blocks=None, threads=64):
    """Checks the answers, and returns the queue's figures and the number of moves."""
    run, launcher = kernel(cupy, "consume.cu", "run"), SyncBlocks()
    blocks = blocks or launcher.max_blocks(run, threads)
    lengths = np.asarray(lengths, np.int64)
    slots = min(capacity, blocks * threads) * (2 if kind == "multipass_with_mover" else 1)
    on_device, results = cupy.asarray(lengths), cupy.zeros(len(lengths), np.int64)
    memory = cupy.asarray(np.full(2 * blocks * threads, GUARD))
    counters, spare = cupy.zeros(4096, np.uint8), cupy.zeros(blocks * threads * 128, np.uint8)
    moves, figures = cupy.zeros(1, np.uint32), cupy.zeros(4, np.float64)
    stream = struct(on_device, results, memory, len(lengths))
    args = (stream, counters, spare, np.uint32(capacity), np.uint32(KINDS.index(kind)), moves)
    launcher.launch(run, blocks, threads, args)
    np.testing.assert_array_equal(results.get(), lengths * (lengths + 1) // 2)
    np.testing.assert_array_equal(memory.get()[slots:], GUARD)
    kernel(cupy, "consume.cu", "report")((1,), (1,), (counters, np.int64(len(lengths)), figures))
    return figures.get().tolist(), moves.get()[0]


def uneven_lengths(count):
    return np.random.default_rng(count).choice([1, 2, 5, 33, 70], count, p=[0.3, 0.3, 0.3, 0.05, 0.05])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, "large"])
def test_each_item_runs_once_in_its_own_memory(cupy, kind, count):
    lengths = uneven_lengths(large_odd(cupy) if count == "large" else count)
    (_, _, mean, longest), _ = consume(cupy, kind, lengths)
    assert (mean, longest) == (lengths.sum() / max(len(lengths), 1), lengths.max(initial=0))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("capacity", [1, 7, 33])
def test_the_mover_is_called_once_for_each_pass_that_an_item_outlasts(cupy, kind, capacity):
    lengths = uneven_lengths(101)
    _, moves = consume(cupy, kind, lengths, capacity, blocks=2)
    assert moves == (((lengths - 1) // PASS_STEPS).sum() if kind == "multipass_with_mover" else 0)


@pytest.mark.parametrize(
    ("kind", "fetching", "running"),
    [("inplace", 1, 134 / 320), ("warps", 1, 134 / 320), ("threads", 64 / 96, 134 / 256)],
)
def test_utilization_equals_the_share_worked_out_by_hand(cupy, kind, fetching, running):
    figures, _ = consume(cupy, kind, [8] + [2] * 63, blocks=1, threads=32)
    assert figures == [fetching, running, 134 / 64, 8]
