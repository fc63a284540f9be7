"""Python's and NumPy's operators. A check is emitted only where the operands' bounds leave a doubt."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import (
    EXACT_IN_FLOAT,
    OVERFLOW,
    beside,
    convert,
    fold,
    require_within,
)
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    MemoryArray,
    RefusalError,
    Scalar,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    all_of,
    negation,
    op,
)
from gpuqueue.units.translate.ir.number_types import (
    FLOAT,
    FLOAT64,
    INT,
    Type,
    promote,
)
from gpuqueue.units.translate.library.contraction import contracted

DIVISION_BY_ZERO = "ZeroDivisionError: division by zero"
_LARGEST_FOLDED_EXPONENT = 1100
_LARGEST_MULTIPLIED_POWER = 4
_LARGEST_SQUARED = math.isqrt(INT.highest)

Rule = Callable[[Builder, str, Scalar, Scalar], Scalar]


class Operator(NamedTuple):
    """One of Python's binary operators, and the rules that translate it."""

    symbol: str
    python: Callable[[Any, Any], Any]
    on_integers: Rule
    on_floats: Rule | None = None


@ByKind
def binary(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Value:
    if kind not in _OPERATORS:
        raise RefusalError("a unit cannot use @; write the products in a loop")
    for side in (left, right):
        if isinstance(side, ArrayParameter | MemoryArray):
            raise RefusalError(
                f"{values.describe(side)} has no arithmetic as a whole; give an index, "
                "or use tuple(a + b for a, b in zip(first, second))"
            )
    if isinstance(left, Tuple) or isinstance(right, Tuple):
        return _on_tuples(b, kind, left, right)
    symbol, python, on_integers, on_floats = _OPERATORS[kind]
    if (folded := fold(b, python, [left, right])) is not None:
        return folded
    x, y = beside(left, right), beside(right, left)
    type = promote(x.type, y.type)
    if type.kind == "b" and (symbol in "&|^" or not type.weak) and symbol != "/":
        if symbol not in ("&", "|", "^", "+", "*"):
            raise RefusalError(f"NumPy's booleans have no {symbol}; convert them with int(...)")
        symbol = {"+": "|", "*": "&"}.get(symbol, symbol)
        return expression(type, op(symbol, x.code, y.code))
    if type.kind == "b" and type.weak:
        type = INT
    if symbol == "/" and not type.weak and type.is_whole:
        type = FLOAT64
    if symbol == "**" and type == INT and y.bounds.high < 0:
        type = FLOAT
    rule = on_integers if type.is_whole else on_floats
    if rule is None:
        raise RefusalError(f"{symbol} needs integers, but {x.type} and {y.type} make {type}; cast one")
    return rule(b, symbol, convert(b, x, type), convert(b, y, type))


def scalar(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Scalar:
    return values.number(binary(b, kind, left, right))


@ByKind
def unary(b: Builder, kind: type[ast.unaryop], operand: Value) -> Value:
    python: Any = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}[kind]
    x = operand
    if isinstance(x, Scalar) and x.type.kind == "b":
        if x.type.weak:
            x = convert(b, x, INT)
        elif kind is ast.Invert:
            return expression(x.type, negation(x.code))
        else:
            raise RefusalError("NumPy's booleans have no sign; convert them with int(...)")
    if (folded := fold(b, python, [x])) is not None:
        return folded
    x = values.number(x)
    if kind is ast.UAdd:
        return x
    if kind is ast.USub:
        if x.type.kind == "f":
            return expression(x.type, op("neg", x.code))
        return _ring(b, "-", values.constant(x.type.python(0)), x)
    if x.type.kind == "f":
        raise RefusalError(f"~ needs an integer, not {x.type}")
    top = x.type.highest if x.type.kind == "u" else -1
    known = Bounds(top - x.bounds.high, top - x.bounds.low)
    return expression(x.type, op("~", x.code), known)


def count(x: Scalar, by: int) -> Scalar:
    """Moves a counter by one. It would take decades to pass 2**61, so there is no check."""
    known = x.bounds.shifted(by).clip(-(2**61), 2**61)
    return _call("+" if by > 0 else "-", x, values.constant(1), known)


def _on_tuples(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Tuple:
    if kind is ast.Add and isinstance(left, Tuple) and isinstance(right, Tuple):
        b.spend(len(left.items) + len(right.items))
        return Tuple(left.items + right.items)
    items, times = (left, right) if isinstance(left, Tuple) else (right, left)
    if kind is ast.Mult and isinstance(items, Tuple) and isinstance(times, Scalar) and times.type.is_whole:
        if times.constant is None:
            raise RefusalError("a tuple's length must be a constant; use np.zeros")
        b.spend(len(items.items) * max(int(times.constant), 0))
        return Tuple(items.items * int(times.constant))
    raise RefusalError("tuples have no arithmetic; use tuple(a + b for a, b in zip(first, second))")


def _call(name: str, x: Scalar, y: Scalar, known: Bounds | None = None) -> Scalar:
    """An operation on two numbers of one type, in 32 bits where they and the result are known to fit."""
    storage = values.storage(x.type, x.bounds, y.bounds, known or bounds.of_type(x.type))
    return expression(x.type, op(name, x.code_as(storage), y.code_as(storage)), known)


def _may_overflow(b: Builder, type: Type) -> bool:
    """Whether a result past the type must fail the item, where otherwise it wraps."""
    if type.weak:
        b.hooks.setdefault(b.node, "fit")
    return type.weak and not b.fastmath


def _checked_call(b: Builder, name: str, x: Scalar, y: Scalar, known: Bounds) -> Scalar:
    if known.fits(x.type):
        return _call(name, x, y, known)
    if not _may_overflow(b, x.type):
        return _call(name, x, y)
    x, y = b.reusable(x), b.reusable(y)
    known = known.clip(INT.lowest, INT.highest)
    result = _call(name, x, y, known if known.fits(INT) else None)
    if name == "add" and x.bounds.low >= 0 and y.bounds.low >= 0:
        b.fail_if(op("<", _call(name, x, y).code, 0), OVERFLOW)
    else:
        b.fail_if(op(f"{name}_overflows", x.code, y.code), OVERFLOW)
    return result


_RING = {"+": ("add", bounds.add), "-": ("subtract", bounds.subtract), "*": ("multiply", bounds.multiply)}


def _ring(b: Builder, symbol: str, x: Scalar, y: Scalar) -> Scalar:
    name, bounds_of = _RING[symbol]
    if not bounds_of(x.bounds, y.bounds).fits(x.type) and _may_overflow(b, x.type):
        # With one constant operand, overflow is a matter of the other's range.
        if y.constant is not None:
            x = require_within(b, x, *_safe_operands(symbol, y.constant), OVERFLOW)
        elif x.constant is not None and symbol == "-":
            y = require_within(b, y, x.constant - INT.highest, x.constant - INT.lowest, OVERFLOW)
        elif x.constant is not None:
            y = require_within(b, y, *_safe_operands(symbol, x.constant), OVERFLOW)
        elif symbol == "*" and x.code == y.code:
            x = y = require_within(b, x, -_LARGEST_SQUARED, _LARGEST_SQUARED, OVERFLOW)
    known = bounds_of(x.bounds, y.bounds)
    return _call(symbol, x, y, known) if known.fits(x.type) else _checked_call(b, name, x, y, known)


def _safe_operands(symbol: str, right: int) -> tuple[int, int]:
    if symbol != "*":
        moved = right if symbol == "+" else -right
        return INT.lowest - moved, INT.highest - moved
    low, high = (INT.lowest, INT.highest) if right > 0 else (INT.highest, INT.lowest)
    return -(-low // right), high // right


def _bitwise(b: Builder, symbol: str, x: Scalar, y: Scalar) -> Scalar:
    return _call(symbol, x, y, bounds.bitwise(symbol, x.bounds, y.bounds))


def _shift(b: Builder, symbol: str, x: Scalar, y: Scalar) -> Scalar:
    if x.type.weak and not b.fastmath:
        y = require_within(b, y, 0, INT.highest, "ValueError: negative shift count")
    counts = Bounds(min(y.bounds.low, 64), min(y.bounds.high, 64)) if y.bounds.low >= 0 else Bounds(0, 64)
    if symbol == "<<":
        known = bounds.corners(operator.lshift, x.bounds, counts)
        if y.constant is not None and 0 <= y.constant < 63 and x.type.weak:
            return _ring(b, "*", x, values.constant(1 << y.constant))
        if x.type.weak:
            b.hooks[b.node] = "shift"
        return _checked_call(b, "shift_left", x, y, known)
    known = bounds.corners(operator.rshift, x.bounds, counts)
    narrow = values.storage(x.type, x.bounds, y.bounds) == "i32"
    if counts.high < (32 if narrow else x.type.bits):
        return _call(">>", x, y, known)
    return _call("shift_right", x, y, known)


def _divide_integers(b: Builder, symbol: str, x: Scalar, y: Scalar) -> Scalar:
    divisor = y.constant
    if divisor is not None and divisor > 0 and int(divisor).bit_count() == 1:
        if symbol == "%":
            return _bitwise(b, "&", x, values.constant(x.type.python(divisor - 1)))
        return _shift(b, ">>", x, values.constant(x.type.python(int(divisor).bit_length() - 1)))
    y = b.reusable(y)
    may_be_zero = y.bounds.holds(0)
    if may_be_zero and x.type.weak:  # even with fastmath, since a CPU would end the process
        b.fail_if(op("==", y.code, 0), DIVISION_BY_ZERO)
    if divisor == 0:
        return values.constant(x.type.python(0))._replace(literal=False)
    size = max(-x.bounds.low, x.bounds.high)
    if symbol == "%":
        known = Bounds(min(y.bounds.low + 1, 0), max(y.bounds.high - 1, 0))
        if y.bounds.low >= 0 and (x.type.weak or not may_be_zero):
            known = known._replace(at_most=y.bounds.shifted(-1).at_most)
    elif y.bounds.low > 0:
        known = bounds.corners(operator.floordiv, x.bounds, y.bounds)
    else:
        known = Bounds(0 if x.bounds.low >= 0 and y.bounds.low >= 0 else -size, size)
    if not known.fits(x.type):
        if x.bounds.holds(INT.lowest) and y.bounds.holds(-1) and _may_overflow(b, x.type):
            x = b.reusable(x)
            b.fail_if(all_of(op("==", y.code, -1), op("==", x.code, INT.lowest)), OVERFLOW)
        known = bounds.of_type(x.type)
    if x.bounds.low >= 0 and y.bounds.low >= 0:
        unsigned = "u32" if max(x.bounds.high, y.bounds.high) < 2**32 else "u64"
        code = op("rest" if symbol == "%" else "quotient", x.code_as(unsigned), y.code_as(unsigned))
        result = expression(x.type, code, known)
    else:
        result = _call("modulo" if symbol == "%" else "floor_divide", x, y, known)
    if may_be_zero and not x.type.weak and result.constant is None:  # NumPy gives zero
        result = result._replace(code=op("choose", op("==", y.code, 0), 0, result.code))
    return result if divisor is not None else b.keep(result)


def _true_divide_integers(b: Builder, symbol: str, x: Scalar, y: Scalar) -> Scalar:
    if y.bounds.holds(0):
        y = b.reusable(y)
        b.check(op("==", y.code, 0), DIVISION_BY_ZERO)
    if b.fastmath or all(max(-side.bounds.low, side.bounds.high) <= EXACT_IN_FLOAT for side in (x, y)):
        return _float_infix(b, "/", convert(b, x, FLOAT), convert(b, y, FLOAT))
    return expression(FLOAT, op("true_divide", x.code, y.code))


def _integer_power(b: Builder, symbol: str, x: Scalar, y: Scalar) -> Scalar:
    if x.type.weak:
        b.hooks[b.node] = "power"
    if not b.fastmath:
        y = require_within(b, y, 0, y.type.highest, "ValueError: an integer to a negative power")
    if y.constant is not None and 1 <= y.constant <= _LARGEST_MULTIPLIED_POWER:
        result = x = b.reusable(x)
        for _ in range(int(y.constant) - 1):
            result = _ring(b, "*", result, x)
        return result
    size = max(-x.bounds.low, x.bounds.high, 2) ** min(y.bounds.high if y.bounds.low >= 0 else 65, 65)
    return _checked_call(b, "power", x, y, Bounds(0 if x.bounds.low >= 0 else -size, size))


def _float_infix(b: Builder, symbol: str, x: Scalar, y: Scalar) -> Scalar:
    if b.fastmath:
        return contracted(symbol, x, y)
    if symbol in "+-" and 0 in (x.constant, y.constant):
        # In one expression, g++ 12 turns 0.0 - fabs(x) and 0.0 - double(n) into negations, and so gives -0.0.
        x, y = b.reusable(x), b.reusable(y)
    return expression(x.type, op(symbol, x.code, y.code))


def _divide_floats(b: Builder, symbol: str, x: Scalar, y: Scalar) -> Scalar:
    if x.type.weak and not y.constant and not b.fastmath:
        y = b.reusable(y)
        b.fail_if(op("==", y.code, 0), DIVISION_BY_ZERO)
    if symbol == "/":
        return _float_infix(b, symbol, x, y)
    return _call("float_modulo" if symbol == "%" else "float_floor_divide", x, y)


def float_power(b: Builder, symbol: str, x: Scalar, y: Scalar, zero_cause: str = "") -> Scalar:
    exponent = y.constant
    checked = x.type.weak and not b.fastmath
    whole = exponent is not None and float(exponent).is_integer()
    x, y = b.reusable(x), b.reusable(y)
    if x.type.weak and not whole:
        b.hooks.setdefault(b.node, "fit")
    base, power = x.code, y.code
    if checked and (exponent is None or exponent < 0):
        cause = zero_cause or "ZeroDivisionError: zero to a negative power"
        b.fail_if(all_of(op("==", base, 0), op("<", power, 0), op("is_finite", power)), cause)
    if checked and not whole:
        is_complex = all_of(op("<", base, 0), op("is_finite", base), op("<", op("floor", power), power))
        b.fail_if(is_complex, zero_cause or "ValueError: a negative number to a fractional power")
    if whole and 1 <= exponent <= _LARGEST_MULTIPLIED_POWER:
        square = op("*", base, base)
        code = [base, square, op("*", square, base), op("*", square, square)][int(exponent) - 1]
    elif b.fastmath and exponent == 0.5:
        code = op("sqrt", base)
    elif b.fastmath and whole and abs(exponent) < 2**24:  # the fast pow takes no negative base
        code = op("pow", op("fabs", base), power)
        code = op("copysign", code, base) if exponent % 2 else code
    else:
        code = op("pow", base, power)
    result = expression(x.type, code)
    if checked and (exponent is None or not 0 <= exponent <= 1):
        result = b.reusable(result)
        too_large = all_of(op("is_inf", result.code), op("is_finite", base), op("is_finite", power))
        b.fail_if(too_large, "OverflowError: the result is too large for a float")
    return result


def _within_reason(python: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Keeps the translator from working out 2 ** 10**9."""

    def bounded(left: Any, right: Any) -> Any:
        if (
            type(left) is int
            and isinstance(right, int)
            and max(right, left.bit_length()) > _LARGEST_FOLDED_EXPONENT
        ):
            raise OverflowError
        return python(left, right)

    return bounded


_OPERATORS: dict[type[ast.operator], Operator] = {
    ast.Add: Operator("+", operator.add, _ring, _float_infix),
    ast.Sub: Operator("-", operator.sub, _ring, _float_infix),
    ast.Mult: Operator("*", operator.mul, _ring, _float_infix),
    ast.Div: Operator("/", operator.truediv, _true_divide_integers, _divide_floats),
    ast.FloorDiv: Operator("//", operator.floordiv, _divide_integers, _divide_floats),
    ast.Mod: Operator("%", operator.mod, _divide_integers, _divide_floats),
    ast.Pow: Operator("**", _within_reason(operator.pow), _integer_power, float_power),
    ast.LShift: Operator("<<", _within_reason(operator.lshift), _shift),
    ast.RShift: Operator(">>", operator.rshift, _shift),
    ast.BitAnd: Operator("&", operator.and_, _bitwise),
    ast.BitOr: Operator("|", operator.or_, _bitwise),
    ast.BitXor: Operator("^", operator.xor, _bitwise),
}
