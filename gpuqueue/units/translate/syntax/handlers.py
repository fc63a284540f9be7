"""Translates `try`, `raise` and `assert`."""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Callable
from contextlib import nullcontext

from gpuqueue.units.translate.builder import branches, exceptions
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.exceptions import Clause, Raised
from gpuqueue.units.translate.builder.values import RefusalError, Static
from gpuqueue.units.translate.source.check import raised_text
from gpuqueue.units.translate.source.environment import named_object
from gpuqueue.units.translate.syntax import expressions


def try_statement(b: Builder, node: ast.Try) -> None:
    if not node.finalbody:
        _with_handlers(b, node)
        return
    # Each way out of the statement comes by a copy of the finally block first.
    frame, failed = b.frame, exceptions.clause(b, BaseException)
    onward = [frame.exit, *(frame.loops[-1] if frame.loops else ())]
    returned, *loop = detours = [b.target("finally") for _ in onward]
    inner = dataclasses.replace(frame, exit=returned, loops=[(loop[0], loop[1])] if loop else [])
    with b.inside(inner), exceptions.guarded(b, [failed]):
        _with_handlers(b, node)
    done = b.target("done")
    _finally(b, node, "ended", lambda: branches.jump(b, done))
    for way, (detour, target) in enumerate(zip(detours, onward, strict=True)):
        branches.land(b, detour)
        _finally(b, node, way, functools.partial(branches.jump, b, target))
    branches.land(b, failed.target)
    _finally(b, node, "failed", lambda: exceptions.throw_again(b, failed))
    branches.land(b, done)


def _finally(b: Builder, node: ast.Try, way: object, go_on: Callable[[], None]) -> None:
    with b.another_copy((node, way)):
        b.translate_body(b, node.finalbody)
    if b.flow is not None:
        go_on()


def _with_handlers(b: Builder, node: ast.Try) -> None:
    clauses = [exceptions.clause(b, *_kinds(b, handler.type)) for handler in node.handlers]
    with exceptions.guarded(b, clauses):
        b.translate_body(b, node.body)
    b.translate_body(b, node.orelse)
    done = b.target("handled")
    for handler, clause in zip(node.handlers, clauses, strict=True):
        if b.flow is not None:
            branches.jump(b, done)
        branches.land(b, clause.target)
        _handle(b, handler, clause)
    branches.land(b, done)


def _handle(b: Builder, handler: ast.ExceptHandler, clause: Clause) -> None:
    name = clause.name = handler.name
    is_read = name is not None and name in b.frame.function.scope.read - b.frame.function.scope.assigned
    b.handling.append(clause)
    try:
        with b.another_copy(handler, {str(name): Static(Exception())}) if is_read else nullcontext():
            b.translate_body(b, handler.body)
    finally:
        b.handling.pop()


def _kinds(b: Builder, node: ast.expr | None) -> tuple[type[BaseException], ...]:
    if isinstance(node, ast.Tuple):
        return tuple(kind for part in node.elts for kind in _kinds(b, part))
    found = BaseException if node is None else _named(b, node)
    kinds = found if isinstance(found, tuple) else (found,)
    if node is not None and not all(map(_is_exception, kinds)):
        b.node = node
        raise RefusalError(f"{ast.unparse(node)} is no exception class of a module; name the class itself")
    return kinds


def _named(b: Builder, node: ast.expr) -> object:
    is_local = isinstance(node, ast.Name) and node.id in b.frame.function.scope.assigned
    return None if is_local else named_object(b.frame.function.original, node)


def _is_exception(thing: object) -> bool:
    return isinstance(thing, type) and issubclass(thing, BaseException)


def raise_statement(b: Builder, node: ast.Raise) -> None:
    for clause in reversed(b.handling):
        if node.exc is None or (isinstance(node.exc, ast.Name) and node.exc.id == clause.name):
            exceptions.throw_again(b, clause)
            return
    kind: type[BaseException] = RuntimeError
    if node.exc is not None and b.guards:  # otherwise its class makes no difference
        kind = _kinds(b, node.exc.func if isinstance(node.exc, ast.Call) else node.exc)[0]
    exceptions.throw(b, Raised(kind, b.message(raised_text(node))))


def assert_statement(b: Builder, node: ast.Assert) -> None:
    condition = expressions.condition(b, node.test)
    b.node = node
    raised = Raised(AssertionError, b.message(raised_text(node)))
    branches.choose(b, condition, lambda: None, lambda: exceptions.throw(b, raised))
