"""The functions of cmath, and those of NumPy and the built-ins where an argument is complex."""

from __future__ import annotations

import ast
import cmath
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.units.prelude import complex_arithmetic, complex_functions, is_in_prelude
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import convert, fold, from_python, to_complex, truth
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Tuple, Value
from gpuqueue.units.translate.ir.expressions import all_of, op
from gpuqueue.units.translate.ir.number_types import BOOL, COMPLEX, FLOAT
from gpuqueue.units.translate.library import arithmetic, calls, comparisons, math_calls
from gpuqueue.units.translate.syntax import prelude_calls
from gpuqueue.units.translate.syntax.complex_operators import (
    class_of,
    conjugate,
    is_number,
    of_parts,
    part_of,
    type_like,
)

_PERIODIC = ("exp", "exp2", "sin", "cos", "tan", "sinh", "cosh", "tanh", "rect")
_FORMULAS = (*_PERIODIC, "sqrt", "log", "log2", "log10", "asin", "acos", "atan", "asinh", "acosh", "atanh")
_TESTS = {"isnan": ast.BitOr, "isinf": ast.BitOr, "isfinite": ast.BitAnd}
_ZERO, _FALSE, _REL_TOL = values.constant(0.0), values.constant(False), values.constant(1e-9)


def _call(b: Builder, function: Any, *arguments: Value) -> Scalar:
    return values.number(calls.call(b, function, arguments, {}))


def _formula(name: str, original: Callable[..., Any], raises: bool, b: Builder, z: Value) -> Value:
    if (folded := fold(b, original, [z])) is not None:
        return folded
    formula, special = getattr(complex_functions, name), complex_functions.special_values(original)
    options = map(values.constant, (name in _PERIODIC, raises))
    parts = prelude_calls.call(
        b, complex_functions.evaluate, Static(formula), from_python(b, special), *options, z
    )
    assert isinstance(z, Complex)
    return to_complex(b, of_parts(parts), z.type)


def _of_cmath(name: str, b: Builder, z: Value) -> Value:
    return _formula(name, getattr(cmath, name), True, b, to_complex(b, z, COMPLEX))


def _of_numpy(name: str, function: Callable[..., Any], b: Builder, z: Value) -> Value:
    return _formula(name, function, False, b, _strong(b, z))


def _strong(b: Builder, z: Value) -> Complex:
    assert isinstance(z, Complex)
    return to_complex(b, z, z.type.strong)


def _log(b: Builder, z: Value, base: Value | None = None, /) -> Value:
    logarithms = [_of_cmath("log", b, part) for part in (z, base) if part is not None]
    return (
        logarithms[0] if base is None else prelude_calls.call(b, complex_functions.log_to_base, *logarithms)
    )


def _rect_of_one(polar: complex) -> complex:
    return cmath.rect(polar.real, polar.imag)


def _rect(b: Builder, r: Value, phi: Value, /) -> Value:
    polar = Complex(*(convert(b, values.number(part), FLOAT) for part in (r, phi)))
    return _formula("rect", _rect_of_one, True, b, polar)


def _phase(b: Builder, value: Value, /) -> Value:
    return prelude_calls.call(b, complex_functions.phase, to_complex(b, value, COMPLEX))


def _polar(b: Builder, value: Value, /) -> Tuple:
    z = to_complex(b, value, COMPLEX)
    return Tuple((_call(b, abs, z), _call(b, math.atan2, z.imag, z.real)))


def _test(module: Any, name: str, b: Builder, value: Value) -> Value:
    z = value if isinstance(value, Complex) else to_complex(b, value, COMPLEX)
    return arithmetic.binary(b, _TESTS[name], *(_call(b, getattr(module, name), part) for part in z.leaves()))


def _isclose(
    builder: Builder, /, a: Value, b: Value, *, rel_tol: Value = _REL_TOL, abs_tol: Value = _ZERO
) -> Value:
    numbers = (to_complex(builder, part, COMPLEX) for part in (a, b))
    tolerances = (convert(builder, values.number(part), FLOAT) for part in (rel_tol, abs_tol))
    return prelude_calls.call(builder, complex_functions.isclose, *numbers, *tolerances)


def _absolute(b: Builder, z: Complex) -> Value:
    x, y = map(b.reusable, z.leaves())
    size = convert(b, _call(b, np.hypot, x, y), x.type)
    if z.type.weak:
        is_large = op(">", op("+", op("fabs", x.code), op("fabs", y.code)), 1e308)  # spares most the hypot
        finite = op("is_finite", x.code), op("is_finite", y.code)
        b.check(all_of(is_large, op("is_inf", size.code), *finite), "OverflowError: absolute value too large")
    return size


def _angle(b: Builder, z: Value, deg: Value = _FALSE) -> Value:
    if (in_degrees := truth(b, deg).constant) is None:
        raise RefusalError("np.angle's deg must be True or False")
    imag = z.imag if isinstance(z, Complex) else values.constant(0)
    angle = _call(b, np.arctan2, imag, part_of(b, z, "real"))
    return _call(b, np.degrees, angle) if in_degrees else angle


def _numpy_conjugate(b: Builder, z: Value, /) -> Value:
    return conjugate(b, _strong(b, z)) if isinstance(z, Complex) else _call(b, np.positive, z)


def _has_imaginary_part(kind: type[ast.cmpop], b: Builder, x: Value) -> Value:
    found = comparisons.holds(b, kind, part_of(b, x, "imag"), _ZERO)
    is_numpy = kind is ast.NotEq or not found.type.weak
    return convert(b, found, BOOL.strong if is_numpy else BOOL)


def _numpy_operator(kind: type[ast.operator], b: Builder, first: Value, second: Value) -> Value:
    type = type_like(np.add(class_of(first)(1), class_of(second)(1)))
    return arithmetic.binary(b, kind, to_complex(b, first, type), to_complex(b, second, type))


def _numpy_comparison(kind: type[ast.cmpop], b: Builder, first: Value, second: Value) -> Value:
    return convert(b, comparisons.holds(b, kind, first, second), BOOL.strong)


def _of_prelude(function: Callable[..., Any], b: Builder, z: Value) -> Value:
    return of_parts(prelude_calls.call(b, function, _strong(b, z)))


def _numpy_round(b: Builder, a: Value, decimals: Value = values.constant(0)) -> Value:  # noqa: B008
    return Complex(*(_call(b, np.round, part, decimals) for part in _strong(b, a).leaves()))


_one, _two = math_calls.of_one, math_calls.of_two
_NUMPY_NAMES = {name: f"arc{name[1:]}" if name[0] == "a" else name for name in _FORMULAS if name != "rect"}
_NUMPY_OPERATORS = {
    np.add: ast.Add, np.subtract: ast.Sub, np.multiply: ast.Mult, np.divide: ast.Div, np.power: ast.Pow
}  # fmt: skip

# These take real numbers too.
_OWN_RULES: dict[Any, Callable[..., Value]] = {
    **{getattr(cmath, name): _one(_of_cmath, name) for name in _FORMULAS if hasattr(cmath, name)},
    **{getattr(cmath, name): _one(_test, math, name) for name in _TESTS},
    cmath.log: _log,
    cmath.rect: _rect,
    cmath.phase: _phase,
    cmath.polar: _polar,
    cmath.isclose: _isclose,
    np.real: lambda b, val: part_of(b, val, "real"),
    np.imag: lambda b, val: part_of(b, val, "imag"),
    np.conjugate: _numpy_conjugate,
    np.angle: _angle,
    np.iscomplex: functools.partial(_has_imaginary_part, ast.NotEq),
    np.isreal: functools.partial(_has_imaginary_part, ast.Eq),
}
# These take over from the rule for real numbers.
_COMPLEX_RULES: dict[Any, Callable[..., Value]] = {
    **{getattr(np, own): _one(_of_numpy, name, getattr(np, own)) for name, own in _NUMPY_NAMES.items()},
    **{getattr(np, name): _one(_test, np, name) for name in _TESTS},
    **{function: _two(_numpy_operator, kind) for function, kind in _NUMPY_OPERATORS.items()},
    **dict.fromkeys((np.round, np.around), _numpy_round),
    abs: _one(_absolute),
    np.abs: lambda b, z, /: _absolute(b, _strong(b, z)),
    np.log1p: _one(_of_prelude, complex_functions.numpy_log1p),
    np.expm1: _one(_of_prelude, complex_functions.numpy_expm1),
    np.square: lambda b, z, /: _numpy_operator(ast.Mult, b, z, z),
    np.reciprocal: _one(_of_prelude, complex_arithmetic.numpy_reciprocal),
    np.negative: lambda b, z, /: arithmetic.unary(b, ast.USub, _strong(b, z)),
    np.positive: _one(_strong),
    np.equal: _two(_numpy_comparison, ast.Eq),
    np.not_equal: _two(_numpy_comparison, ast.NotEq),
}
_AS_FOR_REALS = (bool, complex, pow, np.complex64, np.complex128, np.isclose, *_OWN_RULES)
calls.add_rules(_OWN_RULES)


@calls.call.register(Complex)
def _of_complex(b: Builder, function: Any, positional: Sequence[Value], keywords: Mapping[str, Value]) -> Any:
    if function in _AS_FOR_REALS or is_in_prelude(function) or not all(map(is_number, positional)):
        return NotImplemented
    if function in _COMPLEX_RULES:
        calls.check_arguments(function, _COMPLEX_RULES[function], positional, keywords)
        return _COMPLEX_RULES[function](b, *positional, **keywords)
    name = function.__name__
    if getattr(math, name, None) is function and hasattr(cmath, name):
        raise RefusalError(f"math.{name} takes no complex number; use cmath.{name}")
    if function in math_calls.RULES or function in (int, float, round, min, max, divmod):
        raise RefusalError(f"{name} takes no complex number in a unit; give it z.real, z.imag or abs(z)")
    return NotImplemented
