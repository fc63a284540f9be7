"""`and` and `or` of conditions, which evaluate no more than Python does."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gpuqueue.units.translate.builder import values, variables
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.values import Scalar
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import is_cheap, op
from gpuqueue.units.translate.ir.number_types import BOOL
from gpuqueue.units.translate.library import comparisons


def combine(b: Builder, is_and: bool, parts: Sequence[Callable[[], Scalar]]) -> Scalar:
    """All or any of the conditions. Each is evaluated only if those before it leave the answer open."""
    result = values.constant(is_and)
    for part in parts:
        if result.constant is None:
            result = _and_then(b, result, part) if is_and else _or_else(b, result, part)
        elif bool(result.constant) == is_and:
            result = part()
    return result


def _or_else(b: Builder, left: Scalar, right: Callable[[], Scalar]) -> Scalar:
    return comparisons.negate(_and_then(b, comparisons.negate(left), lambda: comparisons.negate(right())))


def _and_then(b: Builder, left: Scalar, evaluate_right: Callable[[], Scalar]) -> Scalar:
    before = variables.current_flow(b)
    b.flow = variables.assume(before, left.if_true)
    with b.nested() as block:
        try:
            right = evaluate_right()
        except UnreachableError:
            right = values.constant(False)
    b.flow = variables.merge(before, b.flow)
    if right.constant is not None and not block:
        return left if right.constant else values.constant(False)
    if block:
        kept = b.var("bool")
        b.set(kept, left)
        block.append(ir.Assign(kept, right.code))
        b.emit(ir.If(kept, block))
        result = values.expression(BOOL, kept)
    else:
        result = values.expression(BOOL, op("&" if is_cheap(right.code) else "and", left.code, right.code))
    return result._replace(if_true=left.if_true + right.if_true)
