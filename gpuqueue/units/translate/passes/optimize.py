"""Runs the passes. None may change an answer, a failure or a count of steps."""

from __future__ import annotations

from collections.abc import Callable

from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.counted_loops import straighten_short_loops, suspend_other_loops
from gpuqueue.units.translate.passes.selects import make_selects

Pass = Callable[[TypedUnit], None]

PASSES: list[Pass] = [straighten_short_loops, suspend_other_loops, make_selects]
# The others are only for speed, and the tests leave out each in turn.
REQUIRED: set[Pass] = {suspend_other_loops}
# The tests put the verifier here.
AFTER_EACH: list[Pass] = []


def optimize(unit: TypedUnit) -> None:
    liveness.analyse(unit.body)
    for rewrite in PASSES:
        rewrite(unit)
        for inspect in AFTER_EACH:
            inspect(unit)
