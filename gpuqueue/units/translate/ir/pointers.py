"""Finds the variables through which one array is reached."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression, Var, nodes
from gpuqueue.units.translate.ir.number_types import Pointer


def pointers_into(body: list[ir.Statement], made: ir.Allocate | ir.ArrayRow) -> int | None:
    """The variables that may point into the array that `made` gives. None if one may point elsewhere too."""
    statements = [part for part in ir.walk(body) if part is not made]
    copies = [part for part in statements if isinstance(part, ir.Assign) and roots(part.target)]
    pointers, before = made.target.bit, 0
    while pointers != before:
        before = pointers
        for copy in copies:
            if (joined := copy.target.bit | roots(copy.value)) & pointers:
                pointers |= joined
    for statement in statements:
        if statement.writes & pointers and not isinstance(statement, ir.Assign):
            return None
        for part in statement.inputs:
            if roots(part) & pointers and not isinstance(statement, ir.Assign | ir.Store | ir.Fill):
                return None
            if any(roots(node) & pointers and roots(node) & ~pointers for node in nodes(part)):
                return None
    return pointers


def roots(expression: Expression) -> int:
    """The variables from which a pointer is reckoned."""
    if not isinstance(expression.type, Pointer):
        return 0
    bits = expression.bit if isinstance(expression, Var) else 0
    for operand in expression.operands:
        bits |= roots(operand)
    return bits
