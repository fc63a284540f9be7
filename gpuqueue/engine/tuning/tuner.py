"""Chooses each launch's schedule by timing real slices of the stream. It does no I/O and reads no clock.

A cost model gives the start. Each setting is then moved one notch at a time, for as long as that pays, so no
trial is far from the best schedule known. When the items change character, the search begins again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gpuqueue.core.options import QueueOptions
from gpuqueue.core.stats import Stats
from gpuqueue.engine.native.launch import WARP_LANES
from gpuqueue.engine.tuning.cost_model import LARGEST_CLAIM, LONGEST_BURST, Character, suggest
from gpuqueue.engine.tuning.schedule import Schedule, first_schedule

Move = Callable[[Schedule], Schedule]

_FIRST_BURST = 32
_LANES_PER_PROCESSOR = 2048
_PROBE_ITEMS_PER_LANE = 4
_TRIAL_S = 0.008
_SETTLED_SLICE_S = 0.25  # how soon a change of character is noticed
# A slice ends with its longest items running alone. That tail must be a small part of it.
_TAILS_PER_TRIAL = 10
_TAILS_PER_SETTLED_SLICE = 100
# `inplace` is several times slower on unequal items, so a stream gets it in slices that start small.
_FIRST_INPLACE_SLICE_S = 0.001
_INPLACE_GROWTH = 8
_LEAST_GAIN = 0.01
_SIZE_TOLERANCE = 1.25  # slices that differ by more have tails too unlike to compare


def _double_or_halve(setting: str, lowest: int, highest: int) -> tuple[Move, Move]:
    def scale(factor: float, schedule: Schedule) -> Schedule:
        change: dict[str, Any] = {
            setting: min(max(int(getattr(schedule, setting) * factor), lowest), highest)
        }
        return replace(schedule, **change)

    return partial(scale, 2), partial(scale, 0.5)


# Each group holds opposite moves: once one has paid, the other is not tried.
_BURST = _double_or_halve("burst", 1, LONGEST_BURST)
_CLAIM = _double_or_halve("claim", WARP_LANES, LARGEST_CLAIM)
_BLOCK = _double_or_halve("block_threads", 64, 1024)
_RESIDENT = _double_or_halve("resident_warps", 8, 64)
_REFILL = (partial(replace, min_utilization=0.75),)
_SCREEN = (partial(replace, screens=False),)
_MOVES: dict[str, tuple[tuple[Move, ...], ...]] = {
    "inplace": (_BLOCK,),
    "warps": (_CLAIM, _RESIDENT),
    "threads": (_BURST, _SCREEN, _BLOCK, _RESIDENT, _CLAIM, _REFILL),
    "multipass": (_BURST, _BLOCK),
}


@dataclass(frozen=True)
class Slice:
    schedule: Schedule
    items: int


@dataclass(frozen=True)
class Choice:
    """A schedule, with the items that it suits and its pace on them."""

    schedule: Schedule
    character: Character
    items_per_s: float
    tail_s: float


class Tuner:
    """For one unit with one set of options on one GPU. `known` is the outcome of an earlier search."""

    def __init__(self, options: QueueOptions, processors: int, known: Choice | None = None) -> None:
        self._options = options
        self._processors = processors
        self._lanes = min(processors * _LANES_PER_PROCESSOR, options.capacity or 2**31)
        self.choice = known
        kind = "threads" if options.kind == "auto" else options.kind
        self._schedule = known.schedule if known else self._obeying(first_schedule(kind, _FIRST_BURST))
        self._moves: list[list[Move]] = []
        self._reference: tuple[int, float] | None = None  # a slice's items under `_schedule`, and its cost
        self._suggested = False  # `_schedule` is the model's, and has not run yet

    @property
    def is_settled(self) -> bool:
        return self.choice is not None and not self._moves and not self._suggested

    def wants_trial(self, items: int) -> bool:
        return items >= self._lanes and not self.is_settled

    def plan(self, items: int, items_done: int, may_try: bool = True) -> Slice:
        """The next slice of the `items` that remain. A trial must have the GPU to itself."""
        if self.choice is None:
            probe = self._lanes * _PROBE_ITEMS_PER_LANE
            return Slice(self._schedule, probe if items >= 8 * probe else items)
        if self.is_settled or not may_try:
            return Slice(
                self._schedule, self._cut(items, items_done, _SETTLED_SLICE_S, _TAILS_PER_SETTLED_SLICE)
            )
        if self._reference and items * _SIZE_TOLERANCE >= self._reference[0]:
            size = self._reference[0]
            return Slice(self._candidate(), items if items <= size * _SIZE_TOLERANCE else size)
        return Slice(self._schedule, self._cut(items, items_done, _TRIAL_S, _TAILS_PER_TRIAL))

    def observe(self, schedule: Schedule, stats: Stats, kernel_s: float, ran_alone: bool) -> None:
        if stats.items < self._lanes or kernel_s <= 0:
            return  # too few items to fill the GPU, so the time says nothing of the schedule
        # Per step, so that a slice of slightly longer items does not seem slower.
        cost = kernel_s / (stats.steps + stats.items)
        if schedule == self._schedule:
            self._observe_best(stats, kernel_s, cost if ran_alone else None)
        elif self._reference and self._moves and schedule == self._candidate():
            if ran_alone:
                self._observe_trial(schedule, stats, kernel_s, cost)
            else:
                self._reference = None  # no more trials until a slice has had the GPU to itself

    def _observe_best(self, stats: Stats, kernel_s: float, cost: float | None) -> None:
        choice = self._describe(self._schedule, stats, kernel_s)
        if self._suggested:
            # The last slice ran under another schedule, so only the model can tell if the items changed.
            changed = (
                suggest(stats, kernel_s, self._processors, self._options.kind).kind != self._schedule.kind
            )
        elif self.choice and choice.character.resembles(self.choice.character):
            changed = False
            choice = replace(choice, character=self.choice.character)  # or a slow drift would never show
        else:
            changed = True
        self._suggested = False
        if changed:
            self._restart(choice, stats, kernel_s)
        if self._suggested:
            return
        self.choice = choice
        if cost is not None:
            self._reference = stats.items, cost

    def _restart(self, choice: Choice, stats: Stats, kernel_s: float) -> None:
        self.choice, self._reference = choice, None
        self._schedule = self._obeying(suggest(stats, kernel_s, self._processors, self._options.kind))
        self._suggested = self._schedule != choice.schedule
        self._moves = [list(group) for group in _MOVES[self._schedule.kind]]
        self._skip_void_moves()

    def _observe_trial(self, schedule: Schedule, stats: Stats, kernel_s: float, cost: float) -> None:
        assert self._reference and self.choice
        choice = self._describe(schedule, stats, kernel_s)
        if not replace(choice.character, evenness=self.choice.character.evenness).resembles(
            self.choice.character
        ):
            self._restart(choice, stats, kernel_s)
        elif cost < self._reference[1] * (1 - _LEAST_GAIN):
            self._schedule, self.choice, self._reference = schedule, choice, (self._reference[0], cost)
            del self._moves[0][1:]
        else:
            del self._moves[0][0]
        self._skip_void_moves()

    def _describe(self, schedule: Schedule, stats: Stats, kernel_s: float) -> Choice:
        # A warp's step takes this long while the GPU is full.
        warps = min(self._lanes // WARP_LANES + 1, self._processors * schedule.resident_warps)
        step_s = kernel_s * warps / max(stats.lane_steps / WARP_LANES, 1)
        tail_s = min(stats.steps_max * step_s, kernel_s)
        return Choice(schedule, Character.of(stats), stats.items / kernel_s, tail_s)

    def _candidate(self) -> Schedule:
        return self._obeying(self._moves[0][0](self._schedule))

    def _skip_void_moves(self) -> None:
        while self._moves and not (self._moves[0] and self._candidate() != self._schedule):
            if len(self._moves[0]) > 1:
                del self._moves[0][0]
            else:
                del self._moves[0]

    def _obeying(self, schedule: Schedule) -> Schedule:
        share = self._options.min_utilization
        return schedule if share is None else replace(schedule, min_utilization=share)

    def _cut(self, items: int, items_done: int, duration_s: float, tails: int) -> int:
        assert self.choice
        size = self.choice.items_per_s * max(duration_s, tails * self.choice.tail_s)
        if self._schedule.kind == "inplace" and self._options.kind == "auto":
            size = min(
                size, max(self.choice.items_per_s * _FIRST_INPLACE_SLICE_S, _INPLACE_GROWTH * items_done)
            )
        size = max(int(size), self._lanes)
        return items if items < 2 * size else size
