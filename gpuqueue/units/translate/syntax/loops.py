"""Translates loops, rotated: the condition is tested once before the loop, and then after each iteration."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuqueue.units.translate.builder import branches, generators, values, variables
from gpuqueue.units.translate.builder.builder import Builder, NotYetKnownError, Target, UnreachableError
from gpuqueue.units.translate.builder.values import Lazy, Scalar, Value
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, op
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import comparisons, iterables
from gpuqueue.units.translate.source.check import assigned_names, walk
from gpuqueue.units.translate.syntax import expressions, recovery

Assign = Callable[[Builder, ast.expr, Value], None]


def test(b: Builder, node: ast.expr) -> Scalar:
    """A statement's condition. If it must wait for a later round, the body may hold what it waits for."""
    depth = b.depth
    try:
        with recovery.past_refusal(b, node):
            return expressions.condition(b, node)
    except NotYetKnownError as reason:
        b.postponed = b.postponed or b.error(str(reason))
        b.depth = depth
    return recovery.unknown_condition()


def while_loop(b: Builder, node: ast.While) -> None:
    broken, ended = b.target("broken"), b.target("ended")
    branches.jump_unless(b, test(b, node.test), ended)
    if b.flow is not None:
        with _iteration(b, node) as body:
            _assume_test(b, node.test)
            _body(b, node, broken)
            if b.flow is not None:
                with b.another_copy(node):
                    branches.jump_unless(b, test(b, node.test), ended)
        b.emit(ir.Loop(body))
        b.flow = None
    _after(b, node, ended, broken)


def _assume_test(b: Builder, node: ast.expr) -> None:
    """An iteration starts just after the test came out true."""
    if any(isinstance(part, ast.NamedExpr) for part, _ in walk([node])):
        return
    for part in node.values if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And) else [node]:
        calls = [inner.func for inner, _ in walk([part]) if isinstance(inner, ast.Call)]
        if all(isinstance(callee, ast.Name) and callee.id == "len" for callee in calls):
            with b.nested(), b.another_copy(part):
                facts = test(b, part).if_true
            b.flow = variables.assume(variables.current_flow(b), facts)


def for_loop(b: Builder, node: ast.For, assign: Assign) -> None:
    elements = iterables.lazy(b, expressions.evaluate(b, node.iter))
    if isinstance(elements, generators.Generator):
        _over_generator(b, node, elements, assign)
        return
    if elements.has:
        _over_changing_list(b, node, elements, assign)
        return
    start, stop, step = elements.range or (iterables.ZERO, elements.count(), iterables.ONE)
    count, most = elements.count(), iterables.most_iterations(start, stop, step)
    broken, ended = b.target("broken"), b.target("ended")
    within = iterables.range_bounds(start, stop, step)
    reach = bounds.join(within, bounds.add(within, step.bounds))
    # Where the counter's last step could overflow, or its direction is unknown, the iterations are counted.
    counts_down = step.bounds.holds(0) or not reach.fits(INT)
    order = ast.Lt if step.bounds.low > 0 else ast.Gt
    if counts_down:
        branches.jump_unless(b, comparisons.holds(b, ast.Gt, count, iterables.ZERO), ended)
    else:
        branches.jump_unless(b, comparisons.holds(b, order, start, stop), ended)
    if b.flow is not None:
        counter = b.var(values.storage(INT, reach, step.bounds), "counter")
        b.set(counter, start)
        count = b.keep(count)
        with _iteration(b, node) as body:
            at = values.with_bounds(Scalar(INT, counter, reach), within)
            assign(b, node.target, at if elements.range else elements.at(at))
            _body(b, node, broken)
        last = None if counts_down else stop.code
        moves = step.code_as(counter.type)
        b.emit(ir.ForLoop(body, counter, moves, count.code, most, order is ast.Lt, last, elements.parallel))
    _after(b, node, ended, broken)


def _over_generator(b: Builder, node: ast.For, source: generators.Generator, assign: Assign) -> None:
    broken = b.target("broken")

    def iteration(element: Value) -> None:
        b.emit(ir.Charge(Constant("i32", 1)))
        assign(b, node.target, element)
        _body(b, node, broken)

    generators.loop_over(b, source, assigned_names(node), iteration)
    _after(b, node, b.target("ended"), broken)


def _over_changing_list(b: Builder, node: ast.For, elements: Lazy, assign: Assign) -> None:
    """Python looks at the list's length again before each iteration."""
    assert elements.has is not None
    broken, ended = b.target("broken"), b.target("ended")
    branches.jump_unless(b, elements.has(iterables.ZERO), ended)
    if b.flow is not None:
        at = Scalar(INT, counter := b.var("i32", "counter"), Bounds(0, b.environment.limits.max_list_length))
        b.set(counter, iterables.ZERO)
        with _iteration(b, node) as body:
            assign(b, node.target, elements.at(at))
            _body(b, node, broken)
            if b.flow is not None:
                b.emit(ir.Assign(counter, op("+", counter, 1)))
                branches.jump_unless(b, elements.has(at), ended)
        b.emit(ir.Loop(body))
        b.flow = None
    _after(b, node, ended, broken)


@contextmanager
def _iteration(b: Builder, node: ast.While | ast.For) -> Iterator[list[ir.Statement]]:
    b.loop_depth += 1
    try:
        with (
            b.nested() as body,
            variables.iteration(b, node, assigned_names(node)),
            generators.consumers_iteration(b, node),
        ):
            yield body
    except UnreachableError:
        b.flow = None
    finally:
        b.loop_depth -= 1
    b.node = node


def _body(b: Builder, node: ast.While | ast.For, broken: Target) -> None:
    continued = b.target("continued")
    b.frame.loops.append((broken, continued))
    b.translate_body(b, node.body)
    b.frame.loops.pop()
    branches.land(b, continued)


def _after(b: Builder, node: ast.While | ast.For, ended: Target, broken: Target) -> None:
    branches.land(b, ended)
    b.translate_body(b, node.orelse)
    branches.land(b, broken)
