"""Works out an integer expression's interval, and rewrites it to suit: folded, or in 32 bits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    Constant,
    Expression,
    Operation,
    all_of,
    any_of,
    cast,
    is_whole,
    op,
    with_operands,
)
from gpuqueue.units.translate.ir.number_types import Storage, limits
from gpuqueue.units.translate.ir.operations import COMPARISONS, MIRRORED

# An expression, and its interval if it is an integer or a bool.
Bounded = tuple[Expression, Any]
# What is known of a variable or an argument.
Leaves = Callable[[Expression], Bounded]

WRAPPING = {"add": "+", "subtract": "-", "multiply": "*"}
EXACT = {symbol: name for name, symbol in WRAPPING.items()}
_ZERO, _ONE, _EITHER = Bounds(0, 0), Bounds(1, 1), Bounds(0, 1)


def of_type(type: Storage) -> Bounds | None:
    return Bounds(*limits(type)) if is_whole(type) else None


def fits(interval: Bounds, type: Storage) -> bool:
    low, high = limits(type)
    return low <= interval.low and interval.high <= high


def unknown(leaf: Expression) -> Bounded:
    return leaf, of_type(leaf.type)


def wrapping(expression: Expression) -> Expression:
    """The same, but with no claim that its integers fit their types."""
    new = with_operands(expression, wrapping)
    if isinstance(new, Operation) and new.name in EXACT and is_whole(new.type):
        return Operation(EXACT[new.name], new.type, new.operands)
    return new


def simplify(expression: Expression, leaves: Leaves = unknown) -> Bounded:
    """The new expression has the old one's type and value."""
    if isinstance(expression, Constant):
        whole = is_whole(expression.type)
        return expression, Bounds(int(expression.value), int(expression.value)) if whole else None
    if isinstance(expression, Operation):
        pairs = [simplify(operand, leaves) for operand in expression.operands]
        operands, intervals = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        name, interval = _evaluated(expression, intervals)
        new = _rebuilt(expression, name, operands, intervals, interval)
    else:
        new, interval = leaves(expression)
    if interval is not None and interval.low == interval.high:
        new = Constant(expression.type, interval.low)
    return new, interval


def _evaluated(node: Operation, intervals: list[Any]) -> tuple[str, Bounds | None]:
    """The interval, and the operation's name, which changes where it turns out not to wrap."""
    whole, name = of_type(node.type), node.name
    rule = _RULES.get(WRAPPING.get(name, name))
    if whole is None or rule is None or None in intervals or (exact := rule(*intervals)) is None:
        return name, whole
    if fits(exact, node.type):
        return WRAPPING.get(name, name), exact
    return name, whole.clip(exact.low, exact.high) if name in EXACT else whole


def _rebuilt(
    node: Operation, name: str, operands: list[Expression], intervals: list[Any], interval: Any
) -> Expression:
    if name == "cast":
        source = operands[0]
        if source.type == "i64" and node.type in ("f32", "f64") and fits(intervals[0], "i32"):
            source = cast(source, "i32")
        return cast(source, node.type)
    if name in ("load", "offset"):
        at = cast(operands[1], "i32") if fits(intervals[1], "i32") else operands[1]
        return Operation(name, node.type, (operands[0], at))
    if name in ("and", "or") or (name in ("&", "|") and node.type == "bool"):
        if any(isinstance(operand, Constant) for operand in operands):
            return (all_of if name in ("and", "&") else any_of)(*operands)
    elif name in ("choose", "select") and isinstance(operands[0], Constant):
        return operands[1 if operands[0].value else 2]
    elif name == "float_modulo" and operands[1] == Constant(node.type, 1) and operands[0].cost <= 2:
        return op("-", operands[0], op("floor", operands[0]))  # as exact, and fmod is a long loop
    elif name == "place" and intervals[0].low >= 0:
        return operands[0]
    elif name == "slice_bound" and intervals[0].low >= 0:
        name = "smaller"
    elif name in _UNSIGNED and intervals[0].low >= 0 and intervals[1].low >= 0:
        unsigned = "u32" if all(fits(part, "u32") for part in intervals) else "u64"
        return cast(op(_UNSIGNED[name], *(cast(operand, unsigned) for operand in operands)), node.type)
    if name in _NARROWED and operands[-1].type in ("i64", "u64"):
        narrow = "i32" if operands[-1].type == "i64" else "u32"
        if all(fits(part, narrow) for part in (*intervals, interval)):
            parts = (operand if operand.type == "bool" else cast(operand, narrow) for operand in operands)
            return cast(op(name, *parts), node.type)
    return Operation(name, node.type, tuple(operands))


def _less(a: Bounds, b: Bounds) -> Bounds:
    return _ONE if a.high < b.low else _ZERO if a.low >= b.high else _EITHER


def _equal(a: Bounds, b: Bounds) -> Bounds:
    if a.high < b.low or b.high < a.low:
        return _ZERO
    return _ONE if a.low == a.high == b.low == b.high else _EITHER


def _not(a: Bounds) -> Bounds:
    return Bounds(1 - a.high, 1 - a.low)


def _bitwise(symbol: str) -> Callable[[Bounds, Bounds], Bounds]:
    def rule(a: Bounds, b: Bounds) -> Bounds:
        if a.low == a.high and b.low == b.high:
            value = {"&": operator.and_, "|": operator.or_, "^": operator.xor}[symbol](a.low, b.low)
            return Bounds(value, value)
        return bounds.bitwise(symbol, a, b)

    return rule


def _overflows(exact: Callable[[Bounds, Bounds], Bounds]) -> Callable[[Bounds, Bounds], Bounds]:
    return lambda a, b: _ZERO if fits(exact(a, b), "i64") else _EITHER


def _shift(shift: Callable[[int, int], int]) -> Callable[[Bounds, Bounds], Bounds | None]:
    return lambda a, count: bounds.corners(shift, a, count) if count.low >= 0 and count.high < 32 else None


def _quotient(a: Bounds, b: Bounds) -> Bounds | None:
    """Leaves out a divisor of zero, which a check or a choice has ruled out before any division."""
    return bounds.corners(operator.floordiv, a, b.clip(1, b.high)) if b.low >= 0 and b.high else None


def _rest(a: Bounds, b: Bounds) -> Bounds | None:
    if b.low < 0 or not b.high:
        return None
    return Bounds(0, min(a.high, b.high - 1) if a.low >= 0 else b.high - 1)


def _choice(condition: Bounds, yes: Bounds, no: Bounds) -> Bounds:
    return yes if condition.low else bounds.join(yes, no) if condition.high else no


_ORDERS: dict[str, Callable[..., Bounds]] = {"<": _less, ">=": lambda a, b: _not(_less(a, b))}
_RULES: dict[str, Callable[..., Bounds | None]] = {
    "+": bounds.add,
    "-": bounds.subtract,
    "*": bounds.multiply,
    "neg": lambda a: Bounds(-a.high, -a.low),
    "absolute": lambda a: Bounds(max(a.low, -a.high, 0), max(-a.low, a.high)),
    **{symbol: _bitwise(symbol) for symbol in "&|^"},
    **dict.fromkeys((">>", "shift_right"), _shift(operator.rshift)),
    "shift_left": _shift(operator.lshift),
    **dict.fromkeys(("quotient", "floor_divide"), _quotient),
    **dict.fromkeys(("rest", "modulo"), _rest),
    **dict.fromkeys(("smaller", "and"), lambda a, b: bounds.corners(min, a, b)),
    **dict.fromkeys(("larger", "or"), lambda a, b: bounds.corners(max, a, b)),
    **dict.fromkeys(("choose", "select"), _choice),
    **dict.fromkeys(("cast", "unlikely"), lambda a: a),
    **dict.fromkeys(("bit_count", "bit_length"), lambda a: Bounds(0, a.high.bit_length())),
    "misses": lambda at, size: _ZERO if -size.low <= at.low and at.high < size.low else _EITHER,
    "place": lambda at, size: Bounds(0, max(min(size.high - 1, at.high if at.low >= 0 else size.high), 0)),
    "slice_bound": lambda at, size: Bounds(0, max(min(at.high, size.high) if at.low >= 0 else size.high, 0)),
    "range_length": lambda start, stop, _: Bounds(0, max(stop.high - start.low, start.high - stop.low, 0)),
    **_ORDERS,
    **{MIRRORED[symbol]: (lambda a, b, rule=rule: rule(b, a)) for symbol, rule in _ORDERS.items()},
    "==": _equal,
    "!=": lambda a, b: _not(_equal(a, b)),
    "not": _not,
    "outside": lambda a, low, high: _ZERO if low.high <= a.low and a.high <= high.low else _EITHER,
    "add_overflows": _overflows(bounds.add),
    "subtract_overflows": _overflows(bounds.subtract),
    "multiply_overflows": _overflows(bounds.multiply),
}
_UNSIGNED = {"floor_divide": "quotient", "modulo": "rest", "quotient": "quotient", "rest": "rest"}
_NARROWED = {
    *"+-*&|^",
    *COMPARISONS,
    "neg",
    "absolute",
    "smaller",
    "larger",
    "choose",
    "select",
    "misses",
    "place",
}
