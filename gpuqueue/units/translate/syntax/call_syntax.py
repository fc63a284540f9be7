"""Evaluates a call's arguments in the form that its function needs: fused, drained, or one by one."""

from __future__ import annotations

import ast
import collections
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuqueue.units.prelude import folding, iteration, queues, sorting
from gpuqueue.units.translate.builder import splits
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import Lazy, Static, Tuple, Value, describe
from gpuqueue.units.translate.library import calls, lists
from gpuqueue.units.translate.library.ndarray.elements import finished, is_array
from gpuqueue.units.translate.syntax import (
    array_calls,
    comprehensions,
    expressions,
    fusion,
    invocation,
    reduction_calls,
    reductions,
)
from gpuqueue.units.translate.syntax.expressions import evaluate
from gpuqueue.units.wrapper import unwrap

# These run a generator to its end at once. The first are written in the prelude.
_GIVEN_LISTS = (
    sorting.sorted,
    folding.fsum,
    folding.reduce,
    iteration.product,
    iteration.combinations,
    iteration.combinations_with_replacement,
    iteration.permutations,
    np.fromiter,
)
_DRAINING = (
    *_GIVEN_LISTS,
    list,
    dict,
    set,
    frozenset,
    collections.Counter,
    queues.Deque,
    collections.OrderedDict,
)
_DRAINING_METHODS = ("extend", "update")


def _listed(b: Builder, nodes: Sequence[ast.expr]) -> list[Value]:
    """The arguments of a function that runs a generator expression to its end at once."""
    found: list[Value] = []
    for node in nodes:
        with b.at(node if isinstance(node, ast.GeneratorExp) else b.node):
            found += (
                [expressions.rule_for(ast.ListComp)(b, node)]
                if isinstance(node, ast.GeneratorExp)
                else expressions.items_of(b, [node])
            )
    return found


@ByKind
def drained(b: Builder, iterable: Value, node: ast.expr) -> Value:
    """The value of `node` in a form that has a length. The call of a helper that yields is run to its end."""
    return iterable


def _call(b: Builder, node: ast.Call, used: bool = True) -> Value:
    if isinstance(node.func, ast.Attribute):
        name = node.func.attr
        owner = evaluate(b, node.func.value, lazily=array_calls.is_method(name) and _is_spelt_out(node))
        if is_array(owner) and array_calls.is_method(name) and _is_spelt_out(node):
            of_arrays, (owner, *given), named = _fused_arguments(b, node, owner)
            return (array_calls.call_method if of_arrays else calls.call_method)(b, owner, name, given, named)
        is_field = isinstance(owner, Tuple) and owner.named and name in owner.named._fields
        is_format = name == "format" and isinstance(getattr(owner, "object", None), str)
        if is_format or not (isinstance(owner, Static) or is_field):
            positional = (_listed if name in _DRAINING_METHODS else expressions.items_of)(b, node.args)
            return calls.call_method(b, owner, name, positional, expressions.keywords_of(b, node))
        callee = expressions.attribute(b, owner, name)
    else:
        callee = evaluate(b, node.func)
    return splits.each(b, lambda one: _call_one(b, node, one, used), callee)


def _is_spelt_out(node: ast.Call) -> bool:
    return all(keyword.arg for keyword in node.keywords) and not any(
        isinstance(part, ast.Starred) for part in node.args
    )


def _fused_arguments(b: Builder, node: ast.Call, *owner: Value) -> tuple[bool, list[Value], dict[str, Value]]:
    nodes, keys = (
        [*node.args, *(part.value for part in node.keywords)],
        [str(part.arg) for part in node.keywords],
    )
    of_arrays, given = fusion.together(b, fusion.operands(b, evaluate, nodes, *owner))
    count = len(given) - len(keys)
    return of_arrays, given[:count], dict(zip(keys, given[count:], strict=True))


@ByKind
def call_unevaluated(b: Builder, callee: Value, node: ast.Call) -> Value | None:
    """The result of a call whose arguments are never worked out. None for the others."""
    return None


def _call_one(b: Builder, node: ast.Call, callee: Value, used: bool) -> Value:
    if (result := call_unevaluated(b, callee, node)) is not None:
        return result
    function = callee.object if isinstance(callee, Static) else None
    lone = len(node.args) == 1 and not node.keywords and not isinstance(node.args[0], ast.Starred)
    if lone and any(function is known for known in reductions.FUNCTIONS):
        return reduction_calls.reduce(b, function, node.args[0])
    if (function is min or function is max) and node.args and node.keywords and _is_spelt_out(node):
        return reduction_calls.extreme_by_key(b, function, node)
    if function is next and _is_spelt_out(node):
        return reduction_calls.next_of(b, node)
    if array_calls.fuses(function) and _is_spelt_out(node):
        of_arrays, given, named = _fused_arguments(b, node)
        is_direct = of_arrays or (
            function in array_calls.MAKE_ELEMENTS and fusion.are_plain([*given, *named.values()])
        )
        return (array_calls.call if is_direct else calls.call)(b, function, given, named)
    others = [*node.args[1:], *(keyword.value for keyword in node.keywords if keyword.arg == "start")]
    two = len(others) == 1 and len(node.args) + len(node.keywords) == 2
    takes_start = function is sum or (function is math.prod and len(node.args) == 1)
    if takes_start and two and not any(isinstance(part, ast.Starred) for part in node.args):
        return reduction_calls.reduce(b, function, node.args[0], others[0])
    if any(function is known for known in _DRAINING):
        positional = _drained_arguments(b, function, node)
    elif function is tuple and node.args and isinstance(node.args[0], ast.GeneratorExp):
        positional = [comprehensions.as_tuple(b, node.args[0]), *expressions.items_of(b, node.args[1:])]
    elif isinstance(callee, Static) and invocation.is_foreign(unwrap(function)):
        # A parameter's name would not say which function it was given.
        name = ast.unparse(node.func) if isinstance(node.func, ast.Attribute) else ""
        raise invocation.cannot_call(function, name or getattr(function, "__name__", describe(callee)))
    else:
        positional = expressions.items_of(b, node.args)
    return invocation.invoke(b, callee, positional, expressions.keywords_of(b, node), used)


def _drained_arguments(b: Builder, function: Any, node: ast.Call) -> list[Value]:
    given = _listed(b, node.args)
    if any(isinstance(part, ast.Starred) for part in node.args):
        return given
    if given and function is sorting.sorted and all(keyword.arg == "reverse" for keyword in node.keywords):
        given[0] = reduction_calls.in_any_order(b, given[0], node.args[0])
    for at, part in enumerate(node.args):
        given[at] = found = drained(b, given[at], part)
        if function in _GIVEN_LISTS and isinstance(found, Lazy) and not found.range:  # no parameter holds one
            with b.at(part):
                given[at] = lists.joined(b, found)
    return given


def discard(b: Builder, node: ast.expr) -> None:
    """Evaluates an expression for its effects alone."""
    if isinstance(node, ast.Call):
        b.node = node
        finished(b, _call(b, node, used=False))
    else:
        evaluate(b, node)


expressions.add_rules({ast.Call: _call})
