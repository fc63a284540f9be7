"""Finds the values that are the same for every item."""

from __future__ import annotations

from collections import Counter

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Argument, Expression, is_op, nodes


def uniform_variables(block: list[ir.Statement]) -> int:
    """The bits of the variables that are set once, to a value that is the same for every item."""
    settings = Counter(var for statement in ir.walk(block) for var in statement.targets)
    uniform = 0
    for part in ir.walk(block):
        if isinstance(part, ir.Assign) and settings[part.target] == 1 and is_uniform(part.value, uniform):
            uniform |= part.target.bit
    return uniform


def is_uniform(value: Expression, uniform: int) -> bool:
    return not value.reads & ~uniform and not any(
        is_op(node, "index") or (isinstance(node, Argument) and not node.simple) for node in nodes(value)
    )
