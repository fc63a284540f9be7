"""Chooses each launch's schedule by timing real slices of the stream. It does no I/O and reads no clock.

The cost model gives the start, and a `Search` the schedules to try after it. When the items change character,
both begin again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpuqueue.core.options import QueueOptions
from gpuqueue.core.stats import Stats
from gpuqueue.engine.native.launch import WARP_LANES
from gpuqueue.engine.tuning.cost_model import Character, CostModel, UnitCosts
from gpuqueue.engine.tuning.schedule import UNREFILLED_KINDS, Schedule
from gpuqueue.engine.tuning.search import Search

_LANES_PER_PROCESSOR = 2048
_PROBE_ITEMS_PER_LANE = 4
_LANES_PER_SCOUTED_ITEM = 16
_HOPELESS_SLOWDOWN = 2.0  # by a count of instructions, which is far from exact
_DOUBTFUL_RATIO = 0.8  # a trial seldom gains more than this over the model's start
_TRIAL_S = 0.008
_SETTLED_SLICE_S = 0.25  # how soon a change of character is noticed
# A slice ends with its longest items running alone. That tail must be a small part of it.
_TAILS_PER_TRIAL = 10
_TAILS_PER_SETTLED_SLICE = 100
# A kind that refills no lane is several times slower on unequal items, so its slices start small. They are
# smallest after a job of brief items, whose pace says least about the next job.
_FIRST_UNREFILLED_S = 0.001  # for each step of an item
_UNREFILLED_GROWTH = 8
_SIZE_TOLERANCE = 1.25  # slices that differ by more have tails too unlike to compare
# Another form of kernel must first be compiled, which should not hold up a unit's first result.
_JOBS_BEFORE_RIVALS = 3
_KERNEL_S_BEFORE_RIVALS = 1.0
_RIVALS_SHARE = 0.03  # of a stream's time, that may be lost to trying the other kinds again and again


@dataclass(frozen=True)
class Slice:
    """The next items to launch, and how."""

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
    """Plans the slices of one unit with one set of options on one GPU. `known` is from an earlier search."""

    def __init__(
        self, options: QueueOptions, processors: int, unit: UnitCosts, known: Choice | None = None
    ) -> None:
        self._options = options
        self._processors = processors
        self._model = CostModel(unit, options.kind, processors)
        self._lanes = min(processors * _LANES_PER_PROCESSOR, options.capacity or 2**31)
        self.choice = known
        self._schedule = known.schedule if known else None  # the best so far
        self._search: Search | None = None
        self._reference: tuple[int, float] | None = None  # a slice's items under `_schedule`, and its cost
        self._suggested = False  # `_schedule` is the model's, and has not run yet
        self._corrected = False  # it replaces another suggestion for the same items
        self._scouted = False  # this search knows how busy lanes are without refills
        self._busy = 1.0  # the share of busy lanes in the last slice under `_schedule`
        self._doubted: Schedule | None = None  # the last candidate that had to win twice
        self._jobs = 0
        self._kernel_s = 0.0
        self._rivals_debt_s = 0.0  # what this job has lost in trials of other kinds, beyond their share

    @property
    def is_settled(self) -> bool:
        return self.choice is not None and self._candidate is None and not self._suggested

    def wants_trial(self, items: int) -> bool:
        return items >= self._lanes and not self.is_settled

    def plan(self, items: int, items_done: int, may_try: bool = True) -> Slice:
        """The next slice of the `items` that remain. A trial must have the GPU to itself."""
        if not items_done:
            self._jobs, self._rivals_debt_s = self._jobs + 1, 0.0
        if self._schedule is None:
            probe = self._lanes * _PROBE_ITEMS_PER_LANE
            size = probe if items >= 8 * probe else items
            return Slice(self._obeying(self._model.guess(size)), size)
        if self.is_settled or not may_try:
            return Slice(
                self._schedule, self._cut(items, items_done, _SETTLED_SLICE_S, _TAILS_PER_SETTLED_SLICE)
            )
        if scout := self._scout:
            return Slice(scout, min(items, self._scout_items))
        candidate = self._candidate
        if candidate and candidate.form != self._schedule.form and not self._may_compile:
            return Slice(self._schedule, self._cut(items, items_done, _SETTLED_SLICE_S, _TAILS_PER_TRIAL))
        if candidate and self._reference and self._reference[0] <= items * _SIZE_TOLERANCE:
            size = self._reference[0]
            return Slice(candidate, items if items <= size * _SIZE_TOLERANCE else size)
        return Slice(self._schedule, self._cut(items, items_done, _TRIAL_S, _TAILS_PER_TRIAL))

    def observe(self, schedule: Schedule, stats: Stats, kernel_s: float, ran_alone: bool) -> None:
        if stats.items <= self._scout_items and schedule == self._scout:
            self._observe_scout(stats)
        if stats.items < self._lanes or kernel_s <= 0:
            return  # too few items to fill the GPU, so the time says nothing of the schedule
        self._kernel_s += kernel_s
        self._rivals_debt_s -= _RIVALS_SHARE * kernel_s
        # Per step, so that a slice of slightly longer items does not seem slower.
        cost = kernel_s / (stats.steps + stats.items)
        if self._schedule in (None, schedule):
            self._observe_best(schedule, stats, kernel_s, cost if ran_alone else None)
        elif self._reference and schedule == self._candidate:
            if ran_alone:
                self._observe_trial(schedule, stats, kernel_s, cost)
            else:
                self._reference = None  # no more trials until a slice has had the GPU to itself

    @property
    def _candidate(self) -> Schedule | None:
        return self._search.candidate if self._search else None

    @property
    def _scout_items(self) -> int:
        return self._lanes // _LANES_PER_SCOUTED_ITEM + 1

    @property
    def _scout(self) -> Schedule | None:
        """A kind with no refills may be many times slower, so a few items first show how its lanes idle."""
        best, candidate = self._schedule, self._candidate
        if self._scouted or not best or not candidate or best.kind in UNREFILLED_KINDS:
            return None
        if candidate.kind not in UNREFILLED_KINDS:
            return None
        if best.kind == "threads" and self._options.min_utilization is None:
            # Lone warps that wait for all their lanes act the same, and need no other kernel.
            return replace(
                best,
                block_threads=WARP_LANES,
                claim=WARP_LANES,
                min_utilization=0,
                screens=False,
            )
        return candidate if self._may_compile else None

    @property
    def _may_compile(self) -> bool:
        return self._jobs > _JOBS_BEFORE_RIVALS or self._kernel_s > _KERNEL_S_BEFORE_RIVALS

    def _observe_scout(self, stats: Stats) -> None:
        assert self._search and self._schedule
        self._scouted = True
        slowdown = self._busy * self._model.stepping_share(self._schedule) / (stats.lane_utilization or 1)
        if slowdown > _HOPELESS_SLOWDOWN:
            self._search.report(slowdown)

    def _observe_best(self, schedule: Schedule, stats: Stats, kernel_s: float, cost: float | None) -> None:
        choice = self._describe(schedule, stats, kernel_s)
        was_corrected, self._corrected = self._corrected, False
        if self.choice is None:
            changed = True
        elif self._suggested:
            # The last slice ran under another schedule, so only the model can tell if evenness has changed.
            changed = not choice.character.is_as_long_as(self.choice.character)
            # It may change its mind once. If two kinds each speak for the other, the search must decide.
            if not changed and not was_corrected:
                self._corrected = changed = (
                    self._model.suggest(schedule, stats, kernel_s)[0].kind != schedule.kind
                )
        else:
            changed = not choice.character.resembles(self.choice.character)
            if not changed:
                choice = replace(choice, character=self.choice.character)  # or a slow drift would never show
        self._suggested = False
        if changed:
            self._restart(choice, stats, kernel_s)
        if self._suggested:
            return
        self.choice, self._busy = choice, stats.lane_utilization or 1
        if cost is not None:
            is_trial_sized = (
                stats.items <= 2 * self._slice_items(_TRIAL_S, _TAILS_PER_TRIAL) * _SIZE_TOLERANCE
            )
            self._reference = (stats.items, cost) if is_trial_sized else None

    def _restart(self, choice: Choice, stats: Stats, kernel_s: float) -> None:
        is_first = self.choice is None  # a first slice may be too short for trials to be held against
        self.choice, self._reference, self._scouted = choice, None, False
        start, *rivals = self._model.suggest(choice.schedule, stats, kernel_s)
        self._schedule = self._obeying(start)
        self._suggested = is_first or self._schedule != choice.schedule
        rivals = rivals if self._rivals_debt_s <= 0 else []
        self._search = Search(self._schedule, rivals, self._obeying, self._model.unit.uneven_inner_loops)

    def _observe_trial(self, schedule: Schedule, stats: Stats, kernel_s: float, cost: float) -> None:
        assert self._reference and self.choice and self._search
        choice = self._describe(schedule, stats, kernel_s)
        if not choice.character.is_as_long_as(self.choice.character):
            self._restart(choice, stats, kernel_s)
            return
        items, best_cost = self._reference
        if cost < best_cost * _DOUBTFUL_RATIO and schedule != self._doubted:
            # Another process may have held the GPU during the reference, so both run again.
            self._doubted, self._reference = schedule, None
            return
        if schedule.kind != self.choice.schedule.kind:
            self._rivals_debt_s += kernel_s * (1 - best_cost / cost)
        self._search.report(cost / best_cost)
        if self._search.best == schedule:
            self._schedule, self.choice, self._reference = schedule, choice, (items, cost)
            self._busy = stats.lane_utilization or 1

    def _describe(self, schedule: Schedule, stats: Stats, kernel_s: float) -> Choice:
        # A warp's step takes this long while the GPU is full.
        warps = min(self._lanes // WARP_LANES + 1, self._processors * schedule.resident_warps)
        step_s = kernel_s * warps / max(stats.lane_steps / WARP_LANES, 1)
        tail_s = min(stats.steps_max * step_s, kernel_s)
        return Choice(schedule, Character.of(schedule, stats), stats.items / kernel_s, tail_s)

    def _obeying(self, schedule: Schedule) -> Schedule:
        share = self._options.min_utilization
        if share is not None or self._options.capacity:
            # A stock refills every idle lane, and holds further items.
            schedule = replace(schedule, stocks=False)
        return self._model.unit.allowing(
            schedule if share is None else replace(schedule, min_utilization=share)
        )

    def _slice_items(self, duration_s: float, tails: int) -> int:
        assert self.choice
        return max(int(self.choice.items_per_s * max(duration_s, tails * self.choice.tail_s)), self._lanes)

    def _cut(self, items: int, items_done: int, duration_s: float, tails: int) -> int:
        assert self._schedule and self.choice
        size = self._slice_items(duration_s, tails)
        if self._schedule.kind in UNREFILLED_KINDS and self._options.kind == "auto":
            first_s = min(_FIRST_UNREFILLED_S * max(self.choice.character.steps_mean, 1), _TRIAL_S)
            first_size = self._slice_items(first_s, _TAILS_PER_TRIAL)
            size = min(size, max(first_size, _UNREFILLED_GROWTH * items_done))
        return items if items < 2 * size else size
