"""The float operators under fastmath.

A C++ compiler fuses a product with a sum differently in each copy of a step that it unrolls, so an answer
would depend on the queue. The compilers are therefore told to fuse nothing, and it is decided here.
"""

from __future__ import annotations

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.values import Scalar, expression

_RECIPROCAL_RANGE = (2.0**-100, 2.0**100)  # well inside float32's


def contracted(symbol: str, x: Scalar, y: Scalar) -> Scalar:
    if (
        symbol == "/"
        and y.constant is not None
        and _RECIPROCAL_RANGE[0] < abs(y.constant) < _RECIPROCAL_RANGE[1]
    ):
        symbol, y = "*", values.constant(y.type.python(1 / float(y.constant)))
    plain = expression(x.type, f"({x.code} {symbol} {y.code})", x, y)
    if symbol == "*":
        return plain._replace(factors=(x.code, y.code))
    if symbol == "/":
        return plain
    sign = "-" if symbol == "-" else ""
    if factors := _factors(x):
        operands = factors[0], factors[1], sign + y.code
    elif factors := _factors(y):
        operands = sign + factors[0], factors[1], x.code
    else:
        return plain
    return expression(x.type, f"py::fused<{x.cpp}>({', '.join(operands)})", x, y)


def _factors(value: Scalar) -> tuple[str, str] | None:
    """None also for a product that has since been stored or converted."""
    return value.factors if value.factors and value.code == "({} * {})".format(*value.factors) else None
