"""The calls of sum, min, any and their kin, each unrolled or handed to `reductions` as a loop."""

from __future__ import annotations

import ast
import functools
import math
from typing import Any

from gpuqueue.units.translate.builder import outlines, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import truth
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import RefusalError, Tuple, Value
from gpuqueue.units.translate.library import arrays, calls, comparisons, iterables
from gpuqueue.units.translate.syntax import (
    comprehensions,
    expressions,
    invocation,
    reductions,
    short_circuits,
)
from gpuqueue.units.translate.syntax.expressions import evaluate


@ByKind
def in_any_order(b: Builder, iterable: Value, sorted_at: ast.expr | None = None) -> Value:
    """For a function whose answer does not hang on the order, and which may so be given a set."""
    return iterable


def reduce(b: Builder, function: Any, node: ast.expr, start: ast.expr | None = None) -> Value:
    """One of `reductions.FUNCTIONS`. It is unrolled where it can be, and is otherwise a loop."""

    def first() -> Value:
        if start is None:
            return iterables.ONE if function is math.prod else iterables.ZERO
        return b.keep_all(evaluate(b, start))

    if isinstance(node, ast.GeneratorExp) or (isinstance(node, ast.ListComp) and function not in (any, all)):
        source = comprehensions.first_source(b, node)
        if not comprehensions.is_plain(node) or reductions.needs_loop(b, node, source):
            return reductions.over_clauses(b, function, node, source, START=first())
        parts = comprehensions.elements(b, node, source)
    else:
        iterable = evaluate(b, node)
        source = iterables.lazy(b, in_any_order(b, iterable) if function in (min, max) else iterable)
        if reductions.needs_loop(b, node, source):
            return reductions.over_elements(b, function, node, source, START=first())
        if source.has_effects:  # any and all may stop early
            places = map(values.constant, range(iterables.constant_count(b, source)))
            parts = [functools.partial(source.at, place) for place in places]
        else:
            parts = [functools.partial(lambda item: item, item) for item in iterables.spread(b, source)]
    if function in (any, all):
        return short_circuits.combine(
            b, function is all, [functools.partial(lambda at: truth(b, at()), at) for at in parts]
        )
    rest = [] if start is None else [first()]
    terms = Tuple(tuple(part() for part in parts))
    if function is math.prod and rest:  # it takes its start only by name
        return calls.call(b, function, [terms], {"start": rest[0]})
    return calls.call(b, function, [terms, *rest], {})


def next_of(b: Builder, node: ast.Call) -> Value:
    """`next` of a generator that is made in the call, and so is never resumed."""
    if not 1 <= len(node.args) <= 2 or node.keywords or not isinstance(node.args[0], ast.GeneratorExp):
        raise RefusalError(
            "a unit's next takes a generator expression that is written in the call, and a default; "
            "for anything else, use a for loop with break"
        )
    if len(node.args) == 1 and b.guards:  # Python turns a StopIteration into another error in some places
        raise RefusalError("inside a try, next needs a default; give it None, and test for that")
    source = comprehensions.first_source(b, node.args[0])
    default = Tuple(tuple(b.keep_all(evaluate(b, part)) for part in node.args[1:]))
    return reductions.over_clauses(b, next, node.args[0], source, DEFAULT=default)


def extreme_by_key(b: Builder, function: Any, node: ast.Call) -> Value:
    """`min` or `max` with a key or a default. Over an iterable it is always a loop."""
    first, order = node.args[0], reductions.ORDERS[function]
    is_lone, allowed = len(node.args) == 1, {"key", "default"}
    if not {keyword.arg for keyword in node.keywords} <= (allowed if is_lone else {"key"}):
        raise RefusalError(f"{function.__name__} takes only key=, and default= after one iterable")

    def options() -> dict[str, Value]:
        named = {name: b.keep_all(value) for name, value in expressions.keywords_of(b, node).items()}
        default = (named["default"],) if "default" in named else ()
        return {"KEY": named.get("key", arrays.NONE), "DEFAULT": Tuple(default)}

    if is_lone and isinstance(first, ast.GeneratorExp):
        return reductions.over_clauses(b, order, first, comprehensions.first_source(b, first), **options())
    if is_lone:
        return reductions.over_elements(b, order, first, iterables.lazy(b, evaluate(b, first)), **options())
    items = [b.keep_all(evaluate(b, part)) for part in node.args]
    key, ranked = options()["KEY"], list[Value]()
    for at, item in enumerate(items):
        with b.another_copy((node, at)):
            ranked.append(
                Tuple(
                    (b.keep_all(item if key == arrays.NONE else invocation.invoke(b, key, [item], {})), item)
                )
            )
    best, *others = ranked
    for other in others:
        ranks = (iterables.spread(b, pair)[0] for pair in (other, best))
        is_better = comparisons.holds(b, ast.Gt if function is max else ast.Lt, *ranks)
        best = b.keep_all(outlines.either(b, is_better, other, best, f"the result of {function.__name__}"))
    return iterables.spread(b, best)[1]
