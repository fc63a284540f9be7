"""The rules for what prelude/hashing.py needs: a key's hash, and when two keys are the same."""

from __future__ import annotations

import ast
import functools

from gpuqueue.units.prelude import hashing
from gpuqueue.units.translate.builder import splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert, truth
from gpuqueue.units.translate.builder.exceptions import NAN_AS_KEY
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Tuple, Value, describe, expression
from gpuqueue.units.translate.ir.expressions import all_of, op
from gpuqueue.units.translate.ir.number_types import BOOL, FLOAT, INT
from gpuqueue.units.translate.library import calls, comparisons, dict_values, list_storage
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.iterables import ZERO
from gpuqueue.units.translate.syntax import array_calls, members


def _plain(b: Builder, key: Value) -> Value:
    """Python compares keys exactly, where NumPy would round a float to a float32's type."""
    if isinstance(key, Scalar):
        return convert(b, key, INT if key.type.is_whole else FLOAT)
    if isinstance(key, Tuple) and not key.sites:
        if not any(members.member(b, key, name) for name in ("__eq__", "__hash__")):
            return Tuple(key.items)
    elif dict_values.is_symbol(key):
        return key
    raise RefusalError(f"{describe(key)} cannot be a key; use real numbers, texts, or a tuple of those")


def _hash(b: Builder, key: Value) -> Value:
    def rule(one: Value) -> Value:
        one = _plain(b, one)
        if isinstance(one, Tuple):
            parts = [_hash(b, item) for item in one.items] or [ZERO]
            return functools.reduce(functools.partial(run, b, hashing.joined_hash), parts)
        if not isinstance(one, Scalar):
            return ZERO
        if one.type == FLOAT:
            b.fail_if(op("is_nan", one.code), NAN_AS_KEY)
        return run(b, hashing.float_hash if one.type == FLOAT else hashing.int_hash, one)

    return splits.each(b, rule, key, strict=True)


def same(b: Builder, first: Value, second: Value) -> Scalar:
    def rule(x: Value, y: Value) -> Value:
        x, y = _plain(b, x), _plain(b, y)
        if isinstance(x, Scalar) and isinstance(y, Scalar):
            return comparisons.holds(b, ast.Eq, x, y)
        if isinstance(x, Tuple) and isinstance(y, Tuple) and len(x.items) == len(y.items):
            return expression(
                BOOL, all_of(*(same(b, *pair).code for pair in zip(x.items, y.items, strict=True)))
            )
        return values.constant(x == y)

    return truth(b, splits.each(b, rule, first, second, strict=True))


def _set_at(b: Builder, items: list_storage.List, place: Scalar, item: Value) -> Value:
    list_storage.store(b, items, place, item)
    return NONE


def run(b: Builder, function: object, *given: Value) -> Value:
    """Calls a function of prelude/hashing.py."""
    return b.keep_all(array_calls.without_steps(b, function, given, {}))


calls.add_rules(
    {hashing.key_hash: _hash, hashing.same_key: same, hashing.at: list_storage.load, hashing.set_at: _set_at}
)
