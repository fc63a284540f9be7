"""The functions of `math`, which raise outside their domains, and of NumPy, which give NaN there."""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import integers, mixed, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import OVERFLOW, convert, require_within, truth
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Tuple, Value, expression
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    Expression,
    Table,
    all_of,
    any_of,
    op,
)
from gpuqueue.units.translate.ir.number_types import (
    BOOL,
    FLOAT,
    FLOAT32,
    FLOAT64,
    INT,
    UINT64,
    Type,
    promote,
    type_of,
)
from gpuqueue.units.translate.library import arithmetic, comparisons

DOMAIN_ERROR = "ValueError: math domain error"
RANGE_ERROR = "OverflowError: math range error"

_FACTORIALS = tuple(map(math.factorial, range(21)))  # all that fit in 64 bits
_NONE = values.Static(None)
_REL_TOL, _ABS_TOL = values.constant(1e-9), values.constant(0.0)

Domain = Callable[..., Expression]


def _not_positive(x: Expression) -> Expression:
    return op("<=", x, 0)


def _is_pole(x: Expression) -> Expression:
    return all_of(_not_positive(x), op("==", op("floor", x), x))


def _has_no_remainder(x: Expression, y: Expression) -> Expression:
    return all_of(any_of(op("==", y, 0), op("is_inf", x)), op("==", x, x), op("==", y, y))


# Each function of `math`: where it raises ValueError, and whether a finite argument can overflow.
_UNARY: dict[str, tuple[Domain | None, bool]] = {
    "sqrt": (lambda x: op("<", x, 0), False),
    "log2": (_not_positive, False),
    "log10": (_not_positive, False),
    "log1p": (lambda x: op("<=", x, -1), False),
    "acosh": (lambda x: op("<", x, 1), False),
    "atanh": (lambda x: op(">=", op("fabs", x), 1), False),
    "gamma": (_is_pole, True),
    "lgamma": (lambda x: all_of(_is_pole(x), op("is_finite", x)), True),
    **dict.fromkeys(("asin", "acos"), (lambda x: op(">", op("fabs", x), 1), False)),
    **dict.fromkeys(("sin", "cos", "tan"), (lambda x: op("is_inf", x), False)),
    **dict.fromkeys(("exp", "exp2", "expm1", "sinh", "cosh"), (None, True)),
    **dict.fromkeys(("atan", "tanh", "asinh", "erf", "erfc", "cbrt", "fabs"), (None, False)),
}
_BINARY: dict[str, Domain | None] = {
    **dict.fromkeys(("atan2", "copysign", "nextafter")),
    **dict.fromkeys(("fmod", "remainder"), _has_no_remainder),
}
_NUMPY_UNARY = (
    "sqrt cbrt fabs exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan "
    "sinh cosh tanh arcsinh arccosh arctanh rint"
)
_TESTS = {"isnan": "is_nan", "isinf": "is_inf", "isfinite": "is_finite"}
_NUMPY_OPERATORS: dict[Any, type[ast.operator]] = {
    np.add: ast.Add, np.subtract: ast.Sub, np.multiply: ast.Mult, np.divide: ast.Div, np.power: ast.Pow,
    np.floor_divide: ast.FloorDiv, np.mod: ast.Mod, np.bitwise_and: ast.BitAnd, np.bitwise_or: ast.BitOr,
    np.bitwise_xor: ast.BitXor, np.left_shift: ast.LShift, np.right_shift: ast.RShift,
}  # fmt: skip
_NUMPY_SIGNS: dict[Any, type[ast.unaryop]] = {
    np.negative: ast.USub,
    np.positive: ast.UAdd,
    np.invert: ast.Invert,
}
_NUMPY_COMPARISONS: dict[Any, type[ast.cmpop]] = {
    np.less: ast.Lt, np.less_equal: ast.LtE, np.greater: ast.Gt, np.greater_equal: ast.GtE,
    np.equal: ast.Eq, np.not_equal: ast.NotEq,
}  # fmt: skip


def _apply(name: str, type: Type, *operands: Scalar) -> Scalar:
    return expression(type, op(name, *(operand.code for operand in operands)))


def _math(name: str, domain: Domain | None, overflows: bool, b: Builder, *given: Value) -> Scalar:
    numbers = [values.number(value) for value in given]
    single = b.fastmath and name != "nextafter" and all(number.type == FLOAT32 for number in numbers)
    type = FLOAT32 if single else FLOAT
    operands = [convert(b, number, type) for number in numbers]
    if not b.fastmath and (domain or overflows):
        operands = [b.reusable(operand) for operand in operands]
        if domain:
            b.fail_if(domain(*(operand.code for operand in operands)), DOMAIN_ERROR)
    result = _apply("tgamma" if name == "gamma" else name, type, *operands)
    return convert(b, _finite(b, result, operands[0]) if overflows else result, FLOAT)


def _finite(b: Builder, result: Scalar, operand: Scalar) -> Scalar:
    if not b.fastmath:
        result = b.reusable(result)
        b.fail_if(all_of(op("is_inf", result.code), op("is_finite", operand.code)), RANGE_ERROR)
    return result


def _float(b: Builder, value: Value) -> Scalar:
    return convert(b, values.number(value), FLOAT)


def _log(b: Builder, x: Value, base: Value | None = None, /) -> Value:
    result = _math("log", _not_positive, False, b, x)
    return result if base is None else arithmetic.binary(b, ast.Div, result, _log(b, base))


def _hypot(b: Builder, first: Value, /, *others: Value) -> Scalar:
    result = _math("fabs", None, False, b, first)
    for other in others:
        result = _math("hypot", None, False, b, result, other)
    return result


def _ldexp(b: Builder, x: Value, exponent: Value, /) -> Scalar:
    fraction = b.reusable(_float(b, x))
    integers.require_type(b, exponent, lambda type: type.weak, "math.ldexp's exponent must be Python's int")
    power = convert(b, values.whole_number(exponent, "ldexp's exponent"), INT)
    return _finite(b, _apply("ldexp", FLOAT, fraction, power), fraction)


def is_floored_as_float(number: Scalar) -> bool:
    """NumPy's integers have no __floor__ or __ceil__, so `math` rounds a large one to a float first."""
    return number.type.is_whole and not number.type.weak and not mixed.holds(FLOAT, number)


def to_integer(rounding: str, b: Builder, x: Value, /) -> Scalar:
    """A Python int, by C's floor, ceil, trunc or rint."""
    number = values.number(x)
    b.hooks.setdefault(b.node, "fit")
    if rounding in ("floor", "ceil") and is_floored_as_float(number):
        number = convert(b, number, FLOAT)
    elif not number.type.is_whole and rounding != "trunc":
        number = _apply(rounding, number.type, number)
    return convert(b, number, INT)


def has_trunc(type: Type) -> bool:
    return hasattr(type.python, "__trunc__")


def _trunc(b: Builder, x: Value, /) -> Scalar:
    integers.require_type(b, x, has_trunc, "math.trunc takes Python's numbers and np.float64")
    return to_integer("trunc", b, x)


def _gcd(b: Builder, *given: Value) -> Scalar:
    result = values.constant(np.uint64(0))
    for value in given:
        x = convert(b, integers.index(b, value, "gcd's argument"), INT)
        known = Bounds(0, max(result.bounds.high, -x.bounds.low, x.bounds.high))
        result = expression(UINT64, op("gcd", result.code, op("magnitude", x.code)), known)
    return to_integer("trunc", b, result)


def _lcm(b: Builder, *given: Value) -> Scalar:
    result = values.constant(1)
    for value in given:
        x = b.keep(convert(b, integers.index(b, value, "lcm's argument"), INT))
        divisor = b.keep(comparisons.extreme(b, "max", (_gcd(b, result, x), values.constant(1))))
        part = arithmetic.scalar(b, ast.FloorDiv, result, divisor)
        result = b.keep(absolute(b, arithmetic.scalar(b, ast.Mult, part, x)))
    return result


def factorial(b: Builder, value: Value, /) -> Scalar:
    n = convert(b, integers.index(b, value, "factorial's argument"), INT)
    n = require_within(b, n, 0, INT.highest, "ValueError: factorial() not defined for negative values")
    n = require_within(b, n, 0, len(_FACTORIALS) - 1, OVERFLOW)
    b.hooks[b.node] = "factorial"
    return b.keep(expression(INT, op("load", Table("i64", _FACTORIALS), n.code)))


def power(b: Builder, base: Value, exp: Value, /, mod: Value | None = None) -> Value:
    if mod is None:
        return arithmetic.binary(b, ast.Pow, base, exp)
    given = [values.whole_number(part, "each of pow's three arguments") for part in (base, exp, mod)]
    if not all(part.type.weak for part in given):
        raise RefusalError("pow with a modulus takes no NumPy integer; convert each with int(...)")
    x, y, m = (b.reusable(convert(b, part, INT)) for part in given)
    b.fail_if(op("==", m.code, 0), "ValueError: pow() 3rd argument cannot be 0")
    if y.bounds.low < 0:
        shares_factor = op("!=", op("gcd", op("magnitude", x.code), op("magnitude", m.code)), 1)
        cause = "ValueError: base is not invertible for the given modulus"
        b.fail_if(all_of(op("<", y.code, 0), shares_factor), cause)
    return b.keep(_apply("modular_power", INT, x, y, m))


def _isclose(
    b: Builder, x: Value, y: Value, /, *, rel_tol: Value = _REL_TOL, abs_tol: Value = _ABS_TOL
) -> Scalar:
    operands = [b.reusable(_float(b, value)) for value in (x, y, rel_tol, abs_tol)]
    for tolerance in operands[2:]:
        b.check(op("<", tolerance.code, 0), "ValueError: tolerances must be non-negative")
    return _apply("is_close", BOOL, *operands)


def _isqrt(b: Builder, value: Value, /) -> Scalar:
    x = convert(b, integers.index(b, value, "isqrt's argument"), INT)
    x = require_within(b, x, 0, INT.highest, "ValueError: isqrt() argument must be nonnegative")
    return expression(INT, op("isqrt", x.code), Bounds(0, math.isqrt(x.bounds.high)))


def _modf(b: Builder, value: Value, /) -> Tuple:
    x = b.reusable(_float(b, value))
    code = op("choose", op("is_inf", x.code), 0, op("-", x.code, op("trunc", x.code)))
    return Tuple((expression(FLOAT, op("copysign", code, x.code)), _apply("trunc", FLOAT, x)))


def absolute(b: Builder, value: Value, /) -> Scalar:
    x = values.number(value)
    if x.type.kind == "f":
        return _apply("fabs", x.type, x)
    if x.type == BOOL:
        return convert(b, x, INT)
    if x.bounds.low >= 0:
        return x
    if x.type.weak:
        b.hooks.setdefault(b.node, "fit")
        if not b.fastmath:
            x = require_within(b, x, -INT.highest, INT.highest, OVERFLOW)
    known = Bounds(0, max(-x.bounds.low, x.bounds.high))
    code = op("absolute", x.code_as(values.storage(x.type, x.bounds, known)))
    return expression(x.type, code, known if known.fits(x.type) else None)


def numpy_operands(b: Builder, given: tuple[Value, ...], floating: bool = False) -> list[Scalar]:
    numbers = [values.number(value) for value in given]
    type = functools.reduce(promote, (number.type for number in numbers)).strong
    if floating and type.is_whole:
        if type.bits == 8:
            raise RefusalError(
                f"NumPy would compute this in float16, from {type}; cast it with np.float32(...)"
            )
        type = FLOAT32 if type.bits == 16 else FLOAT64
    return [convert(b, number, type) for number in numbers]


def _numpy(name: str, b: Builder, *given: Value) -> Scalar:
    operands = numpy_operands(b, given, floating=True)
    if name == "log" and operands[0].type == FLOAT32 and not b.fastmath:
        name = "numpy_log"
    return _apply(name.replace("arc", "a"), operands[0].type, *operands)


def _numpy_rounding(name: str, b: Builder, value: Value, /) -> Scalar:
    (x,) = numpy_operands(b, (value,))
    return x if x.type.is_whole else _apply(name, x.type, x)


def _numpy_extreme(name: str, b: Builder, first: Value, second: Value, /) -> Scalar:
    x, y = numpy_operands(b, (first, second))
    if x.type.is_whole or (b.fastmath and name[0] != "f"):
        return comparisons.extreme(b, "min" if "min" in name else "max", (x, y))
    return _apply(name, x.type, x, y)


def _clip(b: Builder, a: Value, a_min: Value, a_max: Value) -> Scalar:
    (x,) = numpy_operands(b, (a,))
    for name, limit in (("maximum", a_min), ("minimum", a_max)):
        x = x if limit == values.Static(None) else _numpy_extreme(name, b, x, limit)
    return x


def _sign(b: Builder, value: Value, /) -> Scalar:
    (x,) = _not_booleans("sign", numpy_operands(b, (value,)))
    return expression(x.type, op("sign", x.code))


def _not_booleans(name: str, operands: list[Scalar]) -> list[Scalar]:
    if operands[0].type.kind == "b":
        raise RefusalError(f"NumPy's booleans have no {name}; convert them with int(...)")
    return operands


def _test(name: str, result: Type, b: Builder, value: Value, /) -> Scalar:
    x = values.number(value)
    return _apply(name, result, x if x.type.kind == "f" else _float(b, x))


def _scaled(factor: float, numpy: bool, b: Builder, value: Value, /) -> Value:
    x = numpy_operands(b, (value,), floating=True)[0] if numpy else _float(b, value)
    return arithmetic.binary(b, ast.Mult, x, values.constant(factor))


def _numpy_operator(kind: type[ast.operator], b: Builder, first: Value, second: Value, /) -> Value:
    return arithmetic.binary(b, kind, *numpy_operands(b, (first, second)))


def _logical(kind: type[ast.operator], b: Builder, first: Value, second: Value, /) -> Value:
    return _numpy_operator(kind, b, truth(b, first), truth(b, second))


def _numpy_sign_operator(kind: type[ast.unaryop], b: Builder, value: Value, /) -> Value:
    return arithmetic.unary(b, kind, *numpy_operands(b, (value,)))


def _numpy_comparison(kind: type[ast.cmpop], b: Builder, first: Value, second: Value, /) -> Scalar:
    return convert(b, comparisons.holds(b, kind, first, second), BOOL.strong)


def _is_infinity(infinity: float, b: Builder, value: Value, /) -> Scalar:
    return _numpy_comparison(ast.Eq, b, _float(b, value), values.constant(infinity))


def _numpy_of_integers(rule: Callable[..., Scalar], b: Builder, *given: Value) -> Scalar:
    operands = _not_booleans("gcd or lcm", numpy_operands(b, given))
    return convert(b, rule(b, *operands), operands[0].type, wrap=True)


def _numpy_fmod(b: Builder, first: Value, second: Value, /) -> Scalar:
    x, y = map(b.reusable, numpy_operands(b, (first, second)))
    if not x.type.is_whole:
        return _apply("fmod", x.type, x, y)
    rest = b.reusable(arithmetic.scalar(b, ast.Mod, x, y))
    differs = all_of(op("!=", rest.code, 0), op("!=", op("<", x.code, 0), op("<", y.code, 0)))
    return expression(x.type, op("choose", differs, arithmetic.scalar(b, ast.Sub, rest, y).code, rest.code))


def _numpy_divmod(b: Builder, first: Value, second: Value, /) -> Tuple:
    x, y = map(b.reusable, numpy_operands(b, (first, second)))
    return Tuple((arithmetic.binary(b, ast.FloorDiv, x, y), arithmetic.binary(b, ast.Mod, x, y)))


def _numpy_modf(b: Builder, value: Value, /) -> Tuple:
    (x,) = numpy_operands(b, (value,), floating=True)
    return Tuple(tuple(convert(b, part, x.type) for part in values.leaves(_modf(b, x))))


def _numpy_ldexp(b: Builder, value: Value, exponent: Value, /) -> Scalar:
    if values.number(value).type == INT and not values.number(exponent).type.weak:
        raise RefusalError("NumPy would compute this in float16, from an int; convert it with float(...)")
    (x,) = numpy_operands(b, (value,), floating=True)
    power = convert(b, values.whole_number(exponent, "ldexp's exponent"), INT)
    return convert(b, _apply("ldexp", FLOAT, _float(b, x), power), x.type)


def _square(b: Builder, value: Value, /) -> Value:
    """NumPy has no square of booleans, and takes them as its smallest integers."""
    x = values.number(value)
    x = convert(b, x, type_of(np.int8)) if x.type.kind == "b" else x
    return _numpy_operator(ast.Pow, b, x, values.constant(2))


def _float_power(b: Builder, first: Value, second: Value, /) -> Value:
    return arithmetic.binary(b, ast.Pow, *(convert(b, values.number(x), FLOAT64) for x in (first, second)))


def _reciprocal(b: Builder, value: Value, /) -> Value:
    (x,) = numpy_operands(b, (value,))
    if x.type.is_whole:
        raise RefusalError("np.reciprocal of an integer is rounded to an integer; write 1 / x")
    return arithmetic.binary(b, ast.Div, values.constant(1.0), x)


def _bitwise_count(b: Builder, value: Value, /) -> Scalar:
    x = values.whole_number(value, "bitwise_count's argument")
    magnitude = x.code if x.type.kind == "u" else op("magnitude", x.code)
    return expression(type_of(np.uint8), op("bit_count", magnitude), Bounds(0, 64))


def _nan_to_num(
    b: Builder,
    x: Value,
    copy: Value = _NONE,
    nan: Value = _NONE,
    posinf: Value = _NONE,
    neginf: Value = _NONE,
) -> Scalar:
    number = b.reusable(*numpy_operands(b, (x,)))
    if number.type.is_whole:
        return number
    code, limits = number.code, np.finfo(number.type.dtype)
    for found, given, otherwise in (
        (op("is_nan", code), nan, 0.0),
        (op("==", code, math.inf), posinf, limits.max),
        (op("==", code, -math.inf), neginf, limits.min),
    ):
        new = values.constant(otherwise) if given == _NONE else values.number(given)
        code = op("choose", found, convert(b, new, number.type).code, code)
    return expression(number.type, code)


def _index(b: Builder, value: Value, /) -> Scalar:
    return convert(b, integers.index(b, value, "this argument"), INT)


def of_one(rule: Callable[..., Value], *fixed: Any) -> Callable[..., Value]:
    return lambda b, x, /: rule(*fixed, b, x)


def of_two(rule: Callable[..., Value], *fixed: Any) -> Callable[..., Value]:
    return lambda b, x, y, /: rule(*fixed, b, x, y)


RULES: dict[Any, Callable[..., Value]] = {
    **{getattr(math, name): of_one(_math, name, *facts) for name, facts in _UNARY.items()},
    **{getattr(math, name): of_two(_math, name, domain, False) for name, domain in _BINARY.items()},
    **{getattr(math, name): of_one(to_integer, name) for name in ("floor", "ceil")},
    **{getattr(math, name): of_one(_test, cpp, BOOL) for name, cpp in _TESTS.items()},
    math.trunc: _trunc,
    math.log: _log,
    math.pow: lambda b, x, y, /: arithmetic.float_power(b, "**", _float(b, x), _float(b, y), DOMAIN_ERROR),
    math.hypot: _hypot,
    math.ldexp: _ldexp,
    math.modf: _modf,
    math.gcd: _gcd,
    math.lcm: _lcm,
    math.isclose: _isclose,
    math.isqrt: _isqrt,
    math.degrees: of_one(_scaled, 180 / math.pi, False),
    math.radians: of_one(_scaled, math.pi / 180, False),
    **{getattr(np, name): of_one(_numpy, name) for name in _NUMPY_UNARY.split()},
    **{getattr(np, name): of_two(_numpy, name) for name in ("arctan2", "hypot", "copysign", "nextafter")},
    **{getattr(np, name): of_one(_numpy_rounding, name) for name in ("floor", "ceil", "trunc")},
    **{getattr(np, name): of_two(_numpy_extreme, name) for name in ("minimum", "maximum", "fmin", "fmax")},
    **{getattr(np, name): of_one(_test, cpp, BOOL.strong) for name, cpp in _TESTS.items()},
    **{function: of_two(_numpy_operator, kind) for function, kind in _NUMPY_OPERATORS.items()},
    **dict.fromkeys((np.degrees, np.rad2deg), of_one(_scaled, 180 / math.pi, True)),
    **dict.fromkeys((np.radians, np.deg2rad), of_one(_scaled, math.pi / 180, True)),
    **{function: of_one(_numpy_sign_operator, kind) for function, kind in _NUMPY_SIGNS.items()},
    **{function: of_two(_numpy_comparison, kind) for function, kind in _NUMPY_COMPARISONS.items()},
    np.isposinf: of_one(_is_infinity, math.inf),
    np.isneginf: of_one(_is_infinity, -math.inf),
    np.gcd: of_two(_numpy_of_integers, _gcd),
    np.lcm: of_two(_numpy_of_integers, _lcm),
    np.fix: of_one(_numpy_rounding, "trunc"),
    np.fmod: _numpy_fmod,
    np.divmod: _numpy_divmod,
    np.modf: _numpy_modf,
    np.ldexp: _numpy_ldexp,
    np.float_power: _float_power,
    np.reciprocal: _reciprocal,
    np.bitwise_count: _bitwise_count,
    np.nan_to_num: _nan_to_num,
    np.logical_xor: of_two(_logical, ast.BitXor),
    operator.index: _index,
    np.signbit: of_one(_test, "sign_bit", BOOL.strong),
    np.abs: lambda b, x, /: absolute(b, *numpy_operands(b, (x,))),
    np.square: _square,
    np.sign: _sign,
    np.clip: _clip,
    np.logical_and: of_two(_logical, ast.BitAnd),
    np.logical_or: of_two(_logical, ast.BitOr),
    np.logical_not: lambda b, x, /: convert(b, comparisons.negate(truth(b, x)), BOOL.strong),
}
