"""Turns each `for` loop into one that runs straight through, in stretches, or an iteration at a time."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.costs import block_cost, iterations, unrolling_cost
from gpuqueue.units.translate.ir.expressions import (
    FALSE,
    Constant,
    Expression,
    cast,
    is_op,
    negation,
    op,
)
from gpuqueue.units.translate.ir.shared_loop import Offer
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.uniformity import is_uniform, uniform_variables

# These bound a straight loop's iterations, those of the loops inside it included.
MOST_STRAIGHT = 1024
_MOST_STRAIGHT_IF_UNEVEN = 16
_INNER_STRETCH = 64
_OUTER_STRETCH = 16
_MOST_OUTER_STRETCHES = 16  # that run as one in a long burst; kMostOuterStretches of kernels/unit/item.cuh
_MOST_STRAIGHT_ROWS = 16  # a full arena's margin must hold three times this many rows for each lane
_MOST_UNROLLED = 64
_MOST_UNROLLED_STATEMENTS = 1500
# For a whole unit. NVRTC takes about a second over this much, and ten over three times as much.
_MOST_UNROLLING_COST = 3000
_LOOP_UNROLLING_COSTS = (2048, 1024, 512, 256, 128)  # ever tighter limits on each loop, until the unit fits
_MOST_ALWAYS_UNROLLED = 16  # where that may keep an array in registers
# Pairs of a body's highest cost and its unrolled copies. A dearer body gains nothing from running straight.
_COPIES = ((8, 8), (60, 4), (120, 2), (400, 1))


def straighten_short_loops(unit: TypedUnit) -> None:
    inner = inner_loops(unit.body)

    def rule(loop: ir.Statement) -> list[ir.Statement]:
        if isinstance(loop, ir.ForLoop) and _is_short(loop, loop in inner):
            unrolled = loop.most <= _MOST_UNROLLED
            unrolled &= loop.most * _unrolled_size(loop.body) <= _MOST_UNROLLED_STATEMENTS
            copies = loop.most if unrolled else 0
            return [_straight(loop, cast(loop.count, "i32"), loop.most, copies)]
        return [loop]

    ir.rewrite(unit.body, rule)
    _limit_unrolling(unit.body)


def _limit_unrolling(body: list[ir.Statement]) -> None:
    """Leaves the largest loops only a few copies, inner ones first."""
    loops = [part for part in ir.walk(body) if isinstance(part, ir.StraightLoop) and _may_roll(part)]
    for most_cost in _LOOP_UNROLLING_COSTS:
        if unrolling_cost(body) <= _MOST_UNROLLING_COST:
            return
        for loop in reversed(loops):
            if unrolling_cost([loop]) > most_cost:
                loop.copies = min(loop.copies, _copies(loop.body) or 1)


def _may_roll(loop: ir.StraightLoop) -> bool:
    return loop.most > _MOST_ALWAYS_UNROLLED or not ir.uses_blocks(loop.body)


def cut_loops_into_stretches(unit: TypedUnit) -> None:
    """A stretch runs unrolled, with no test for a suspension, so that its loads overlap."""
    inner, uniform = inner_loops(unit.body), uniform_variables(unit.body)

    def rule(loop: ir.Statement) -> list[ir.Statement]:
        if not isinstance(loop, ir.ForLoop) or ir.rows_added(loop.body):
            return [loop]
        is_inner, has_exits = loop in inner, bool(ir.exits(loop.body))
        is_even = is_inner and not has_exits and is_uniform(loop.count, uniform)
        length = MOST_STRAIGHT if is_even else _INNER_STRETCH if is_inner else _OUTER_STRETCH
        length //= iterations(loop.body)
        if loop in unit.shared_loops:
            return _in_stretches(unit, loop, max(length, 1), _copies(loop.body) or 1, is_even, is_inner)
        pays = is_inner or (not has_exits and _loads(loop.body) and not _draws(loop.body))
        if pays and length > 1 and _can_run_straight(loop.body) and (copies := _copies(loop.body)):
            if loop.most <= length and is_inner:
                return [_straight(loop, cast(loop.count, "i32"), loop.most, copies)]
            return _in_stretches(unit, loop, length, copies, is_even, is_inner)
        return suspendable(unit, loop, is_even=True) if is_even else [loop]

    ir.rewrite(unit.body, rule)


def suspend_other_loops(unit: TypedUnit) -> None:
    ir.rewrite(unit.body, lambda part: suspendable(unit, part) if isinstance(part, ir.ForLoop) else [part])


def charge_steps_at_once(unit: TypedUnit) -> None:
    """Counts a straight loop's steps before it, unless it can fail, end early or do what others see."""

    def rule(loop: ir.Statement) -> list[ir.Statement]:
        first = loop.body[0] if isinstance(loop, ir.StraightLoop) and loop.body else None
        if not isinstance(loop, ir.StraightLoop) or not isinstance(first, ir.Charge):
            return [loop]
        if first.count != Constant("i32", 1) or ir.exits(loop.body):
            return [loop]
        if any(ir.may_fail(part) or part.SHARED for part in ir.walk(loop.body)):
            return [loop]
        del loop.body[0]
        return [ir.Charge(loop.count, place=loop.place), *([loop] if loop.body else [])]

    ir.rewrite(unit.body, rule)


def inner_loops(block: list[ir.Statement]) -> set[ir.Statement]:
    loops = (part for part in ir.walk(block) if isinstance(part, ir.Repetition))
    return {part for loop in loops for part in ir.walk(loop.body) if isinstance(part, ir.Repetition)}


def _can_run_straight(body: list[ir.Statement]) -> bool:
    return not any(map(ir.may_suspend, ir.walk(body)))


def _is_short(loop: ir.ForLoop, is_inner: bool) -> bool:
    if not _can_run_straight(loop.body) or loop.most * iterations(loop.body) > MOST_STRAIGHT:
        return False
    if loop.most * ir.rows_added(loop.body) > _MOST_STRAIGHT_ROWS:
        return False
    if isinstance(loop.count, Constant) and not ir.exits(loop.body):
        return True
    return is_inner and loop.most <= _MOST_STRAIGHT_IF_UNEVEN


def _copies(body: list[ir.Statement]) -> int:
    cost = block_cost(body)
    return next((copies for most, copies in _COPIES if cost <= most), 0)


def _unrolled_size(block: list[ir.Statement]) -> int:
    copies = (part.copies or part.most if isinstance(part, ir.StraightLoop) else 1 for part in block)
    sizes = (1 + sum(map(_unrolled_size, ir.blocks(statement))) for statement in block)
    return sum(times * size for times, size in zip(copies, sizes, strict=True))


def _loads(body: list[ir.Statement]) -> bool:
    return any(is_op(node, "load") for node in ir.all_nodes(body))


def _draws(body: list[ir.Statement]) -> bool:
    return any(isinstance(part, ir.Draw) for part in ir.walk(body))


def advance(loop: ir.ForLoop) -> ir.Assign:
    moved = op("add" if loop.stop is None else "+", loop.counter, loop.step)
    return ir.Assign(loop.counter, moved, place=loop.place)


def _straight(loop: ir.ForLoop, count: Expression, most: int, copies: int) -> ir.StraightLoop:
    """The next `count` iterations of `loop`, with their steps."""
    body = [ir.Charge(Constant("i32", 1)), *loop.body, advance(loop)]
    return ir.StraightLoop(body, count, most, min(copies, most), loop.counter, place=loop.place)


def _in_stretches(
    unit: TypedUnit, loop: ir.ForLoop, length: int, copies: int, is_even: bool, is_inner: bool
) -> list[ir.Statement]:
    left, stretch = unit.variables.new(loop.count.type, "left"), unit.variables.new("i32", "stretch")
    ended = ir.Label("ended")
    cut = "smaller" if length <= copies else "stretch" if is_inner else "outer_stretch"
    most = length * _MOST_OUTER_STRETCHES if cut == "outer_stretch" else length
    body = [
        ir.Assign(stretch, cast(op(cut, left, length), "i32")),
        _straight(loop, stretch, most, copies),
        ir.Assign(left, op("-", left, cast(stretch, left.type))),
        ir.If(op("==", left, 0), [ir.Jump(ended)]),
    ]
    stretches = ir.Loop(body, counted=False, even=is_even, place=loop.place)
    before: list[ir.Statement] = [ir.Assign(left, loop.count, place=loop.place)]
    if plan := unit.shared_loops.get(loop):
        alone = unit.variables.new("bool", "alone")
        before.append(ir.Assign(alone, FALSE))
        body.insert(0, Offer(plan, left, alone, tuple(plan.borrowed)))
    return [*before, stretches, ended]


def suspendable(unit: TypedUnit, loop: ir.ForLoop, is_even: bool = False) -> list[ir.Statement]:
    before: list[ir.Statement] = []
    body = [*([ir.Charge(Constant("i32", 1))] if is_even else []), *loop.body, advance(loop)]
    if loop.stop is None:
        left = unit.variables.new(loop.count.type, "left")
        before.append(ir.Assign(left, loop.count, place=loop.place))
        body.append(ir.Assign(left, op("-", left, 1)))
        more = op("!=", left, 0)
    else:
        more = op("<" if loop.rising else ">", loop.counter, loop.stop)
    ended = ir.Label("ended")
    body.append(ir.If(negation(more), [ir.Jump(ended)]))
    return [*before, ir.Loop(body, counted=not is_even, even=is_even, place=loop.place), ended]
