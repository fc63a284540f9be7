"""Comparisons, min and max, and what a comparison teaches about an integer variable."""

from __future__ import annotations

import ast
import enum
import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import mixed, outlines, promotion, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import EXACT_IN_FLOAT, beside, convert, fold, truth
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.exceptions import NAN_IN_LIST
from gpuqueue.units.translate.builder.values import (
    Facts,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    FALSE,
    TRUE,
    Constant,
    Expression,
    all_of,
    any_of,
    negation,
    op,
)
from gpuqueue.units.translate.ir.number_types import (
    BOOL,
    FLOAT,
    INT,
    INT32,
    UINT64,
    promote,
    type_of,
)
from gpuqueue.units.translate.ir.operations import MIRRORED, NEGATED

_ORDERS: dict[type[ast.cmpop], tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
}
_OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}
_COMMON_TYPES = (INT32, type_of("u4"), INT, UINT64)


@ByKind
def compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Value:
    numbers = all(isinstance(side, Scalar) or values.is_wide(side) for side in (left, right))
    if kind in _ORDERS and numbers:
        return _compare_numbers(b, kind, left, right)
    if kind in _OPPOSITES:
        return negate(holds(b, _OPPOSITES[kind], left, right))
    if kind is ast.In and isinstance(right, values.Lazy) and right.range and right.range[2].constant == 1:
        number = b.reusable(values.whole_number(left, "what is looked for in a range"))
        start, stop, _ = right.range
        return _combine(all_of, [holds(b, ast.LtE, start, number), holds(b, ast.Lt, number, stop)])
    if kind is ast.In:
        if not isinstance(right, Tuple):
            text = isinstance(right, Static) and isinstance(right.object, str)
            remedy = 'write text as bytes, as in b"ACGT"' if text else "use comparisons, or write a loop"
            raise RefusalError(
                f"in needs a tuple, an array or a range with no step, not {values.describe(right)}; {remedy}"
            )
        left = b.keep_all(left)
        found = _combine(any_of, [holds(b, ast.Eq, left, item) for item in right.items])
        doubt = any_of(*(_both_nan(left, item) for item in right.items))
        _fail_in_doubt(b, doubt, negation(found.code))
        return found
    if kind is ast.Eq and isinstance(left, Tuple) and isinstance(right, Tuple):
        if len(left.items) != len(right.items):
            return values.constant(False)
        return _equal_tuples(b, left, right)
    if kind in _ORDERS and isinstance(left, Tuple) and isinstance(right, Tuple):
        return _order_tuples(b, kind, left, right)
    if kind in (ast.Is, ast.Eq):
        if Static(None) in (left, right) or (isinstance(left, Static) and isinstance(right, Static)):
            return values.constant(left == right)
        if kind is ast.Is and any(isinstance(x, Static) and not values.is_wide(x) for x in (left, right)):
            return values.constant(False)
        if kind is ast.Is:
            return _is_same_bool(b, left, right)
    if kind is ast.Eq and (_never_equal(left, right) or _never_equal(right, left)):
        return values.constant(False)
    text = any(isinstance(side, Static) and isinstance(side.object, str) for side in (left, right))
    remedy = "write a character as ord('A')" if text else "compare their numbers one by one"
    raise RefusalError(f"{values.describe(left)} and {values.describe(right)} cannot be compared; {remedy}")


def _never_equal(first: Value, second: Value) -> bool:
    """NumPy would take a tuple for an array, and an integer beside one character is meant as a byte."""
    if isinstance(first, Static) and isinstance(first.object, str | enum.Enum):
        is_letter = isinstance(first.object, str) and len(first.object) == 1
        if isinstance(second, Scalar):
            return not (is_letter and second.type.kind in "iu")
        return isinstance(second, Tuple)
    return isinstance(first, Tuple) and isinstance(second, Scalar) and second.type.weak


def holds(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Scalar:
    """Whether the comparison is true."""
    return truth(b, compare(b, kind, left, right))


def _is_same_bool(b: Builder, left: Value, right: Value) -> Scalar:
    """`flag is False`. No other number is Python's True or False, not even NumPy's."""
    are_bool = [isinstance(side, Scalar) and side.type == BOOL for side in (left, right)]
    if not any(are_bool):
        raise RefusalError("is works only with None, True and False; compare numbers with ==")
    return holds(b, ast.Eq, left, right) if all(are_bool) else values.constant(False)


def _equal_tuples(b: Builder, left: Tuple, right: Tuple) -> Scalar:
    """Two NaNs leave the answer in doubt only if no other pair differs."""
    pairs = list(zip(left.items, right.items, strict=True))
    equal = [holds(b, ast.Eq, x, y) for x, y in pairs]
    doubts = [_both_nan(x, y) for x, y in pairs]
    may_match = [any_of(same.code, doubt) for same, doubt in zip(equal, doubts, strict=True)]
    _fail_in_doubt(b, any_of(*doubts), *may_match)
    return _combine(all_of, equal)


def _order_tuples(b: Builder, kind: type[ast.cmpop], left: Tuple, right: Tuple) -> Value:
    """By the first items that differ, or else by length."""
    result: Value = values.constant(_ORDERS[kind][1](len(left.items), len(right.items)))
    doubt: Expression = FALSE
    for pair in reversed(list(zip(left.items, right.items, strict=False))):
        x, y = map(b.keep_all, pair)
        equal = holds(b, ast.Eq, x, y)
        result = outlines.either(b, equal, result, compare(b, kind, x, y), "this order")
        doubt = any_of(_both_nan(x, y), all_of(equal.code, doubt))
    _fail_in_doubt(b, doubt)
    return result


def _is_nan(value: Value) -> Expression:
    """Whether it is a number that is, or a complex one that holds, a NaN."""
    if isinstance(value, mixed.Mixed):
        return any_of(*(all_of(value.has([tag]), _is_nan(part)) for tag, part in value.alternatives))
    parts = values.leaves(value) if isinstance(value, Scalar | Complex) else []
    if any(x.constant is not None and np.isnan(x.constant) for x in parts):
        return TRUE
    return any_of(*(op("is_nan", x.code) for x in parts if x.type.kind == "f" and x.constant is None))


def _both_nan(x: Value, y: Value) -> Expression:
    return all_of(_is_nan(x), _is_nan(y))


def _fail_in_doubt(b: Builder, *conditions: Expression) -> None:
    """In a tuple, Python takes a NaN to match itself but no other. Compiled code cannot tell which it is."""
    if (doubt := all_of(*conditions)) != FALSE:
        b.check(doubt, NAN_IN_LIST)


def negate(condition: Scalar) -> Scalar:
    if condition.constant is not None:
        return values.constant(not condition.constant)
    result = expression(BOOL, negation(condition.code))
    return result._replace(if_true=condition.if_false, if_false=condition.if_true)


def _combine(join: Callable[..., Expression], conditions: list[Scalar]) -> Scalar:
    code = join(*(part.code for part in conditions))
    return values.constant(code.value) if isinstance(code, Constant) else expression(BOOL, code)


def _compare_numbers(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Scalar:
    symbol, python = _ORDERS[kind]
    if isinstance(folded := fold(b, python, [left, right]), Scalar):
        return folded
    if (decided := _beyond_reach(b, python, left, right)) is not None:
        return decided
    x, y = beside(left, right), beside(right, left)
    type = BOOL if x.type.weak and y.type.weak else BOOL.strong
    if x.type.is_whole and y.type.is_whole:
        return convert(b, _compare_integers(symbol, x, y, python), type)
    if x.type == FLOAT and y.type == INT:
        x, y, symbol = y, x, MIRRORED[symbol]
    if x.type == INT and y.type == FLOAT and not b.fastmath:
        small_limit = y.constant is not None and abs(y.constant) < EXACT_IN_FLOAT
        if max(-x.bounds.low, x.bounds.high) > EXACT_IN_FLOAT and not small_limit:
            return expression(type, op(symbol, op("float_order", x.code, y.code), 0))
    common = promote(x.type, y.type)
    return expression(type, op(symbol, convert(b, x, common).code, convert(b, y, common).code))


def _beyond_reach(b: Builder, python: Callable[[Any, Any], Any], left: Value, right: Value) -> Scalar | None:
    """A constant past 64 bits, as in `best = 10**30`, compares alike with every integer of a signed type."""
    number = right if values.is_wide(left) else left if values.is_wide(right) else None
    if not isinstance(number, Scalar) or not number.type.is_whole or number.type == UINT64:
        return None
    outcome = python(*(side.object if isinstance(side, Static) else 0 for side in (left, right)))
    return values.constant(outcome if number.type.weak else np.bool_(outcome))


def _compare_integers(symbol: str, x: Scalar, y: Scalar, python: Callable[[Any, Any], Any]) -> Scalar:
    if x.bounds.high < y.bounds.low or y.bounds.high < x.bounds.low or symbol not in ("==", "!="):
        outcomes = {python(x.bounds.low, y.bounds.high), python(x.bounds.high, y.bounds.low)}
        if len(outcomes) == 1:
            return values.constant(outcomes.pop())
    common = next((type for type in _COMMON_TYPES if x.bounds.fits(type) and y.bounds.fits(type)), None)
    if common is not None:
        code = op(symbol, x.code_as(common.storage), y.code_as(common.storage))
    elif y.type == UINT64:
        code = op(symbol, op("unsigned_order", x.code, y.code), 0)
    else:
        code = op(symbol, 0, op("unsigned_order", y.code, x.code))
    result = expression(BOOL, code)
    return result._replace(if_true=_facts(symbol, x, y), if_false=_facts(NEGATED[symbol], x, y))


def _facts(symbol: str, x: Scalar, y: Scalar) -> Facts:
    sides = ((x, symbol, y), (y, MIRRORED[symbol], x))
    return tuple((a.variable, _given(a.bounds, order, b.bounds)) for a, order, b in sides if a.variable)


def _given(own: Bounds, symbol: str, other: Bounds) -> Bounds:
    if symbol in ("<", "<="):
        return own.given_at_most(other.shifted(-(symbol == "<")))
    if symbol in (">", ">="):
        return own.clip(other.low + (symbol == ">"), own.high)
    if symbol == "==":
        return own.clip(other.low, other.high)
    if other.low == other.high:
        return own.clip(own.low + (own.low == other.low), own.high - (own.high == other.low))
    return own


def python_extreme(b: Builder, name: str, candidates: Iterable[Value]) -> Value:
    """Python's min or max, which gives the first of equal or unordered values, with its own type."""
    return functools.reduce(functools.partial(_one_of_two, b, name), candidates)


def _one_of_two(b: Builder, name: str, x: Value, y: Value) -> Value:
    if isinstance(x, Scalar) and isinstance(y, Scalar) and (x.type == y.type or promotion.applies(b)):
        return _extreme_of_two(b, name, x, y)
    x, y = (b.reusable(side) if isinstance(side, Scalar) else b.keep_all(side) for side in (x, y))
    takes_second = holds(b, ast.Lt if name == "min" else ast.Gt, y, x)
    if takes_second.constant is not None:
        return y if takes_second.constant else x
    first, second = (side.wide if isinstance(side, mixed.Mixed) else side for side in (x, y))
    if not (isinstance(first, Scalar) and isinstance(second, Scalar)):
        return outlines.either(b, takes_second, y, x, f"the result of {name}")
    if first.type.is_whole and second.type.is_whole:
        known = _extreme_bounds(name, first, second)
        x, y = (_clipped(side, known) for side in (x, y))
    result = outlines.either(b, takes_second, y, x, f"the result of {name}")
    if b.fastmath and isinstance(result, mixed.Mixed) and result.wide and not result.wide.type.is_whole:
        return replace(result, wide=_extreme_of_two(b, name, first, second))
    return result


def _clipped(value: Value, known: Bounds) -> Value:
    """The value, given that it is the one that is chosen."""

    def clip(number: Scalar) -> Scalar:
        return number._replace(
            bounds=number.bounds.clip(known.low, known.high)._replace(at_most=known.at_most)
        )

    if isinstance(value, mixed.Mixed):
        parts = ((tag, clip(part) if isinstance(part, Scalar) else part) for tag, part in value.alternatives)
        return replace(value, alternatives=tuple(parts))
    return clip(values.number(value))


def _extreme_bounds(name: str, x: Scalar, y: Scalar) -> Bounds:
    pick = min if name == "min" else max
    at_most = (
        (x.bounds.at_most or y.bounds.at_most) if name == "min" else bounds.join(x.bounds, y.bounds).at_most
    )
    return Bounds(pick(x.bounds.low, y.bounds.low), pick(x.bounds.high, y.bounds.high), None, at_most)


def extreme(b: Builder, name: str, candidates: Iterable[Value]) -> Scalar:
    """As `python_extreme`, in the one type to which the numbers promote."""
    return functools.reduce(functools.partial(_extreme_of_two, b, name), map(values.number, candidates))


def _extreme_of_two(b: Builder, name: str, x: Scalar, y: Scalar) -> Scalar:
    pick = min if name == "min" else max
    type = values.number(values.join(x, y, f"the result of {name}")).type
    if isinstance(folded := fold(b, pick, [x, y]), Scalar):
        return convert(b, folded, type)
    function = "smaller" if name == "min" else "larger"
    if not type.is_whole:
        x, y = convert(b, x, type), convert(b, y, type)
        function = f"fast_{name}" if b.fastmath else function
        return expression(type, op(function, x.code, y.code))
    # A Python int may be outside the other's type, and still not be the one that is chosen.
    work = type if x.bounds.fits(type) and y.bounds.fits(type) else INT
    x, y = convert(b, x, work), convert(b, y, work)
    known = _extreme_bounds(name, x, y)
    storage = values.storage(work, x.bounds, y.bounds)
    code = op(function, x.code_as(storage), y.code_as(storage))
    return convert(b, expression(work, code, known), type)
