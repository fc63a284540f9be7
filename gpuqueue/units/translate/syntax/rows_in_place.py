"""Makes the array that a unit returns in the result itself, so that it needs no pool and no copy."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from gpuqueue.units.formula import Formula
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Operation, Var, substituted
from gpuqueue.units.translate.ir.number_types import MOST_IN_REGISTERS, Pointer
from gpuqueue.units.translate.ir.pointers import pointers_into, roots
from gpuqueue.units.translate.ir.typed_unit import TypedUnit


def is_product(length: Formula, extents: Sequence[Formula]) -> bool:
    return _factors([length]) == _factors(extents)


def _factors(product: Sequence[Formula]) -> tuple[int, Counter[Formula]]:
    found = list(_flattened(product))
    literals = [factor.details[0] for factor in found if factor.name == "literal"]
    return math.prod(literals), Counter(factor for factor in found if factor.name != "literal")


def _flattened(product: Sequence[Formula]) -> Iterator[Formula]:
    for factor in product:
        is_nested = factor.name in ("*", "multiply") and factor.type == "int"
        yield from _flattened(factor.operands) if is_nested else [factor]


def move_into_row(unit: TypedUnit, made: ir.Allocate, column: int, rank: int, message: str) -> bool:
    """Puts the item's row of `column` in place of the array `made`, if that is safe and fast."""
    if isinstance(made.length, Constant) and made.length.value <= MOST_IN_REGISTERS:
        return False
    pointers = pointers_into(unit.body, made)
    depths = dict(_loop_depths(unit.body))
    if pointers is None or depths[made] or any(depths[part] > rank for part in _loads(unit, pointers)):
        # A GPU reads a pool much faster than a row, which outweighs one copy if an element is read often.
        return False
    moved: dict[Expression, Var] = {
        var: unit.variables.new(dataclasses.replace(var.type, in_output=True), var.name)
        for var in unit.variables.among(pointers)
        if isinstance(var.type, Pointer)
    }

    def retyped(node: Expression) -> Expression | None:
        if not (isinstance(node.type, Pointer) and roots(node) & pointers):
            return None
        if not isinstance(node, Operation):
            return moved[node]
        operands = tuple(substituted(operand, retyped) for operand in node.operands)
        return Operation(node.name, moved[made.target].type, operands)

    def rule(statement: ir.Statement) -> list[ir.Statement]:
        if statement is made:
            return [ir.ArrayRow(moved[made.target], column, made.length, message, place=made.place)]
        statement.change_inputs(lambda part: substituted(part, retyped) if part.reads & pointers else part)
        if isinstance(statement, ir.Assign):
            statement.target = moved.get(statement.target, statement.target)
        return [statement]

    ir.rewrite(unit.body, rule)
    return True


def _loads(unit: TypedUnit, pointers: int) -> Iterator[ir.Statement]:
    for statement in ir.walk(unit.body):
        if any(part.volatile and part.reads & pointers for part in statement.inputs):
            yield statement


def _loop_depths(block: list[ir.Statement], depth: int = 0) -> Iterator[tuple[ir.Statement, int]]:
    for statement in block:
        yield statement, depth
        for inner in ir.blocks(statement):
            yield from _loop_depths(inner, depth + isinstance(statement, ir.Repetition))
