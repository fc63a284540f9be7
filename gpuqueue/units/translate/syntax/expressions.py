"""Translates expressions, in Python's order of evaluation."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpuqueue.units.translate.builder import branches, mixed, promotion, splits, values, zero_dimensional
from gpuqueue.units.translate.builder.builder import AlreadyRefusedError, Builder, Frame
from gpuqueue.units.translate.builder.conversions import from_python, truth
from gpuqueue.units.translate.builder.dispatch import ByKind, add_once
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    describe,
)
from gpuqueue.units.translate.ir.expressions import Part, negation
from gpuqueue.units.translate.library import (
    arithmetic,
    arrays,
    comparisons,
    dict_values,
    iterables,
    ranges,
)
from gpuqueue.units.translate.library.ndarray import operators
from gpuqueue.units.translate.library.ndarray.elements import finished, is_array
from gpuqueue.units.translate.library.table_rows import TableRow
from gpuqueue.units.translate.source.check import TOO_DEEP, may_nest, why_refused
from gpuqueue.units.translate.source.environment import MISSING
from gpuqueue.units.translate.syntax import (
    closures,
    complex_operators,
    fusion,
    names,
    reductions,
    short_circuits,
)


def enter(b: Builder, node: ast.AST) -> None:
    b.node = node
    b.depth += 1
    b.spend(1)
    if not may_nest(b.depth):
        raise RefusalError(TOO_DEEP)


def evaluate(b: Builder, node: ast.expr, lazily: bool = False) -> Value:
    """If `lazily`, an array may come back unstored, and must go through `fusion`."""
    outer = b.node
    enter(b, node)
    value = rule_for(type(node))(b, node)
    b.node = node
    value = value if lazily else finished(b, value)
    if isinstance(value, mixed.Mixed):
        value = promotion.promoted(b, value, value)
    b.spend(value.nested_items // 2 if isinstance(value, Tuple) else 0)
    b.node = outer
    b.depth -= 1
    return value


def refuse(b: Builder, node: ast.AST) -> Value:
    raise RefusalError(why_refused(node))


def condition(b: Builder, node: ast.expr) -> Scalar:
    """An expression of which only the truth is wanted."""
    if isinstance(node, ast.BoolOp):
        enter(b, node)
        result = short_circuits.combine(
            b, isinstance(node.op, ast.And), [functools.partial(condition, b, part) for part in node.values]
        )
        b.depth -= 1
        return result
    value = evaluate(b, node)
    b.node = node
    return truth(b, value)


def _constant(b: Builder, node: ast.Constant) -> Value:
    return from_python(b, node.value)


def _name(b: Builder, node: ast.Name) -> Value:
    frame: Frame | None = b.frame
    while frame is not None:
        if (frame.call, node.id) in b.refused_names and node.id not in frame.shadows:
            raise AlreadyRefusedError
        if node.id in frame.function.scope.assigned and node.id not in frame.shadows:
            return names.read(b, node.id, frame)
        if node.id in frame.shadows:
            return frame.shadows[node.id]
        frame = frame.outer
    found = b.environment.name(b.frame.function, node.id)
    if found is MISSING:
        raise RefusalError(f"the name {node.id!r} is not defined; define it, or make it a parameter")
    return from_python(b, found)


def _named_expression(b: Builder, node: ast.NamedExpr) -> Value:
    value = b.keep_all(values.keepable(evaluate(b, node.value)))
    names.assign(b, node.target.id, value)
    return value


def _attribute(b: Builder, node: ast.Attribute) -> Value:
    return attribute(b, evaluate(b, node.value), node.attr)


@ByKind
def attribute(b: Builder, owner: Value, name: str) -> Value:
    if isinstance(owner, Tuple) and owner.named and name in owner.named._fields:
        return owner.items[owner.named._fields.index(name)]
    if name in ("start", "stop", "step") and isinstance(kept := values.keepable(owner), ranges.Range):
        return getattr(kept, name)
    if name in ("real", "imag") and complex_operators.is_number(owner):
        return complex_operators.part_of(b, owner, name)
    if isinstance(owner, arrays.ArrayValue):
        if name == "shape":
            return Tuple(arrays.shape(b, owner))
        if name == "size" and isinstance(owner, ArrayParameter):
            return arrays.size_field(owner.parameter.name, Part.SIZE)
        if name == "size":
            return arrays.product(arrays.shape(b, owner))
        if name == "ndim":
            return values.constant(len(arrays.shape(b, owner)))
        if name == "dtype":
            return Static(owner.element.dtype)
    if isinstance(owner, Static) and not isinstance(owner.object, Mapping):
        found = b.environment.part(owner.object, name)
        if found is not MISSING:
            return from_python(b, found)
    raise (values.NoAttributeError if owner == arrays.NONE else RefusalError)(
        f"{describe(owner)} has no attribute {name!r} that a unit can use; "
        "check its name, or work it out outside the unit and pass it in"
    )


def _subscript(b: Builder, node: ast.Subscript) -> Value:
    if isinstance(node.value, ast.Attribute) and node.value.attr == "shape":
        owner = evaluate(b, node.value.value)
        axis = node.slice.value if isinstance(node.slice, ast.Constant) else None
        if isinstance(owner, ArrayParameter) and type(axis) is int:
            return arrays.extent(b, owner, axis)
        if isinstance(owner, values.MemoryArray) and type(axis) is int and axis == 0:
            return owner.shape[0]  # which even the array of an empty list has
        container = attribute(b, owner, "shape")
    else:
        container = evaluate(b, node.value)
    if isinstance(node.slice, ast.Slice):
        limits = (node.slice.lower, node.slice.upper, node.slice.step)
        return arrays.slice_of(b, container, *(evaluate(b, part) if part else None for part in limits))
    index = evaluate(b, node.slice, lazily=is_array(container))
    if isinstance(container, Static) and isinstance(container.object, Mapping):
        return splits.each(b, functools.partial(_entry, b, container.object), index, strict=True)
    return arrays.subscript(b, container, index)


def _slice(b: Builder, node: ast.Slice) -> Value:
    parts = (node.lower, node.upper, node.step)
    return arrays.Slice(*[evaluate(b, part) if part else arrays.NONE for part in parts])


def _entry(b: Builder, mapping: Mapping[Any, Any], index: Value) -> Value:
    key = index.object if isinstance(index, Static) else dict_values.constant_key(index)
    found = MISSING if key is MISSING else b.environment.part(mapping, key)
    if found is MISSING and dict_values.is_keyed(Static(mapping)):
        return arrays.subscript(b, Static(mapping) if key is MISSING else dict_values.FixedDict.of({}), index)
    if found is MISSING:
        raise RefusalError(
            "a unit reads this kind of mapping only by a constant key that it holds; make it a dict"
        )
    return from_python(b, found)


def items_of(b: Builder, nodes: Sequence[ast.expr]) -> list[Value]:
    items: list[Value] = []
    for node in nodes:
        items += (
            iterables.spread(b, evaluate(b, node.value))
            if isinstance(node, ast.Starred)
            else [evaluate(b, node)]
        )
    return items


def _tuple(b: Builder, node: ast.Tuple | ast.Set) -> Value:
    return Tuple(tuple(items_of(b, node.elts)))


def _lambda(b: Builder, node: ast.Lambda) -> Value:
    return closures.define(b, node, evaluate)


def _binary(b: Builder, node: ast.BinOp) -> Value:
    of_arrays, (left, right) = fusion.together(b, fusion.operands(b, evaluate, (node.left, node.right)))
    if of_arrays:
        return operators.binary(b, type(node.op), left, right, operators.counter(b))
    return arithmetic.binary(b, type(node.op), left, right)


def _unary(b: Builder, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return comparisons.negate(condition(b, node.operand))
    if is_array(operand := evaluate(b, node.operand, lazily=True)):
        return operators.unary(b, type(node.op), operand, operators.counter(b))
    result = arithmetic.unary(b, type(node.op), operand)
    return zero_dimensional.unmarked(result) if arrays.is_number(result) else result


def _boolean(b: Builder, node: ast.BoolOp) -> Value:
    """`and` and `or` give one of their operands, not a bool."""
    is_and = isinstance(node.op, ast.And)

    def then(left: Value, right: ast.expr) -> Value:
        if isinstance(left, Scalar) and not left.if_true:
            left = b.reusable(left)
        kept = left if is_and else mixed.without_none(left)
        sides = (lambda: evaluate(b, right), lambda: kept)
        return branches.select(b, (node, right), truth(b, left), *(sides if is_and else sides[::-1]))

    return functools.reduce(then, node.values[1:], evaluate(b, node.values[0]))


def _compare(b: Builder, node: ast.Compare) -> Value:
    if len(node.ops) == 1 and isinstance(node.ops[0], operators.ELEMENTWISE_COMPARISONS):
        of_arrays, (left, right) = fusion.together(
            b, fusion.operands(b, evaluate, (node.left, *node.comparators))
        )
        if of_arrays:
            return operators.compare(b, type(node.ops[0]), left, right, operators.counter(b))
        return comparisons.compare(b, type(node.ops[0]), left, right)
    operands = [evaluate(b, node.left)]
    results: list[Value] = []

    def link(kind: ast.cmpop, right: ast.expr) -> Value:
        searches = isinstance(kind, ast.In | ast.NotIn)
        value = _tuple(b, right) if searches and isinstance(right, ast.Set) else evaluate(b, right)
        operands.append(b.reusable(value) if isinstance(value, Scalar) and len(node.ops) > 1 else value)
        if searches and (isinstance(value, arrays.ArrayValue | TableRow) or right in b.knowledge.looped):
            found = reductions.contains(b, right, operands[-2], value)
            return comparisons.negate(found) if isinstance(kind, ast.NotIn) else found
        return comparisons.compare(b, type(kind), *operands[-2:])

    def test(kind: ast.cmpop, right: ast.expr) -> Scalar:
        results.append(link(kind, right))
        return truth(b, results[-1])

    if len(node.ops) == 1:
        return link(node.ops[0], node.comparators[0])
    pairs = zip(node.ops, node.comparators, strict=True)
    outcome = short_circuits.combine(b, True, [functools.partial(test, *pair) for pair in pairs])
    # A chain gives its first false link or its last one, and with it that link's kind of bool.
    kinds = [(negation(truth(b, result).code), mixed.is_numpy(result)) for result in results]
    return mixed.boolean(b, outcome, mixed.chosen(kinds))


def _conditional(b: Builder, node: ast.IfExp) -> Value:
    test = condition(b, node.test)
    b.node = node
    return branches.select(b, node, test, lambda: evaluate(b, node.body), lambda: evaluate(b, node.orelse))


def keywords_of(b: Builder, node: ast.Call) -> dict[str, Value]:
    given: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(b, keyword.value)
        new = {keyword.arg: value} if keyword.arg else dict_values.keywords(b, value)
        if twice := sorted(given.keys() & new.keys()):
            raise RefusalError(f"this call gives the argument {twice[0]!r} twice; give it once")
        given |= new
    return given


def _misplaced(reason: str) -> Callable[[Builder, Any], Value]:
    def refuse(b: Builder, node: Any) -> Value:
        raise RefusalError(reason)

    return refuse


def rule_for(kind: type[ast.expr]) -> Callable[[Builder, Any], Value]:
    return _RULES.get(kind, refuse)


def add_rules(rules: Mapping[type[ast.expr], Callable[[Builder, Any], Value]]) -> None:
    add_once(_RULES, rules)


_RULES: dict[type[ast.expr], Callable[[Builder, Any], Value]] = {
    ast.Constant: _constant,
    ast.Name: _name,
    ast.NamedExpr: _named_expression,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Tuple: _tuple,
    ast.Lambda: _lambda,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Slice: _slice,
    ast.GeneratorExp: _misplaced(
        "a generator expression must be the only argument of a function such as list or sum; use a list"
    ),
}
