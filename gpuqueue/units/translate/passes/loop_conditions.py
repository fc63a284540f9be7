"""Splits a test such as `while j > 0 and a[j - 1] > x` into a jump for each part.

The parts otherwise meet in a flag, and the later passes forget there what each of them has shown.
"""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression, Var, negation
from gpuqueue.units.translate.ir.typed_unit import TypedUnit


def split_conditions(unit: TypedUnit) -> None:
    for part in ir.walk(unit.body):
        if isinstance(part, ir.If) and not part.then:
            part.condition, part.then, part.otherwise = negation(part.condition), part.otherwise, []
    _split(unit.body)


def _split(block: list[ir.Statement]) -> None:
    ahead, done = block[:], list[ir.Statement]()
    while ahead:  # backwards, since each split uncovers the part before it
        statement = ahead.pop()
        match ahead[-1:], statement:
            case [ir.If(goes_on, last_part, [])], ir.If(leaves, [ir.Jump()], []) if _flag(leaves) and (
                negation(goes_on) == leaves
            ):
                early = ir.If(leaves, ir.duplicate(statement.then), place=statement.place)
                ahead[-1:] = [early, *last_part, statement]
                continue
            case [ir.Assign(flag, value)], ir.If(leaves, [ir.Jump()], []) if flag is _flag(leaves) and (
                not value.reads & flag.bit
            ):
                statement.condition = value if leaves is flag else negation(value)
        for inner in ir.blocks(statement):
            _split(inner)
        done.append(statement)
    block[:] = done[::-1]


def _flag(condition: Expression) -> Var | None:
    """The variable that a condition is, or negates."""
    return next((part for part in (condition, negation(condition)) if isinstance(part, Var)), None)
