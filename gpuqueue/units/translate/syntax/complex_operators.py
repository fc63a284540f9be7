"""The operators and attributes of complex numbers, and the calls that make one."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.units.prelude import complex_arithmetic
from gpuqueue.units.translate.builder import splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import convert, fold, to_complex, truth
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Value, expression
from gpuqueue.units.translate.ir.expressions import op
from gpuqueue.units.translate.ir.number_types import BOOL, COMPLEX, FLOAT, Type, type_of
from gpuqueue.units.translate.library import arithmetic, calls, comparisons
from gpuqueue.units.translate.syntax import prelude_calls

_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_ZERO = values.constant(0.0)


def is_number(value: Value) -> bool:
    return isinstance(value, Scalar | Complex) or values.is_wide(value)


def class_of(value: Value) -> Any:
    return value.type.python if isinstance(value, Scalar | Complex) else int


def type_like(number: Any) -> Type:
    return type_of(type(number), weak=not isinstance(number, np.generic))


def of_parts(parts: Value) -> Complex:
    return Complex(*values.leaves(parts))


@to_complex.register(Mixed)
def _one_of_several(b: Builder, value: Value, to: Type) -> Value:
    return splits.each(b, lambda part: to_complex(b, part, to), value)


@arithmetic.binary.register(Complex)
def _binary(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Any:
    if not (is_number(left) and is_number(right)):
        return NotImplemented
    if kind not in _OPERATORS:
        raise RefusalError("complex numbers have only + - * / and **; use z.real, z.imag or abs(z)")
    if (folded := fold(b, _OPERATORS[kind], [left, right])) is not None:
        return folded
    # Promotion does not tell all: Python's complex takes an np.float64 on its right for a float.
    type = type_like(class_of(left)(1) + class_of(right)(1))
    z, w = (Complex(*map(b.reusable, to_complex(b, side, type).leaves())) for side in (left, right))
    keeps_reals = b.fastmath or (type.weak and complex_arithmetic.FOLLOWS_C99)
    left_is_real, right_is_real = (keeps_reals and not isinstance(side, Complex) for side in (left, right))

    def apply(x: Scalar, y: Scalar, kind: Any = kind) -> Scalar:
        return arithmetic.scalar(b, kind, x, y)

    if kind is ast.Pow and type.weak:
        return prelude_calls.call(b, complex_arithmetic.power, z, w)
    if kind is ast.Pow:
        return prelude_calls.call(b, complex_arithmetic.numpy_power, z, w, Static(type.python))
    if right_is_real:
        return Complex(apply(z.real, w.real), z.imag if kind in (ast.Add, ast.Sub) else apply(z.imag, w.real))
    if kind is ast.Div and type.weak:
        return prelude_calls.call(b, complex_arithmetic.quotient, z, w, values.constant(left_is_real))
    if kind is ast.Div:
        return of_parts(prelude_calls.call(b, complex_arithmetic.numpy_quotient, z, w))
    if left_is_real:
        imag = apply(z.real, w.imag) if kind is ast.Mult else w.imag
        return Complex(apply(z.real, w.real), _negated(b, imag) if kind is ast.Sub else imag)
    if kind is not ast.Mult:
        return Complex(apply(z.real, w.real), apply(z.imag, w.imag))
    plain = Complex(
        apply(apply(z.real, w.real), apply(z.imag, w.imag), ast.Sub),
        apply(apply(z.real, w.imag), apply(z.imag, w.real), ast.Add),
    )
    if keeps_reals and not b.fastmath:
        return prelude_calls.call(b, complex_arithmetic.infinite_product, z, w, plain)
    return plain


def _negated(b: Builder, part: Scalar) -> Scalar:
    return values.number(arithmetic.unary(b, ast.USub, part))


@arithmetic.unary.register(Complex)
def _unary(b: Builder, kind: type[ast.unaryop], operand: Complex) -> Value:
    if kind is ast.Invert:
        raise RefusalError("~ needs an integer; for the conjugate, use z.conjugate()")
    return Complex(_negated(b, operand.real), _negated(b, operand.imag)) if kind is ast.USub else operand


@truth.register(Complex)
def _truth(b: Builder, value: Complex) -> Scalar:
    return truth(b, comparisons.compare(b, ast.NotEq, value, _ZERO))


@comparisons.compare.register(Complex)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Any:
    if not (is_number(left) and is_number(right)) or kind in (ast.Is, ast.IsNot, ast.In, ast.NotIn):
        return NotImplemented
    if kind not in (ast.Eq, ast.NotEq):
        raise RefusalError("complex numbers have no order; compare z.real, z.imag or abs(z)")
    sides = [side.leaves() if isinstance(side, Complex) else [side, _ZERO] for side in (left, right)]
    real, imag = (truth(b, comparisons.compare(b, kind, x, y)) for x, y in zip(*sides, strict=True))
    settling = kind is ast.NotEq
    if real.constant is None and imag.constant is None:
        result = expression(BOOL, op("|" if settling else "&", real.code, imag.code))
    else:
        result = real if real.constant == settling or imag.constant == (not settling) else imag
    return convert(b, result, type_like(class_of(left)(1) == class_of(right)(1)))


def part_of(b: Builder, value: Value, name: str) -> Value:
    """`value.real` or `value.imag`, which real numbers have too."""
    if isinstance(value, Complex):
        return value.real if name == "real" else value.imag
    x = values.number(value)
    x = convert(b, x, type_like(x.type.python(0).real))
    return x if name == "real" else values.constant(x.type.python(0))


def conjugate(b: Builder, value: Value, /) -> Value:
    if isinstance(value, Complex):
        return Complex(value.real, _negated(b, value.imag))
    return part_of(b, value, "real")


@calls.call_method.register(Complex | Scalar)
def _method(
    b: Builder, owner: Value, name: str, given: Sequence[Value], keywords: Mapping[str, Value]
) -> Any:
    if given or keywords or not (is_number(owner) and hasattr(class_of(owner), name)):
        return NotImplemented
    if name == "item" and isinstance(owner, Complex):
        return to_complex(b, owner, COMPLEX)
    return conjugate(b, owner) if name in ("conjugate", "conj") else NotImplemented


def _make(b: Builder, real: Value = _ZERO, imag: Value | None = None) -> Value:
    if isinstance(real, Static) and isinstance(real.object, str) and imag is None:
        try:
            return Complex.of_constant(complex(real.object))
        except ValueError as error:
            raise RefusalError(str(error)) from None
    z = to_complex(b, real, COMPLEX)
    if imag is None:
        return z
    w = to_complex(b, imag, COMPLEX)
    return Complex(
        arithmetic.scalar(b, ast.Sub, z.real, w.imag) if isinstance(imag, Complex) else z.real,
        arithmetic.scalar(b, ast.Add, w.real, z.imag) if isinstance(real, Complex) else w.real,
    )


def _cast(type: Type, b: Builder, real: Value = _ZERO, imag: Value | None = None, /) -> Value:
    if imag is not None:
        real = Complex(*(convert(b, values.number(part), FLOAT) for part in (real, imag)))
    return to_complex(b, real, type)


calls.add_rules(
    {
        complex: _make,
        **{kind: functools.partial(_cast, type_of(kind)) for kind in (np.complex64, np.complex128)},
    }
)
