"""What every kind of queue promises on every device."""

import random

import numpy as np
import pyarrow as pa
import pytest

from gpuqueue import ItemError, WorkQueue
from tests.engine.units import collatz, countdown, edit_distance, logistic, scaled, three_loops, visit, walk

LARGE_ODD = {"python": 1_001, "cpu": 100_003, "gpu": 1_000_003}


def visit_all(queue, count):
    constants = {"visits": np.zeros(count, int), "total": [0.25], "parity": [10, 20]}
    result = queue.consume(visit, count, constants=constants)
    steps = np.arange(count) % 13
    np.testing.assert_array_equal(result["visit"], np.arange(count))
    np.testing.assert_array_equal(result["visits"], np.ones(count))
    assert result["total"].tolist() == [0.25 + steps.sum() / 2]
    assert result["parity"].tolist() == [10 + (count + 1) // 2, 20 + count // 2]
    assert (result.stats.items, result.stats.steps) == (count, steps.sum())
    assert result.stats.steps_max == steps.max(initial=0)


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, None])
def test_each_item_runs_once(queue, count):
    visit_all(queue, LARGE_ODD[queue.device] if count is None else count)


@pytest.mark.parametrize(
    "options", [{"capacity": 1}, {"capacity": 45}, {"min_utilization": 0}, {"min_utilization": 1}]
)
def test_options_change_no_answer(queue_options, options):
    visit_all(WorkQueue(**queue_options, **options), 777)


@pytest.mark.parametrize("starts", [range(1, 700), range(900, 1, -7), [27, 1, 97], np.arange(1, 99)[::-2]])
def test_answers_are_pythons(queue, starts):
    result = queue.consume(collatz, {"start": starts})
    expected = [collatz(int(start)) for start in starts]
    assert result["collatz"].tolist() == expected
    assert result.stats.steps_mean == pytest.approx(np.mean(expected))


def test_items_pass_through_several_loops(queue):
    count = LARGE_ODD[queue.device] // 3
    result = queue.consume(three_loops, {"n": np.arange(count) % 3000}, on_error="skip")
    expected = [None if n % 100 == 99 else three_loops(n) for n in range(3000)]
    assert result["three_loops"].tolist() == [expected[at % 3000] for at in range(count)]


def test_float32_times_a_constant(queue):
    result = queue.consume(scaled, {"x": np.array([1, 2, 3], np.float32)}, constants={"factor": 5.0})
    assert result["scaled"].dtype == np.float32
    assert result["scaled"].tolist() == [5, 10, 15]


def test_the_lowest_failure_is_raised(queue):
    steps = np.full(5000, 3)
    steps[[4999, 1234, 3000]] = -1
    with pytest.raises(ItemError, match=r"steps is negative.*units\.py") as caught:
        queue.consume(countdown, {"steps": steps})
    assert caught.value.index == 1234


def test_a_failure_ends_a_later_endless_item(queue):
    with pytest.raises(ItemError) as caught:
        queue.consume(countdown, {"steps": [5, -1, 999_999]})
    assert caught.value.index == 1


def test_skipped_items_are_masked_and_listed(queue):
    steps = np.where(np.arange(3000) % 2, -1, 4)
    result = queue.consume(countdown, {"steps": steps}, on_error="skip")
    assert result.valid.tolist() == (steps > 0).tolist()
    assert result["countdown"].tolist() == [4, None] * 1500
    assert [failure.index for failure in result.failures] == list(range(1, 2000, 2))
    assert result.stats.failed == 1500


@pytest.mark.parametrize("max_steps", [0, 1, 17, 300])
def test_max_steps_is_exact(queue, max_steps):
    steps = [0, max_steps, max_steps + 1, 999_999]
    result = queue.consume(countdown, {"steps": steps}, max_steps=max_steps, on_error="skip")
    assert result.valid.tolist() == [True, True, False, False]
    assert f"max_steps={max_steps}" in result.failures[0].message
    assert result.stats.steps == 3 * max_steps


def test_a_null_fails_its_item(queue):
    result = queue.consume(countdown, {"steps": pa.array([2, None, 3])}, on_error="skip")
    assert result["countdown"].tolist() == [2, None, 3]
    assert "null" in result.failures[0].message


@pytest.mark.parametrize("capacity", [None, 40])
def test_ragged_rows_with_working_memory(queue_options, capacity):
    rng = random.Random(5)
    queries, targets = (["".join(rng.choices("ACGT", k=rng.randrange(25))) for _ in range(150)] for _ in "qt")
    queue = WorkQueue(**queue_options, capacity=capacity)
    result = queue.consume(edit_distance, {"query": queries, "target": targets})
    expected = [edit_distance(q.encode(), t.encode()) for q, t in zip(queries, targets, strict=True)]
    assert result["edit_distance"].tolist() == expected


def test_random_answers_depend_on_the_seed_and_not_the_queue(queue):
    def walks(queue, seed):
        return queue.consume(walk, 500, constants={"scale": 2.0}, seed=seed)["walk"].tolist()

    assert walks(queue, 7) == walks(WorkQueue(device=queue.device, kind="inplace", capacity=3), 7)
    assert walks(queue, 7) != walks(queue, 8)


def test_stats_name_the_run(queue_options):
    stats = WorkQueue(**queue_options).consume(countdown, {"steps": [0, 1, 2, 3, 4, 9]}).stats
    assert stats.device == queue_options["device"]
    assert queue_options["kind"] in ("auto", stats.kind)
    assert stats.steps_histogram == (1, 1, 2, 1, 1)
    assert stats.work_histogram == (0, 1, 5, 4, 9)
    assert (stats.lane_utilization is None) == (stats.device != "gpu")
    assert 0 < stats.kernel_s <= stats.wall_s
    assert [worker.items for worker in stats.workers.values()] == [6]


def test_fastmath_answers_do_not_depend_on_the_queue(queue):
    points = {"c": np.linspace(-2, 0.3, 2000, dtype=np.float32)}
    plain = WorkQueue(device=queue.device, kind="inplace", capacity=64).consume(logistic, points)
    np.testing.assert_array_equal(queue.consume(logistic, points)["logistic"], plain["logistic"])
