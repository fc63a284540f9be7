"""Reads an element of a constant array together with its neighbours, where its place among them is known.

The C++ compiler then keeps one load of each group. By itself it joins only loads with no branch between them.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from typing import TypeGuard

from gpuqueue.core.types import Role
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Argument,
    Constant,
    Expression,
    Operation,
    Part,
    is_op,
    nodes,
    op,
    with_operands,
)
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.known_values import IsKnown, visit_with_known_values

_WIDEST_LOAD_BYTES = 16
_ELEMENT_BYTES = (4, 8)


def widen_loads(unit: TypedUnit) -> None:
    widths = _group_widths(unit)
    groups: dict[ir.Statement, dict[Expression, Expression]] = {}
    uses = Counter[Expression]()

    def find(statement: ir.Statement, is_known: IsKnown) -> None:
        for load in (node for value in statement.inputs for node in nodes(value) if is_op(node, "load")):
            array, at = load.operands
            width = widths.get(array.parameter, 1) if _is_data(array) else 1
            if width > 1 and (parts := _split(at, width, is_known)):
                operands = (array, parts[0], parts[1], Constant("i32", width))
                groups.setdefault(statement, {})[load] = Operation("wide_load", load.type, operands)
                uses[array] += 2 if parts[1].reads else 1  # an unrolled loop's load is several

    def widened(value: Expression, own: dict[Expression, Expression]) -> Expression:
        new = own[value] if value in own and uses[value.operands[0]] > 1 else value
        return with_operands(new, functools.partial(widened, own=own))

    if widths:
        visit_with_known_values(unit.body, find)
    for statement, own in groups.items():
        statement.change_inputs(functools.partial(widened, own=own))


def _is_data(array: Expression) -> TypeGuard[Argument]:
    return isinstance(array, Argument) and array.part is Part.DATA


def _group_widths(unit: TypedUnit) -> dict[str, int]:
    """For each array, the most elements that a load can take. No group may reach past the array's end."""
    widths = {}
    for part in unit.parameters:
        layout, size = unit.layouts.get(part.name), part.dtype.itemsize
        if layout and part.role is Role.ARRAY and part.dtype.kind != "c" and size in _ELEMENT_BYTES:
            values = math.prod(length or 1 for length in (layout.rows, *layout.later_axes))
            widths[part.name] = math.gcd(values, _WIDEST_LOAD_BYTES // size)
    return widths


def _split(at: Expression, width: int, is_known: IsKnown) -> tuple[Expression, Expression] | None:
    """A count of whole groups and a known count of elements, which add up to `at`."""
    zero = Constant(at.type, 0)
    if is_known(at):
        return zero, at
    if is_op(at, "*") and isinstance(step := at.operands[1], Constant) and step.value % width == 0:
        return op("*", at.operands[0], step.value // width), zero
    if is_op(at, "+"):
        first, second = (_split(operand, width, is_known) for operand in at.operands)
        if first and second:
            return _sum(first[0], second[0]), _sum(first[1], second[1])
    return None


def _sum(one: Expression, other: Expression) -> Expression:
    zero = Constant(one.type, 0)
    return other if one == zero else one if other == zero else op("+", one, other)
