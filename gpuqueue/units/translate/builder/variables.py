"""Python's variables. Each assignment gives one a new type, and its type and bounds follow the flow."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from gpuqueue.units.translate.builder import mixed, outlines, promotion, values, zero_dimensional
from gpuqueue.units.translate.builder.builder import Builder, Flow, Frame, NotYetKnownError, UnreachableError
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.values import Facts, Scalar, Value, leaves, rebuild
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, Var, negation

# Once bounds have grown in this many rounds, those of the variables that loops change are given up, so
# that the rest settle. A loop that passes a value down a long row of variables would need a round for each.
_PATIENT_ROUNDS = 8
_ROUNDS_WITH_CONSTANTS = 16  # likewise for the floats that have so far had one value


@dataclass(eq=False)
class Variable:
    """A Python variable in one call of its function, and the IR's variables that hold it."""

    key: Hashable
    name: str
    what: str  # how a message names it
    outline: Value | None = None  # of all its assignments
    vars: list[Var] = field(default_factory=list)
    is_mixed: bool = False
    set_in_loop: bool = False  # by the code so far
    relied_on: bool = False  # some code was built on the outline's bounds
    symbols: int = 0

    @property
    def home(self) -> Value:
        assert self.outline is not None
        pairs = zip(leaves(self.outline), self.vars, strict=True)
        return rebuild(self.outline, (leaf._replace(code=var) for leaf, var in pairs))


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
        assign(b, local(b, name), value)


def assign(b: Builder, target: Variable, value: Value) -> None:
    value = values.keepable(value)
    b.spend(len(leaves(value)) // 2)
    _grow(b, target, outlines.unite(target.outline, value, target.what, target.relied_on))
    home = target.home
    target.set_in_loop |= b.loop_depth > 0
    if isinstance(home, Mixed) and isinstance(value, Scalar):
        # Its own alternative comes first and the others copy that, so `total += x` stays one statement.
        own = next(place.code for place in home.numbers if place.type == value.type)
        assert isinstance(own, Var)
        b.set(own, value)
        _publish(b, outlines.held(home, value), home)
    else:
        stores = _stores(b, value, home)
        if len(stores) > 1:
            overwritten = sum(var.bit for var in target.vars)
            stores = [(var, b.keep(part) if part.code.reads & overwritten else part) for var, part in stores]
        for var, part in stores:
            b.set(var, part)
    current_flow(b)[target] = outlines.held(home, value)
    if target.key in b.knowledge.maybe_unbound:
        b.set(_bound_flag(b, target), values.constant(True))


def publish_types(b: Builder) -> None:
    """Sets the tags of the variables whose types are known here, just before this path meets others.

    Their assignments have set them too. Those then go unread, so a loop need not set a tag in each turn.
    """
    for source, value in (b.flow or {}).items():
        if source.is_mixed and source.set_in_loop:
            _publish(b, value, source.home)


def _publish(b: Builder, value: Value, home: Value) -> None:
    if isinstance(value, Mixed):
        return
    if not isinstance(home, Mixed):
        for part, place in zip(outlines.parts(value) or (), outlines.parts(home) or (), strict=True):
            _publish(b, part, place)
        return
    # Only a number has copies. Anything else needs its tag alone.
    for var, new in _stores(b, value, home)[: None if isinstance(value, Scalar) else 1]:
        if new.code != var:
            b.set(var, new)


def _stores(b: Builder, value: Value, home: Value) -> list[tuple[Var, Scalar]]:
    """The other alternatives' numbers become zero, so that no copy of one reads what was never set."""
    pairs = zip(leaves(home), outlines.laid_out(b, value, home), strict=True)
    return [
        (leaf.code, new)
        for leaf, new in pairs
        if isinstance(leaf.code, Var) and not (leaf.type.kind == "p" and isinstance(new.code, Constant))
    ]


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
    if source.is_mixed and source.outline:
        value = promotion.promoted(b, value, source.outline)
    if isinstance(value, Mixed):
        return replace(value, variable=source, wide=value.wide and value.wide._replace(variable=source))
    return value._replace(variable=source) if isinstance(value, Scalar) else value


@contextmanager
def iteration(b: Builder, loop: Hashable, changing: Iterable[str]) -> Iterator[None]:
    """Surrounds a loop's body. A variable that it assigns starts with any type that reaches the head."""
    flow = current_flow(b)
    carried = [found for name in sorted(changing) if (found := local(b, name)) in flow]
    heads = {
        found: b.knowledge.loop_types.setdefault((b.frame.site, loop, found.key), set()) for found in carried
    }
    for found, types in heads.items():
        types |= _types(found, flow[found])
        made_at = frozenset() if outlines.parts(flow[found]) else zero_dimensional.sites(flow[found])
        flow[found] = zero_dimensional.marked(
            _any_value(b, found, types), made_at and made_at | {values.OR_NUMBER}
        )
    yield
    for found, types in heads.items():
        if b.flow is not None and found in b.flow and not (later := _types(found, b.flow[found])) <= types:
            types |= later
            b.unsettled = b.learned = True


def _types(source: Variable, value: Value) -> set[outlines.Path]:
    assert source.outline is not None
    return set(outlines.paths(value, source.outline)) if source.is_mixed else set()


def assume(flow: Flow, facts: Facts) -> Flow:
    flow = dict(flow)
    for source, known in facts:
        value = flow.get(source)
        if isinstance(known, frozenset):
            if isinstance(value, Mixed):
                flow[source] = value.among(known)
        elif isinstance(value, Scalar):
            flow[source] = _within(value, known)
        elif isinstance(value, Mixed) and value.only_numbers and value.wide and value.wide.type.is_whole:
            parts = [(mixed.tag_of(number), _within(number, known)) for number in value.numbers]
            flow[source] = mixed.gathered(value.tag.code, parts, value.wide)
    return flow


def _within(value: Scalar, known: Bounds) -> Scalar:
    if not value.type.is_whole:
        return value
    narrowed = value.bounds.clip(known.low, known.high)
    return values.with_bounds(value, narrowed._replace(at_most=known.at_most or narrowed.at_most))


def merge(a: Flow | None, b: Flow | None) -> Flow | None:
    """What holds where two paths meet."""
    if a is None or b is None:
        return b if a is None else a
    merged = dict(a)
    for source in [source for source, value in a.items() if b.get(source) is not value]:
        if source in b:
            merged[source] = outlines.held(source.home, a[source], b[source])
        else:
            del merged[source]
    return merged


def _any_value(b: Builder, source: Variable, among: Collection[outlines.Path] | None = None) -> Value:
    outline = source.outline
    assert outline is not None
    source.relied_on = True
    if len(b.knowledge.widening_rounds) >= _PATIENT_ROUNDS:
        outline = outlines.each_number(outline, lambda x: values.outline(x.type, bounds.of_type(x.type)))
    if b.knowledge.rounds > _ROUNDS_WITH_CONSTANTS:
        forgotten = (values.outline(x.type, x.bounds) if x.type.kind == "f" else x for x in leaves(outline))
        outline = rebuild(outline, forgotten)
    return outlines.contents(_grow(b, source, outline), leaves(source.home), among)


def _with_symbol(source: Variable, leaf: Scalar) -> Scalar:
    """Outside loops a value is computed once an item, so bounds can be stated in terms of it."""
    if leaf.type.kind not in "iu" or leaf.constant is not None or leaf.bounds.equals:
        return leaf
    source.symbols += 1
    return leaf._replace(bounds=leaf.bounds.named((source.key, source.symbols)))


def _grow(b: Builder, target: Variable, new: Value) -> Value:
    old = target.outline
    if new != old:
        if old is not None and target.relied_on:
            b.unsettled = True
            before, after = ([leaf.bounds for leaf in leaves(outline)] for outline in (old, new))
            if len(before) == len(after) and before != after:
                b.knowledge.widening_rounds.add(b.knowledge.rounds)
        b.learned = True
        _set_outline(b, target, new)
    return new


def _set_outline(b: Builder, target: Variable, outline: Value) -> None:
    layout = [(leaf.type, leaf.storage) for leaf in leaves(outline)]
    if target.outline is None or layout != [(leaf.type, leaf.storage) for leaf in leaves(target.outline)]:
        b.unsettled |= target.outline is not None
        target.vars = [b.var(storage, target.name) for _, storage in layout]
    target.outline = b.knowledge.outlines[target.key] = outline
    target.is_mixed = outlines.is_mixed(outline)


def _bound_flag(b: Builder, source: Variable) -> Var:
    return b.singleton(("bound", source.key), "bool", f"has_{source.name}")
