"""Hides the remainders of products from the C++ compiler.

NVVM's analysis of an unrolled chain such as `x = x * x % m` doubles with each link, and would never end.
Other remainders stay in view, since they may be the constant indices of an array in registers.
"""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression, is_op, is_whole, nodes, op, with_operands
from gpuqueue.units.translate.ir.typed_unit import TypedUnit


def hide_remainder_chains(unit: TypedUnit) -> None:
    assignments = [part for part in ir.walk(unit.body) if isinstance(part, ir.Assign)]
    whole = [part for part in assignments if is_whole(part.target.type)]
    products = sum({part.target.bit for part in whole if _has_product(part.value)})
    while more := sum({part.target.bit for part in whole if part.value.reads & products}) & ~products:
        products |= more

    def hidden(value: Expression) -> Expression:
        is_link = is_op(value, "rest", "quotient", "modulo", "floor_divide") and (
            value.operands[0].reads & products or _has_product(value.operands[0])
        )
        value = with_operands(value, hidden)
        return op("opaque", value) if is_link else value

    for part in whole:
        part.value = hidden(part.value)


def _has_product(value: Expression) -> bool:
    return any(
        is_op(node, "*", "multiply") and is_whole(node.type) and all(part.reads for part in node.operands)
        for node in nodes(value)
    )
