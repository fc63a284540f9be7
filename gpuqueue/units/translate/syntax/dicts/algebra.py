"""Unions, intersections and differences of sets, and their comparisons."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable

from gpuqueue.units.translate.builder import branches, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Scalar, Value, expression
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import TRUE, all_of
from gpuqueue.units.translate.ir.number_types import BOOL
from gpuqueue.units.translate.library import comparisons, dict_values
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.dict_values import HashTable, Keyed
from gpuqueue.units.translate.syntax.dicts import entries, making

OPERATORS: dict[type[ast.operator], str] = {
    ast.BitOr: "union",
    ast.BitAnd: "intersection",
    ast.Sub: "difference",
    ast.BitXor: "symmetric_difference",
}


def as_set(b: Builder, iterable: Value) -> Keyed:
    if dict_values.is_keyed(iterable):
        return dict_values.whole(b, iterable)
    making.fill(b, table := entries.new_table(b, set), iterable)
    return table


def _each_key(b: Builder, given: Keyed, body: Callable[[Value], object]) -> None:
    entries.for_each(b, entries.source_of(b, given, "keys"), body)


def _copy_keys(b: Builder, into: HashTable, source: Keyed, other: Keyed, shared: bool) -> None:
    def copy(key: Value) -> None:
        sides = (lambda: entries.put(b, into, key), lambda: None)
        branches.choose(b, entries.contains(b, other, key), *sides[:: 1 if shared else -1])

    _each_key(b, source, copy)


def combined(name: str, b: Builder, left: Keyed, iterable: Value, /) -> HashTable:
    result, right = entries.new_table(b, left.kind), as_set(b, iterable)
    if name == "union":
        making.fill(b, result, left)
        making.fill(b, result, right)
    elif name == "intersection":
        # Of two equal keys, as 1 and 1.0, Python keeps the smaller set's, or else the operand's.
        is_set = dict_values.is_keyed(iterable) and right.is_set
        is_smaller = comparisons.holds(b, ast.Lt, entries.size(b, left), entries.size(b, right))
        branches.choose(
            b,
            is_smaller if is_set else values.constant(False),
            functools.partial(_copy_keys, b, result, left, right, True),
            functools.partial(_copy_keys, b, result, right, left, True),
        )
    else:
        _copy_keys(b, result, left, right, shared=False)
        if name == "symmetric_difference":
            _copy_keys(b, result, right, left, shared=False)
    return result


def update(name: str, b: Builder, table: HashTable, iterable: Value, /) -> Value:
    if name == "union":
        making.fill(b, table, iterable)
    else:
        result = combined(name, b, table, iterable)
        entries.clear(b, table)
        making.fill(b, table, result)
    return NONE


def holds_for_keys(b: Builder, given: Keyed, test: Callable[[Value], Scalar]) -> Scalar:
    b.emit(ir.Assign(so_far := b.var("bool", "all"), TRUE))
    _each_key(b, given, lambda key: b.emit(ir.Assign(so_far, all_of(so_far, test(key).code))))
    return expression(BOOL, so_far)


def is_subset(b: Builder, left: Keyed, right: Keyed) -> Scalar:
    return holds_for_keys(b, left, lambda key: entries.contains(b, right, key))


def is_disjoint(b: Builder, left: Keyed, right: Keyed) -> Scalar:
    return holds_for_keys(b, left, lambda key: comparisons.negate(entries.contains(b, right, key)))


def compare(b: Builder, kind: type[ast.cmpop], left: Keyed, right: Keyed) -> Scalar:
    sizes = comparisons.holds(b, kind, entries.size(b, left), entries.size(b, right))
    inner, outer = (right, left) if kind in (ast.Gt, ast.GtE) else (left, right)
    return expression(BOOL, all_of(sizes.code, is_subset(b, inner, outer).code))
