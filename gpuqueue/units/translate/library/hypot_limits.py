"""Compares a hypot with a constant by their squares, as in `abs(z) > 2`, which is several times cheaper.

The hypot itself decides only where rounding could, so the answer is the same.
"""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Scalar, Value, expression
from gpuqueue.units.translate.ir.expressions import is_op, negation, op
from gpuqueue.units.translate.library import arithmetic, comparisons

_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_LIMITS = (1e-15, 1e15)  # their squares are far inside the range of a float32
_DOUBTFUL_ULPS = 16


@comparisons.compare.register(Scalar)
def _compare(b: Builder, kind: type[ast.cmpop], size: Value, limit: Value) -> Any:
    if not (kind in _ORDERS and isinstance(size, Scalar) and is_op(size.code, "hypot")):
        return NotImplemented
    if not (isinstance(limit, Scalar) and limit.constant and _LIMITS[0] < float(limit.constant) < _LIMITS[1]):
        return NotImplemented
    x, y = (b.reusable(expression(size.type, part)) for part in size.code.operands)
    square = b.keep(arithmetic.scalar(b, ast.Add, *(arithmetic.binary(b, ast.Mult, v, v) for v in (x, y))))
    bound = float(limit.constant) ** 2
    exact = values.number(
        comparisons.compare.default(b, kind, size._replace(code=op("hypot", x.code, y.code)), limit)
    )
    quick = comparisons.holds(b, kind, square, values.constant(bound))
    margin = bound * _DOUBTFUL_ULPS * float(np.finfo(size.type.dtype).eps)
    is_clear = op(">", op("fabs", op("-", square.code, bound)), margin)  # never for a NaN
    return expression(exact.type, op("choose", op("unlikely", negation(is_clear)), exact.code, quick.code))
