"""The attributes, methods and properties of the user's classes, and calls of what is bound."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any

from gpuqueue.units.translate.builder import variables
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import from_python
from gpuqueue.units.translate.builder.records import Bound, Draft, Record, Super, class_of
from gpuqueue.units.translate.builder.values import RefusalError, Static, Tuple, Value, describe
from gpuqueue.units.translate.library import calls
from gpuqueue.units.translate.library.dict_values import FixedDict
from gpuqueue.units.translate.source.classes import PROPERTIES, function_of, own_classes
from gpuqueue.units.translate.source.environment import MISSING, look_up
from gpuqueue.units.translate.syntax import expressions, invocation

Named = Mapping[str, Value]


def call(b: Builder, callee: Value, *positional: Value, named: Named | None = None) -> Value:
    """One node may make many calls, as `sum` does of `__add__`, so each gets variables of its own."""
    if isinstance(callee, Static) and calls.knows(callee.object):
        return invocation.invoke(b, callee, positional, named or {})
    with b.another_copy(b.unique_key()):
        return invocation.invoke(b, callee, positional, named or {})


def member(b: Builder, owner: Value, name: str, after: type | None = None) -> Value | None:
    """What the user's own classes give an instance or a class under `name`."""
    is_class = isinstance(owner, Static) and isinstance(owner.object, type)
    kind = owner.object if isinstance(owner, Static) and is_class else class_of(owner)
    found = MISSING if kind is None else b.environment.member(kind, name, after)
    if found is MISSING:
        return None
    function = function_of(found)
    if function is None:
        if hasattr(type(found), "__get__"):
            raise RefusalError(f"{name} of {describe(owner)} is a descriptor; use a method or a property")
        return from_python(b, found)
    if isinstance(found, classmethod):
        return Bound((Static(function), Static(kind)))
    changes = any(other is kind for other, _ in b.knowledge.lasting.changing_attributes)
    if changes and isinstance(found, functools.cached_property):
        raise RefusalError(f"{name} is cached, but {describe(owner)} changes; make it a plain property")
    if is_class or isinstance(found, staticmethod):
        return Static(function)
    return (
        call(b, Static(function), owner)
        if isinstance(found, PROPERTIES)
        else Bound((Static(function), owner))
    )


def refuse_overridden(b: Builder, owner: Value, name: str) -> None:
    """The methods that namedtuple writes call these others, which the rules for them do not."""
    for other in ("_make", "__iter__", "__len__"):
        if member(b, owner, other) is not None:
            raise RefusalError(f"a unit cannot use {name} beside a class's own {other}; call the class")


def draft_variable(b: Builder, draft: Draft, name: str) -> variables.Variable:
    """It belongs to no call, since it outlives the one that sets it."""
    nobody = dataclasses.replace(b.frame, variables=[])
    return variables.variable(b, (draft, name), name, f"attribute {name!r}", nobody)


def dataclass_fields(b: Builder, value: Value, compared: bool = False) -> dict[str, Value] | None:
    kind = class_of(value)
    if kind is None or not dataclasses.is_dataclass(kind):
        return None
    names = [field.name for field in b.environment.fields(kind) if field.compare or not compared]
    return {name: expressions.attribute(b, value, name) for name in names}


@expressions.attribute.register(Tuple | Record | Draft)
def _attribute(b: Builder, owner: Value, name: str) -> Value:
    kind = class_of(owner)
    if kind is None:
        return NotImplemented
    if inspect.getattr_static(kind, "__getattribute__") not in _PLAIN_LOOKUPS:
        raise RefusalError(f"a unit cannot honour the __getattribute__ of {kind.__name__}; use properties")
    if name == "__class__":
        return Static(kind)
    if not isinstance(inspect.getattr_static(kind, name, None), property):
        if isinstance(owner, Record) and name in owner.names:
            return owner.items[owner.names.index(name)]
        if isinstance(owner, Draft) and (found := draft_variable(b, owner, name)) in variables.current_flow(
            b
        ):
            return b.keep_all(variables.read(b, found))
    if (own := member(b, owner, name)) is not None:
        return own
    return from_python(b, kind._fields) if isinstance(owner, Tuple) and name == "_fields" else NotImplemented  # type: ignore[attr-defined]


_PLAIN_LOOKUPS = (object.__getattribute__, tuple.__getattribute__)


@expressions.attribute.register(Static)
def _class_method(b: Builder, owner: Static, name: str) -> Value:
    kind = owner.object
    if isinstance(kind, type) and own_classes(kind):
        found = inspect.getattr_static(kind, name, None)
        if isinstance(found, classmethod):
            return member(b, owner, name) or NotImplemented
    return NotImplemented


@calls.call_method.register(Tuple | Record | Draft | Super)
def _call_method(b: Builder, owner: Value, name: str, given: Sequence[Value], named: Named) -> Value:
    if isinstance(owner, Tuple) and (method := member(b, owner, name)) is not None:
        return call(b, method, *given, named=named)
    if isinstance(owner, Tuple) and name in ("_replace", "_asdict"):
        refuse_overridden(b, owner, name)
    if isinstance(owner, Tuple) and owner.named and name == "_asdict" and not given and not named:
        return FixedDict.of(dict(zip(owner.named._fields, owner.items, strict=True)))
    if isinstance(owner, Record | Draft | Super):
        return call(b, expressions.attribute(b, owner, name), *given, named=named)
    return NotImplemented


@invocation.invoke.register(Bound | Static | Tuple | Record | Draft)
def _invoke(b: Builder, callee: Value, positional: Sequence[Value], named: Named, used: bool = True) -> Value:
    thing = callee.object if isinstance(callee, Static) else None
    if isinstance(thing, MethodType):
        callee = Bound((from_python(b, thing.__func__), from_python(b, thing.__self__)))
    elif type(thing) is functools.partial:
        given = [from_python(b, part) for part in (thing.func, *thing.args, *thing.keywords.values())]
        callee = Bound(tuple(given), tuple(thing.keywords))
    elif class_of(callee) is not None:
        callee = member(b, callee, "__call__") or callee
    if not isinstance(callee, Bound):
        return NotImplemented
    count = len(callee.items) - len(callee.names)
    earlier = dict(zip(callee.names, callee.items[count:], strict=True))
    return call(b, *callee.items[:count], *positional, named=earlier | {**named})


def _partial(b: Builder, function: Value, /, *positional: Value, **named: Value) -> Value:
    return Bound((function, *positional, *named.values()), tuple(named))


def _super(b: Builder, after: Value | None = None, owner: Value | None = None, /) -> Value:
    function = b.frame.function
    if (
        after is None
        and "__class__" in function.original.__code__.co_freevars
        and function.signature.parameters
    ):
        after = Static(look_up(function.original, "__class__"))
        owner = variables.read(b, variables.local(b, next(iter(function.signature.parameters))))
    if owner is None or not (isinstance(after, Static) and isinstance(after.object, type)):
        raise RefusalError("super() works in a method, or with a class and an instance")
    return Super((owner,), after.object)


_RULES: dict[Any, Any] = {functools.partial: _partial, super: _super}
calls.add_rules(_RULES)
