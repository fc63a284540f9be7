"""The float operators under fastmath.

A C++ compiler fuses a product with a sum differently in each copy of a step that it unrolls, so an answer
would depend on the queue. The compilers are therefore told to fuse nothing, and it is decided here.
"""

from __future__ import annotations

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.values import Scalar, expression
from gpuqueue.units.translate.ir.expressions import (
    Expression,
    is_op,
    op,
)

_RECIPROCAL_RANGE = (2.0**-100, 2.0**100)  # well inside float32's


def contracted(symbol: str, x: Scalar, y: Scalar) -> Scalar:
    if (
        symbol == "/"
        and y.constant is not None
        and _RECIPROCAL_RANGE[0] < abs(y.constant) < _RECIPROCAL_RANGE[1]
    ):
        symbol, y = "*", values.constant(y.type.python(1 / float(y.constant)))

    def signed(code: Expression) -> Expression:
        return op("neg", code) if symbol == "-" else code

    if symbol in "+-" and is_op(x.code, "*"):
        return expression(x.type, op("fused", *x.code.operands, signed(y.code)))
    if symbol in "+-" and is_op(y.code, "*"):
        first, second = y.code.operands
        return expression(x.type, op("fused", signed(first), second, x.code))
    return expression(x.type, op(symbol, x.code, y.code))
