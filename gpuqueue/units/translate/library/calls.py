"""The functions and methods that a unit may call, other than its own helpers."""

from __future__ import annotations

import ast
import functools
import inspect
import math
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.core.types import Role
from gpuqueue.units import intrinsics
from gpuqueue.units.translate.builder import integers, mixed, splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import convert, fold, from_python, to_complex, truth
from gpuqueue.units.translate.builder.dispatch import ByKind, add_once
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    all_of,
    op,
)
from gpuqueue.units.translate.ir.number_types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    Type,
    type_of,
)
from gpuqueue.units.translate.library import (
    arithmetic,
    arrays,
    comparisons,
    item_calls,
    iterables,
    math_calls,
)
from gpuqueue.units.translate.library.dict_values import FixedDict

_EXACT_POWERS_OF_TEN = 22
_CARRIES_ERRORS = sys.version_info >= (3, 12)  # CPython's sum of floats then does, as Neumaier's
_CARRIES_COMPLEX_ERRORS = sys.version_info >= (3, 14)
_ATOMIC_OPERANDS = {"add": 1, "min": 1, "max": 1, "compare_and_swap": 2}


def knows(function: object) -> bool:
    return isinstance(function, Hashable) and (function in _FOLDABLE or function in _OTHERS)


def is_pure(function: object) -> bool:
    """Whether it is a function of numbers that has no effects."""
    return function in _FOLDABLE


def add_rules(rules: Mapping[Any, Callable[..., Value]]) -> None:
    """For the rules that need more than this layer has, such as a call into the prelude."""
    add_once(_OTHERS, rules)


@ByKind
def call(b: Builder, function: Any, positional: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    rule = _FOLDABLE.get(function) or _OTHERS[function]
    check_arguments(function, rule, positional, keywords)
    if function in _FOLDABLE and not keywords:
        folded = fold(b, function, positional)
        if isinstance(folded, Scalar):
            return folded._replace(literal=False)
    return rule(b, *positional, **keywords)


def check_arguments(
    function: Any, rule: Callable[..., Value], positional: Sequence[Value], keywords: Mapping[str, Value]
) -> None:
    try:
        _signature(rule).bind(None, *positional, **keywords)
    except TypeError as error:
        raise RefusalError(f"a unit cannot call {function.__name__} like this: {error}") from None


_signature = functools.cache(inspect.signature)


@ByKind
def call_method(
    b: Builder, owner: Value, name: str, given: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    if isinstance(owner, ArrayParameter) and owner.parameter.role is Role.ATOMIC and name in _ATOMIC_OPERANDS:
        if keywords or len(given) != 1 + _ATOMIC_OPERANDS[name]:
            raise RefusalError(f"{name} takes an index and {_ATOMIC_OPERANDS[name]} more, by position")
        return arrays.atomic(b, owner, name, arrays.locate(b, owner, given[0]), given[1:])
    if isinstance(owner, Tuple) and owner.named and name == "_replace" and not given:
        return named_tuple(
            b, owner.named, [], dict(zip(owner.named._fields, owner.items, strict=True)) | {**keywords}
        )
    counts_bits = name in ("bit_count", "bit_length") and not given and not keywords
    if counts_bits and isinstance(owner, Scalar) and hasattr(owner.type.python, name):
        magnitude = owner.code if owner.type.kind == "u" else op("magnitude", owner.code)
        return expression(INT, op(name, magnitude), Bounds(0, 64))
    if name == "is_integer" and isinstance(owner, Scalar) and owner.type.kind == "f" and not given:
        x = b.reusable(owner)
        return expression(BOOL, all_of(op("is_finite", x.code), op("==", op("floor", x.code), x.code)))
    if isinstance(owner, Tuple) and hasattr(list, name) and not hasattr(tuple, name):
        raise RefusalError(f"a tuple has no method {name}; make it a list with list(...)")
    raise RefusalError(f"a unit cannot call the method {name} of {values.describe(owner)}; write a helper")


def named_tuple(b: Builder, kind: Any, positional: Sequence[Value], keywords: Mapping[str, Value]) -> Tuple:
    return Tuple(tuple(bind(b, kind.__name__, _signature(kind), positional, keywords).values()), kind)


def bind(
    b: Builder,
    name: str,
    signature: inspect.Signature,
    positional: Sequence[Value],
    keywords: Mapping[str, Value],
) -> dict[str, Value]:
    """The value of each parameter of a call."""
    try:
        given = signature.bind(*positional, **keywords).arguments
    except TypeError as error:
        raise RefusalError(f"this call of {name} is wrong: {error}") from None
    arguments: dict[str, Value] = {}
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments[parameter.name] = Tuple(given.get(parameter.name, ()))
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments[parameter.name] = FixedDict.of(given.get(parameter.name, {}))
        elif parameter.name in given:
            arguments[parameter.name] = given[parameter.name]
        else:
            arguments[parameter.name] = from_python(b, parameter.default)
    return arguments


def _cast(type: Type, b: Builder, value: Value = iterables.ZERO, /) -> Value:
    if isinstance(value, Static) and isinstance(value.object, str) and type.kind == "f":
        try:
            return values.constant(type.python(value.object))
        except ValueError as error:
            raise RefusalError(str(error)) from None
    x = values.number(value)
    return convert(b, x, type, wrap=not x.type.weak)


def _extreme(name: str, b: Builder, first: Value, /, *others: Value) -> Value:
    candidates = (first, *others) if others else iterables.spread(b, first)
    if not candidates:
        raise RefusalError(f"{name} needs at least one value")
    return comparisons.python_extreme(b, name, candidates)


def _product(b: Builder, iterable: Value, /, *, start: Value = iterables.ONE) -> Value:
    return _reduced(b, ast.Mult, iterables.spread(b, iterable), start)


def _reduced(b: Builder, kind: type[ast.operator], terms: Sequence[Value], start: Value) -> Value:
    return functools.reduce(
        lambda total, term: b.keep_all(arithmetic.binary(b, kind, total, term)), terms, start
    )


def add_term(b: Builder, total: Value, lost: Value, term: Value, /) -> Tuple:
    """One turn of `sum`: the new total, and what rounding has taken from it."""
    if _CARRIES_ERRORS and not b.fastmath:
        total, term = b.keep_all(total), b.keep_all(term)
        x, y = mixed.exact_wide(total), mixed.exact_wide(term)
        if x and y and x.type == y.type == FLOAT:
            lost = arithmetic.binary(b, ast.Add, lost, expression(FLOAT, op("sum_error", x.code, y.code)))
        elif y and not y.type.weak:
            total, lost = end_sum(b, total, lost), iterables.ZERO
        elif _CARRIES_COMPLEX_ERRORS:
            lost = splits.each(b, functools.partial(_complex_loss, b), total, lost, term)
    return Tuple((arithmetic.binary(b, ast.Add, total, term), lost))


def _complex_loss(b: Builder, total: Value, lost: Value, term: Value) -> Value:
    if not (_is_python_complex(total) and isinstance(term, Scalar | Complex) and term.type.weak):
        return lost
    pairs = zip(values.leaves(total), to_complex(b, term, COMPLEX).leaves(), strict=True)
    error = Complex(*(expression(FLOAT, op("sum_error", x.code, y.code)) for x, y in pairs))
    return arithmetic.binary(b, ast.Add, lost, error)


def _is_python_complex(value: Value) -> bool:
    return isinstance(value, Complex) and value.type.weak


def _with_complex_loss(total: Value, lost: Value) -> Value:
    if not (_is_python_complex(total) and isinstance(lost, Complex)):
        return total
    return Complex(*map(_with_lost, values.leaves(total), lost.leaves()))


def end_sum(b: Builder, total: Value, lost: Value, /) -> Value:
    if any(map(_is_python_complex, mixed.alternatives(lost))):
        return splits.each(b, _with_complex_loss, total, lost)
    error = mixed.exact_wide(lost)
    if error is None or error.type != FLOAT:
        return total
    return splits.each(b, lambda x: _with_lost(x, error) if getattr(x, "type", None) == FLOAT else x, total)


def _sum(b: Builder, iterable: Value, /, start: Value = iterables.ZERO) -> Value:
    total = start
    lost: Value = iterables.ZERO
    for term in iterables.spread(b, iterable):
        total, lost = map(b.keep_all, add_term(b, total, lost, term).items)
    return end_sum(b, total, lost)


def _with_lost(total: Scalar, lost: Scalar) -> Scalar:
    matters = all_of(op("!=", lost.code, 0), op("is_finite", lost.code))
    return expression(FLOAT, op("choose", matters, op("+", total.code, lost.code), total.code))


def _round(b: Builder, number: Value, ndigits: Value | None = None) -> Scalar:
    if isinstance(number, Scalar) and number.type == BOOL.strong:
        raise RefusalError("NumPy's booleans have no round; convert them with int(...)")
    if ndigits is None:
        return math_calls.to_integer("rint", b, number)
    x, digits = values.number(number), integers.index(b, ndigits, "round's number of digits").constant
    if digits is None or not 0 <= digits <= _EXACT_POWERS_OF_TEN:
        raise RefusalError(
            f"round takes a constant number of digits, from 0 to {_EXACT_POWERS_OF_TEN}; "
            "for another, write round(x * 10.0**digits) / 10.0**digits"
        )
    if x.type.is_whole:
        return convert(b, x, INT) if x.type.weak else x
    scale = values.constant(x.type.python(10 ** int(digits))).code
    if x.type.weak:
        return expression(x.type, op("round_decimal", x.code, scale))
    return expression(x.type, op("/", op("rint", op("*", x.code, scale)), scale))


def _divmod(b: Builder, first: Value, second: Value, /) -> Tuple:
    x, y = b.reusable(values.number(first)), b.reusable(values.number(second))
    return Tuple((arithmetic.binary(b, ast.FloorDiv, x, y), arithmetic.binary(b, ast.Mod, x, y)))


def _ord(b: Builder, character: Value, /) -> Value:
    if isinstance(character, Static) and isinstance(character.object, str) and len(character.object) == 1:
        return values.constant(ord(character.object))
    raise RefusalError("ord takes one character in quotes; an element of a string column is a number already")


def _numpy_round(b: Builder, a: Value, decimals: Value = iterables.ZERO) -> Scalar:
    x = values.number(a)
    return _round(b, convert(b, x, x.type.strong), decimals)


def _limits(kind: Any, b: Builder, dtype: Value, /) -> Static:
    try:
        return Static(_described(kind, item_calls.named_type(dtype).dtype))
    except ValueError as error:
        raise RefusalError(str(error)) from None


@functools.cache  # one object in every round, so that a variable can hold it
def _described(kind: Any, dtype: np.dtype[Any]) -> object:
    return kind(dtype)


_CASTS = (
    "bool_",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float32",
    "float64",
)

# With constant arguments, these are called during translation.
_FOLDABLE: dict[Any, Callable[..., Value]] = {
    **math_calls.RULES,
    **{getattr(np, name): functools.partial(_cast, type_of(name)) for name in _CASTS},
    int: lambda b, x=iterables.ZERO, /: math_calls.to_integer("trunc", b, x),
    float: functools.partial(_cast, FLOAT),
    bool: lambda b, x=iterables.ZERO, /: truth(b, x),
    abs: math_calls.absolute,
    round: _round,
    **dict.fromkeys((np.round, np.around), _numpy_round),
    divmod: _divmod,
}
_OTHERS: dict[Any, Callable[..., Value]] = {
    pow: math_calls.power,
    math.factorial: math_calls.factorial,
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
    sum: _sum,
    add_term: add_term,
    end_sum: end_sum,
    math.prod: _product,
    len: lambda b, x, /: arrays.length(b, x),
    ord: _ord,
    tuple: lambda b, x=None, /: Tuple(() if x is None else iterables.spread(b, x)),
    range: iterables.range_of,
    zip: iterables.zip_of,
    enumerate: iterables.enumerate_of,
    reversed: iterables.reversed_of,
    **{kind: functools.partial(_limits, kind) for kind in (np.finfo, np.iinfo)},
    intrinsics.index: item_calls.index,
    intrinsics.random: functools.partial(item_calls.draw, "uniform"),
    intrinsics.normal: functools.partial(item_calls.draw, "normal"),
    intrinsics.spawn: item_calls.spawn,
    intrinsics.prange: item_calls.prange,
}
