"""Guesses good schedules: from a unit's code at first, and then from the figures of one launch."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from gpuqueue.core.stats import Stats
from gpuqueue.engine.native.launch import WARP_LANES
from gpuqueue.engine.tuning.schedule import (
    REGROUPING_KIND,
    UNREFILLED_KINDS,
    Schedule,
    first_schedule,
    shared_locals_lanes,
)
from gpuqueue.units.program import Program

LONGEST_BURST = 512
LARGEST_CLAIM = 1024
FEW_REGISTERS = {"inplace": 32, REGROUPING_KIND: 64}  # with these, all of the warps are resident, or half

# Measured on an H200. They need only be right within a factor of two or three.
_REFILL_S = 6e-8  # what a vote and a refill take of a warp scheduler
_REFILL_INSTRUCTIONS = 100
_REFILLS_PER_REGROUPING = 3
_LOCALS_BYTES_PER_REFILL = 128  # a new item zeroes them
_CLAIM_S = 2e-8  # the time between two claims at which their atomics stop mattering
_SCHEDULERS_PER_PROCESSOR = 4

# What is taken of a unit that has not run yet.
_USUAL_ITEM_INSTRUCTIONS = 6000
_FEWEST_USUAL_STEPS = 40
_LOOP_INSTRUCTIONS = 4  # what the queue's own loop adds to a step
_USUAL_STEP_INSTRUCTIONS = 40
_CLAIMS_PER_PROCESSOR = 2048

# Items this short, whose steps cost no more than this many refills, leave a queue nothing to win.
_BRIEF_STEPS = 4
_BRIEF_REFILLS = 4
# Screening ends the items of under 16 steps, and repeats 16 steps of each other item.
_SCREENED_BINS = 5
_LEAST_BURST_TO_SCREEN = 64
_TOGETHER = 0.8  # lanes that are this busy, and fetch this much together, need no queue
_STILL_TOGETHER = 0.7  # lower, so that items near the line do not change kind at every slice
_MOST_REGROUPED_LOCALS_BYTES = 64
_LONGEST_FIRST_NESTED_BURST = 16  # lanes that have left an inner loop wait while the others use up the burst
# Steps of up to this cost seldom miss the registers that a kind's limit takes from them.
_LIGHT_STEP_INSTRUCTIONS = {"inplace": 32, REGROUPING_KIND: 200}
_MOST_INSTRUCTIONS_IN_FEW_REGISTERS = 60  # under `threads`; a dearer step would spill
_STOCKED_STEP_INSTRUCTIONS = 100  # beside dearer steps a refill hardly counts
_UNMOVING_KINDS = ("threads", *UNREFILLED_KINDS)  # these can run with every item staying in its lane


@dataclass(frozen=True)
class UnitCosts:
    """What is known of a unit before it runs."""

    step_cost: int | None = None  # about the instructions in one step
    refilling_kinds: tuple[str, ...] = ("threads",)  # the ways to run it under `threads`, the likeliest first
    locals_bytes: int = 0
    may_stock: bool = False
    may_share_locals: bool = False
    draws: bool = False
    uneven_inner_loops: bool = False
    shares_loops: bool = False

    @classmethod
    def of(cls, program: Program) -> UnitCosts:
        kinds: tuple[str, ...] = ("threads",)
        if program.several_loops and not program.yields:
            # Regrouping copies an item's Locals at every move, and scatters a warp's slots in a pool.
            moves_cheaply = not program.pools and program.locals_bytes <= _MOST_REGROUPED_LOCALS_BYTES
            kinds = (REGROUPING_KIND, "threads") if moves_cheaply else ("threads", REGROUPING_KIND)
        is_simple = not (program.pools or program.yields)
        return cls(
            program.step_cost,
            kinds,
            program.locals_bytes,
            may_stock=is_simple and not program.locals_bytes and not program.reads_slot,
            draws=program.draws,
            uneven_inner_loops=program.uneven_inner_loops,
            shares_loops=program.shares_loops,
            may_share_locals=is_simple and shared_locals_lanes(program.locals_bytes) > 0,
        )

    def allowing(self, schedule: Schedule) -> Schedule:
        """`schedule` without what the unit or its kind cannot have."""
        is_heavy = self.shares_loops or (self.step_cost or 0) > _MOST_INSTRUCTIONS_IN_FEW_REGISTERS
        if schedule.kind == "threads" and schedule.most_registers and (is_heavy or schedule.shares_locals):
            schedule = replace(schedule, most_registers=None, block_threads=Schedule.block_threads)
        return replace(
            schedule,
            stocks=schedule.stocks and self.may_stock and schedule.kind == "threads" and not schedule.screens,
            shares_locals=schedule.shares_locals
            and self.may_share_locals
            and schedule.kind in _UNMOVING_KINDS,
        )

    def start(self, kind: str, item_steps: float, refill_steps: float) -> Schedule:
        """The likeliest schedule of a kind. `refill_steps` is what a refill costs a unit with no Locals."""
        refills: float = _REFILLS_PER_REGROUPING if kind == REGROUPING_KIND else 1
        refills += self.locals_bytes / _LOCALS_BYTES_PER_REFILL
        burst = _best_burst(item_steps, refill_steps * refills)
        if self.uneven_inner_loops and not self.locals_bytes:
            burst = min(burst, _LONGEST_FIRST_NESTED_BURST)
        schedule = first_schedule(kind, burst)
        is_light = self.step_cost is not None and self.step_cost <= _LIGHT_STEP_INSTRUCTIONS.get(kind, -1)
        most_registers = FEW_REGISTERS[kind] if is_light and not self.locals_bytes else None
        # A stock moves each item's state twice, which cost more than it gained where that held a generator's.
        stocks = not self.draws and (self.step_cost or 0) <= _STOCKED_STEP_INSTRUCTIONS
        return self.allowing(
            replace(schedule, stocks=stocks, shares_locals=True, most_registers=most_registers)
        )


@dataclass(frozen=True)
class Character:
    """What a launch showed of its items."""

    steps_mean: float
    evenness: float  # how alike neighbouring items are, from 0 to 1; comparable only under one schedule

    @classmethod
    def of(cls, schedule: Schedule, stats: Stats) -> Character:
        if schedule.stocks or schedule.screens or schedule.kind == REGROUPING_KIND:
            # These fetch for whole warps and keep them busy whatever the items, so only the steps can tell.
            return cls(stats.steps_mean, stats.steps_mean / max(stats.steps_max, 1))
        # Busy lanes show even items only if no refill kept them busy.
        return cls(stats.steps_mean, min(stats.fetch_utilization or 0.0, stats.lane_utilization or 0.0))

    def is_as_long_as(self, other: Character) -> bool:
        return 1 / 1.5 < (self.steps_mean + 1) / (other.steps_mean + 1) < 1.5

    def resembles(self, other: Character) -> bool:
        return self.is_as_long_as(other) and abs(self.evenness - other.evenness) < 0.25


@dataclass(frozen=True)
class CostModel:
    """Gives the schedules that a search starts from."""

    unit: UnitCosts
    kind: str  # the user's choice, which may be auto
    processors: int

    def guess(self, items: int) -> Schedule:
        """The schedule for a unit's first `items`."""
        kind = "inplace" if self.kind == "auto" and self.unit.step_cost == 0 else self._kinds[0]
        step_cost = (self.unit.step_cost or _USUAL_STEP_INSTRUCTIONS) + _LOOP_INSTRUCTIONS
        item_steps = max(_USUAL_ITEM_INSTRUCTIONS / step_cost, _FEWEST_USUAL_STEPS)
        start = self.unit.start(kind, item_steps, _REFILL_INSTRUCTIONS / step_cost)
        claim = _power_of_two(items / (self.processors * _CLAIMS_PER_PROCESSOR), WARP_LANES, LARGEST_CLAIM)
        return replace(start, claim=claim)

    def suggest(self, ran_under: Schedule, stats: Stats, kernel_s: float) -> list[Schedule]:
        """A schedule for each kind worth a trial, the likeliest first. `stats` are of a full GPU."""
        scheduler_s = kernel_s * self.processors * _SCHEDULERS_PER_PROCESSOR
        step_s = scheduler_s / max(stats.lane_steps / WARP_LANES, 1)
        # Under a queue the time of brief items is mostly the queue's own, so the code's cost is asked too.
        step_refills = min(step_s / _REFILL_S, (self.unit.step_cost or math.inf) / _REFILL_INSTRUCTIONS)
        are_brief = stats.steps_mean < _BRIEF_STEPS and stats.steps_mean * step_refills < _BRIEF_REFILLS
        line = _STILL_TOGETHER if ran_under.kind in UNREFILLED_KINDS else _TOGETHER
        kinds = list(self._kinds)
        if self.kind == "auto" and (are_brief or Character.of(ran_under, stats).evenness > line):
            kinds.insert(0, kinds.pop(kinds.index("inplace" if are_brief else "warps")))
        burst = _best_burst(stats.steps_mean, _REFILL_S / step_s)
        screened_share = sum(stats.steps_histogram[:_SCREENED_BINS]) / stats.items
        screens = screened_share > 0.5 and burst >= _LEAST_BURST_TO_SCREEN
        claim = _power_of_two(stats.items / kernel_s * _CLAIM_S, WARP_LANES, LARGEST_CLAIM)
        starts = (self.unit.start(kind, stats.steps_mean, _REFILL_S / step_s) for kind in kinds)
        return [replace(start, claim=claim, screens=screens and start.kind == "threads") for start in starts]

    def stepping_share(self, schedule: Schedule) -> float:
        """The share of a refilled warp's instructions that are steps."""
        instructions = schedule.burst * (
            (self.unit.step_cost or _USUAL_STEP_INSTRUCTIONS) + _LOOP_INSTRUCTIONS
        )
        return instructions / (instructions + _REFILL_INSTRUCTIONS)

    @property
    def _kinds(self) -> tuple[str, ...]:
        if self.kind == "auto":
            return (*self.unit.refilling_kinds, "warps", "inplace")
        return self.unit.refilling_kinds if self.kind == "threads" else (self.kind,)


def _best_burst(item_steps: float, refill_steps: float) -> int:
    """The burst that wastes least: an item's lane idles for half of one, and each pays for a refill.

    The optimum is flat, and a power of two stays in the unrolled loop.
    """
    return _power_of_two(math.sqrt(2 * item_steps * refill_steps), 1, LONGEST_BURST)


def _power_of_two(value: float, lowest: int, highest: int) -> int:
    return int(2 ** round(math.log2(min(max(value, lowest), highest))))
