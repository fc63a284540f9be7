"""Gives each of Python's operations its rule for dicts and sets."""

from __future__ import annotations

import ast
import collections
from collections.abc import Callable
from typing import Any

from gpuqueue.units.prelude import sorting
from gpuqueue.units.translate.builder import mixed, splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import truth
from gpuqueue.units.translate.builder.values import Lazy, RefusalError, Scalar, Static, Value, describe
from gpuqueue.units.translate.library import arithmetic, arrays, comparisons, dict_values, iterables, lists
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.dict_values import Keyed, View, is_keyed, is_set, whole
from gpuqueue.units.translate.library.iterables import ZERO
from gpuqueue.units.translate.syntax import reduction_calls, settings, statements
from gpuqueue.units.translate.syntax.dicts import algebra, entries, keys, making, methods

_ANY = Keyed | Static


def _dict(value: Value) -> Value:
    if is_set(value):
        raise RefusalError("a set has no subscripts; use in, or a dict")
    return value


@arrays.subscript.register(_ANY, first=True)
def _subscript(b: Builder, container: Value, key: Value) -> Value:
    return entries.subscript(b, whole(b, _dict(container)), key) if is_keyed(container) else NotImplemented


@statements.store_item.register(_ANY, first=True)
def _store(b: Builder, container: Value, key: Value, value: Value) -> Any:
    return (
        entries.put(b, entries.changing(_dict(container)), key, value)
        if is_keyed(container)
        else NotImplemented
    )


@statements.update_item.register(_ANY, first=True)
def _update(
    b: Builder, kind: type[ast.operator], container: Value, key: Value, operand: Callable[[], Value]
) -> Any:
    if not is_keyed(container):
        return NotImplemented
    table, key = entries.changing(_dict(container)), b.keep_all(key)
    return entries.put(
        b, table, key, statements.in_place(b, kind, entries.subscript(b, table, key), operand())
    )


@statements.delete_item.register(_ANY, first=True)
def _delete(b: Builder, container: Value, key: Value) -> Any:
    if not is_keyed(container):
        return NotImplemented
    table = entries.changing(_dict(container))
    forgives = table.kind is collections.Counter
    return entries.look_up(
        b, table, key, lambda: NONE if forgives else entries.key_error(b, key), removes=True
    )


@arrays.length.register(_ANY | View)
def _length(b: Builder, value: Value) -> Scalar:
    value = value.items[0] if isinstance(value, View) else value
    return entries.size(b, whole(b, value)) if is_keyed(value) else NotImplemented


@truth.register(_ANY | View)
def _truth(b: Builder, value: Value) -> Scalar:
    size = _length(b, value)
    return size if size is NotImplemented else comparisons.holds(b, ast.Gt, size, ZERO)


@iterables.lazy.register(_ANY | View)
def _lazy(b: Builder, iterable: Value) -> Lazy:
    if isinstance(iterable, View):
        return entries.elements(b, whole(b, iterable.items[0]), iterable.part)
    if is_set(iterable):
        raise RefusalError(
            "the order of a set's elements is Python's own affair; go through sorted(...) of it"
        )
    return (
        entries.elements(b, dict_values.in_order(b, iterable), "keys")
        if is_keyed(iterable)
        else NotImplemented
    )


@iterables.lazy.register(mixed.Mixed, first=True)
def _lazy_of_several(b: Builder, iterable: Value) -> Lazy:
    """The rule for other values takes their elements by subscripts."""
    found = [part.items[0] if isinstance(part, View) else part for part in mixed.alternatives(iterable)]
    if not any(map(is_keyed, found)):
        return NotImplemented
    if any(isinstance(part, dict_values.HashTable) or is_set(part) for part in found):
        raise RefusalError("this may be a dict or a set, or something else; loop over each in its own branch")
    kept = b.keep_all(iterable)

    def element(at: Scalar) -> Value:
        return splits.each(b, lambda part: iterables.lazy(b, part).at(at), kept)

    count = values.number(splits.each(b, lambda part: iterables.lazy(b, part).count(), kept))
    return Lazy(lambda: count, element)


@reduction_calls.in_any_order.register(_ANY)
def _in_any_order(b: Builder, iterable: Value, sorted_at: ast.expr | None = None) -> Value:
    if not is_set(iterable):
        return NotImplemented
    found = View((whole(b, iterable),), "keys")
    if sorted_at is None:
        return found
    b.hooks[sorted_at] = "ordered"  # so that the sort which follows takes the same steps on every device
    return keys.run(b, sorting.sorted, found)


@comparisons.compare.register(_ANY | View, first=True)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Value:
    if kind in (ast.In, ast.NotIn):
        found = _contains(b, right, left)
        return found if found is NotImplemented or kind is ast.In else comparisons.negate(found)
    if not (is_keyed(left) and is_keyed(right)) or (isinstance(left, Static) and isinstance(right, Static)):
        return NotImplemented
    if kind is ast.NotEq:
        return comparisons.negate(comparisons.holds(b, ast.Eq, left, right))
    if is_set(left) and is_set(right) and kind not in (ast.Is, ast.IsNot):
        return algebra.compare(b, kind, whole(b, left), whole(b, right))
    raise RefusalError(
        f"a unit cannot compare {describe(left)} like this; compare sorted(....items()) of each"
    )


def _contains(b: Builder, container: Value, wanted: Value) -> Scalar:
    if isinstance(container, View) and container.part != "keys":
        return entries.is_found(b, lists.find(b, container, wanted))
    container = container.items[0] if isinstance(container, View) else container
    is_setting = isinstance(container, Static) and all(
        is_set(container) or settings.is_constant(part) for part in mixed.alternatives(wanted)
    )
    return (
        entries.contains(b, whole(b, container), wanted)
        if is_keyed(container) and not is_setting
        else NotImplemented
    )


def _are_plain_dicts(b: Builder, *sides: Value) -> bool:
    return all(is_keyed(side) and whole(b, side).kind is dict for side in sides)


@arithmetic.binary.register(_ANY)
def _binary(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Value:
    if is_set(left) and is_set(right) and kind in algebra.OPERATORS:
        return algebra.combined(algebra.OPERATORS[kind], b, whole(b, left), right)
    if kind is ast.BitOr and _are_plain_dicts(b, left, right):
        return making.made(b, dict, [left, right])
    return NotImplemented


@statements.in_place.register(_ANY)
def _in_place(b: Builder, kind: type[ast.operator], old: Value, operand: Value) -> Value:
    if is_set(old) and is_set(operand) and kind in algebra.OPERATORS and whole(b, old).kind is set:
        algebra.update(algebra.OPERATORS[kind], b, entries.changing(old), operand)
    elif kind is ast.BitOr and _are_plain_dicts(b, old):
        methods.update(b, entries.changing(old), operand)
    else:
        return NotImplemented
    return old
