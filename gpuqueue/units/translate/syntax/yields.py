"""Translates `yield` and `yield from`, each of which adds rows to the unit's columns."""

from __future__ import annotations

import ast

from gpuqueue.core.limits import MAX_ITEM_ROWS
from gpuqueue.units.program import TOO_MANY_ROWS
from gpuqueue.units.translate.builder import generators
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Static, Value
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Var, op
from gpuqueue.units.translate.library import iterables
from gpuqueue.units.translate.syntax import (
    column_types,
    expressions,
    loops,
    outputs,
    reductions,
    rows,
)

_SOURCE = "<yielded>"


def start(b: Builder) -> None:
    b.emit(ir.Assign(_count(b), Constant("i32")))


def _count(b: Builder) -> Var:
    return b.singleton("yielded rows", "i32", "yielded")


def translate(b: Builder, node: ast.Yield | ast.YieldFrom) -> None:
    if isinstance(node, ast.YieldFrom) and isinstance(node.value, ast.GeneratorExp):
        source = iterables.lazy(b, expressions.evaluate(b, node.value.generators[0].iter))
        reductions.over_clauses(b, iter, node.value, source)
        return
    value = Static(None) if node.value is None else expressions.evaluate(b, node.value)
    b.node = node
    if isinstance(node, ast.Yield):
        _yield(b, value)
    elif isinstance(value, generators.Generator):
        value.run()
    else:
        _add_each(b, node, value)


def _add_each(b: Builder, node: ast.YieldFrom, source: Value) -> None:
    """As a for loop, with a step for each row."""
    known = b.knowledge.inner_functions
    if node not in known:
        loop = ast.For(ast.Name(_SOURCE, ast.Store()), ast.Name(_SOURCE, ast.Load()), [], [])
        known[node] = ast.fix_missing_locations(ast.copy_location(loop, node))
    b.hooks[node.value] = "stepped"
    with b.another_copy(node, {_SOURCE: source}):
        loops.for_loop(b, known[node], lambda b, target, element: _yield(b, element))


def _yield(b: Builder, value: Value) -> None:
    if consumer := generators.consumer_of(b.frame):
        generators.hand_to(b, consumer, value)
    else:
        _add_row(b, value)


def _add_row(b: Builder, value: Value) -> None:
    unit = (*b.frame.callers, b.frame)[1]  # the first only holds the arguments
    assert unit.conform is not None
    columns = column_types.settled(b, outputs.columns(unit.conform(value), b.unit_name))
    count, row = _count(b), b.var("i64", "row")
    # No handler may catch this, or an item could yield for ever.
    b.emit(ir.Check(op("==", count, MAX_ITEM_ROWS), b.message(TOO_MANY_ROWS)))
    b.emit(ir.Assign(count, op("+", count, 1)))
    b.emit(ir.AddRow(row))
    rows.write(b, columns, row)
