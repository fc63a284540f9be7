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
from gpuqueue.units.translate.passes.known_values import IsKnown, visit_with_known_values

_MOST_IN_REGISTERS = 64
_MOST_SELECTED = 6  # up to this size, comparing an index with each place costs less than memory does


def keep_indexed_blocks_in_memory(unit: TypedUnit) -> None:
    indexed = _indexed_blocks(unit.body)
    for var in unit.variables:
        if isinstance(block := var.type, Block):
            most = _MOST_SELECTED if var in indexed else _MOST_IN_REGISTERS
            var.type = Block(block.element, block.size, in_memory=block.size > most)

    def rule(statement: ir.Statement) -> list[ir.Statement]:
        if isinstance(statement, ir.Assign) and isinstance(block := statement.target.type, Block):
            assert isinstance(statement.value, Constant), "a block is only ever assigned zeros"
            statement.value = Constant(block)
        return [statement]

    ir.rewrite(unit.body, rule)


def _indexed_blocks(body: list[ir.Statement]) -> set[Expression]:
    """Those with an index that the C++ compiler will not know."""
    indexed: set[Expression] = set()

    def inspect(statement: ir.Statement, is_known: IsKnown) -> None:
        uses = [node.operands for value in statement.inputs for node in nodes(value) if is_op(node, "load")]
        if isinstance(statement, ir.Store):
            uses.append((statement.array, statement.index))
        indexed.update(array for array, at in uses if not is_known(at))

    visit_with_known_values(body, inspect)
    return indexed
