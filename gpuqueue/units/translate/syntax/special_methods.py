"""Operators and built-ins on instances of the user's classes, which call their special methods."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import generators, integers, splits, values, zero_dimensional
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import convert, truth
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.records import Draft, Record, class_of
from gpuqueue.units.translate.builder.values import Lazy, RefusalError, Scalar, Static, Tuple, Value, describe
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.number_types import BOOL, FLOAT, INT
from gpuqueue.units.translate.library import arithmetic, arrays, calls, comparisons, iterables, lists
from gpuqueue.units.translate.library.dict_values import Keyed
from gpuqueue.units.translate.source.classes import own_classes
from gpuqueue.units.translate.syntax import members, statements

_INSTANCES = Tuple | Record | Draft | Static
_DECLINED = Static(NotImplemented)
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Div: "truediv",
    ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
_REFLECTED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Eq: ast.Eq, ast.NotEq: ast.NotEq
}  # fmt: skip
_FUNCTIONS = (abs, int, float, complex, round, divmod, reversed, math.floor, math.ceil, math.trunc)

Attempt = Callable[[], Value]


def _method(b: Builder, owner: Value, name: str) -> Value | None:
    return members.member(b, owner, f"__{name}__") if class_of(owner) else None


def _called(b: Builder, owner: Value, name: str, *given: Value) -> Value:
    """NotImplemented if the class has no such method, which leaves the operation to the other rules."""
    method = _method(b, owner, name)
    return NotImplemented if method is None else members.call(b, method, *given)


def _first_answer(b: Builder, attempts: Sequence[Attempt]) -> Value:
    """Each attempt is made only if the one before it declines."""
    result = attempts[0]()
    if len(attempts) == 1:
        return result
    if result is NotImplemented:
        return _first_answer(b, attempts[1:])
    if _DECLINED not in (part for _, part in getattr(result, "alternatives", [(0, result)])):
        return result
    return splits.each(b, lambda part: _first_answer(b, attempts[1:]) if part == _DECLINED else part, result)


def _involves_instance(*operands: Value) -> bool:
    return any(map(class_of, operands)) and not any(isinstance(side, Mixed) for side in operands)


def _is_subclass(right: Value, left: Value) -> bool:
    base, kind = class_of(left) or (tuple if isinstance(left, Tuple) else None), class_of(right)
    return base is not None and kind is not None and kind is not base and issubclass(kind, base)


def _plain(value: Value) -> Value:
    """As tuple's own methods see it."""
    return Tuple(value.items) if isinstance(value, Tuple) and value.named else value


def _as_passed_on(b: Builder, left: Value, right: Value) -> Value:
    """The left operand, as it reaches the reflected method of the right one. NumPy may convert it."""
    kind = class_of(right)
    is_numpy = isinstance(left, arrays.ArrayValue) or (
        isinstance(left, Scalar | Complex) and not left.type.weak
    )
    if not is_numpy or getattr(kind, "__array_ufunc__", True) is None:
        return left
    if isinstance(left, Scalar) and not hasattr(kind, "__getitem__"):
        return convert(b, left, {"b": BOOL, "f": FLOAT}.get(left.type.kind, INT))
    raise RefusalError(
        f"with {describe(left)} on the left, NumPy takes {describe(right)} for an array; "
        "put it on the left, or set __array_ufunc__ = None in its class"
    )


def _heed_priority(b: Builder, right: Value) -> None:
    """Reading the member puts it in the digest, and in the python device's copy of the class."""
    members.member(b, right, "__array_ufunc__")


@arithmetic.binary.register(_INSTANCES, first=True)
def _binary(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Value:
    if not _involves_instance(left, right):
        return NotImplemented
    name, classes = _OPERATORS[kind], (class_of(left), class_of(right))
    reflected = _method(b, right, f"r{name}") if classes[0] is not classes[1] else None
    if (
        reflected is None
        and _method(b, left, name) is None
        and all(_is_tuple_or_plain(x) for x in (left, right))
    ):
        return NotImplemented

    def reflect() -> Value:
        _heed_priority(b, right)
        return members.call(b, reflected, _as_passed_on(b, left, right)) if reflected else NotImplemented

    def refuse() -> Value:
        raise RefusalError(f"no __{name}__ takes {describe(left)} and {describe(right)}; define one")

    attempts: list[Attempt] = [lambda: _called(b, left, name, right), reflect]
    overrides = getattr(classes[0], f"__r{name}__", None) is not getattr(classes[1], f"__r{name}__", None)
    return _first_answer(b, [*attempts[:: -1 if overrides and _is_subclass(right, left) else 1], refuse])


def _is_tuple_or_plain(value: Value) -> bool:
    return isinstance(value, Tuple) or class_of(value) is None


@statements.in_place.register(_INSTANCES, first=True)
def _in_place(b: Builder, kind: type[ast.operator], old: Value, operand: Value) -> Value:
    if class_of(old) is None:
        return NotImplemented
    own = functools.partial(_called, b, old, f"i{_OPERATORS[kind]}", operand)
    return _first_answer(b, [own, lambda: arithmetic.binary(b, kind, old, operand)])


@arithmetic.unary.register(_INSTANCES, first=True)
def _unary(b: Builder, kind: type[ast.unaryop], operand: Value) -> Value:
    return _called(b, operand, _OPERATORS[kind])


@comparisons.compare.register(_INSTANCES, first=True)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Value:
    if not _involves_instance(left, right):
        return NotImplemented
    if kind in (ast.In, ast.NotIn):
        found = _called(b, right, "contains", left)
        if found is NotImplemented:
            return found
        inside = truth(b, found)
        return inside if kind is ast.In else comparisons.negate(inside)
    if kind not in _REFLECTED or not any(_can_compare(b, side) for side in (left, right)):
        return NotImplemented

    def reflect() -> Value:
        _heed_priority(b, right)
        return _compared(
            b, _REFLECTED[kind], right, _as_passed_on(b, left, right) if class_of(right) else left
        )

    def by_identity() -> Value:
        if kind not in (ast.Eq, ast.NotEq) or (
            class_of(left) is class_of(right) and Record in map(type, (left, right))
        ):
            raise RefusalError(
                f"no __{_OPERATORS[kind]}__ takes {describe(left)} and {describe(right)}; define one"
            )
        return values.constant((isinstance(left, Static) and left == right) == (kind is ast.Eq))

    attempts: list[Attempt] = [lambda: _compared(b, kind, left, right), reflect]
    return _first_answer(b, [*attempts[:: -1 if _is_subclass(right, left) else 1], by_identity])


def _can_compare(b: Builder, value: Value) -> bool:
    """Whether its class compares in another way than tuples do, or than objects do by their identity."""
    kind = class_of(value)
    base = tuple if isinstance(value, Tuple) else object
    names = (f"__{_OPERATORS[order]}__" for order in _REFLECTED)
    owners = {next(part for part in kind.__mro__ if name in vars(part)) for name in names} if kind else set()
    return isinstance(value, Record) or any(part is not base and part in own_classes(part) for part in owners)


def _compared(b: Builder, kind: type[ast.cmpop], owner: Value, other: Value) -> Value:
    """What one side's method says: its own, that of tuple, or the one that dataclass wrote."""
    name, own = _OPERATORS[kind], class_of(owner)
    if (result := _called(b, owner, name, other)) is not NotImplemented:
        return result
    if isinstance(owner, Tuple):
        return (
            comparisons.compare(b, kind, _plain(owner), _plain(other))
            if isinstance(other, Tuple)
            else _DECLINED
        )
    if own is not None and kind is ast.NotEq:
        equal = _compared(b, ast.Eq, owner, other)
        return splits.each(b, lambda x: x if x == _DECLINED else comparisons.negate(truth(b, x)), equal)
    if (
        own is None
        or own is not class_of(other)
        or getattr(own, f"__{name}__") is getattr(object, f"__{name}__")
    ):
        return _DECLINED
    first, second = (members.dataclass_fields(b, side, compared=True) for side in (owner, other))
    if first is None or second is None:
        raise RefusalError(
            f"a unit cannot honour the __{name}__ of {describe(owner)}; define it in its class"
        )
    return comparisons.compare(b, kind, Tuple(tuple(first.values())), Tuple(tuple(second.values())))


@truth.register(_INSTANCES, first=True)
def _truth(b: Builder, value: Value) -> Scalar:
    for name in ("bool", "len"):
        if (result := _called(b, value, name)) is not NotImplemented:
            return truth(b, result)
    thing = class_of(value) or (type(value.object) if isinstance(value, Static) else tuple)
    return (
        NotImplemented if hasattr(thing, "__bool__") or hasattr(thing, "__len__") else values.constant(True)
    )


@arrays.length.register(_INSTANCES, first=True)
def _length(b: Builder, value: Value) -> Scalar:
    result = _called(b, value, "len")
    return result if result is NotImplemented else convert(b, integers.index(b, result, "a length"), INT)


@arrays.subscript.register(_INSTANCES, first=True)
def _subscript(b: Builder, container: Value, index: Value) -> Value:
    return _called(b, container, "getitem", index)


@arrays.slice_of.register(_INSTANCES, first=True)
def _slice(b: Builder, container: Value, *limits: Value | None) -> Value:
    if _method(b, container, "getitem"):
        raise RefusalError(f"a unit cannot pass a slice to the __getitem__ of {describe(container)}")
    return NotImplemented


@iterables.lazy.register(_INSTANCES, first=True)
def _lazy(b: Builder, iterable: Value) -> Lazy:
    if class_of(iterable) is None:
        return NotImplemented
    if (elements := _called(b, iterable, "iter")) is not NotImplemented:
        return iterables.lazy(b, elements)
    return iterables.lazy(b, _plain(iterable)) if isinstance(iterable, Tuple) else NotImplemented


@iterables.spread.register(_INSTANCES, first=True)
def _spread(b: Builder, iterable: Value) -> tuple[Value, ...]:
    return iterables.spread(b, _lazy(b, iterable)) if _method(b, iterable, "iter") else NotImplemented


@iterables.spread.register(generators.Generator)
def _spread_generator(b: Builder, source: generators.Generator) -> tuple[Value, ...]:
    """Serves one that always yields the same number of times, as an `__iter__` of fields does."""
    block, first, found = b.block, len(b.block), []

    def take(value: Value) -> None:
        if b.block is not block or ir.exits(block[first:]):
            raise RefusalError("a generator can be unpacked only if no yield hangs on a branch or a loop")
        found.append(value)

    generators.loop_over(b, source, (), take)
    return tuple(found)


@calls.call.register(_INSTANCES, first=True)
def _call(b: Builder, function: Any, positional: Sequence[Value], named: members.Named) -> Value:
    if function in _FUNCTIONS and positional and not named:
        return _called(b, positional[0], function.__name__, *positional[1:])
    return NotImplemented


def classes(b: Builder, value: Value) -> tuple[type, ...]:
    """Its class or, where translation does not tell some apart, all that it may have."""
    if (own := class_of(value)) is not None:
        b.environment.needs_class(own)
        return (own,)
    if isinstance(value, Scalar | Complex):
        if zero_dimensional.is_array(value):
            return (np.ndarray,)
        return (value.type.python,)
    if isinstance(value, Static):
        return (type(value.object),)
    if isinstance(value, Keyed):
        return (value.kind,)
    if values.is_list(value) or isinstance(value, Tuple):
        lists.told_apart(value)
        return (list if values.is_list(value) else tuple,)
    if isinstance(value, arrays.ArrayValue):
        return (np.ndarray,) if getattr(value, "writable", False) else (np.ndarray, list)
    raise RefusalError(f"a unit cannot ask for the class of {describe(value)}")


def _isinstance(b: Builder, value: Value, wanted: Value, /) -> Value:
    kinds = [
        getattr(part, "object", None) for part in (wanted.items if isinstance(wanted, Tuple) else [wanted])
    ]
    for kind in kinds:
        if not isinstance(kind, type):
            raise RefusalError("isinstance needs a class, or a tuple of classes")
        b.environment.needs_class(kind)
    answers = {issubclass(own, tuple(filter(None, kinds))) for own in classes(b, value)}
    if len(answers) > 1:
        raise RefusalError(
            f"a unit cannot tell whether {describe(value)} was a list; test for a number instead"
        )
    return values.constant(answers.pop())


def _type(b: Builder, value: Value, /) -> Value:
    first, *others = classes(b, value)
    if others:
        raise RefusalError(f"a unit cannot tell whether {describe(value)} was a list; use isinstance")
    return Static(first)


calls.add_rules({isinstance: _isinstance, type: _type})
