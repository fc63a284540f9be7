"""Turns a block whose indices are all constants into a variable for each element.

A copy of one block to another becomes a copy of each element.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    TRUE,
    Constant,
    Expression,
    Var,
    is_op,
    nodes,
    op,
    substituted,
)
from gpuqueue.units.translate.ir.number_types import Block
from gpuqueue.units.translate.ir.typed_unit import TypedUnit


def split_blocks(unit: TypedUnit) -> None:
    blocks = {var: var.type for var in unit.variables if isinstance(var.type, Block)}
    bits = sum(var.bit for var in blocks)
    whole = {var for part in ir.walk(unit.body) if part.reads & bits for var in _indexed_by_variable(part)}
    elements: dict[Expression, list[Var]] = {
        var: [unit.variables.new(type.element, f"{var.name}{at}") for at in range(type.size)]
        for var, type in blocks.items()
        if var not in whole
    }

    def element(node: Expression) -> Expression | None:
        if is_op(node, "load") and node.operands[0] in elements:
            return elements[node.operands[0]][_number(node.operands[1])]
        return None

    def rule(statement: ir.Statement) -> list[ir.Statement]:
        if not (statement.reads | statement.writes) & bits:
            return [statement]
        statement.change_inputs(lambda part: substituted(part, element))
        new = list(_by_element(statement, elements))
        for part in new:
            part.place = statement.place
        return new

    ir.rewrite(unit.body, rule)


def _by_element(statement: ir.Statement, elements: dict[Expression, list[Var]]) -> Iterator[ir.Statement]:
    match statement:
        case ir.Store(array, index, value, wanted) if array in elements:
            var = elements[array][_number(index)]
            yield ir.Assign(var, value if wanted == TRUE else op("choose", wanted, value, var))
        case ir.Fill(array, first, length, value) if array in elements:
            yield from (ir.Assign(var, value) for var in elements[array][_number(first) :][: _number(length)])
        case ir.Assign(target, Constant()) if target in elements:
            yield from (ir.Assign(var, Constant(var.type)) for var in elements[target])
        case ir.Assign(Var(type=Block(size=size)) as target, Var() as source):
            parts: Sequence[Expression] = elements.get(source) or [
                op("load", source, at) for at in range(size)
            ]
            if target in elements:
                yield from map(ir.Assign, elements[target], parts)
            else:
                yield ir.Assign(
                    target, Constant(target.type)
                )  # so that its old contents are not kept till here
                yield from (ir.Store(target, Constant("i32", at), part) for at, part in enumerate(parts))
        case _:
            yield statement


def _number(constant: Expression) -> int:
    assert isinstance(constant, Constant)
    return int(constant.value)


def _indexed_by_variable(statement: ir.Statement) -> Iterator[Expression]:
    uses = [node.operands for part in statement.inputs for node in nodes(part) if is_op(node, "load")]
    if isinstance(statement, ir.Store):
        uses.append((statement.array, statement.index))
    elif isinstance(statement, ir.Fill):
        uses.append((statement.array, statement.first))
        if not isinstance(statement.length, Constant):
            yield statement.array
    for array, at in uses:
        if isinstance(array.type, Block) and not (
            isinstance(at, Constant) and 0 <= at.value < array.type.size
        ):
            yield array
