"""Translates loops, rotated: the condition is tested once before the loop, and then after each iteration."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuqueue.units.translate.builder import branches, values, variables
from gpuqueue.units.translate.builder.builder import Builder, NotYetKnownError, Target, UnreachableError
from gpuqueue.units.translate.builder.values import Scalar, Value
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.number_types import BOOL, INT
from gpuqueue.units.translate.library import comparisons, iterables
from gpuqueue.units.translate.source.check import assigned_names, walk
from gpuqueue.units.translate.syntax import expressions

# A regular loop is never suspended. These bound its iterations, those of the loops inside it included.
_MOST_REGULAR = 1024
_MOST_REGULAR_IF_COUNT_VARIES = 16
_MOST_UNROLLED = 64
_MOST_UNROLLED_STATEMENTS = 1500


def test(b: Builder, node: ast.expr) -> Scalar:
    """A statement's condition. If it must wait for a later round, the body may hold what it waits for."""
    depth = b.depth
    try:
        return expressions.condition(b, node)
    except NotYetKnownError as reason:
        b.postponed = b.postponed or b.error(str(reason))
        b.depth = depth
        return values.expression(BOOL, "unknown")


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


def for_loop(b: Builder, node: ast.For, assign: Callable[[Builder, ast.expr, Value], None]) -> None:
    elements = iterables.lazy(b, expressions.evaluate(b, node.iter))
    start, stop, step = elements.range or (iterables.ZERO, elements.count(), iterables.ONE)
    count, most = elements.count(), iterables.most_iterations(start, stop, step)
    broken, ended = b.target("broken"), b.target("ended")
    within = iterables.range_bounds(start, stop, step)
    reach = bounds.join(within, bounds.add(within, step.bounds))
    # Where the counter's last step could overflow, or its direction is unknown, the iterations are counted.
    counts_down = step.bounds.holds(0) or not reach.fits(INT)
    order = ast.Lt if step.bounds.low > 0 else ast.Gt
    if counts_down:
        branches.jump_unless(b, comparisons.compare(b, ast.Gt, count, iterables.ZERO), ended)
    else:
        branches.jump_unless(b, comparisons.compare(b, order, start, stop), ended)
    if b.flow is not None:
        cpp = values.storage(INT, reach, step.bounds)
        counter, left = b.var(cpp, "counter"), b.var(count.cpp, "left")
        b.set(counter, start)
        b.set(left, count)
        now = Scalar(INT, counter.name, cpp, reach, counter.bit, simple=True)
        with _iteration(b, node) as body:
            at = values.with_bounds(now, within)
            assign(b, node.target, at if elements.range else elements.at(at))
            _body(b, node, broken)
            b.node = node
            moved = (
                f"py::add({now.code}, {step.code_as(cpp)})"
                if counts_down
                else f"{now.code} + {step.code_as(cpp)}"
            )
            if b.flow is not None:
                b.emit(ir.Assign(counter, moved, reads=now.reads | step.reads))
        if b.flow is not None and _is_regular(b, body, count, most):
            _emit_regular(b, body, count, most)
        else:
            if b.flow is not None:
                with b.nested() as ending:
                    if counts_down:
                        b.emit(ir.Assign(left, f"{left.name} - 1", reads=left.bit))
                        more = values.expression(BOOL, f"({left.name} != 0)")._replace(reads=left.bit)
                    else:
                        more = values.expression(
                            BOOL, f"({now.code} {'<' if order is ast.Lt else '>'} {stop.code})", now, stop
                        )
                    branches.jump_unless(b, more, ended)
                body += ending
            b.emit(ir.Loop(body))
            b.flow = None
    _after(b, node, ended, broken)


@contextmanager
def _iteration(b: Builder, node: ast.While | ast.For) -> Iterator[list[ir.Statement]]:
    variables.enter_loop(b, assigned_names(node))
    b.loop_depth += 1
    try:
        with b.nested() as body:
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


def _is_regular(b: Builder, body: list[ir.Statement], count: Scalar, most: int) -> bool:
    if count.constant is None and (not b.loop_depth or most > _MOST_REGULAR_IF_COUNT_VARIES):
        return False
    statements = list(ir.walk(body))
    labels = {statement for statement in statements if isinstance(statement, ir.Label)}
    leaves_early = any(
        isinstance(statement, ir.Jump) and statement.label not in labels for statement in statements
    )
    suspends = any(isinstance(statement, ir.Loop | ir.Spawn) for statement in statements)
    return not leaves_early and not suspends and most * max(_iterations(body), 1) <= _MOST_REGULAR


def _iterations(block: list[ir.Statement]) -> int:
    """The most times that the innermost loops of a block run."""
    return sum(
        statement.most * max(_iterations(statement.body), 1)
        if isinstance(statement, ir.RegularLoop)
        else sum(map(_iterations, ir.blocks(statement)))
        for statement in block
    )


def _unrolled_size(block: list[ir.Statement]) -> int:
    copies = (statement.most if isinstance(statement, ir.RegularLoop) else 1 for statement in block)
    sizes = (1 + sum(map(_unrolled_size, ir.blocks(statement))) for statement in block)
    return sum(times * size for times, size in zip(copies, sizes, strict=True))


def _emit_regular(b: Builder, body: list[ir.Statement], count: Scalar, most: int) -> None:
    # Paying at once must not change which failure comes first, or what others have seen by then.
    if any(
        isinstance(part, ir.Fail) or (isinstance(part, ir.Effect) and part.shared) for part in ir.walk(body)
    ):
        body.insert(0, ir.Charge("1"))
    else:
        b.emit(ir.Charge(count.code_as("i32"), reads=count.reads))
    unroll = most <= _MOST_UNROLLED and most * _unrolled_size(body) <= _MOST_UNROLLED_STATEMENTS
    b.emit(ir.RegularLoop(body, count.code_as("i32"), most, unroll, reads=count.reads))
