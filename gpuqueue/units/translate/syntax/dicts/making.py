"""The expressions and calls that make a dict or a set."""

from __future__ import annotations

import ast
import collections
import functools
from collections.abc import Sequence, Set
from typing import Any

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import ListFormError, RefusalError, Tuple, Value
from gpuqueue.units.translate.library import arithmetic, calls, dict_values, iterables
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.dict_values import FixedDict, HashTable, Keyed, constant_key
from gpuqueue.units.translate.source.environment import MISSING
from gpuqueue.units.translate.syntax import expressions
from gpuqueue.units.translate.syntax.dicts import entries

KINDS = (dict, collections.OrderedDict, set, frozenset)


def made(b: Builder, kind: type, sources: Sequence[Value]) -> Keyed:
    """Each source is a dict, or has the pairs of one or the elements of a set."""
    is_set = issubclass(kind, Set)
    if b.node in b.knowledge.lasting.changing_lists:
        table = entries.new_table(b, kind)
        for source in sources:
            fill(b, table, source)
        return table
    known: dict[Any, Value] = {}
    for source in sources:
        found = entries.source_of(b, source, "keys" if is_set else "items")
        if not isinstance(found, Tuple) and iterables.lazy(b, found).count().constant is None:
            raise ListFormError({b.node}, needs_header=False)
        for item in iterables.spread(b, found):
            key, value = (item, NONE) if is_set else _pair(b, item)
            if constant_key(key) is MISSING:
                raise ListFormError({b.node}, needs_header=False)
            known[constant_key(key)] = b.keep_all(values.keepable(value))
    return FixedDict.of(known, kind, b.node)


def fill(b: Builder, table: HashTable, source: Value) -> None:
    found = entries.source_of(b, source, "keys" if table.is_set else "items")
    entries.for_each(
        b, found, lambda item: entries.put(b, table, *([item] if table.is_set else _pair(b, item)))
    )


def count(b: Builder, counter: HashTable, source: Value) -> None:
    """`Counter.update`."""

    def add(key: Value, amount: Value = iterables.ONE) -> None:
        entries.put(
            b, counter, key, arithmetic.binary(b, ast.Add, entries.subscript(b, counter, key), amount)
        )

    if dict_values.is_keyed(source):
        entries.for_each(b, entries.source_of(b, source, "items"), lambda item: add(*_pair(b, item)))
    else:
        entries.for_each(b, source, add)


def _pair(b: Builder, item: Value) -> tuple[Value, ...]:
    if len(pair := iterables.unpacked(b, item, 2)) != 2:
        raise RefusalError(f"a dict is made of pairs, not of {values.describe(item)}")
    return pair


def _dict_display(b: Builder, node: ast.Dict) -> Value:
    sources: list[Value] = []
    pairs: list[Value] = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            # A copy, since the rest of the display may change it.
            spread = dict_values.in_order(b, expressions.evaluate(b, value))
            sources += [
                Tuple(tuple(pairs)),
                spread if isinstance(spread, FixedDict) else made(b, dict, [spread]),
            ]
            pairs = []
        else:
            pairs.append(Tuple((expressions.evaluate(b, key), expressions.evaluate(b, value))))
    return made(b, dict, [*sources, Tuple(tuple(pairs))])


def _set_display(b: Builder, node: ast.Set) -> Value:
    return made(b, set, [Tuple(tuple(expressions.items_of(b, node.elts)))])


def _comprehension(b: Builder, node: ast.DictComp | ast.SetComp) -> Value:
    """By way of a list, whose comprehension takes the steps."""
    is_set = isinstance(node, ast.SetComp)
    element = node.elt if isinstance(node, ast.SetComp) else ast.Tuple([node.key, node.value], ast.Load())
    listed = ast.fix_missing_locations(ast.copy_location(ast.ListComp(element, node.generators), node))
    listed = b.knowledge.lasting.comprehensions.setdefault(node, listed)
    return made(b, set if is_set else dict, [expressions.evaluate(b, listed)])


def _dict(kind: type, b: Builder, source: Value = Tuple(()), /, **named: Value) -> Value:  # noqa: B008
    return made(b, kind, [source, FixedDict.of(named)])


def _set(kind: type, b: Builder, source: Value = Tuple(()), /) -> Value:  # noqa: B008
    return made(b, kind, [source])


def _default_dict(b: Builder, factory: Value = NONE, source: Value = Tuple(()), /) -> Value:  # noqa: B008
    fill(b, table := entries.new_table(b, collections.defaultdict, factory), source)
    return table


def _counter(b: Builder, source: Value = Tuple(()), /) -> Value:  # noqa: B008
    count(b, table := entries.new_table(b, collections.Counter), source)
    return table


expressions.add_rules(
    {
        ast.Dict: _dict_display,
        ast.Set: _set_display,
        ast.DictComp: _comprehension,
        ast.SetComp: _comprehension,
    }
)
calls.add_rules(
    {
        **{kind: functools.partial(_dict, kind) for kind in (dict, collections.OrderedDict)},
        **{kind: functools.partial(_set, kind) for kind in (set, frozenset)},
        collections.defaultdict: _default_dict,
        collections.Counter: _counter,
    }
)
