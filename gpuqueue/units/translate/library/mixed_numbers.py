"""The operators and functions on a number of several types, and where each can do without its tag."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import integers, mixed, splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import hand_over, store_as, truth
from gpuqueue.units.translate.builder.mixed import Mixed, holds
from gpuqueue.units.translate.builder.splits import Numbers, Shortcuts
from gpuqueue.units.translate.builder.values import Scalar, Static, Value, expression
from gpuqueue.units.translate.ir.number_types import BOOL, FLOAT, INT, Type, promote
from gpuqueue.units.translate.library import arithmetic, comparisons, math_calls

_NONE = Static(None)
_OF_INTEGERS = (math.gcd, math.lcm, math.isqrt, math.factorial, math.comb, math.perm)


def _promoted(numbers: Numbers) -> Type:
    return functools.reduce(promote, (number.type for number in numbers))


def _convert_alike(numbers: Numbers, wides: Numbers, to: Type) -> bool:
    """Whether each number comes out as the same `to`, if it goes there by way of its wide type."""
    pairs = zip(numbers, wides, strict=True)
    return all(wide.type.storage == to.storage or holds(wide.type, number) for number, wide in pairs)


def _are_exact(numbers: Numbers, wides: Numbers) -> bool:
    return all(holds(wide.type, number) for number, wide in zip(numbers, wides, strict=True))


def _promote_alike(numbers: Numbers, wides: Numbers) -> bool:
    type = _promoted(wides)
    return _promoted(numbers) == type and _convert_alike(numbers, wides, type)


def _is_wider(kind: type[ast.operator], numbers: Numbers, wides: Numbers, own: Scalar) -> bool:
    """Python's numbers give NumPy's answer wherever they raise nothing and NumPy's type has room."""
    narrow, wide = _promoted(numbers), _promoted(wides)
    if not narrow.weak or wide.weak or not _convert_alike(numbers, wides, wide):
        return False
    if narrow.kind == "f":
        return wide.storage == narrow.storage
    if narrow.kind == "b" or wide.kind == "b":
        return own.type.kind == wide.kind == "b"
    return wide.is_whole and kind not in (ast.Div, ast.Pow) and all(holds(wide, x) for x in (*numbers, own))


def beside_arrays(operands: Sequence[Value]) -> list[Value]:
    """Each mixed number as one, if its types all promote alike with the arrays among the operands."""
    elements = [element.strong for part in operands if (element := getattr(part, "element", None))]

    def as_one(value: Value) -> Value:
        if not (elements and isinstance(value, Mixed) and value.only_numbers and value.wide):
            return value
        if len({number.type.kind == "b" for number in value.numbers}) > 1:  # a bool is no length or axis
            return value
        array = values.constant(functools.reduce(promote, elements).python(0))
        alike = all(_promote_alike([number, array], [value.wide, array]) for number in value.numbers)
        return value.wide if alike else value

    return [*map(as_one, operands)]


@arithmetic.binary.register(Mixed, first=True)
def _binary(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Value:
    shortcuts = Shortcuts(_promote_alike, functools.partial(_is_wider, kind))
    rule = functools.partial(arithmetic.binary, b, kind)
    return splits.each_number(b, rule, beside_arrays([left, right]), shortcuts)


def _keeps_rounding(numbers: Numbers, wides: Numbers, own: Scalar) -> bool:
    """A change of sign gives the same before a conversion as after it, but an integer has no -0.0."""
    (number,), (wide,) = numbers, wides
    if wide.type.kind == "f":
        return number.type.kind == "f"
    return number.type.weak and wide.type.kind == "i" and holds(wide.type, own)


_OF_SIGN = Shortcuts(_promote_alike, _keeps_rounding)


@arithmetic.unary.register(Mixed, first=True)
def _unary(b: Builder, kind: type[ast.unaryop], operand: Value) -> Value:
    return splits.each_number(b, functools.partial(arithmetic.unary, b, kind), [operand], _OF_SIGN)


def _compare_alike(numbers: Numbers, wides: Numbers) -> bool:
    def is_exact(typed: Numbers) -> bool:
        type = _promoted(typed)
        return type.weak or all(x.type.is_whole for x in typed) or all(holds(type, x) for x in numbers)

    if _are_exact(numbers, wides) and is_exact(numbers) and is_exact(wides):
        return True
    return not _promoted(numbers).weak and _promote_alike(numbers, wides)


_COMPARISON = Shortcuts(
    lambda numbers, wides: (
        _promoted(numbers).weak == _promoted(wides).weak and _compare_alike(numbers, wides)
    ),
    lambda numbers, wides, own: _compare_alike(numbers, wides),
)


@comparisons.compare.register(Mixed, first=True)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Value:
    rule = functools.partial(comparisons.compare, b, kind)
    if kind in (ast.Is, ast.IsNot, ast.Eq, ast.NotEq) and _NONE in (left, right):
        value = right if left == _NONE else left
        assert isinstance(value, Mixed)
        is_none = _test(value, [tag for tag, part in value.alternatives if part == _NONE])
        return is_none if kind in (ast.Is, ast.Eq) else comparisons.negate(is_none)
    if kind in (ast.In, ast.NotIn) and isinstance(right, values.Tuple):
        return NotImplemented  # it compares with one item after another
    if kind in (ast.Is, ast.IsNot, ast.In, ast.NotIn):
        return splits.each(b, rule, left, right)
    return splits.each_number(b, rule, beside_arrays([left, right]), _COMPARISON)


def _test(value: Mixed, tags: Sequence[int]) -> Scalar:
    if not tags:
        return values.constant(False)
    others = (tag for tag, _ in value.alternatives if tag not in tags)
    return expression(BOOL, value.has(tags))._replace(if_true=value.facts(tags), if_false=value.facts(others))


@truth.register(Mixed, first=True)
def _truth(b: Builder, value: Mixed) -> Scalar:
    if (wide := mixed.exact_wide(value)) is not None:
        return truth(b, wide)
    result = values.number(splits.each(b, functools.partial(truth, b), value))
    return result._replace(if_true=value.facts(tag for tag, part in value.alternatives if part != _NONE))


def for_place(value: Value, to: Type) -> Value:
    """The wide number, if a place of the type `to` gets the same from it as from each alternative."""
    if not (isinstance(value, Mixed) and value.only_numbers and value.wide):
        return value
    numbers = value.numbers
    alike = _convert_alike(numbers, [value.wide] * len(numbers), to)
    # Into an unsigned place, NumPy's integers wrap and Python's do not.
    return value.wide if alike and (to.kind != "u" or all(holds(to, x) for x in numbers)) else value


def _converter(operation: Any) -> None:
    @operation.register(Mixed, first=True)
    def rule(b: Builder, value: Value, to: Type, *given: Any, **keywords: Any) -> Value:
        return splits.each(
            b, lambda part: operation(b, part, to, *given, **keywords), for_place(value, to), strict=True
        )


_converter(store_as)
_converter(hand_over)


def call(b: Builder, rule: splits.Rule, function: Any, operands: Sequence[Value]) -> Value:
    """A call of a function of numbers that has no effects."""
    if function in (abs, np.abs):
        shortcuts = _OF_SIGN if function is abs else Shortcuts(_same_in_numpy)
    elif function in _OF_INTEGERS:
        shortcuts = Shortcuts(_index_alike)
    elif function is math.ldexp:
        shortcuts = Shortcuts(lambda numbers, wides: all(x.type in (BOOL, INT) for x in (*numbers, *wides)))
    elif function is math.trunc and len(operands) == 1:
        shortcuts = Shortcuts(_truncate_alike)
    elif function in (math.floor, math.ceil) and len(operands) == 1:
        shortcuts = Shortcuts(_floor_alike)
    elif function is round and len(operands) == 1:
        shortcuts = Shortcuts(_round_alike)
    elif function in (bool, int) and len(operands) == 1:
        shortcuts = Shortcuts(_are_exact)
    elif function is float or getattr(function, "__module__", None) == "math":
        shortcuts = Shortcuts(functools.partial(_convert_alike, to=FLOAT))
    elif function in (np.float32, np.float64):
        shortcuts = Shortcuts(functools.partial(_convert_alike, to=values.constant(function(0)).type))
    else:
        shortcuts = Shortcuts(_same_in_numpy if isinstance(function, np.ufunc) else _promote_alike)
    return splits.each_number(b, rule, beside_arrays(operands), shortcuts)


def _index_alike(numbers: Numbers, wides: Numbers) -> bool:
    return all(x.type.is_whole and integers.has_index(x.type) for x in (*numbers, *wides))


def _truncate_alike(numbers: Numbers, wides: Numbers) -> bool:
    return _are_exact(numbers, wides) and all(math_calls.has_trunc(x.type) for x in (*numbers, *wides))


def _round_alike(numbers: Numbers, wides: Numbers) -> bool:
    """NumPy's bool cannot be rounded."""
    return _are_exact(numbers, wides) and BOOL.strong not in (numbers[0].type, wides[0].type)


def _floor_alike(numbers: Numbers, wides: Numbers) -> bool:
    (number,), (wide,) = numbers, wides
    is_kept = holds(FLOAT, number) or number.type.weak == wide.type.weak  # see `is_floored_as_float`
    return _are_exact(numbers, wides) and is_kept


def _same_in_numpy(numbers: Numbers, wides: Numbers) -> bool:
    type = _promoted(wides).strong
    return _promoted(numbers).strong == type and _convert_alike(numbers, wides, type)
