"""Keeps NVVM from turning a choice between two floats into a `min` or `max` instruction.

It does so where one of them is a constant, and the instruction then takes -0.0 to be less than 0.0. Python
takes them to be equal, so `min(0.0, -0.0)` is 0.0.
"""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Constant,
    Expression,
    Operation,
    Table,
    Var,
    is_op,
    op,
    with_operands,
)
from gpuqueue.units.translate.ir.number_types import Block
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

# With each choice, the place of the operand that it tests for being the lesser.
_LESSER = {"<": 0, ">": 1, "smaller": 1, "larger": 0}


def hide_zeros(unit: TypedUnit) -> None:
    if unit.fastmath:
        return
    assignments = [part for part in ir.walk(unit.body) if isinstance(part, ir.Assign | ir.Index)]
    folded = sum(var.bit for var in unit.variables if isinstance(var.type, Block))
    while more := ~folded & sum(
        {part.target.bit for part in assignments if all(_may_fold(value, folded) for value in part.inputs)}
    ):
        folded |= more

    def hidden(value: Expression) -> Expression:
        new = with_operands(value, hidden)
        if not _may_tie_at_zero(new):
            return new
        return with_operands(new, lambda side: op("opaque", side) if _may_fold(side, folded) else side)

    for statement in ir.walk(unit.body):
        if not isinstance(statement, ir.Check):
            statement.change_inputs(hidden)


def _may_fold(value: Expression, folded: int) -> bool:
    """Whether the compiler may find it to be a constant, on some path or in some unrolled iteration."""
    if isinstance(value, Var):
        return bool(value.bit & folded)
    if is_op(value, "choose", "select"):
        return any(_may_fold(side, folded) for side in value.operands[1:])
    if isinstance(value, Operation):
        return bool(value.operands) and all(_may_fold(operand, folded) for operand in value.operands)
    return isinstance(value, Constant | Table)


def _may_tie_at_zero(node: Expression) -> bool:
    """Where the lesser is a literal 0.0, the instruction agrees with Python."""
    if not (isinstance(node, Operation) and node.name in _LESSER and node.operands[0].type in ("f32", "f64")):
        return False
    lesser = node.operands[_LESSER[node.name]]
    has_other_number = any(isinstance(side, Constant) and side.value != 0 for side in node.operands)
    return not has_other_number and lesser != Constant(lesser.type, 0.0)
