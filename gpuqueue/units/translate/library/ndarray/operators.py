"""Python's operators and NumPy's ufuncs on arrays. Each applies the rule for numbers to every element."""

from __future__ import annotations

import ast
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import truth
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Value
from gpuqueue.units.translate.ir.expressions import op
from gpuqueue.units.translate.ir.number_types import BOOL, INT, promote
from gpuqueue.units.translate.library import arithmetic, arrays, calls, comparisons
from gpuqueue.units.translate.library.ndarray import elements, loops, products
from gpuqueue.units.translate.library.ndarray.elements import Elements
from gpuqueue.units.translate.library.ndarray.loops import Counter

ELEMENTWISE_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)


def counter(b: Builder) -> Counter:
    if isinstance(b.node, ast.AugAssign) and not isinstance(b.node.target, ast.Name):
        return None
    return loops.counter(b, ast.BinOp, ast.UnaryOp, ast.Compare, ast.AugAssign)


def binary(b: Builder, kind: type[ast.operator], left: Value, right: Value, node: Counter) -> Value:
    if kind is ast.MatMult:
        return products.matmul(b, left, right, node if isinstance(node, ast.BinOp) else None)
    if kind is ast.Pow and isinstance(right, Scalar) and right.type.weak and right.constant in (0.5, -1):
        base = elements.of(b, left)
        if not base.element.is_whole:  # NumPy takes these two shortcuts, which differ from pow at the edges
            if right.constant == 0.5:
                return ufunc(b, np.sqrt, [base], {}, node)
            return binary(b, ast.Div, values.constant(1), base, node)
        left = base
    if kind is ast.Pow and getattr(left, "element", None) == BOOL.strong and _may_be_two(right):
        if values.number(right).constant is None:
            raise RefusalError(
                "the dtype of a power of booleans hangs on the exponent; use .astype(int) first"
            )
        return ufunc(b, np.square, [left], {}, node)  # this shortcut of NumPy's gives int8
    return elements.combined(b, functools.partial(arithmetic.binary, b, kind), [left, right], node)


def _may_be_two(exponent: Value) -> bool:
    return isinstance(exponent, Scalar) and exponent.type == INT and exponent.bounds.holds(2)


def unary(b: Builder, kind: type[ast.unaryop], operand: Value, node: Counter) -> Elements:
    return elements.combined(b, functools.partial(arithmetic.unary, b, kind), [operand], node)


def compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value, node: Counter) -> Elements:
    return elements.combined(b, functools.partial(comparisons.compare, b, kind), [left, right], node)


def ufunc(
    b: Builder, function: Any, positional: Sequence[Value], keywords: Mapping[str, Value], node: Counter
) -> Elements:
    def rule(*numbers: Value) -> Value:
        named = dict(zip(keywords, numbers[len(positional) :], strict=True))
        return calls.call(b, function, numbers[: len(positional)], named)

    return elements.combined(b, rule, [*positional, *keywords.values()], node)


def choice(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    """np.where, for numbers."""
    element = promote(*map(arrays.type_of_number, (x, y))).strong
    test = b.reusable(truth(b, condition))
    yes, no = (arrays.as_element(b, side, element) for side in (x, y))
    chosen = (
        values.expression(first.type, op("choose", test.code, first.code, second.code))
        for first, second in zip(values.leaves(yes), values.leaves(no), strict=True)
    )
    return values.rebuild(yes, chosen)
