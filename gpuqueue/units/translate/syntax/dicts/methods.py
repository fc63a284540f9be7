"""The methods of dicts and sets."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence

from gpuqueue.units.translate.builder import splits
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import from_python
from gpuqueue.units.translate.builder.records import Bound
from gpuqueue.units.translate.builder.values import RefusalError, Static, Tuple, Value
from gpuqueue.units.translate.library import calls, dict_values
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.dict_values import FixedDict, HashTable, Keyed, View, constant_key
from gpuqueue.units.translate.source.environment import MISSING
from gpuqueue.units.translate.syntax import expressions
from gpuqueue.units.translate.syntax.constructors import Primitive
from gpuqueue.units.translate.syntax.dicts import algebra, entries, making

Rule = Callable[..., Value]


def _get(b: Builder, given: Value, key: Value, default: Value = NONE, /) -> Value:
    if isinstance(given, Static) and (known := constant_key(key)) is not MISSING:
        found = b.environment.part(given.object, known)  # the others may be more than a unit can read
        return default if found is MISSING else from_python(b, found)
    return entries.look_up(b, dict_values.whole(b, given), key, lambda: default)


def _pop(b: Builder, table: HashTable, key: Value, default: Value | None = None, /) -> Value:
    return entries.look_up(b, table, key, lambda: default or entries.key_error(b, key), removes=True)


def _set_default(b: Builder, table: HashTable, key: Value, default: Value = NONE, /) -> Value:
    return entries.look_up(b, table, key, lambda: entries.put(b, table, key, default))


def update(b: Builder, table: HashTable, source: Value = Tuple(()), /, **named: Value) -> Value:  # noqa: B008
    for part in (source, FixedDict.of(named)):
        (making.count if table.kind is collections.Counter else making.fill)(b, table, part)
    return NONE


def _copy(b: Builder, value: Value, /) -> Value:
    given = dict_values.in_order(b, value)
    if not isinstance(given, HashTable):
        return making.made(b, given.kind if given.kind in making.KINDS else dict, [given])
    making.fill(b, table := entries.new_table(b, given.kind, given.items[1]), given)
    return table


def _view(part: str, b: Builder, given: Value, /) -> Value:
    return View((dict_values.in_order(b, given),), part)


def _of_two_sets(rule: Callable[[Builder, Keyed, Keyed], Value]) -> Rule:
    return lambda b, given, other, /: rule(b, dict_values.whole(b, given), algebra.as_set(b, other))


def _combined(name: str, b: Builder, given: Value, other: Value, /) -> Value:
    return algebra.combined(name, b, dict_values.whole(b, given), other)


_OF_DICTS: dict[str, Rule] = {
    "get": _get,
    "copy": _copy,
    **{part: functools.partial(_view, part) for part in ("keys", "values", "items")},
}
_CHANGING_DICTS: dict[str, Rule] = {
    "pop": _pop,
    "setdefault": _set_default,
    "update": update,
    "clear": entries.clear,
}
_OF_SETS: dict[str, Rule] = {
    "copy": _copy,
    "issubset": _of_two_sets(algebra.is_subset),
    "issuperset": _of_two_sets(lambda b, left, right: algebra.is_subset(b, right, left)),
    "isdisjoint": _of_two_sets(algebra.is_disjoint),
    **{name: functools.partial(_combined, name) for name in algebra.OPERATORS.values()},
}
_CHANGING_SETS: dict[str, Rule] = {
    "add": lambda b, table, key, /: entries.put(b, table, key),
    "remove": lambda b, table, key, /: _pop(b, table, key),
    "discard": lambda b, table, key, /: _pop(b, table, key, NONE),
    "clear": entries.clear,
    **{
        f"{name}_update".removeprefix("union_"): functools.partial(algebra.update, name)
        for name in algebra.OPERATORS.values()
    },
}


@calls.call_method.register(Keyed | Static, first=True)
def _call(b: Builder, owner: Value, name: str, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
    if not dict_values.is_keyed(owner):
        return NotImplemented
    reading, changing = (
        (_OF_SETS, _CHANGING_SETS) if dict_values.is_set(owner) else (_OF_DICTS, _CHANGING_DICTS)
    )
    if (rule := reading.get(name) or changing.get(name)) is None:
        raise RefusalError(f"a unit cannot call the method {name}; it has {', '.join([*reading, *changing])}")
    try:
        inspect.signature(rule).bind(b, owner, *given, **named)
    except TypeError as error:
        raise RefusalError(f"a unit cannot call {name} like this: {error}") from None
    owner = owner if name in reading else entries.changing(owner)
    if name in ("get", "pop", "setdefault", "add", "remove", "discard"):  # a key may be of several types
        return rule(b, owner, *map(b.keep_all, given))
    return splits.each(b, lambda *parts: rule(b, owner, *parts, **named), *given)


_BY_NAME = Static(
    Primitive(lambda b, owner, name, /, *given, **named: _call(b, owner, name.object, given, named))
)


@expressions.attribute.register(Keyed | Static)
def _bound(b: Builder, owner: Value, name: str) -> Value:
    return Bound((_BY_NAME, owner, Static(name))) if dict_values.is_keyed(owner) else NotImplemented
