"""Translates expressions, in Python's order of evaluation."""

from __future__ import annotations

import ast
import collections
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from gpuqueue.units.prelude import folding, iteration, queues, sorting
from gpuqueue.units.signature import is_named_tuple
from gpuqueue.units.translate.builder import (
    branches,
    mixed,
    outlines,
    promotion,
    splits,
    values,
    variables,
    zero_dimensional,
)
from gpuqueue.units.translate.builder.builder import AlreadyRefusedError, Builder, Frame, UnreachableError
from gpuqueue.units.translate.builder.conversions import from_python, truth
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    Lazy,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    describe,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Part,
    is_cheap,
    negation,
    op,
)
from gpuqueue.units.translate.ir.number_types import BOOL
from gpuqueue.units.translate.library import (
    arithmetic,
    arrays,
    calls,
    comparisons,
    dict_values,
    iterables,
    lists,
    ranges,
)
from gpuqueue.units.translate.library.ndarray import operators
from gpuqueue.units.translate.library.ndarray.elements import finished, is_array
from gpuqueue.units.translate.library.table_rows import TableRow
from gpuqueue.units.translate.source.check import TOO_DEEP, may_nest, why_refused
from gpuqueue.units.translate.source.environment import MISSING
from gpuqueue.units.translate.syntax import (  # noqa: F401
    array_calls,
    closures,
    complex_calls,
    complex_operators,
    fusion,
    inline,
    names,
    reductions,
)
from gpuqueue.units.wrapper import unwrap

# Their functions may be written in Python, but an error inside one would not help the user.
_LIBRARIES = ("numba", "numpy", "scipy", "random", "statistics")
# These run a generator to its end at once. The first are written in the prelude.
_GIVEN_LISTS = (
    sorting.sorted,
    folding.fsum,
    folding.reduce,
    iteration.product,
    iteration.combinations,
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
    value = _RULES.get(type(node), refuse)(b, node)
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
        result = _logical(
            b, isinstance(node.op, ast.And), [functools.partial(condition, b, part) for part in node.values]
        )
        b.depth -= 1
        return result
    value = evaluate(b, node)
    b.node = node
    return truth(b, value)


def _logical(b: Builder, is_and: bool, parts: Sequence[Callable[[], Scalar]]) -> Scalar:
    """All or any of the conditions. Each is evaluated only if those before it leave the answer open."""
    result = values.constant(is_and)
    for part in parts:
        if result.constant is None:
            result = _and_then(b, result, part) if is_and else _or_else(b, result, part)
        elif bool(result.constant) == is_and:
            result = part()
    return result


def _or_else(b: Builder, left: Scalar, right: Callable[[], Scalar]) -> Scalar:
    return comparisons.negate(_and_then(b, comparisons.negate(left), lambda: comparisons.negate(right())))


def _and_then(b: Builder, left: Scalar, evaluate_right: Callable[[], Scalar]) -> Scalar:
    before = variables.current_flow(b)
    b.flow = variables.assume(before, left.if_true)
    with b.nested() as block:
        try:
            right = evaluate_right()
        except UnreachableError:
            right = values.constant(False)
    b.flow = variables.merge(before, b.flow)
    if right.constant is not None and not block:
        return left if right.constant else values.constant(False)
    if block:
        kept = b.var("bool")
        b.set(kept, left)
        block.append(ir.Assign(kept, right.code))
        b.emit(ir.If(kept, block))
        result = values.expression(BOOL, kept)
    else:
        result = values.expression(BOOL, op("&" if is_cheap(right.code) else "and", left.code, right.code))
    return result._replace(if_true=left.if_true + right.if_true)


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


def _listed(b: Builder, nodes: Sequence[ast.expr]) -> list[Value]:
    """The arguments of a function that runs a generator expression to its end at once."""
    found: list[Value] = []
    for node in nodes:
        with b.at(node if isinstance(node, ast.GeneratorExp) else b.node):
            found += (
                [_RULES[ast.ListComp](b, node)] if isinstance(node, ast.GeneratorExp) else items_of(b, [node])
            )
    return found


@ByKind
def drained(b: Builder, iterable: Value, node: ast.expr) -> Value:
    """The value of `node` in a form that has a length. The call of a helper that yields is run to its end."""
    return iterable


@ByKind
def in_any_order(b: Builder, iterable: Value, sorted_at: ast.expr | None = None) -> Value:
    """For a function whose answer does not hang on the order, and which may so be given a set."""
    return iterable


def _tuple(b: Builder, node: ast.Tuple | ast.Set) -> Value:
    return Tuple(tuple(items_of(b, node.elts)))


def _generated(b: Builder, node: ast.GeneratorExp | ast.ListComp) -> Value:
    return Tuple(tuple(part() for part in elements(b, node, first_source(b, node))))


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
    outcome = _logical(b, True, [functools.partial(test, *pair) for pair in pairs])
    # A chain gives its first false link or its last one, and with it that link's kind of bool.
    kinds = [(negation(truth(b, result).code), mixed.is_numpy(result)) for result in results]
    return mixed.boolean(b, outcome, mixed.chosen(kinds))


def _conditional(b: Builder, node: ast.IfExp) -> Value:
    test = condition(b, node.test)
    b.node = node
    return branches.select(b, node, test, lambda: evaluate(b, node.body), lambda: evaluate(b, node.orelse))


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
            positional = (_listed if name in _DRAINING_METHODS else items_of)(b, node.args)
            return calls.call_method(b, owner, name, positional, _keywords(b, node))
        callee = attribute(b, owner, name)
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
        return _reduce(b, function, node.args[0])
    if (function is min or function is max) and node.args and node.keywords and _is_spelt_out(node):
        return _extreme_by_key(b, function, node)
    if array_calls.fuses(function) and _is_spelt_out(node):
        of_arrays, given, named = _fused_arguments(b, node)
        is_direct = of_arrays or (
            function in array_calls.MAKE_ELEMENTS and fusion.are_plain([*given, *named.values()])
        )
        return (array_calls.call if is_direct else calls.call)(b, function, given, named)
    others = [*node.args[1:], *(keyword.value for keyword in node.keywords if keyword.arg == "start")]
    two = len(others) == 1 and len(node.args) + len(node.keywords) == 2
    if function is sum and two and not any(isinstance(part, ast.Starred) for part in node.args):
        return _reduce(b, function, node.args[0], others[0])
    unrolls = any(function is known for known in (tuple, math.prod))
    if any(function is known for known in _DRAINING):
        positional = _drained_arguments(b, function, node)
    elif unrolls and node.args and isinstance(node.args[0], ast.GeneratorExp):
        positional = [_generated(b, node.args[0]), *items_of(b, node.args[1:])]
    elif isinstance(callee, Static) and _is_foreign(unwrap(function)):
        raise _cannot_call(function, ast.unparse(node.func))  # its arguments may be refused too
    else:
        positional = items_of(b, node.args)
    return invoke(b, callee, positional, _keywords(b, node), used)


def _drained_arguments(b: Builder, function: Any, node: ast.Call) -> list[Value]:
    given = _listed(b, node.args)
    if any(isinstance(part, ast.Starred) for part in node.args):
        return given
    if given and function is sorting.sorted and all(keyword.arg == "reverse" for keyword in node.keywords):
        given[0] = in_any_order(b, given[0], node.args[0])
    for at, part in enumerate(node.args):
        given[at] = found = drained(b, given[at], part)
        if function in _GIVEN_LISTS and isinstance(found, Lazy) and not found.range:  # no parameter holds one
            with b.at(part):
                given[at] = lists.joined(b, found)
    return given


@ByKind
def invoke(
    b: Builder, callee: Value, positional: Sequence[Value], named: Mapping[str, Value], used: bool = True
) -> Value:
    """A call whose arguments are evaluated already."""
    if not isinstance(callee, Static):
        raise RefusalError(f"{describe(callee)} cannot be called; give a function in its place")
    function = unwrap(callee.object)
    if isinstance(function, closures.Closure):
        outer = closures.defining_frame(b, function)
        return inline.call(b, function.function, positional, named, used, outer)
    if calls.knows(function):
        return calls.call(b, function, positional, named)
    if is_named_tuple(function):
        return calls.named_tuple(b, function, positional, named)
    if isinstance(function, FunctionType) and not _is_foreign(function):
        return inline.call(b, b.environment.function(function), positional, named, used)
    raise _cannot_call(function, describe(callee))


def _is_foreign(function: object) -> bool:
    """Whether it is a function of a library that the translator has no rule for."""
    if calls.knows(function) or is_named_tuple(function):
        return False
    if type(function) is np.vectorize:
        return False
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return isinstance(function, BuiltinFunctionType | np.ufunc) or package in _LIBRARIES


def _cannot_call(function: object, name: str) -> RefusalError:
    return RefusalError(f"a unit cannot call {name}; {_instead(function, name)}")


def _reduce(b: Builder, function: Any, node: ast.expr, start: ast.expr | None = None) -> Value:
    """One of sum, min, max, any and all. It is unrolled where it can be, and is otherwise a loop."""

    def first() -> Value:
        return iterables.ZERO if start is None else b.keep_all(evaluate(b, start))

    if isinstance(node, ast.GeneratorExp) or (isinstance(node, ast.ListComp) and function not in (any, all)):
        source = first_source(b, node)
        if not is_plain(node) or reductions.needs_loop(b, node, source):
            return reductions.over_clauses(b, function, node, source, START=first())
        parts = elements(b, node, source)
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
        return _logical(
            b, function is all, [functools.partial(lambda at: truth(b, at()), at) for at in parts]
        )
    rest = [] if start is None else [first()]
    return calls.call(b, function, [Tuple(tuple(part() for part in parts)), *rest], {})


def _extreme_by_key(b: Builder, function: Any, node: ast.Call) -> Value:
    """`min` or `max` with a key or a default. Over an iterable it is always a loop."""
    first, order = node.args[0], reductions.ORDERS[function]
    is_lone, allowed = len(node.args) == 1, {"key", "default"}
    if not {keyword.arg for keyword in node.keywords} <= (allowed if is_lone else {"key"}):
        raise RefusalError(f"{function.__name__} takes only key=, and default= after one iterable")

    def options() -> dict[str, Value]:
        named = {name: b.keep_all(value) for name, value in _keywords(b, node).items()}
        default = (named["default"],) if "default" in named else ()
        return {"KEY": named.get("key", arrays.NONE), "DEFAULT": Tuple(default)}

    if is_lone and isinstance(first, ast.GeneratorExp):
        return reductions.over_clauses(b, order, first, first_source(b, first), **options())
    if is_lone:
        return reductions.over_elements(b, order, first, iterables.lazy(b, evaluate(b, first)), **options())
    items = [b.keep_all(evaluate(b, part)) for part in node.args]
    key, ranked = options()["KEY"], list[Value]()
    for at, item in enumerate(items):
        with b.another_copy((node, at)):
            ranked.append(
                Tuple((b.keep_all(item if key == arrays.NONE else invoke(b, key, [item], {})), item))
            )
    best, *others = ranked
    for other in others:
        ranks = (iterables.spread(b, pair)[0] for pair in (other, best))
        is_better = comparisons.holds(b, ast.Gt if function is max else ast.Lt, *ranks)
        best = b.keep_all(outlines.either(b, is_better, other, best, f"the result of {function.__name__}"))
    return iterables.spread(b, best)[1]


def _instead(function: object, name: str) -> str:
    if "random" in name or "random" in str(getattr(function, "__module__", "")):
        return "docs/numbers.md lists the distributions that it can draw from"
    if str(getattr(function, "__module__", "")).startswith("numba"):
        return "docs/numba.md says what takes its place"
    if function is print:
        return "return the value, or set a breakpoint and run with device='python'"
    return "it may call plain Python functions, math, the numeric built-ins and what docs/arrays.md lists"


def _keywords(b: Builder, node: ast.Call) -> dict[str, Value]:
    given: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(b, keyword.value)
        new = {keyword.arg: value} if keyword.arg else dict_values.keywords(b, value)
        if twice := sorted(given.keys() & new.keys()):
            raise RefusalError(f"this call gives the argument {twice[0]!r} twice; give it once")
        given |= new
    return given


def discard(b: Builder, node: ast.expr) -> None:
    """Evaluates an expression for its effects alone."""
    if isinstance(node, ast.Call):
        b.node = node
        finished(b, _call(b, node, used=False))
    else:
        evaluate(b, node)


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


def _misplaced(reason: str) -> Callable[[Builder, Any], Value]:
    def refuse(b: Builder, node: Any) -> Value:
        raise RefusalError(reason)

    return refuse


def add_rules(rules: Mapping[type[ast.expr], Callable[[Builder, Any], Value]]) -> None:
    _RULES.update(rules)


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
    ast.Call: _call,
    ast.Slice: _slice,
    ast.GeneratorExp: _misplaced(
        "a generator expression must be the only argument of a function such as list or sum; use a list"
    ),
}
