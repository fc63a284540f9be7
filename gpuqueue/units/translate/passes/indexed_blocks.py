"""Keeps a working array in registers only if all its indices are constants, or if it is tiny."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Constant,
    Expression,
    is_op,
    nodes,
)
from gpuqueue.units.translate.ir.number_types import Block
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.flow import Facts, ForwardFlow

_MOST_IN_REGISTERS = 64
_MOST_SELECTED = 6  # up to this size, comparing an index with each place costs less than memory does


def keep_indexed_blocks_in_memory(unit: TypedUnit) -> None:
    flow = _ConstantIndices()
    flow.block(unit.body, {})
    for var in unit.variables:
        if isinstance(block := var.type, Block):
            most = _MOST_SELECTED if var in flow.indexed else _MOST_IN_REGISTERS
            var.type = Block(block.element, block.size, in_memory=block.size > most)

    def rule(statement: ir.Statement) -> list[ir.Statement]:
        if isinstance(statement, ir.Assign) and isinstance(block := statement.target.type, Block):
            assert isinstance(statement.value, Constant), "a block is only ever assigned zeros"
            statement.value = Constant(block)
        return [statement]

    ir.rewrite(unit.body, rule)


class _ConstantIndices(ForwardFlow):
    """Finds the blocks with an index that the C++ compiler will not know, even once loops are unrolled.

    Its facts are the variables that it will know, each with the statement that set it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.indexed: set[Expression] = set()

    def _is_known(self, value: Expression, facts: Facts) -> bool:
        return all(
            isinstance(node, Constant) or node in facts or bool(node.operands) for node in nodes(value)
        )

    def _inspect(self, statement: ir.Statement, facts: Facts) -> None:
        uses = [node.operands for value in statement.inputs for node in nodes(value) if is_op(node, "load")]
        if isinstance(statement, ir.Store):
            uses.append((statement.array, statement.index))
        self.indexed.update(array for array, at in uses if not self._is_known(at, facts))

    def step(self, statement: ir.Statement, facts: Facts) -> None:
        self._inspect(statement, facts)
        is_known = isinstance(statement, ir.Assign | ir.Index) and all(
            self._is_known(value, facts) for value in statement.inputs
        )
        for var in statement.targets:
            facts.pop(var, None)
            if is_known and not isinstance(var.type, Block):
                facts[var] = statement

    def branch(self, choice: ir.If, facts: Facts | None) -> Facts | None:
        self._inspect(choice, facts or {})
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
