"""Splits each operation on a value of several types, so that no other rule ever sees one."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.core.types import Role
from gpuqueue.units import intrinsics
from gpuqueue.units.translate.builder import integers, mixed, outlines, splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.records import class_of
from gpuqueue.units.translate.builder.values import ArrayParameter, Lazy, Scalar, Static, Tuple, Value
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import (
    arithmetic,
    arrays,
    calls,
    comparisons,
    dict_values,
    iterables,
    mixed_numbers,
)
from gpuqueue.units.translate.library.ndarray.elements import is_array
from gpuqueue.units.translate.syntax import expressions, members, statements

# These go through their operands one by one, with operations that take any type.
_UNSPLIT = (
    min,
    max,
    sum,
    math.prod,
    calls.add_term,
    calls.end_sum,
    zip,
    enumerate,
    reversed,
    intrinsics.spawn,
)
_TAKE_A_SHAPE = (np.zeros, np.empty, np.ones, np.full)


def _split_always(operation: ByKind[..., Any]) -> None:
    operation.register(Mixed, first=True)(
        lambda b, *given: splits.each(b, functools.partial(operation, b), *given)
    )


for _operation in (arrays.length, expressions.attribute):
    _split_always(_operation)


@statements.store_attribute.register(Mixed, first=True)
def _store_attribute(b: Builder, owner: Value, name: str, value: Value) -> Any:
    if not isinstance(owner, Mixed):
        return NotImplemented
    return splits.each(b, lambda one: statements.store_attribute(b, one, name, value), owner, strict=True)


def _as_index(b: Builder, index: Value, container: Value) -> Value:
    """An index needs no type but int. A float or None in its place fails the item."""
    if isinstance(index, Tuple):
        return outlines.with_parts(index, (_as_index(b, item, container) for item in index.items))
    if not isinstance(index, Mixed) or not any(number.type.is_whole for number in index.numbers):
        return index
    if any(not isinstance(part, Scalar | Static) for part in mixed.alternatives(index)):
        return index
    takers = mixed.alternatives(container)
    if any(map(is_array, takers)) or any(container == Static(maker) for maker in _TAKE_A_SHAPE):
        integers.require_no_bool(b, index, "an array's index or length")
    elif not any(map(dict_values.is_keyed, takers)):
        integers.require_index(b, index, "this number")
    return index.as_integer() or splits.each(
        b, lambda part: convert(b, values.whole_number(part, "this number"), INT), index
    )


def _has_mixed(*given: Any) -> bool:
    return any(map(outlines.is_mixed, given))


@arrays.subscript.register(Mixed | Tuple, first=True)
def _subscript(b: Builder, container: Value, index: Value) -> Value:
    is_plain = class_of(container) is None  # a class's own __getitem__ may care about the index's type
    new = _as_index(b, index, container) if is_plain and _has_mixed(index) else index
    if new == index and not isinstance(container, Mixed) and not isinstance(index, Mixed):
        return NotImplemented
    return splits.each(b, functools.partial(arrays.subscript, b), container, new)


@arrays.slice_of.register(Mixed, first=True)
def _slice(b: Builder, container: Value, *limits: Any) -> Value:
    for limit in limits:
        if isinstance(limit, Mixed):
            integers.require_index(b, limit, "a slice's bound")
    whole = [(limit.as_integer() or limit) if isinstance(limit, Mixed) else limit for limit in limits]

    def rule(container: Value, *limits: Any) -> Value:
        return arrays.slice_of(b, container, *(None if limit == Static(None) else limit for limit in limits))

    return splits.each(b, rule, container, *whole)


@iterables.lazy.register(Mixed, first=True)
def _lazy(b: Builder, iterable: Value) -> Lazy:
    kept = b.keep_all(iterable)
    can_change: list[bool] = []

    def length(part: Value) -> Scalar:
        elements = iterables.lazy(b, part)
        can_change.append(elements.has is not None)
        return elements.count()

    def has(at: Scalar) -> Scalar:
        return comparisons.holds(b, ast.Lt, at, splits.each(b, length, kept))

    def element(at: Scalar) -> Value:
        if any(map(_has_own_order, mixed.alternatives(kept))):
            return splits.each(b, lambda part: iterables.lazy(b, part).at(at), kept)
        return arrays.subscript(b, kept, at)

    count = values.number(splits.each(b, length, kept))
    return Lazy(lambda: count, element, has=has if any(can_change) else None)


def _has_own_order(value: Value) -> bool:
    """Whether its class may give a loop other elements than it gives an index."""
    own = class_of(value) or tuple
    return any(getattr(own, name, None) is not getattr(tuple, name) for name in ("__iter__", "__getitem__"))


@statements.store_item.register(Mixed | Tuple, first=True)
def _store_item(b: Builder, container: Value, index: Value, value: Value) -> Any:
    new_index = _as_index(b, index, container) if _has_mixed(index) else index
    stored = (
        mixed_numbers.for_place(value, container.element)
        if isinstance(container, arrays.ArrayValue)
        else value
    )
    operands = (container, new_index, stored)
    if operands == (container, index, value) and not any(isinstance(part, Mixed) for part in operands):
        return NotImplemented
    strict = isinstance(container, arrays.ArrayValue)
    return splits.each(b, functools.partial(statements.store_item, b), *operands, strict=strict)


@statements.update_item.register(Mixed | Tuple, first=True)
def _update_item(
    b: Builder, kind: type[ast.operator], container: Value, index: Value, operand: Callable[[], Value]
) -> Any:
    new = _as_index(b, index, container) if _has_mixed(index) else index
    if new == index and not isinstance(container, Mixed) and not isinstance(index, Mixed):
        return NotImplemented
    return splits.each(b, lambda one, at: statements.update_item(b, kind, one, at, operand), container, new)


@arrays.store.register(Mixed, first=True)
def _store(b: Builder, array: arrays.ArrayValue, at: Scalar, value: Value) -> Any:
    rule = functools.partial(arrays.store, b, array, at)
    return splits.each(b, rule, mixed_numbers.for_place(value, array.element), strict=True)


@statements.in_place.register(Mixed, first=True)
def _in_place(b: Builder, kind: type[ast.operator], old: Value, operand: Value) -> Value:
    if all(isinstance(part, Scalar | Static) for part in mixed.alternatives(old)):
        return arithmetic.binary(b, kind, old, operand)
    rule = functools.partial(statements.in_place, b, kind)
    return splits.each(b, rule, *mixed_numbers.beside_arrays([old, operand]))


def _with_keywords(
    call: Callable[[Sequence[Value], Mapping[str, Value]], Value], count: int, names: Sequence[str]
) -> splits.Rule:
    return lambda *given: call(given[:count], dict(zip(names, given[count:], strict=True)))


@calls.call_method.register(Mixed, first=True)
def _call_method(
    b: Builder, owner: Value, name: str, given: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    if isinstance(owner, ArrayParameter) and owner.parameter.role is not Role.ARRAY:
        return calls.call_method.default(b, owner, name, given, keywords)
    if class_of(owner) is not None:  # its methods' parameters are variables like any other
        return NotImplemented

    def call(parts: Sequence[Value], named: Mapping[str, Value]) -> Value:
        one, *others = parts
        if isinstance(one, Static) or name in getattr(getattr(one, "named", None), "_fields", ()):
            return members.call(b, expressions.attribute(b, one, name), *others, named=named)
        return calls.call_method(b, one, name, others, named)

    return splits.each(
        b, _with_keywords(call, 1 + len(given), [*keywords]), owner, *given, *keywords.values()
    )


@calls.call.register(Mixed | Tuple, first=True)
def _call(b: Builder, function: Any, positional: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    operands = [*positional, *keywords.values()]
    rule = _with_keywords(functools.partial(calls.call, b, function), len(positional), [*keywords])
    if function is range or (function in _TAKE_A_SHAPE and positional):
        count = len(operands) if function is range else 1
        sizes = operands[:count]
        whole = [_as_index(b, part, Static(function)) for part in sizes] if _has_mixed(*sizes) else sizes
        if whole != sizes:
            return rule(*whole, *operands[count:])  # type: ignore[return-value]
    if not any(isinstance(part, Mixed) for part in operands):
        return NotImplemented
    if function in _UNSPLIT:
        numbers = all(isinstance(x, Scalar | Static) for part in operands for x in mixed.alternatives(part))
        if numbers or function not in (min, max, sum, math.prod):
            return calls.call.default(b, function, positional, keywords)
    if calls.is_pure(function):
        return mixed_numbers.call(b, rule, function, operands)
    return splits.each(b, rule, *(map(_as_numpy, operands) if function is np.full else operands))


def _as_numpy(value: Value) -> Value:
    """A float and an np.float64, say, make the same array."""
    if isinstance(value, Mixed) and value.only_numbers and len({x.type.strong for x in value.numbers}) == 1:
        return value.wide or value
    return value
