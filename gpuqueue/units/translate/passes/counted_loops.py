"""Turns each `for` loop into one that runs straight through, or into one that can be suspended."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, cast, negation, op
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

# These bound a straight loop's iterations, those of the loops inside it included.
MOST_STRAIGHT = 1024
_MOST_STRAIGHT_IF_UNEVEN = 16
_MOST_STRAIGHT_ROWS = 16  # every lane needs room for this many, thrice, past the end of a full arena
_MOST_UNROLLED = 64
_MOST_UNROLLED_STATEMENTS = 1500


def straighten_short_loops(unit: TypedUnit) -> None:
    inner = inner_loops(unit.body)

    def rule(loop: ir.Statement) -> list[ir.Statement]:
        if isinstance(loop, ir.ForLoop) and _is_short(loop, loop in inner):
            return straight(loop, loop.body, cast(loop.count, "i32"), loop.most)
        return [loop]

    ir.rewrite(unit.body, rule)


def suspend_other_loops(unit: TypedUnit) -> None:
    ir.rewrite(unit.body, lambda part: _suspendable(unit, part) if isinstance(part, ir.ForLoop) else [part])


def inner_loops(block: list[ir.Statement]) -> set[ir.Statement]:
    loops = (part for part in ir.walk(block) if isinstance(part, ir.Repetition))
    return {part for loop in loops for part in ir.walk(loop.body) if isinstance(part, ir.Repetition)}


def can_run_straight(body: list[ir.Statement]) -> bool:
    return not any(ir.is_resume_point(part) or isinstance(part, ir.ForLoop) for part in ir.walk(body))


def _is_short(loop: ir.ForLoop, is_inner: bool) -> bool:
    if not can_run_straight(loop.body) or loop.most * iterations(loop.body) > MOST_STRAIGHT:
        return False
    if loop.most * ir.rows_added(loop.body) > _MOST_STRAIGHT_ROWS:
        return False
    if isinstance(loop.count, Constant) and not ir.exits(loop.body):
        return True
    return is_inner and loop.most <= _MOST_STRAIGHT_IF_UNEVEN


def iterations(block: list[ir.Statement]) -> int:
    """The most times that the innermost loops of a block run, and at least one."""

    def count(statements: list[ir.Statement]) -> int:
        return sum(
            part.most * iterations(part.body)
            if isinstance(part, ir.StraightLoop)
            else sum(map(count, ir.blocks(part)))
            for part in statements
        )

    return max(count(block), 1)


def _unrolled_size(block: list[ir.Statement]) -> int:
    copies = (statement.most if isinstance(statement, ir.StraightLoop) else 1 for statement in block)
    sizes = (1 + sum(map(_unrolled_size, ir.blocks(statement))) for statement in block)
    return sum(times * size for times, size in zip(copies, sizes, strict=True))


def advance(loop: ir.ForLoop) -> ir.Assign:
    moved = op("add" if loop.stop is None else "+", loop.counter, loop.step)
    return ir.Assign(loop.counter, moved, place=loop.place)


def straight(loop: ir.ForLoop, body: list[ir.Statement], count: Expression, most: int) -> list[ir.Statement]:
    """The next `count` iterations of `loop`, with their steps."""
    unroll = most <= _MOST_UNROLLED and most * _unrolled_size(body) <= _MOST_UNROLLED_STATEMENTS
    result = ir.StraightLoop([*body, advance(loop)], count, most, most if unroll else 0, place=loop.place)
    # Paying at once must not change which failure comes first, or what others have seen by then.
    if ir.exits(body) or any(ir.may_fail(part) or part.SHARED for part in ir.walk(body)):
        result.body.insert(0, ir.Charge(Constant("i32", 1)))
        return [result]
    return [ir.Charge(count, place=loop.place), result]


def _suspendable(unit: TypedUnit, loop: ir.ForLoop) -> list[ir.Statement]:
    before: list[ir.Statement] = []
    body = [*loop.body, advance(loop)]
    if loop.stop is None:
        left = unit.variables.new(loop.count.type, "left")
        before.append(ir.Assign(left, loop.count, place=loop.place))
        body.append(ir.Assign(left, op("-", left, 1)))
        more = op("!=", left, 0)
    else:
        more = op("<" if loop.rising else ">", loop.counter, loop.stop)
    ended = ir.Label("ended")
    body.append(ir.If(negation(more), [ir.Jump(ended)]))
    return [*before, ir.Loop(body, place=loop.place), ended]
