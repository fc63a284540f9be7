"""Finds the values that the C++ compiler will know, once it has unrolled the loops."""

from __future__ import annotations

from collections.abc import Callable

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, nodes
from gpuqueue.units.translate.ir.number_types import Block
from gpuqueue.units.translate.passes.flow import Facts, ForwardFlow

IsKnown = Callable[[Expression], bool]
Visitor = Callable[[ir.Statement, IsKnown], None]


def visit_with_known_values(block: list[ir.Statement], visit: Visitor) -> None:
    """Calls `visit` with each statement but the loops, and a test of what is known there."""
    _KnownValues(visit).block(block, {})


def is_known(value: Expression, facts: Facts) -> bool:
    """Whether it is made only of constants, and of the variables in `facts`."""
    return all(isinstance(node, Constant) or node in facts or bool(node.operands) for node in nodes(value))


class _KnownValues(ForwardFlow):
    """Its facts are the variables that are known, each with the statement that set it."""

    def __init__(self, visit: Visitor) -> None:
        super().__init__()
        self._visit = visit

    def step(self, statement: ir.Statement, facts: Facts) -> None:
        self._visit(statement, lambda value: is_known(value, facts))
        sets_known = isinstance(statement, ir.Assign | ir.Index) and all(
            is_known(value, facts) for value in statement.inputs
        )
        for var in statement.targets:
            facts.pop(var, None)
            if sets_known and not isinstance(var.type, Block):
                facts[var] = statement

    def branch(self, choice: ir.If, facts: Facts | None) -> Facts | None:
        self._visit(choice, lambda value: is_known(value, facts or {}))
        return super().branch(choice, facts)

    def loop(self, loop: ir.Repetition, facts: Facts) -> Facts | None:
        if not isinstance(loop, ir.StraightLoop):
            self.block(loop.body, {})  # nothing is known across a suspension
            return None
        changed = ir.written(loop.body)
        if loop.copies == loop.most and loop.body:
            # In a wholly unrolled loop the counter stays known. The last statement sets it, from itself.
            last = loop.body[-1]
            changed &= ~last.writes if last.reads == last.writes else -1
        return self.block(loop.body, {var: by for var, by in facts.items() if not var.bit & changed})
