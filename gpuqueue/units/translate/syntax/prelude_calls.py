"""Calls into the prelude from the translator's own rules, and the rules of the prelude's primitives."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuqueue.units.prelude import primitives, scalars
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Tuple, Value
from gpuqueue.units.translate.ir.number_types import FLOAT, FLOAT32, FLOAT64, INT32
from gpuqueue.units.translate.library import arithmetic, arrays, calls, item_calls, iterables, math_calls
from gpuqueue.units.translate.library.ndarray import elements
from gpuqueue.units.translate.syntax import inline

_NONE, _FALSE = Static(None), values.constant(False)
_RTOL, _ATOL = values.constant(1e-5), values.constant(1e-8)


def call(b: Builder, function: Any, *arguments: Value) -> Value:
    """One node may make many such calls, so each result is kept before the next reuses its variables."""
    if calls.knows(function):
        return calls.call(b, function, arguments, {})
    with b.another_copy((function, *map(values.describe, arguments))):
        return b.keep_all(inline.call(b, b.environment.function(function), arguments, {}, True))


def _polynomial(b: Builder, x: Value, coefficients: Value) -> Value:
    at = b.reusable(values.number(x))
    total, *others = iterables.spread(b, coefficients)
    for coefficient in others:
        total = b.keep(arithmetic.scalar(b, ast.Add, arithmetic.binary(b, ast.Mult, total, at), coefficient))
    return total


def _ufunc(b: Builder, function: Static, x: Value, narrow: Scalar) -> Value:
    if not _is_single(x):
        return elements.mapped(b, lambda number: _ufunc(b, function, number, narrow), [x])
    number = values.number(x)
    single = np.can_cast(number.type.dtype, np.float32) and (narrow.constant or number.type.kind == "f")
    result = call(b, function.object, convert(b, number, FLOAT64))
    return convert(b, values.number(result), FLOAT32 if single else FLOAT64)


def _sample(b: Builder, function: Static, kind: Static, size: Value, *parameters: Value) -> Value:
    varying = [at for at, part in enumerate(parameters) if not _is_single(part)]

    def draw(*numbers: Value) -> Value:
        found = dict(zip(varying, numbers, strict=True))
        return call(b, function.object, *(found.get(at, part) for at, part in enumerate(parameters)))

    operands = [parameters[at] for at in varying]
    if size != _NONE:
        return elements.generated(b, size, draw, operands)
    return elements.mapped(b, draw, operands) if operands else draw()


def _is_single(value: Value) -> bool:
    return arrays.is_number(value) or isinstance(value, Static)


def _refuse(b: Builder, reason: Static) -> Value:
    raise RefusalError(reason.object)


def _of_floats(function: Callable[..., Any], b: Builder, *given: Value) -> Value:
    return call(b, function, *(convert(b, values.number(value), FLOAT) for value in given))


def _of_numpy_floats(function: Callable[..., Any], b: Builder, *given: Value) -> Value:
    return call(b, function, *math_calls.numpy_operands(b, given, floating=True))


def _floating(b: Builder, value: Value) -> Value:
    """As NumPy's functions that are written in Python take an integer."""
    return arithmetic.binary(b, ast.Mult, value, values.constant(1.0))


def _numpy_frexp(b: Builder, x: Value, /) -> Value:
    (number,) = math_calls.numpy_operands(b, (x,), floating=True)
    fraction, exponent = values.leaves(_of_floats(scalars.frexp, b, number))
    return Tuple((convert(b, fraction, number.type), convert(b, exponent, INT32, wrap=True)))


def _isclose(
    builder: Builder,
    /,
    a: Value,
    b: Value,
    rtol: Value = _RTOL,
    atol: Value = _ATOL,
    equal_nan: Value = _FALSE,
) -> Value:
    return call(builder, scalars.isclose, a, _floating(builder, b), rtol, atol, equal_nan)


calls.add_rules(
    {
        primitives.polynomial: _polynomial,
        primitives.scalar_type: lambda b, dtype: Static(item_calls.named_type(dtype).python),
        primitives.ufunc: _ufunc,
        primitives.sample: _sample,
        primitives.refuse: _refuse,
        primitives.is_constant: lambda b, x: values.constant(values.number(x).constant is not None),
        primitives.is_checked: lambda b: values.constant(not b.fastmath),
        math.frexp: math_calls.of_one(_of_floats, scalars.frexp),
        math.ulp: math_calls.of_one(_of_floats, scalars.ulp),
        np.logaddexp: math_calls.of_two(_of_numpy_floats, scalars.logaddexp),
        np.logaddexp2: math_calls.of_two(_of_numpy_floats, scalars.logaddexp2),
        np.heaviside: math_calls.of_two(_of_numpy_floats, scalars.heaviside),
        np.spacing: math_calls.of_one(_of_numpy_floats, scalars.spacing),
        np.sinc: lambda b, x: _of_numpy_floats(scalars.sinc, b, _floating(b, x)),
        np.frexp: _numpy_frexp,
        np.isclose: _isclose,
    }
)
