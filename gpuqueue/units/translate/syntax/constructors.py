"""Makes instances of the user's classes."""

from __future__ import annotations

import abc
import dataclasses
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any

from gpuqueue.units.signature import is_named_tuple
from gpuqueue.units.translate.builder import outlines, variables
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import from_python
from gpuqueue.units.translate.builder.mixed import alternatives
from gpuqueue.units.translate.builder.records import Bound, Draft, Record, Super, class_of
from gpuqueue.units.translate.builder.values import RefusalError, Static, Tuple, Value, describe
from gpuqueue.units.translate.library import calls, iterables
from gpuqueue.units.translate.source.classes import is_generated, is_given, own_classes
from gpuqueue.units.translate.syntax import changing_objects, expressions, invocation, members, statements
from gpuqueue.units.translate.syntax.members import Named

_EMPTY_BASES = (object, abc.ABC, typing.Generic, typing.Protocol)


@invocation.invoke.register(Static)
def _invoke(b: Builder, callee: Value, positional: Sequence[Value], named: Named, used: bool = True) -> Value:
    kind = callee.object if isinstance(callee, Static) else None
    if isinstance(kind, Primitive):
        return kind.rule(b, *positional, **named)
    if not isinstance(kind, type) or kind not in own_classes(kind) or calls.knows(kind):
        return NotImplemented
    if type(kind).__call__ is not type.__call__:
        raise RefusalError(
            f"a unit cannot make a {kind.__name__}, whose metaclass does that; make it outside"
        )
    return (_make_tuple if is_named_tuple(kind) else _make_record)(b, kind, positional, named)


@dataclasses.dataclass(frozen=True)
class Primitive:
    """A method that Python itself supplies, such as `tuple.__new__`."""

    rule: Callable[..., Value]


def _make_tuple(b: Builder, kind: type, positional: Sequence[Value], named: Named) -> Value:
    new = members.member(b, Static(kind), "__new__") or _NEW_FROM_FIELDS
    made = members.call(b, new, Static(kind), *positional, named=named)
    if class_of(made) is kind and (initialise := members.member(b, made, "__init__")):
        members.call(b, initialise, *positional, named=named)
    return made


def _named_tuple_class(kind: Value) -> Any:
    if not (isinstance(kind, Static) and is_named_tuple(kind.object)):
        raise RefusalError(f"__new__ needs a NamedTuple's class here, not {describe(kind)}; use __init__")
    return kind.object


def _new_from_fields(b: Builder, kind: Value, /, *positional: Value, **named: Value) -> Value:
    wanted = _named_tuple_class(kind)
    base = next(base for base in wanted.__mro__ if "_fields" in vars(base))
    return Tuple(calls.named_tuple(b, base, positional, named).items, wanted)


def _new_from_items(b: Builder, kind: Value, items: Value, /) -> Value:
    wanted, found = _named_tuple_class(kind), iterables.spread(b, items)
    if len(found) != len(wanted._fields):
        raise RefusalError(f"a {wanted.__name__} has {len(wanted._fields)} fields, not {len(found)}")
    return Tuple(found, wanted)


def _make_record(b: Builder, kind: type, positional: Sequence[Value], named: Named) -> Value:
    for base in kind.__mro__:
        if base not in own_classes(kind) and base not in _EMPTY_BASES:
            raise RefusalError(
                f"a unit cannot make a {kind.__name__}, which derives from {base.__name__}; "
                "use a NamedTuple or a dataclass"
            )
        for name in ("__new__", "__setattr__") if base not in _EMPTY_BASES else ():
            if name in vars(base) and not is_generated(vars(base)[name]):
                raise RefusalError(f"a unit cannot honour the {name} of {base.__name__}; do that in __init__")
    b.environment.needs_class(kind)
    draft = Draft((), kind, b.unique_key(), b.loop_depth)
    members.call(b, _initialiser(b, draft, None), *positional, named=named)
    flow = variables.current_flow(b)
    found = sorted(
        (source for source in flow if source.key == (draft, source.name)), key=lambda source: source.name
    )
    record = Record(
        tuple(changing_objects.held(b, kind, source.name, flow.pop(source)) for source in found),
        kind,
        tuple(source.name for source in found),
    )
    if _holds_draft(record):
        raise RefusalError(
            f"a {kind.__name__} cannot hold itself, or its own bound method; pass it at each call"
        )
    return record


def _holds_draft(value: Value) -> bool:
    inner = (item for part in alternatives(value) for item in outlines.parts(part) or ())
    return any(isinstance(part, Draft) for part in alternatives(value)) or any(map(_holds_draft, inner))


def _initialiser(b: Builder, instance: Value, after: type | None) -> Value:
    kind = class_of(instance)
    assert kind is not None
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
    owner = next(base for base in bases if "__init__" in vars(base))
    return members.member(b, instance, "__init__", after) or Bound((_INITIALISE, Static(owner), instance))


def _initialise(b: Builder, owner: Any, instance: Value, /, *positional: Value, **named: Value) -> Value:
    """The `__init__` that dataclass writes, or that of object."""
    kind = owner.object
    if not hasattr(kind, "__dataclass_fields__"):
        if positional or named:
            raise RefusalError(f"{describe(instance)} takes no arguments, since it has no __init__")
        return Static(None)
    fields, signature = b.environment.fields(kind), inspect.signature(kind.__init__)
    if len(signature.parameters) - 1 != sum(field.init for field in fields):
        raise RefusalError(f"a unit cannot make a {kind.__name__}, which has an InitVar; use a classmethod")
    try:
        given = signature.bind(instance, *positional, **named).arguments
    except TypeError as error:
        raise RefusalError(f"this call of {describe(owner)} is wrong: {error}") from None
    for field in fields:
        if field.init and field.name in given:
            value = given[field.name]
        elif is_given(field.default_factory):
            value = members.call(b, from_python(b, field.default_factory))
        elif is_given(field.default):
            value = from_python(b, field.default)
        else:
            continue
        _set(b, instance, Static(field.name), value)
    if hasattr(kind, "__post_init__") and (finish := members.member(b, instance, "__post_init__")):
        members.call(b, finish)
    return Static(None)


def _set(b: Builder, owner: Value, name: Value, value: Value, /) -> Value:
    if not (isinstance(owner, Draft) and isinstance(name, Static) and isinstance(name.object, str)):
        raise RefusalError(
            "a unit sets attributes only in a constructor, by a name in quotes; make a new record"
        )
    if b.loop_depth > owner.loop_depth:
        raise RefusalError(
            "a constructor cannot set an attribute in a loop; use a variable, and set it after"
        )
    if isinstance(inspect.getattr_static(owner.kind, name.object, None), property):
        raise RefusalError(f"a unit cannot set the property {name.object}; set the attribute behind it")
    variables.assign(b, members.draft_variable(b, owner, name.object), value)
    return Static(None)


@statements.store_attribute.register(Draft)
def _store_attribute(b: Builder, owner: Value, name: str, value: Value) -> Any:
    if not isinstance(owner, Draft):
        return NotImplemented
    if owner.kind.__setattr__ is not object.__setattr__:
        raise RefusalError(f"{owner.kind.__name__} is frozen; write object.__setattr__(self, {name!r}, ...)")
    return _set(b, owner, Static(name), value)


_NEW_FROM_FIELDS, _NEW_FROM_ITEMS, _INITIALISE, _SET = (
    Static(Primitive(rule)) for rule in (_new_from_fields, _new_from_items, _initialise, _set)
)


@expressions.attribute.register(Static, first=True)
def _supplied_by_python(b: Builder, owner: Static, name: str) -> Value:
    kind = owner.object
    if kind is object and name == "__setattr__":
        return _SET
    if name == "__new__" and (kind is tuple or is_named_tuple(kind)):
        return _NEW_FROM_ITEMS if kind is tuple else members.member(b, owner, name) or _NEW_FROM_FIELDS
    if name == "_make" and is_named_tuple(kind):
        if (own := members.member(b, owner, name)) is not None:
            return own
        members.refuse_overridden(b, owner, name)
        return Bound((_NEW_FROM_ITEMS, owner))
    return NotImplemented


@expressions.attribute.register(Super)
def _of_base(b: Builder, base: Super, name: str) -> Value:
    (owner,) = base.items
    if name == "__init__" and class_of(owner) is not None:
        return _initialiser(b, owner, base.after)
    if (own := members.member(b, owner, name, base.after)) is not None:
        return own
    if name == "__new__":
        return _NEW_FROM_FIELDS
    if name == "__setattr__":
        return Bound((_SET, owner))
    raise RefusalError(f"{describe(base)} has no {name} that a unit can use; write it out")


def _replace(b: Builder, record: Value, /, **changes: Value) -> Value:
    kind = class_of(record)
    if kind is None or not dataclasses.is_dataclass(kind):
        raise RefusalError(f"replace needs a dataclass, not {describe(record)}; a NamedTuple has _replace")
    names = [field.name for field in b.environment.fields(kind) if field.init and field.name not in changes]
    kept = {name: expressions.attribute(b, record, name) for name in names}
    return members.call(b, Static(kind), named=kept | changes)


calls.add_rules({dataclasses.replace: _replace})
