"""Finds, reads, writes and goes through the entries of a dict or a set, in either of its forms."""

from __future__ import annotations

import ast
import collections
from collections.abc import Callable

from gpuqueue.units.prelude import hashing
from gpuqueue.units.translate.builder import branches, values
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.conversions import from_python
from gpuqueue.units.translate.builder.exceptions import CHANGED_IN_LOOP
from gpuqueue.units.translate.builder.values import (
    Lazy,
    ListFormError,
    RefusalError,
    Scalar,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import op
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import arrays, comparisons, dict_values, iterables, lists
from gpuqueue.units.translate.library import list_storage as storage
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.dict_values import FixedDict, HashTable, Keyed, constant_key
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.source.environment import MISSING
from gpuqueue.units.translate.syntax import members
from gpuqueue.units.translate.syntax.dicts import keys

_SIZE, _CHANGES = 0, 1
_ABSENT = values.constant(hashing.END)


def new_table(b: Builder, kind: type, factory: Value = NONE) -> HashTable:
    b.knowledge.lasting.lists_with_headers.add(b.node)
    empty = Tuple((ZERO, ZERO, ZERO, _ABSENT))
    state = storage.new(b, ONE, [empty])
    storage.store(b, state, ZERO, empty)
    return HashTable((Tuple((lists.resizing(b, storage.new(b, ZERO)), state), hashing.Table), factory), kind)


def changing(value: Value) -> HashTable:
    """The dict or set, which the unit is about to change."""
    if isinstance(value, Keyed) and value.kind is frozenset:
        raise RefusalError("a frozenset cannot be changed; copy it with set(...)")
    if isinstance(value, HashTable):
        return value
    if isinstance(value, FixedDict) and value.site:
        raise ListFormError({value.site}, needs_header=False)
    raise RefusalError("a unit changes only the dicts and sets that it makes; change a .copy() of this one")


def _entry(b: Builder, table: HashTable, at: Scalar) -> tuple[Value, ...]:
    found = lists.changing(iterables.spread(b, table.items[0])[0])
    return iterables.spread(b, storage.load(b, found, at))


def _state(b: Builder, table: HashTable, field: int) -> Scalar:
    found = lists.changing(iterables.spread(b, table.items[0])[1])
    return values.number(iterables.spread(b, storage.load(b, found, ZERO))[field])


def size(b: Builder, given: Keyed) -> Scalar:
    if isinstance(given, HashTable):
        found = _state(b, given, _SIZE)
        return values.with_bounds(found, found.bounds.clip(0, b.environment.limits.max_list_length))
    return values.constant(len(given.items))


def find(b: Builder, given: Keyed, key: Value) -> Scalar:
    """The place of the key's entry, or a negative number."""
    if not isinstance(given, FixedDict):
        return values.number(keys.run(b, hashing.find, given.items[0], key))
    if (known := constant_key(key)) is not MISSING:
        places = {other: at for at, other in enumerate(given.keys)}
        return values.constant(places.get(known, hashing.END))
    key, found = b.keep_all(key), _ABSENT
    for at, other in enumerate(given.keys):
        code = op(
            "choose", keys.same(b, key, from_python(b, other)).code, values.constant(at).code, found.code
        )
        found = b.keep(expression(INT, code, Bounds(hashing.END, at)))
    return found


def is_found(b: Builder, at: Scalar) -> Scalar:
    return comparisons.holds(b, ast.GtE, at, ZERO)


def contains(b: Builder, given: Keyed, key: Value) -> Scalar:
    return is_found(b, find(b, given, key))


def value_at(b: Builder, given: Keyed, at: Scalar) -> Value:
    if isinstance(given, HashTable):
        return _entry(b, given, at)[1]
    at = values.with_bounds(at, at.bounds.clip(0, len(given.items) - 1))
    return arrays.subscript(b, Tuple(given.items), at)


def look_up(
    b: Builder, given: Keyed, key: Value, otherwise: Callable[[], Value], removes: bool = False
) -> Value:
    at = find(b, given, key)

    def present() -> Value:
        found = b.keep_all(value_at(b, given, at))
        if removes:
            keys.run(b, hashing.delete, given.items[0], at)
        return found

    return branches.select(b, b.unique_key(), is_found(b, at), present, otherwise)


def key_error(b: Builder, key: Value) -> Value:
    known = constant_key(key)
    branches.fail(b, "KeyError: there is no such key" if known is MISSING else f"KeyError: {known!r}")
    raise UnreachableError


def subscript(b: Builder, given: Keyed, key: Value) -> Value:
    def missing() -> Value:
        if given.kind is collections.Counter:
            return ZERO
        if isinstance(given, HashTable) and given.items[1] != NONE:
            return put(b, given, key, members.call(b, given.items[1]))
        return key_error(b, key)

    key = b.keep_all(key)
    return look_up(b, given, key, missing)


def put(b: Builder, table: HashTable, key: Value, value: Value = NONE) -> Value:
    value = b.keep_all(values.keepable(value))
    keys.run(b, hashing.put, table.items[0], key, value)
    return value


def elements(b: Builder, given: Keyed, part: str) -> Lazy:
    """`part` is "keys", "values" or "items". A set's come in an order that is not Python's."""
    if isinstance(given, FixedDict):
        return iterables.lazy(b, fixed_elements(b, given, part))
    table = b.keep_all(given)
    assert isinstance(table, HashTable)
    keys.run(b, hashing.close_gaps, table.items[0])

    def at(place: Scalar) -> Value:
        key, value, *_ = _entry(b, table, place)
        return {"keys": key, "values": value, "items": Tuple((key, value))}[part]

    def has(place: Scalar) -> Scalar:
        b.fail_if(comparisons.holds(b, ast.NotEq, _state(b, table, _CHANGES), before).code, CHANGED_IN_LOOP)
        return comparisons.holds(b, ast.Lt, place, count)

    before, count = b.keep(_state(b, table, _CHANGES)), size(b, table)
    return Lazy(lambda: count, at, has=has)


def fixed_elements(b: Builder, given: FixedDict, part: str) -> Tuple:
    if part == "values":
        return Tuple(given.items)
    found = [from_python(b, key) for key in given.keys]
    return Tuple(tuple(found if part == "keys" else map(Tuple, zip(found, given.items, strict=True))))


def source_of(b: Builder, iterable: Value, part: str) -> Value:
    """The pairs or the keys that a dict or a set can be filled from."""
    if not dict_values.is_keyed(iterable):
        return iterable
    given = dict_values.in_order(b, iterable)
    if given.is_set and part == "items":
        return given  # refused, since the order of a set would become that of the dict
    return fixed_elements(b, given, part) if isinstance(given, FixedDict) else elements(b, given, part)


def for_each(b: Builder, iterable: Value, body: Callable[[Value], object]) -> None:
    if isinstance(iterable, Tuple) and len(iterable.items) <= 2:
        for item in iterables.spread(b, b.keep_all(iterable)):
            body(item)
        return
    source = iterables.lazy(b, iterable)
    storage.repeat(b, lists.counted(b, source), lambda at: body(b.keep_all(source.at(at))))


def clear(b: Builder, table: HashTable) -> Value:
    return keys.run(b, hashing.clear, table.items[0])
