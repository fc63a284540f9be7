"""Guesses a good schedule from the figures of one launch. The tuner then improves on it by trial."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from gpuqueue.core.stats import Stats
from gpuqueue.engine.native.launch import WARP_LANES
from gpuqueue.engine.tuning.schedule import Schedule, first_schedule

LONGEST_BURST = 512
LARGEST_CLAIM = 1024

# Measured on an H200. They need only be right within a factor of two or three.
_REFILL_S = 6e-8  # what a vote and a refill take of a warp scheduler
_CLAIM_S = 2e-8  # the time between two claims at which their atomics stop mattering
_SCHEDULERS_PER_PROCESSOR = 4

# Items this short, whose steps cost no more than this many refills, leave a queue nothing to win.
_BRIEF_STEPS = 4
_BRIEF_REFILLS = 4
# Screening ends the items of under 16 steps, and repeats 16 steps of each other item.
_SCREENED_BINS = 5
_LEAST_BURST_TO_SCREEN = 64
_TOGETHER = 0.8  # lanes that are this busy, and fetch this much together, need no queue
_STILL_TOGETHER = 0.7  # lower, so that items near the line do not change kind at every slice


@dataclass(frozen=True)
class Character:
    """What a launch showed of its items."""

    steps_mean: float
    evenness: float  # how alike neighbouring items are, from 0 to 1; comparable only under one kind of queue

    @classmethod
    def of(cls, stats: Stats) -> Character:
        # Busy lanes show even items only if refilling is not what kept them busy.
        return cls(stats.steps_mean, min(stats.fetch_utilization or 0.0, stats.lane_utilization or 0.0))

    def resembles(self, other: Character) -> bool:
        ratio = (self.steps_mean + 1) / (other.steps_mean + 1)
        return 1 / 1.5 < ratio < 1.5 and abs(self.evenness - other.evenness) < 0.25


def _power_of_two(value: float, lowest: int, highest: int) -> int:
    return int(2 ** round(math.log2(min(max(value, lowest), highest))))


def suggest(stats: Stats, kernel_s: float, processors: int, kind: str) -> Schedule:
    """`stats` are of a launch that filled the GPU. `kind` is the user's choice, which may be auto."""
    scheduler_s = kernel_s * processors * _SCHEDULERS_PER_PROCESSOR
    step_s = scheduler_s / max(stats.lane_steps / WARP_LANES, 1)
    if kind == "auto":
        are_brief = stats.steps_mean < _BRIEF_STEPS and stats.steps_mean * step_s < _BRIEF_REFILLS * _REFILL_S
        are_even = Character.of(stats).evenness > (_STILL_TOGETHER if stats.kind == "inplace" else _TOGETHER)
        kind = "inplace" if are_brief or are_even else "threads"
    # An item's lane idles for half a burst, and each burst pays for a refill. This burst makes the sum least.
    # The optimum is flat, and a power of two stays in the unrolled loop.
    burst = _power_of_two(math.sqrt(2 * stats.steps_mean * _REFILL_S / step_s), 1, LONGEST_BURST)
    screened_share = sum(stats.steps_histogram[:_SCREENED_BINS]) / stats.items
    screens = kind == "threads" and screened_share > 0.5 and burst >= _LEAST_BURST_TO_SCREEN
    claim = _power_of_two(stats.items / kernel_s * _CLAIM_S, WARP_LANES, LARGEST_CLAIM)
    # With such a burst, refilling every idle lane costs less than leaving it.
    return replace(first_schedule(kind, burst), claim=claim, min_utilization=1.0, screens=screens)
