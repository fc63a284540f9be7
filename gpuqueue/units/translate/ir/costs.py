"""Estimates the instructions that a GPU spends on the IR."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression, Operation, nodes

_BRIEF = 4  # the most that an operation costs if `brief`, as it does where fastmath approximates it
_WORD = 12  # a quarter of a Philox block
_NORMAL = 60
_EFFECT = 4


def expression_cost(expression: Expression, brief: bool = False) -> int:
    if not brief:
        return expression.cost
    operations = [node for node in nodes(expression) if isinstance(node, Operation)]
    return sum(min(node.own_cost, _BRIEF) for node in operations)


def block_cost(block: list[ir.Statement], brief: bool = False) -> int:
    """Of running every branch once, and each straight loop to its end."""
    return sum(_own_cost(part, brief) + _inner_cost(part, brief) for part in block)


def _inner_cost(statement: ir.Statement, brief: bool) -> int:
    times = statement.most if isinstance(statement, ir.StraightLoop) else 1
    return times * sum(block_cost(inner, brief) for inner in ir.blocks(statement))


def _own_cost(statement: ir.Statement, brief: bool) -> int:
    cost = sum(expression_cost(part, brief) for part in statement.inputs)
    if isinstance(statement, ir.Draw):
        return cost + statement.words * _WORD + _NORMAL * (statement.distribution == "normal")
    if statement.SHARED or isinstance(statement, ir.Write):
        return cost + _EFFECT
    return cost + isinstance(statement, ir.Index)
