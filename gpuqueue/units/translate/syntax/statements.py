"""Translates statements."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuqueue.core.types import Role
from gpuqueue.units.translate.builder import branches, splits, zero_dimensional
from gpuqueue.units.translate.builder.builder import Builder, NotYetKnownError, UnreachableError
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    MemoryArray,
    RefusalError,
    Scalar,
    Value,
    describe,
)
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import arithmetic, arrays
from gpuqueue.units.translate.library.ndarray import elements
from gpuqueue.units.translate.source.check import returns_none
from gpuqueue.units.translate.syntax import (
    call_syntax,
    closures,
    comprehensions,
    declarations,
    expressions,
    fusion,
    handlers,
    inline,
    loops,
    names,
    number_subscripts,
    recovery,
    yields,
)
from gpuqueue.units.translate.syntax.expressions import evaluate

_CANNOT_SET = "a unit sets attributes only of the objects that it makes, and of no NamedTuple; make a new one"


def translate_body(b: Builder, body: list[ast.stmt]) -> None:
    depth = b.depth
    for node in body:
        if b.flow is None:
            break
        try:
            with recovery.past_refusal(b, node):
                expressions.enter(b, node)
                _RULES.get(type(node), expressions.refuse)(b, node)
        except UnreachableError:
            b.flow = None
        except NotYetKnownError as reason:
            b.postponed = b.postponed or b.error(str(reason))
        b.depth = depth


def assign(b: Builder, target: ast.expr, value: Value) -> None:
    b.node = target
    if isinstance(target, ast.Name):
        if target.id in b.frame.function.scope.read:
            names.assign(b, target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        pairs = [(part, b.keep_all(item)) for part, item in comprehensions.unpack(b, target, value)]
        for part, item in pairs:
            assign(b, part, item)
    elif isinstance(target, ast.Attribute):
        store_attribute(b, evaluate(b, target.value), target.attr, value)
    else:
        assert isinstance(target, ast.Subscript)
        value, container = fusion.operands(b, _stored, [target.value], value)
        if isinstance(container, MemoryArray):
            value, index = fusion.operands(b, evaluate, [target.slice], value)
        else:
            value, index = elements.finished(b, value), evaluate(b, target.slice)
        if arrays.is_number(container) and zero_dimensional.is_array(container):
            number_subscripts.store(b, target, container, index, value)
        else:
            store_item(b, container, index, value)


def _stored(b: Builder, node: ast.expr, lazily: bool) -> Value:
    return evaluate(b, node)


def _subscripted(b: Builder, target: ast.expr) -> tuple[Value, Value]:
    """The container and the index that an assignment writes to."""
    if not isinstance(target, ast.Subscript):
        raise RefusalError(_CANNOT_SET)
    return evaluate(b, target.value), evaluate(b, target.slice)


@ByKind
def store_attribute(b: Builder, owner: Value, name: str, value: Value) -> None:
    raise RefusalError(_CANNOT_SET)


@ByKind
def store_item(b: Builder, container: Value, index: Value, value: Value) -> None:
    """`container[index] = value`."""
    arrays.store(b, *_element(b, container, index), value)


@ByKind
def update_item(
    b: Builder, kind: type[ast.operator], container: Value, index: Value, operand: Callable[[], Value]
) -> None:
    """`container[index] += operand()`, or the like. Python reads the item before it evaluates the operand."""
    array, at = _element(b, container, index)
    if isinstance(array, ArrayParameter) and array.parameter.role is not Role.ARRAY:
        if kind not in (ast.Add, ast.Sub):
            raise RefusalError(f"{describe(array)} is updated only with += and -=")
        arrays.add_to_shared(b, array, at, operand(), subtract=kind is ast.Sub)
    else:
        old = arrays.read(b, array, at)
        arrays.store(b, array, at, arithmetic.binary(b, kind, old, operand()))


@ByKind
def in_place(b: Builder, kind: type[ast.operator], old: Value, operand: Value) -> Value:
    """What `name += operand`, or the like, assigns to the name."""
    return arithmetic.binary(b, kind, old, operand)


@ByKind
def delete_item(b: Builder, container: Value, index: Value) -> None:
    """`del container[index]`."""
    raise RefusalError(f"nothing can be deleted from {describe(container)}; use a list")


def _delete(b: Builder, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Subscript):
            raise RefusalError("del takes only the elements of a list; leave it out")
        splits.each(b, functools.partial(delete_item, b), *_subscripted(b, target))


def _element(b: Builder, array: Value, index: Value) -> tuple[arrays.ArrayValue, Scalar]:
    """The array and the checked place that an assignment writes to."""
    if not isinstance(array, arrays.ArrayValue):
        raise RefusalError(f"{describe(array)} cannot be changed; use a list or an array")
    return array, b.reusable(arrays.locate(b, array, index))


def _assignment(b: Builder, node: ast.Assign) -> None:
    first = node.targets[0]
    if isinstance(first, ast.Tuple) and isinstance(node.value, ast.Attribute) and node.value.attr == "shape":
        owner = evaluate(b, node.value.value)
        if isinstance(owner, ArrayParameter) and not any(
            isinstance(part, ast.Starred) for part in first.elts
        ):
            arrays.use_with_rank(b, owner, len(first.elts))
        value = expressions.attribute(b, owner, "shape")
    else:
        value = evaluate(b, node.value, lazily=len(node.targets) == 1 and isinstance(first, ast.Subscript))
    if len(node.targets) > 1:
        value = b.keep_all(value)
    for target in node.targets:
        assign(b, target, value)


def _annotated_assignment(b: Builder, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(b, node.target, evaluate(b, node.value))


def _augmented_assignment(b: Builder, node: ast.AugAssign) -> None:
    kind = type(node.op)
    if isinstance(node.target, ast.Name):
        old = evaluate(b, node.target)
        operand = evaluate(b, node.value, lazily=isinstance(old, MemoryArray))
        is_counter = node.target.id in b.frame.function.scope.counters
        if (
            is_counter
            and isinstance(old, Scalar)
            and old.type == INT
            and isinstance(operand, Scalar)
            and operand.constant == 1
        ):
            assign(b, node.target, arithmetic.count(old, 1 if kind is ast.Add else -1))
        elif arrays.is_number(old) and (made_at := zero_dimensional.sites(old)):
            zero_dimensional.require_unshared(b, node.target.id, old)
            assign(b, node.target, zero_dimensional.marked(_in_its_type(b, kind, old, operand), made_at))
        else:
            assign(b, node.target, in_place(b, kind, old, operand))
    elif isinstance(node.target, ast.Attribute):
        owner, name = evaluate(b, node.target.value), node.target.attr
        old = expressions.attribute(b, owner, name)
        store_attribute(b, owner, name, in_place(b, kind, old, evaluate(b, node.value)))
    else:
        container, index = _subscripted(b, node.target)
        update_item(
            b, kind, container, index, lambda: evaluate(b, node.value, isinstance(container, MemoryArray))
        )


def _in_its_type(b: Builder, kind: type[ast.operator], old: Value, operand: Value) -> Value:
    """`old += operand` for an array with no dimensions, which keeps its dtype."""
    element = arrays.type_of_number(old)

    def stored(new: Value) -> Value:
        if not arrays.is_number(new) or not np.can_cast(
            arrays.type_of_number(new).dtype, element.dtype, "same_kind"
        ):
            raise RefusalError(
                f"NumPy cannot put {describe(new)} into an array of {element} with no dimensions; "
                "make a new one, as in a = a + b"
            )
        return arrays.as_element(b, new, element)

    return splits.each(b, stored, in_place(b, kind, old, operand))


def _expression(b: Builder, node: ast.Expr) -> None:
    if isinstance(node.value, ast.Yield | ast.YieldFrom):
        yields.translate(b, node.value)
    else:
        call_syntax.discard(b, node.value)


def _definition(b: Builder, node: ast.FunctionDef) -> None:
    names.assign(b, node.name, closures.define(b, node, evaluate))


def _if(b: Builder, node: ast.If) -> None:
    condition = loops.test(b, node.test)
    branches.choose(
        b, condition, lambda: translate_body(b, node.body), lambda: translate_body(b, node.orelse)
    )


def _return(b: Builder, node: ast.Return) -> None:
    inline.give_back(b, None if node.value is None or returns_none(node) else evaluate(b, node.value))


_RULES: dict[type[ast.stmt], Callable[[Builder, Any], object]] = {
    ast.Assign: _assignment,
    ast.AnnAssign: _annotated_assignment,
    ast.AugAssign: _augmented_assignment,
    ast.Expr: _expression,
    ast.FunctionDef: _definition,
    ast.If: _if,
    ast.While: loops.while_loop,
    ast.For: lambda b, node: loops.for_loop(b, node, assign),
    ast.Break: lambda b, node: branches.jump(b, b.frame.loops[-1][0]),
    ast.Continue: lambda b, node: branches.jump(b, b.frame.loops[-1][1]),
    ast.Pass: lambda b, node: None,
    ast.Return: _return,
    ast.Delete: _delete,
    ast.Try: handlers.try_statement,
    ast.Raise: handlers.raise_statement,
    ast.Assert: handlers.assert_statement,
    ast.Import: declarations.import_statement,
    ast.ImportFrom: declarations.import_statement,
    ast.Nonlocal: lambda b, node: None,  # the scopes have taken note of it
    ast.Global: declarations.global_statement,
    ast.With: declarations.with_statement,
}
