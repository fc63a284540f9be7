"""Python's variables. Each has one type, the join of its assignments, and bounds that follow the flow."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder, Flow, Frame, NotYetKnownError, UnreachableError
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.values import Facts, RefusalError, Scalar, Value, leaves, rebuild
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.expressions import (
    Var,
    negation,
)
from gpuqueue.units.translate.ir.number_types import FLOAT, INT

# After this many rounds, the bounds of variables that loops change are given up, so that the rest settle.
_PATIENT_ROUNDS = 8
# An argument of None gives its parameter no type, so that `if step is None: step = 1` works.
_LEFT_OUT = values.Static(None)


@dataclass(eq=False)
class Variable:
    """A Python variable in one call of its function, and the IR's variables that hold it."""

    key: Hashable
    name: str
    what: str  # how a message names it
    outline: Value | None = None
    vars: list[Var] = field(default_factory=list)
    as_int: Var | None = None  # where a float variable also holds an int that it was given
    relied_on: bool = False  # some code was built on the outline's bounds
    symbols: int = 0


def variable(b: Builder, key: Hashable, name: str, what: str, frame: Frame | None = None) -> Variable:
    if key not in b.variables:
        b.variables[key] = found = Variable(key, name, what)
        (frame or b.frame).variables.append(found)
        if key in b.knowledge.outlines:
            _set_outline(b, found, b.knowledge.outlines[key])
    return b.variables[key]


def local(b: Builder, name: str, frame: Frame | None = None) -> Variable:
    return variable(b, ((frame or b.frame).call, name), name, f"variable {name!r}", frame)


def current_flow(b: Builder) -> Flow:
    if b.flow is None:
        raise UnreachableError
    return b.flow


def start_call(b: Builder, arguments: Mapping[str, Value]) -> None:
    for name in sorted(b.frame.function.scope.assigned):
        if (b.frame.call, name) in b.knowledge.maybe_unbound:
            b.set(_bound_flag(b, local(b, name)), values.constant(False))
    for name, value in arguments.items():
        if value == _LEFT_OUT:
            current_flow(b)[local(b, name)] = _LEFT_OUT
        else:
            assign(b, local(b, name), value)


def assign(b: Builder, target: Variable, value: Value) -> None:
    parts = leaves(value)
    b.spend(len(parts) // 2)
    outline = _admit(b, target, value)
    if len(parts) > 1:
        overwritten = sum(var.bit for var in target.vars)
        parts = [b.keep(part) if part.code.reads & overwritten else part for part in parts]
    stored = []
    for part, wanted, var in zip(parts, leaves(outline), target.vars, strict=True):
        _refuse_lost_integer(b, target, part, wanted)
        if isinstance(value, Scalar) and (part.type, wanted.type) == (INT, FLOAT):
            # It stays an int, and so stays exact, until its path meets one on which it is a float.
            part = b.keep(part)
            b.set(var, convert(b, part, FLOAT))
            var = _int_var(b, target)
        else:
            part = convert(b, part, wanted.type)
        b.set(var, part)
        plain = part._replace(literal=False, variable=None, if_true=(), if_false=())
        stored.append(plain if part.is_fixed else _in_var(var, part))
    current_flow(b)[target] = rebuild(outline, iter(stored))
    if target.key in b.knowledge.maybe_unbound:
        b.set(_bound_flag(b, target), values.constant(True))


def _int_var(b: Builder, target: Variable) -> Var:
    if target.as_int is None:
        target.as_int = b.var(INT.storage, target.name)
    return target.as_int


def _refuse_lost_integer(b: Builder, target: Variable, part: Scalar, wanted: Scalar) -> None:
    """A later assignment may yet widen the type, so the refusal waits for the last round."""
    if part.constant is not None and wanted.type.kind in "iu" and not part.bounds.fits(wanted.type):
        b.postponed = b.postponed or b.error(
            f"{target.what} is {wanted.type} elsewhere, which cannot hold {part.constant}; "
            "convert its other values with int(...)"
        )


def read(b: Builder, source: Variable) -> Value:
    flow = current_flow(b)
    if source not in flow:
        if source.outline is None:
            raise NotYetKnownError(f"{source.what} is used before it has a value; assign it first")
        b.maybe_unbound.add(source.key)
        cause = f"UnboundLocalError: {source.what} has no value yet"
        b.fail_if(negation(_bound_flag(b, source)), cause)
        flow[source] = _any_value(b, source)
    value = flow[source]
    if not b.loop_depth:
        value = flow[source] = rebuild(value, (_with_symbol(source, leaf) for leaf in leaves(value)))
    return value._replace(variable=source) if isinstance(value, Scalar) else value


def enter_loop(b: Builder, changing: Iterable[str]) -> None:
    """Forgets what is known of the variables that a loop assigns, beyond what always holds."""
    flow = current_flow(b)
    for name in sorted(changing):
        if (found := local(b, name)) in flow:
            _refuse_left_out(found, flow[found])
            flow[found] = _any_value(b, found)


def assume(flow: Flow, facts: Facts) -> Flow:
    flow = dict(flow)
    for source, known in facts:
        if isinstance(value := flow.get(source), Scalar) and value.type.is_whole:
            narrowed = value.bounds.clip(known.low, known.high)
            at_most = known.at_most or narrowed.at_most
            flow[source] = values.with_bounds(value, narrowed._replace(at_most=at_most))
    return flow


def merge(a: Flow | None, b: Flow | None) -> Flow | None:
    """What holds where two paths meet."""
    if a is None or b is None:
        return b if a is None else a
    merged = dict(a)
    for source in [source for source, value in a.items() if b.get(source) is not value]:
        if source in b:
            _refuse_left_out(source, a[source], b[source])
            ints = [side for side in (a[source], b[source]) if isinstance(side, Scalar) and side.type == INT]
            if source.as_int and len(ints) == 2:
                merged[source] = _merge_leaf(ints[0], ints[1], ints[0], source.as_int)
                continue
            pairs = zip(
                leaves(a[source]), leaves(b[source]), leaves(source.outline), source.vars, strict=True
            )
            merged[source] = rebuild(source.outline, (_merge_leaf(*pair) for pair in pairs))
        else:
            del merged[source]
    return merged


def _refuse_left_out(source: Variable, *found: Value) -> None:
    if any(value is _LEFT_OUT for value in found):
        raise RefusalError(f"{source.what} may or may not still be None here; give it a number to start with")


def _merge_leaf(a: Scalar, b: Scalar, outline: Scalar, var: Var) -> Scalar:
    if not a.type == b.type == outline.type:  # the type has just changed, and another round will follow
        return _in_var(var, outline)
    known = bounds.join(a.bounds, b.bounds)
    return a._replace(bounds=known) if a.code == b.code else _in_var(var, a._replace(bounds=known))


def _in_var(var: Var, like: Scalar) -> Scalar:
    return values.with_bounds(Scalar(like.type, var, like.bounds), like.bounds)


def _any_value(b: Builder, source: Variable) -> Value:
    assert source.outline is not None
    source.relied_on = True
    if b.knowledge.rounds > _PATIENT_ROUNDS and isinstance(source.outline, Scalar):
        _admit(b, source, values.outline(source.outline.type, bounds.of_type(source.outline.type)))
    return rebuild(source.outline, map(_in_var, source.vars, leaves(source.outline)))


def _with_symbol(source: Variable, leaf: Scalar) -> Scalar:
    """Outside loops a value is computed once an item, so bounds can be stated in terms of it."""
    if leaf.type.kind not in "iu" or leaf.constant is not None or leaf.bounds.equals:
        return leaf
    source.symbols += 1
    return leaf._replace(bounds=leaf.bounds.named((source.key, source.symbols)))


def _admit(b: Builder, target: Variable, value: Value) -> Value:
    """Grows the variable's outline to hold `value`."""
    old = target.outline
    new = values.outline_of(value) if old is None else values.join(old, value, target.what)
    if new != old:
        if old is not None and target.relied_on:
            b.unsettled = True
            new = rebuild(new, map(_widen, leaves(old), leaves(new)))
        b.learned = True
        _set_outline(b, target, new)
    return new


def _widen(old: Scalar, new: Scalar) -> Scalar:
    return values.outline(new.type, bounds.widen(old.bounds, new.bounds, new.type))


def _set_outline(b: Builder, target: Variable, outline: Value) -> None:
    layout = [(leaf.type, leaf.storage) for leaf in leaves(outline)]
    if target.outline is None or layout != [(leaf.type, leaf.storage) for leaf in leaves(target.outline)]:
        b.unsettled |= target.outline is not None
        target.vars = [b.var(storage, target.name) for _, storage in layout]
    target.outline = b.knowledge.outlines[target.key] = outline


def _bound_flag(b: Builder, source: Variable) -> Var:
    return b.singleton(("bound", source.key), "bool", f"has_{source.name}")
