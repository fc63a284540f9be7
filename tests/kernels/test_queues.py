"""One contract for every kind of queue."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.kernels.modules import large_odd, struct
from tests.kernels.queue_runs import (
    FIRST_UNIT_FAILURE,
    NEVER,
    NULL_INPUT,
    STEP_LIMIT,
    STOPPED,
    QueueRun,
    verdict,
)

KINDS = {"inplace": 0, "warps": 1, "threads": 2, "threads_uncompacted": 2, "multipass": 3, "regroup": 4}
KINDS["threads_stocked"] = 2


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=["flat", "nested", "staged"])
def form(request):
    return request.param


def uneven_lengths(count, seed=0):
    """Mostly short, some with no step at all, and a few that outlast several rounds."""
    random = np.random.default_rng(seed)
    return random.integers(0, 6, count) + (random.random(count) < 0.05) * random.integers(0, 60, count)


def walk(cupy, kind, lengths, form="flat", fail_at=(), stop_row=NEVER, **settings):
    count = len(lengths)
    if kind == "threads_uncompacted":
        settings["spare"] = None
    if kind == "threads_stocked":
        settings.setdefault("max_idle_lanes", 0)
        form = {"flat": "stocked", "nested": "stocked_nested"}.get(form, form)
    if kind == "regroup":
        form = "staged"
    run = QueueRun(cupy, f"walk_{form}", count, **settings)
    fail_steps = np.full(count, NEVER)
    for row, step in dict(fail_at).items():
        fail_steps[row] = step
    slots = run.settings["capacity"]
    inputs = [cupy.asarray(np.asarray(column, np.int64)) for column in (lengths, fail_steps)]
    outputs = [cupy.zeros(count + 64, dtype) for dtype in (np.uint32, np.uint32, np.int64)]
    owners, faults = cupy.zeros(slots, np.int64), cupy.zeros(1, np.uint32)
    args = struct(*inputs, *outputs, owners, faults, run.settings["stop_flag"], slots, stop_row)
    figures = run.launch(args, np.uint32(KINDS[kind]))

    assert faults.get()[0] == 0, "a slot was shared, or not below the capacity"
    assert not outputs[0].get()[count:].any(), "a row past the end was started"
    starts, finishes, results = (output.get()[:count] for output in outputs)
    assert starts.max(initial=0) <= 1
    return SimpleNamespace(starts=starts, finishes=finishes, results=results, run=run, **figures._asdict())


def check_complete(done, lengths, first_index=0):
    lengths = np.asarray(lengths, np.int64)
    np.testing.assert_array_equal(done.finishes, 1)
    np.testing.assert_array_equal(done.results, first_index + np.arange(len(lengths)) + lengths)
    assert (done.steps, done.steps_max) == (lengths.sum(), lengths.max(initial=0))
    assert done.verdict == done.any_skipped == 0


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, "large"])
def test_each_item_runs_once(cupy, kind, form, count):
    lengths = uneven_lengths(large_odd(cupy) if count == "large" else count)
    check_complete(walk(cupy, kind, lengths, form, first_index=2**40), lengths, 2**40)


@pytest.mark.parametrize("capacity", [1, 5, 32, 33, 100])
def test_capacity_bounds_the_slots(cupy, kind, capacity):
    lengths = uneven_lengths(3 * capacity + 40, seed=capacity)
    check_complete(walk(cupy, kind, lengths, blocks=3, capacity=capacity), lengths)


@pytest.mark.parametrize("seed", range(6))
def test_any_tuning_gives_the_same_answers(cupy, kind, seed):
    random = np.random.default_rng([seed, KINDS[kind]])
    blocks, threads = int(random.integers(1, 5)), int(random.choice([32, 96, 128]))
    lengths = uneven_lengths(random.integers(100, 700), seed)
    done = walk(
        cupy,
        kind,
        lengths,
        random.choice(["flat", "nested", "staged"]),
        blocks=blocks,
        threads=threads,
        capacity=int(random.integers(20, blocks * threads + 1)),
        burst=random.choice([1, 2, 7, 64]),
        round_bursts=random.choice([1, 3, 16]),
        claim=random.choice([32, 45, 128]),
        max_idle_lanes=random.choice([0, 8, 31, 32]),
    )
    check_complete(done, lengths)


@pytest.mark.parametrize("screens", [0, 1])
@pytest.mark.parametrize("capacity", [None, 70])
def test_items_tried_on_the_side_finish_or_fail_once(cupy, kind, screens, capacity):
    lengths = uneven_lengths(large_odd(cupy))
    lengths[200:400] = np.arange(200) % 3 + 15  # on both sides of what counts as brief
    lengths[400:600] = 2
    settings = {"screens": screens, "capacity": capacity, "burst": 16, "claim": 64}
    check_complete(walk(cupy, kind, lengths, "repeatable", **settings), lengths)

    done = walk(cupy, kind, lengths, "repeatable", {450: 1, 451: 0}, max_steps=15, skip=True, **settings)
    expected = np.where(lengths > 15, STEP_LIMIT, 0)
    expected[[450, 451]] = FIRST_UNIT_FAILURE, FIRST_UNIT_FAILURE + 1
    np.testing.assert_array_equal(done.run.failures(), expected)
    np.testing.assert_array_equal(done.finishes, expected == 0)


def test_screening_keeps_lanes_for_the_long_items(cupy):
    lengths = np.where(np.arange(1024) % 8, 1, 512)
    plain, screened = (
        walk(
            cupy,
            "threads",
            lengths,
            "repeatable",
            blocks=1,
            threads=32,
            burst=256,
            max_idle_lanes=0,
            screens=screens,
        )
        for screens in (0, 1)
    )
    assert screened.warp_steps == 32 * 16 + 4 * 512 < plain.warp_steps / 2


def test_large_claims_give_way_to_small_ones_near_the_end(cupy, kind):
    lengths = uneven_lengths(1001)
    check_complete(walk(cupy, kind, lengths, blocks=1, claim=100), lengths)


@pytest.mark.parametrize("max_steps", [0, 1, 4, 7, 8, 41])
def test_max_steps_fails_exactly_the_longer_items(cupy, kind, form, max_steps):
    lengths = np.arange(45)
    done = walk(cupy, kind, lengths, form, blocks=1, max_steps=max_steps, skip=True)
    np.testing.assert_array_equal(done.run.failures(), np.where(lengths > max_steps, STEP_LIMIT, 0))
    np.testing.assert_array_equal(done.finishes, lengths <= max_steps)
    assert (done.steps, done.steps_max) == (np.minimum(lengths, max_steps).sum(), max_steps)


def test_skipped_failures_leave_the_other_rows_alone(cupy, kind, form):
    lengths = np.arange(200) % 23
    fail_at = {3: 0, 22: 22, 45: 23, 46: 1, 199: 9}
    nulls = np.isin(np.arange(200), [0, 64])
    done = walk(
        cupy, kind, lengths, form, fail_at, blocks=2, capacity=70, nulls=cupy.asarray(nulls), skip=True
    )
    expected = nulls * NULL_INPUT
    for row in fail_at:
        expected[row] = FIRST_UNIT_FAILURE + row % 5
    np.testing.assert_array_equal(done.run.failures(), expected)
    np.testing.assert_array_equal(done.starts, ~nulls)
    np.testing.assert_array_equal(done.finishes, expected == 0)
    assert (done.verdict, done.any_skipped) == (0, 1)


def test_the_lowest_failure_is_reported_though_it_comes_last(cupy, kind, form):
    lengths = np.full(20_000, 2)
    lengths[[20, 41]] = 300
    lengths[71:] = NEVER  # only a failure ends these
    done = walk(cupy, kind, lengths, form, {41: 200, 70: 1}, blocks=2)
    assert done.verdict == verdict(41, FIRST_UNIT_FAILURE + 1)
    assert done.finishes[:41].all()
    assert done.starts.sum() < 1_000


@pytest.mark.parametrize("length", [0, 2])
def test_a_verdict_is_seen_though_every_item_is_short(cupy, kind, form, length):
    done = walk(cupy, kind, np.full(10_000, length), form, {5: 0}, blocks=1, threads=32)
    assert done.verdict == verdict(5, FIRST_UNIT_FAILURE)
    assert done.starts.sum() < 5_000


def test_a_stop_ends_items_that_never_would(cupy, kind, form):
    lengths = np.full(20_000, NEVER)
    lengths[:50] = 3
    done = walk(cupy, kind, lengths, form, stop_row=60, blocks=2)
    assert done.verdict == STOPPED
    assert done.starts.sum() < 1_000


@pytest.mark.parametrize(
    ("kind", "warp_steps", "fetches"),
    [("inplace", 8 + 2, 2), ("warps", 8 + 2, 2), ("threads", 8, 3), ("multipass", 8, 3)],
)
def test_lane_figures_equal_those_worked_out_by_hand(cupy, kind, warp_steps, fetches):
    # One warp. Without refills it runs the long item, then the second 32. With them the others pass
    # through its 31 free lanes meanwhile, in fetches of 32, 31 and 1.
    done = walk(cupy, kind, [8] + [2] * 63, blocks=1, threads=32, burst=2, round_bursts=1)
    assert (done.steps, done.warp_steps, done.warp_fetches) == (134, warp_steps, fetches)


@pytest.mark.parametrize(("max_idle_lanes", "warp_steps"), [(7, 4), (8, 4 + 3)])
def test_threads_refill_only_past_the_idle_limit(cupy, max_idle_lanes, warp_steps):
    lengths = [1] * 8 + [4] * 24 + [3] * 8
    done = walk(cupy, "threads", lengths, blocks=1, threads=32, burst=1, max_idle_lanes=max_idle_lanes)
    assert done.warp_steps == warp_steps


@pytest.mark.parametrize("form", ["flat", "nested"])
def test_the_last_items_of_a_block_come_to_share_one_warp(cupy, form):
    lengths = np.tile([1000] + [1] * 31, 4)
    settings = {"blocks": 1, "threads": 128, "max_idle_lanes": 31, "burst": 8}
    apart = walk(cupy, "threads_uncompacted", lengths, form, **settings)
    together = walk(cupy, "threads", lengths, form, **settings)
    check_complete(together, lengths)
    assert apart.warp_steps == 4000
    assert together.warp_steps < 2000


def test_a_lane_is_idle_while_its_warp_runs_another_loop(cupy):
    # Rows 12 to 15 and 28 to 31 skip to the last loop, where they run all 30 steps while the others wait.
    done = walk(cupy, "inplace", [30] * 32, "staged", blocks=1, threads=32, burst=64, round_bursts=16)
    assert (done.steps, done.warp_steps) == (30 * 32, 10 + 20 + 30)


def test_regrouping_keeps_a_warp_in_one_loop(cupy):
    lengths = np.random.default_rng(0).integers(30, 150, 1500)
    settings = {"blocks": 1, "threads": 64, "burst": 4, "max_idle_lanes": 0}
    mixed = walk(cupy, "threads", lengths, "staged", **settings)
    regrouped = walk(cupy, "regroup", lengths, capacity=192, **settings)
    check_complete(regrouped, lengths)
    assert regrouped.warp_steps < 0.6 * mixed.warp_steps


def test_a_stock_lets_every_fetch_fill_the_warp(cupy):
    lengths = uneven_lengths(640)
    done = walk(cupy, "threads_stocked", lengths, blocks=1, threads=32, burst=2)
    check_complete(done, lengths)
    assert done.warp_fetches == 640 / 32
    assert done.warp_steps < 0.5 * walk(cupy, "warps", lengths, blocks=1, threads=32).warp_steps


def test_items_that_never_end_do_not_hide_a_failure_in_the_stock(cupy):
    lengths = np.full(2000, NEVER)
    lengths[:2] = 100, 1  # the second ends at once, so the first steps aside for 32 that never end
    done = walk(cupy, "threads_stocked", lengths, fail_at={0: 90}, blocks=1, threads=32)
    assert done.verdict == verdict(0, FIRST_UNIT_FAILURE)


def test_items_that_never_end_do_not_hide_a_failure_in_a_later_loop(cupy, kind):
    lengths = np.full(2000, NEVER)
    lengths[0], capacity = 30, 160 if kind == "regroup" else 32
    done = walk(cupy, kind, lengths, "staged", {0: 25}, blocks=1, threads=32, capacity=capacity)
    assert done.verdict == verdict(0, FIRST_UNIT_FAILURE)
