"""What only the GPU engine does."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gpuqueue import DeviceMemoryError, ItemError, WorkQueue
from gpuqueue.core.options import KINDS
from gpuqueue.engine.tuning.tuner import Tuner
from tests.engine.units import collatz, countdown, edit_distance, high_indices, last_of_zeros, scaled, visit

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def small_gpu(cupy):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.used_bytes() + (96 << 20))
    yield WorkQueue(device="gpu")
    pool.set_limit(size=0)


@pytest.fixture
def in_one_launch(monkeypatch):
    plan = Tuner.plan
    monkeypatch.setattr(
        Tuner,
        "plan",
        lambda self, items, *more, **options: replace(plan(self, items, *more, **options), items=items),
    )


@pytest.mark.parametrize("device", ["gpu", "cpu", "python"])
def test_cupy_in_gives_cupy_out(cupy, device):
    x = cupy.asarray(np.array([1, 2, 3], np.float32))
    answers = WorkQueue(device=device).consume(scaled, {"x": x}, constants={"factor": 5.0})["scaled"]
    assert isinstance(answers, cupy.ndarray)
    assert (answers.tolist(), x.tolist()) == ([5, 10, 15], [1, 2, 3])


def test_tallies_and_failures_on_cupy_arrays(cupy):
    constants = {"visits": cupy.zeros(40, int), "total": [0.0], "parity": [1, 1]}
    queue = WorkQueue(device="gpu")
    result = queue.consume(visit, 40, constants=constants)
    assert isinstance(result["parity"], cupy.ndarray)
    assert (result["parity"].tolist(), result["visits"].tolist()) == ([21, 21], [1] * 40)
    result = queue.consume(countdown, {"steps": cupy.asarray([2, -1, 3])}, on_error="skip")
    assert (result["countdown"].tolist(), result.valid.tolist()) == ([2, 0, 3], [True, False, True])


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_longer_than_2_to_the_32(kind, in_one_launch):
    count = 2**32 + 12_345
    constants = {"counts": [0, 0], "sums": np.zeros(1, np.uint64)}
    result = WorkQueue(device="gpu", kind=kind).consume(high_indices, count, constants=constants)
    assert result["counts"].tolist() == [2**32, 12_345]
    assert result["sums"].tolist() == [count * (count - 1) // 2 % 2**64]


@pytest.mark.parametrize("kind", ["inplace", "warps"])
def test_lane_utilization_by_hand(kind):
    # One warp runs 40 steps for its first 32 items, and another 8 for the next 32.
    steps = [40] + [10] * 31 + [8] * 16
    stats = WorkQueue(device="gpu", kind=kind).consume(countdown, {"steps": steps}).stats
    assert stats.lane_utilization == (40 + 310 + 128) / (32 * (40 + 8))
    assert stats.fetch_utilization == 48 / 64


def test_refilling_keeps_lanes_busier():
    steps = np.random.default_rng(0).geometric(1 / 400, 4_000_000)
    shares = {
        kind: WorkQueue(device="gpu", kind=kind).consume(countdown, {"steps": steps}).stats.lane_utilization
        for kind in ("inplace", "threads")
    }
    assert shares["inplace"] < 0.3 and shares["threads"] > 0.7


def test_mostly_brief_items_are_screened_to_the_same_answers():
    steps = np.where(np.random.default_rng(0).random(10_000_000) < 0.9, 3, 3000)
    steps[[5_000_001, 9_999_999]] = -1
    result = WorkQueue(device="gpu").consume(countdown, {"steps": steps}, on_error="skip")
    np.testing.assert_array_equal(result["countdown"].filled(-1), steps)
    assert result.stats.steps == steps[steps > 0].sum()


def test_a_stream_larger_than_memory_runs_in_pieces(small_gpu):
    x = np.arange(30_000_000, dtype=np.float32)
    np.testing.assert_array_equal(
        small_gpu.consume(scaled, {"x": x}, constants={"factor": 2.0})["scaled"], 2 * x
    )


def test_failures_keep_their_index_across_pieces(small_gpu):
    steps = np.ones(5_000_000, int)
    steps[[3_000_001, 4_999_999]] = -1
    result = small_gpu.consume(countdown, {"steps": steps}, on_error="skip")
    assert [failure.index for failure in result.failures] == [3_000_001, 4_999_999]
    with pytest.raises(ItemError) as caught:
        small_gpu.consume(countdown, {"steps": steps})
    assert caught.value.index == 3_000_001


def test_working_memory_bounds_the_running_items(small_gpu):
    result = small_gpu.consume(edit_distance, {"query": ["AC"] * 20_000, "target": ["A" * 3000] * 20_000})
    np.testing.assert_array_equal(result["edit_distance"], 2999)


def test_an_item_too_large_is_refused_and_the_gpu_lives():
    queue = WorkQueue(device="gpu")
    with pytest.raises(DeviceMemoryError, match=r"np\.zeros for 745\.1 GiB"):
        queue.consume(last_of_zeros, {"length": [5, 10**11]})
    assert queue.consume(last_of_zeros, {"length": [5]})["last_of_zeros"].tolist() == [0]


def test_threads_share_the_gpu():
    def answers(kind):
        return WorkQueue(device="gpu", kind=kind).consume(collatz, {"start": range(1, 3_000_000)})["collatz"]

    expected = WorkQueue(device="cpu").consume(collatz, {"start": range(1, 3_000_000)})["collatz"]
    with ThreadPoolExecutor(4) as threads:
        for column in threads.map(answers, KINDS * 3):
            np.testing.assert_array_equal(column, expected)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_every_kind_is_clean_under_compute_sanitizer(tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", sys.executable, "-m"]
    done = subprocess.run(
        [*command, "tests.engine.sanitized_run"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "all answers are right" in done.stdout, done.stdout + done.stderr
