"""The order in which schedules are tried. It knows only how their times compare."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpuqueue.engine.native.launch import WARP_LANES
from gpuqueue.engine.tuning.cost_model import FEW_REGISTERS, LARGEST_CLAIM, LONGEST_BURST
from gpuqueue.engine.tuning.schedule import REGROUPING_KIND, UNREFILLED_KINDS, Schedule

Move = Callable[[Schedule], Schedule]
Moves = tuple[Move, ...]  # opposite ones: once one has paid, the other is not tried

MOST_TRIALS = 13
_LEAST_GAIN = 0.01
_WORTH_TUNING = 1.15  # a kind whose first trial is slower than the best by more is given up
_HOPELESS_WARPS = 1.3  # lanes idle as much under `inplace`, which is then not worth compiling


def _double_or_halve(setting: str, lowest: int, highest: int) -> Moves:
    def scale(factor: float, schedule: Schedule) -> Schedule:
        change: dict[str, Any] = {
            setting: min(max(int(getattr(schedule, setting) * factor), lowest), highest)
        }
        return replace(schedule, **change)

    return partial(scale, 2), partial(scale, 0.5)


_BURST = _double_or_halve("burst", 1, LONGEST_BURST)
_CLAIM = _double_or_halve("claim", WARP_LANES, LARGEST_CLAIM)
_BLOCK = _double_or_halve("block_threads", 64, 1024)
_RESIDENT = _double_or_halve("resident_warps", 8, 64)
_REFILL = (partial(replace, min_utilization=0.75),)
# A long inner loop then gives way soon to the lanes that have left it. Neither setting does much by itself.
_BRIEF_TURNS = (lambda schedule: replace(schedule, burst=min(schedule.burst, 8), inner_slack=8),)
_SCREEN = (partial(replace, screens=False),)
_STOCK = (lambda schedule: replace(schedule, stocks=not schedule.stocks),)
_LOCALS = (lambda schedule: replace(schedule, shares_locals=not schedule.shares_locals),)
_REGISTERS = (
    lambda schedule: replace(
        schedule, most_registers=None if schedule.most_registers else FEW_REGISTERS[schedule.kind]
    ),
)
# Light steps wait for their loads, which more warps hide. Three blocks of this size then fit, or four.
_MORE_WARPS = (
    lambda schedule: replace(
        schedule, most_registers=32 if schedule.most_registers else 40, block_threads=512
    ),
)
_LONG_ROUNDS = (partial(replace, round_bursts=128),)
# The moves that matter most come before the other kinds are tried, and the rest after.
_MOVES: dict[str, tuple[tuple[Moves, ...], tuple[Moves, ...]]] = {
    "inplace": ((_BLOCK,), (_REGISTERS, _LOCALS)),
    "warps": ((_CLAIM,), (_LOCALS, _RESIDENT)),
    "threads": (
        (_BURST, _SCREEN, _STOCK, _LOCALS, _MORE_WARPS, _BURST),
        (_LONG_ROUNDS, _REFILL, _RESIDENT, _BLOCK, _CLAIM),
    ),
    REGROUPING_KIND: ((_BURST,), (_REGISTERS, _BLOCK, _REFILL, _RESIDENT)),
    "multipass": ((_BURST,), (_BLOCK,)),
}


class Search:
    """Moves each setting of `start` a notch at a time while that pays, and tries each of `rivals`.

    `obey` puts the user's own settings back into a schedule.
    """

    def __init__(
        self, start: Schedule, rivals: Sequence[Schedule], obey: Move, uneven_inner_loops: bool = False
    ) -> None:
        self.best = start
        self._uneven_inner_loops = uneven_inner_loops
        self._obey = obey
        self._costs = {start: 1.0}  # relative, so that they outlast a change of the slices' size
        self._trials = itertools.islice(self._plan(start, [*map(obey, rivals)]), MOST_TRIALS)
        self.candidate = next(self._trials, None)

    def report(self, ratio: float) -> None:
        """The candidate took `ratio` times as long as the best."""
        assert self.candidate
        self._costs[self.candidate] = ratio * self._costs[self.best]
        if self._beats(self.candidate, self.best):
            self.best = self.candidate
        self.candidate = next(self._trials, None)

    def _plan(self, start: Schedule, rivals: Sequence[Schedule]) -> Iterator[Schedule]:
        leader = yield from self._climb(start, self._moves(start.kind)[0])
        tried = {leader.kind: leader}
        for rival in rivals:
            if (
                rival.kind != "inplace"
                or "warps" not in tried
                or self._within(tried["warps"], _HOPELESS_WARPS)
            ):
                tried[rival.kind] = rival
                yield rival
        for schedule in sorted(tried.values(), key=self._costs.__getitem__):
            if self._within(schedule, _WORTH_TUNING):
                first, rest = self._moves(schedule.kind)
                yield from self._climb(schedule, rest if schedule == leader else first + rest)

    def _moves(self, kind: str) -> tuple[tuple[Moves, ...], tuple[Moves, ...]]:
        first, rest = _MOVES[kind]
        has_turns = self._uneven_inner_loops and kind not in UNREFILLED_KINDS
        return ((_BRIEF_TURNS, *first) if has_turns else first), rest

    def _climb(self, schedule: Schedule, groups: Sequence[Moves]) -> Generator[Schedule, None, Schedule]:
        for moves in groups:
            before = schedule
            for move in moves:
                while (moved := self._obey(move(schedule))) not in self._costs:
                    yield moved
                    if not self._beats(moved, schedule):
                        break
                    schedule = moved
                if schedule != before:
                    break
        return schedule

    def _beats(self, schedule: Schedule, other: Schedule) -> bool:
        return self._costs[schedule] < self._costs[other] * (1 - _LEAST_GAIN)

    def _within(self, schedule: Schedule, factor: float) -> bool:
        return self._costs[schedule] <= self._costs[self.best] * factor
