"""Runs the passes. None may change an answer, a failure or a count of steps."""

from __future__ import annotations

from collections.abc import Callable

from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.carried_loads import carry_loads
from gpuqueue.units.translate.passes.counted_loops import (
    charge_steps_at_once,
    cut_loops_into_stretches,
    straighten_short_loops,
    suspend_other_loops,
)
from gpuqueue.units.translate.passes.draw_phases import mark_draw_phases
from gpuqueue.units.translate.passes.hoisting import hoist_invariants
from gpuqueue.units.translate.passes.indexed_blocks import keep_indexed_blocks_in_memory
from gpuqueue.units.translate.passes.joined_checks import join_checks
from gpuqueue.units.translate.passes.known_divisors import invert_divisors
from gpuqueue.units.translate.passes.lifted_checks import lift_checks
from gpuqueue.units.translate.passes.local_memory import move_small_pools
from gpuqueue.units.translate.passes.loop_conditions import split_conditions
from gpuqueue.units.translate.passes.ranges import use_ranges
from gpuqueue.units.translate.passes.remainder_chains import hide_remainder_chains
from gpuqueue.units.translate.passes.repeated_checks import remove_repeated_checks
from gpuqueue.units.translate.passes.row_buffers import buffer_rows
from gpuqueue.units.translate.passes.selects import make_selects
from gpuqueue.units.translate.passes.sharing import plan_shared_loops
from gpuqueue.units.translate.passes.signed_zeros import hide_zeros
from gpuqueue.units.translate.passes.wide_loads import widen_loads

Pass = Callable[[TypedUnit], None]

PASSES: list[Pass] = [
    move_small_pools,
    split_conditions,
    remove_repeated_checks,
    carry_loads,
    hoist_invariants,
    use_ranges,
    invert_divisors,
    hide_zeros,
    straighten_short_loops,
    plan_shared_loops,
    cut_loops_into_stretches,
    suspend_other_loops,
    lift_checks,
    charge_steps_at_once,
    keep_indexed_blocks_in_memory,
    widen_loads,
    mark_draw_phases,
    make_selects,
    join_checks,
    hide_remainder_chains,
    buffer_rows,  # last, since no other pass knows its statements
]
# The others are only for speed, and the tests leave out each in turn.
REQUIRED: set[Pass] = {suspend_other_loops, keep_indexed_blocks_in_memory, hide_remainder_chains, hide_zeros}
# The tests put the verifier here.
AFTER_EACH: list[Pass] = []


def optimize(unit: TypedUnit) -> None:
    liveness.analyse(unit.body)
    for rewrite in PASSES:
        rewrite(unit)
        for inspect in AFTER_EACH:
            inspect(unit)
