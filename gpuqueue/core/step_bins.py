"""The bins of a histogram of steps. Bin b holds the items whose step count has b bits."""

from __future__ import annotations

from typing import NamedTuple

from gpuqueue.core.measurements import Measurements


class StepBin(NamedTuple):
    """The items that took `fewest` to `most` steps each, and the steps that they took in all."""

    bits: int
    fewest: int
    most: int
    items: int
    steps: int


def fewest_steps(bits: int) -> int:
    return (1 << bits) >> 1


def step_bins(stats: Measurements) -> list[StepBin]:
    """The bins that hold an item."""
    bins = {
        bits: StepBin(bits, *_bounds(bits), items, steps)
        for bits, (items, steps) in enumerate(zip(stats.steps_histogram, work_by_bin(stats), strict=True))
        if items
    }
    # The sample may miss the longest item, which can be most of the work. With spawns, it may be a child.
    top = stats.steps_max.bit_length()
    if bins and not stats.spawned:
        bins.setdefault(top, StepBin(top, *_bounds(top), 1, stats.steps_max))
    return list(bins.values())


def work_by_bin(stats: Measurements) -> tuple[int, ...]:
    """`stats.work_histogram`, or an estimate of it for stats that lack it, as an old checkpoint's do.

    The estimate puts each bin's mean equally far along its span, so that the bins add up to `stats.steps`.
    """
    if len(stats.work_histogram) == len(stats.steps_histogram):
        return stats.work_histogram
    spans = [(items, *_bounds(bits)) for bits, items in enumerate(stats.steps_histogram)]
    least = [items * low for items, low, _ in spans]
    room = [items * max(min(high, stats.steps_max) - low, 0) for items, low, high in spans]
    along = 0.5 if stats.spawned else min(max((stats.steps - sum(least)) / max(sum(room), 1), 0), 1)
    return tuple(steps + round(along * more) for steps, more in zip(least, room, strict=True))


def _bounds(bits: int) -> tuple[int, int]:
    return fewest_steps(bits), (1 << bits) - 1
