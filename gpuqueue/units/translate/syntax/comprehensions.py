"""Unrolls a comprehension of a constant length, and unpacks values into its targets or an assignment's."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Lazy, RefusalError, Tuple, Value
from gpuqueue.units.translate.library import iterables, lists
from gpuqueue.units.translate.syntax.expressions import evaluate


def as_tuple(b: Builder, node: ast.GeneratorExp | ast.ListComp) -> Value:
    return Tuple(tuple(part() for part in elements(b, node, first_source(b, node))))


def first_source(b: Builder, node: ast.GeneratorExp | ast.ListComp) -> Lazy:
    return iterables.lazy(b, evaluate(b, node.generators[0].iter))


def is_plain(node: ast.GeneratorExp | ast.ListComp) -> bool:
    return len(node.generators) == 1 and not node.generators[0].ifs


def elements(b: Builder, node: ast.GeneratorExp | ast.ListComp, source: Lazy) -> list[Callable[[], Value]]:
    """A way to evaluate each element of a comprehension that is unrolled."""
    if not is_plain(node):
        raise RefusalError("a tuple is made with one for and no if; use a list")
    clause = node.generators[0]

    def element(place: int) -> Value:
        shadows = dict(_match(b, clause.target, b.keep_all(source.at(values.constant(place)))))
        with b.another_copy((node, place), shadows):
            return evaluate(b, node.elt)

    return [functools.partial(element, place) for place in range(iterables.constant_count(b, source))]


def _match(b: Builder, target: ast.expr, value: Value) -> Iterator[tuple[str, Value]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple | ast.List):
        for part, item in unpack(b, target, value):
            yield from _match(b, part, item)
    else:
        raise RefusalError("a generator expression's variables must be plain names")


def unpack(b: Builder, target: ast.Tuple | ast.List, value: Value) -> list[tuple[ast.expr, Value]]:
    """Pairs each part of a tuple target with its value."""
    parts = [part.value if isinstance(part, ast.Starred) else part for part in target.elts]
    star = next((at for at, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
    if star is None:
        items = iterables.unpacked(b, value, len(parts))
    else:
        with b.at(target.elts[star]):
            items = lists.around_star(b, value, star, len(parts) - star - 1)
    if len(items) != len(parts):
        raise RefusalError(
            f"{len(items)} values cannot be unpacked into {len(parts)} names; give each a name"
        )
    return list(zip(parts, items, strict=True))
