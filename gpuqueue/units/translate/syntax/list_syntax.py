"""Translates the expressions that make lists."""

from __future__ import annotations

import ast

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import require_within
from gpuqueue.units.translate.builder.generators import Generator
from gpuqueue.units.translate.builder.values import Scalar, Static, Tuple, Value
from gpuqueue.units.translate.library import calls, iterables, list_methods, lists
from gpuqueue.units.translate.library import list_storage as storage
from gpuqueue.units.translate.library.iterables import ZERO
from gpuqueue.units.translate.library.list_storage import List
from gpuqueue.units.translate.source.check import walk
from gpuqueue.units.translate.syntax import call_syntax, comprehensions, expressions, reductions

# The most elements of a comprehension that is unrolled: if nothing changes it, or if it makes lists.
_MOST_UNROLLED, _MOST_UNROLLED_ROWS = 256, 16


def _display(b: Builder, node: ast.List) -> Value:
    parts: list[Value] = []
    for part in node.elts:
        if isinstance(part, ast.Starred):
            parts.append(_snapshot(b, part))
        else:
            parts.append(Tuple((expressions.evaluate(b, part),)))
    if all(isinstance(part, Tuple) for part in parts):
        return storage.of_items(b, [item for part in parts for item in iterables.spread(b, part)])
    return lists.joined(b, *(iterables.lazy(b, part) for part in parts))


def _snapshot(b: Builder, node: ast.Starred) -> Value:
    """The elements as they are now, since the rest of the display may change them."""
    source = iterables.lazy(b, expressions.evaluate(b, node.value))
    with b.at(node):
        return lists.joined(b, source)


def _comprehension(b: Builder, node: ast.ListComp | ast.GeneratorExp) -> Value:
    source, limit = comprehensions.first_source(b, node), b.environment.limits.max_list_length
    b.hooks[node.generators[0]] = "listed"
    is_counted = not isinstance(source, Generator)
    count = b.keep(source.count()) if is_counted else ZERO
    is_plain = is_counted and comprehensions.is_plain(node) and source.has is None
    is_short = count.constant is not None and count.constant <= min(_most_unrolled(b, node), limit)
    if is_plain and is_short and node not in b.knowledge.looped:
        return storage.of_items(b, [element() for element in comprehensions.elements(b, node, source)])
    result = storage.new(b, lists.clamped(b, count, ZERO, values.constant(limit)) if is_plain else ZERO)
    reductions.over_clauses(b, _put if is_plain else _append, node, source, INTO=result)
    return result


@call_syntax.drained.register(Generator)
def _drained(b: Builder, source: Generator, node: ast.expr) -> Value:
    with b.at(node):
        result = storage.new(b, ZERO)
        reductions.over_elements(b, _append, node, source, INTO=result)
    return result


def _most_unrolled(b: Builder, node: ast.ListComp | ast.GeneratorExp) -> int:
    makes_lists = any(isinstance(part, ast.List | ast.ListComp) for part, _ in walk([node.elt]))
    return (
        _MOST_UNROLLED_ROWS if makes_lists or node in b.knowledge.lasting.changing_lists else _MOST_UNROLLED
    )


def _put(b: Builder, into: List, at: Scalar, element: Value, /) -> Value:
    limits = b.environment.limits
    storage.store(b, into, require_within(b, at, 0, limits.max_list_length - 1, limits.too_long), element)
    return Static(None)


def _append(b: Builder, into: List, at: Scalar, element: Value, /) -> Value:
    list_methods.append(b, lists.resizing(b, into), element)
    return Static(None)


expressions.add_rules({ast.List: _display, ast.ListComp: _comprehension})
calls.add_rules({_put: _put, _append: _append})
