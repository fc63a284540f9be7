"""Estimates the instructions that a GPU spends on the IR."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression, Operation, is_op, nodes

_BRIEF = 4  # the most that an operation costs if `brief`, as it does where fastmath approximates it
_CALL = 15  # but no float64 function of this cost is approximated
_WORD = 12  # a quarter of a Philox block
_NORMAL = 60
_EFFECT = 4


def expression_cost(expression: Expression, brief: bool = False) -> int:
    if not brief:
        return expression.cost
    operations = [node for node in nodes(expression) if isinstance(node, Operation)]
    is_call = [node.type == "f64" and node.own_cost >= _CALL for node in operations]
    return sum(
        node.own_cost if full else min(node.own_cost, _BRIEF)
        for node, full in zip(operations, is_call, strict=True)
    )


def block_cost(block: list[ir.Statement], brief: bool = False) -> int:
    """Of running every branch once, and each straight loop to its end."""
    return sum(_own_cost(part, brief) + _inner_cost(part, brief) for part in block)


def unrolling_cost(block: list[ir.Statement]) -> int:
    """Of the code that the further copies of its unrolled loops add."""
    total = 0
    for part in block:
        copies = max(part.copies, 1) if isinstance(part, ir.StraightLoop) else 1
        for inner in ir.blocks(part):
            total += copies * unrolling_cost(inner)
            if copies > 1:
                total += (copies - 1) * sum(_own_cost(each, brief=False) for each in ir.walk(inner))
    return total


def iterations(block: list[ir.Statement]) -> int:
    """The most times that the innermost straight loops of a block run, and at least one."""

    def count(statements: list[ir.Statement]) -> int:
        return sum(
            part.most * iterations(part.body)
            if isinstance(part, ir.StraightLoop)
            else max(map(count, ir.blocks(part)), default=0)
            for part in statements
        )

    return max(count(block), 1)


def step_cost(body: list[ir.Statement]) -> int:
    """Of each step that a loop with this body counts. Those of its dearest inner loop outnumber its own."""
    inner = [step_cost(part.body) for part in ir.walk(body) if isinstance(part, ir.Loop)]
    return max(inner, default=max(block_cost(body) // iterations(body), 1))


def _inner_cost(statement: ir.Statement, brief: bool) -> int:
    times = statement.most if isinstance(statement, ir.StraightLoop) else 1
    return times * sum(block_cost(inner, brief) for inner in _usual_blocks(statement))


def _usual_blocks(statement: ir.Statement) -> list[list[ir.Statement]]:
    is_rare = isinstance(statement, ir.If) and is_op(statement.condition, "unlikely")
    return ir.blocks(statement)[is_rare:]


def _own_cost(statement: ir.Statement, brief: bool) -> int:
    cost = statement.COST + sum(expression_cost(part, brief) for part in statement.inputs)
    if isinstance(statement, ir.Draw):
        return cost + statement.words * _WORD + _NORMAL * (statement.distribution == "normal")
    if statement.SHARED or isinstance(statement, ir.Write):
        return cost + _EFFECT
    return cost + isinstance(statement, ir.Index)
