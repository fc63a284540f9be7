from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuqueue
from gpuqueue.core.stats import Stats, merge_stats
from gpuqueue.core.step_bins import step_bins


def count_down(steps: int) -> int:
    while steps > 0:
        steps -= 1
    return steps


def test_each_bin_has_the_steps_of_its_items(device):
    queue = gpuqueue.WorkQueue(device=device)

    @settings(max_examples=15)
    @given(st.lists(st.integers(0, 20_000), min_size=1, max_size=8))
    def check(steps):
        expected = Counter()
        for count in steps:
            expected[count.bit_length()] += count
        bins = step_bins(queue.consume(count_down, {"steps": steps}).stats)
        assert {one.bits: one.steps for one in bins} == pytest.approx(dict(expected), rel=2**-12)

    check()


def test_stats_of_an_old_checkpoint_get_an_estimate_that_merges_with_measured_ones():
    figures = {
        "items": 100,
        "steps": sum(range(2000, 2100)),
        "steps_max": 2099,
        "steps_histogram": (0,) * 11 + (48, 52),
    }
    work = [sum(range(2000, 2048)), sum(range(2048, 2100))]
    merged = merge_stats([Stats(**figures), Stats(**figures, work_histogram=(0,) * 11 + tuple(work))])
    assert [one.steps / 2 for one in step_bins(merged)] == pytest.approx(work, rel=0.01)


def test_the_longest_item_shows_though_the_sample_missed_it():
    stats = Stats(
        items=1000, steps=10**6 + 999, steps_max=10**6, steps_histogram=(0, 1000), work_histogram=(0, 1000)
    )
    assert [(one.items, one.steps) for one in step_bins(stats)] == [(1000, 1000), (1, 10**6)]
