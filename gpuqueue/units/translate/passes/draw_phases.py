"""Lets draws use each Philox block whole, where a warp's lanes all need a new block at the same draw.

A draw's phase is the word of its block at which it starts. A set of phases has a bit for each of the four.
"""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant
from gpuqueue.units.translate.ir.number_types import RANDOM_STATE
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.flow import Facts, ForwardFlow

_FIRST, _ANY = 0b0001, 0b1111


def mark_draw_phases(unit: TypedUnit) -> None:
    if any(isinstance(part, ir.Draw) for part in ir.walk(unit.body)):
        flow = _Phases()
        flow.block(unit.body, {"phases": _FIRST})
        if flow.is_in_step:
            for draw, phases in flow.found.items():
                draw.phases = phases


def _sums(a: int, b: int) -> int:
    """The set of each phase of `a` plus each of `b`, modulo 4."""
    found = 0
    for shift in range(4):
        found |= (a << shift | a >> 4 - shift) & _ANY if b >> shift & 1 else 0
    return found


def _is_one(phases: int) -> bool:
    return phases.bit_count() == 1


class _Phases(ForwardFlow):
    """Finds where in a Philox block each draw falls.

    Its one fact is the set of phases that the next draw may have.
    """

    def __init__(self, words: dict[ir.Repetition, int] | None = None) -> None:
        super().__init__()
        self.found: dict[ir.Draw, int] = {}
        self.is_in_step = True
        self._words = {} if words is None else words  # what an iteration of each loop may draw, modulo 4
        self._depth = 0

    def join(self, a: Facts, b: Facts) -> Facts:
        return {"phases": a["phases"] | b["phases"]}

    def step(self, statement: ir.Statement, facts: Facts) -> None:
        if isinstance(statement, ir.Draw):
            self.found[statement] = facts["phases"]
            facts["phases"] = _sums(facts["phases"], 1 << statement.words % 4)
        elif any(var.type == RANDOM_STATE for var in statement.targets):
            facts["phases"] = _FIRST if isinstance(statement, ir.Assign) else _ANY

    def loop(self, loop: ir.Repetition, facts: Facts) -> Facts | None:
        if loop not in self._words:
            end = _Phases(self._words).block(loop.body, {"phases": _FIRST})
            self._words[loop] = end["phases"] if end else _FIRST
        entry = head = facts["phases"]
        words = self._words[loop]
        for _ in range(3):
            head |= _sums(head, words)
        if any(isinstance(part, ir.Draw) for part in ir.walk(loop.body)):
            self.is_in_step &= (
                _is_one(entry) and _is_one(words) and (words == _FIRST or self._keeps_pace(loop))
            )
        self._depth += 1
        end = self.block(loop.body, {"phases": head})
        self._depth -= 1
        if isinstance(loop, ir.StraightLoop) and isinstance(loop.count, Constant) and end:
            for _ in range(loop.count.value % 4 + 4):
                entry = _sums(entry, words)
            return {"phases": entry}
        return None if isinstance(loop, ir.Loop) else end

    def _keeps_pace(self, loop: ir.Repetition) -> bool:
        """Lanes join an outermost loop only between bursts, and a burst is a power of two of its steps."""
        if isinstance(loop, ir.StraightLoop):
            return True
        return not self._depth and not any(
            isinstance(part, ir.Charge) or ir.may_suspend(part) for part in ir.walk(loop.body)
        )
