"""Python's operators on lists, their indices and slices, and loops over them."""

from __future__ import annotations

import ast

from gpuqueue.units.translate.builder import conversions, integers, splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert, require_within
from gpuqueue.units.translate.builder.exceptions import NAN_IN_LIST
from gpuqueue.units.translate.builder.values import (
    Lazy,
    ListFormError,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    describe,
    expression,
    is_list,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, all_of, any_of, negation, op
from gpuqueue.units.translate.ir.number_types import BOOL, INT
from gpuqueue.units.translate.library import arithmetic, arrays, calls, comparisons, iterables
from gpuqueue.units.translate.library import list_storage as storage
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.list_storage import List

MOST_AS_TUPLE = 256  # of the elements that an operator puts in a list that is not in memory


def changing(value: Value) -> List:
    """The list, which the unit is about to change."""
    if isinstance(value, List):
        return value
    assert isinstance(value, Tuple)
    ListFormError.raise_for(value)
    if values.TUPLE_SITE in value.sites:
        raise RefusalError("this may be a tuple, which cannot be changed; make it a list with list(...)")
    raise RefusalError(
        "this list was made outside the unit, so all items would share a change; copy it with list(...)"
    )


def resizing(b: Builder, value: Value) -> List:
    """The list, whose length the unit is about to change."""
    if isinstance(value, Tuple):
        ListFormError.raise_for(value, needs_header=True)
    storage.note_resized(b, given := changing(value))
    return given


def plus(b: Builder, first: Scalar, second: Scalar) -> Scalar:
    return b.reusable(arithmetic.scalar(b, ast.Add, first, second))


def minus(b: Builder, first: Scalar, second: Scalar) -> Scalar:
    return b.reusable(arithmetic.scalar(b, ast.Sub, first, second))


def as_index(b: Builder, value: Value, what: str = "a list's index") -> Scalar:
    def whole(part: Value) -> Scalar:
        number = integers.index(b, part, what)
        return convert(b, require_within(b, number, INT.lowest, INT.highest, arrays.OUT_OF_RANGE), INT)

    is_one_integer = isinstance(value, values.Composite) and value.as_integer() is not None
    return whole(value) if is_one_integer else values.number(splits.each(b, whole, value))


def place(b: Builder, given: List, index: Value) -> Scalar:
    return b.reusable(arrays.position(b, as_index(b, index), storage.length(b, given)))


def copy_into(b: Builder, target: List, first: Scalar, source: Lazy, count: Scalar) -> None:
    storage.repeat(b, count, lambda at: storage.store(b, target, plus(b, first, at), source.at(at)))


def counted(b: Builder, source: Lazy) -> Scalar:
    """How many elements it has for a list to take."""
    limits = b.environment.limits
    return b.keep(require_within(b, source.count(), 0, limits.max_list_length, limits.too_long))


def joined(b: Builder, *sources: Lazy) -> Value:
    """A new list of the elements of each source in turn."""
    counts = [counted(b, source) for source in sources]
    ends = [ZERO]
    for count in counts:
        ends.append(plus(b, ends[-1], count))
    most = min(MOST_AS_TUPLE, b.environment.limits.max_list_length)
    if ends[-1].constant is not None and ends[-1].constant <= most:
        return storage.of_items(b, [item for source in sources for item in iterables.spread(b, source)])
    result = storage.new(b, ends[-1])
    for source, first, count in zip(sources, ends, counts, strict=False):
        copy_into(b, result, first, source, count)
    return result


def around_star(b: Builder, iterable: Value, before: int, after: int) -> tuple[Value, ...]:
    """What `first, *rest, last = iterable` assigns, with so many names on each side of the star."""
    if not (isinstance(iterable, List | arrays.ArrayValue) and arrays.length(b, iterable).constant is None):
        items = iterables.spread(b, iterable)
        end = max(len(items) - after, before)
        return *items[:before], storage.of_items(b, items[before:end]), *items[end:]
    source, first = iterables.lazy(b, iterable), values.constant(before)
    count = minus(b, source.count(), values.constant(before + after))
    count = require_within(b, count, 0, INT.highest, "ValueError: not enough values to unpack")
    rest = joined(b, Lazy(lambda: count, lambda at: source.at(plus(b, first, at))))
    last = [plus(b, count, values.constant(before + at)) for at in range(after)]
    return *(source.at(values.constant(at)) for at in range(before)), rest, *map(source.at, last)


def repeated(b: Builder, given: Value, times: Value) -> Lazy:
    source, limit = iterables.lazy(b, given), b.environment.limits.max_list_length
    size, copies = b.keep(source.count()), as_index(b, times, "what a list is multiplied by")
    total = b.keep(arithmetic.scalar(b, ast.Mult, size, clamped(b, copies, ZERO, values.constant(limit + 1))))

    def at(spot: Scalar) -> Value:
        if size.constant == 1:
            return source.at(ZERO)
        nonzero = values.with_bounds(size, size.bounds.clip(1, limit))
        return source.at(arithmetic.scalar(b, ast.Mod, spot, nonzero))

    return Lazy(lambda: total, at)


def clamped(b: Builder, number: Scalar, low: Scalar, high: Scalar) -> Scalar:
    at_least = values.number(comparisons.extreme(b, "max", [number, low]))
    return b.keep(values.number(comparisons.extreme(b, "min", [at_least, high])))


def slice_range(b: Builder, size: Scalar, *parts: Value | None) -> Lazy:
    """The places that a slice with these bounds and step takes from a list of `size`."""
    lower, upper, step = (
        None if part in (None, Static(None)) else b.reusable(as_index(b, part, "a slice's bound"))
        for part in parts
    )
    step = step or ONE
    if step.bounds.holds(0):
        b.fail_if(op("==", step.code, 0), "ValueError: slice step cannot be zero")
    falls = convert(b, comparisons.holds(b, ast.Lt, step, ZERO), INT)
    low, high = minus(b, ZERO, falls), minus(b, size, falls)

    def bound(given: Scalar | None, if_rising: Scalar, if_falling: Scalar) -> Scalar:
        if given is None:
            return _either(falls, if_falling, if_rising)
        given = clamped(b, given, minus(b, values.constant(-1), size), size)
        is_negative = comparisons.holds(b, ast.Lt, given, ZERO)
        return clamped(b, _either(is_negative, plus(b, given, size), given), low, high)

    places = iterables.range_of(b, bound(lower, low, high), bound(upper, high, low), step)
    places.count()  # now, since it is worked out only once and may next be asked for in a branch
    return places


def _either(condition: Scalar, yes: Scalar, no: Scalar) -> Scalar:
    if condition.constant is not None:
        return yes if condition.constant else no
    known = Bounds(min(yes.bounds.low, no.bounds.low), max(yes.bounds.high, no.bounds.high))
    return expression(INT, op("choose", condition.code_as("bool"), yes.code, no.code), known)


def find(b: Builder, given: Value, wanted: Value, places: Lazy | None = None) -> Scalar:
    """The first place of `wanted`, or -1."""
    source, wanted = iterables.lazy(b, given), b.keep_all(wanted)
    found, done = b.var("i32", "found"), ir.Label("found")

    def look(turn: Scalar) -> None:
        at = b.reusable(values.number(places.at(turn))) if places else turn
        is_same = matches(b, source.at(at), wanted)
        b.emit(ir.If(is_same.code, [ir.Assign(found, at.code_as("i32")), ir.Jump(done)]))

    b.emit(ir.Assign(found, Constant("i32", -1)))
    storage.repeat(b, (places or source).count(), look)
    b.emit(done)
    return Scalar(INT, found, Bounds(-1, b.environment.limits.max_list_length))


def matches(b: Builder, element: Value, wanted: Value) -> Scalar:
    """Python takes a NaN to match itself but no other, and compiled code cannot tell which it is."""
    floats = [[x.code for x in values.leaves(side) if x.type.kind == "f"] for side in (element, wanted)]
    if all(floats):
        b.check(all_of(*(any_of(*(op("is_nan", x) for x in side)) for side in floats)), NAN_IN_LIST)
    return comparisons.holds(b, ast.Eq, element, wanted)


def _in_order(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Scalar:
    """The first pair of elements that differ decides, and otherwise the lengths do."""
    first, second = iterables.lazy(b, left), iterables.lazy(b, right)
    sizes = [b.keep(first.count()), b.keep(second.count())]
    outcome, done = b.var("bool", "outcome"), ir.Label("compared")

    def look(at: Scalar) -> None:
        pair = first.at(at), second.at(at)
        differs = negation(matches(b, *pair).code)
        with b.nested() as decide:
            b.set(outcome, values.constant(False) if kind is ast.Eq else comparisons.holds(b, kind, *pair))
        b.emit(ir.If(differs, [*decide, ir.Jump(done)]))

    b.set(outcome, comparisons.holds(b, kind, *sizes))
    if kind is ast.Eq:
        b.emit(ir.If(negation(outcome), [ir.Jump(done)]))
    storage.repeat(b, values.number(comparisons.extreme(b, "min", sizes)), look)
    b.emit(done)
    return expression(BOOL, outcome)


def _is_sequence(value: Value) -> bool:
    return isinstance(value, Tuple | List)


def told_apart(*sides: Value) -> None:
    """For an operation that needs to know whether each side is a list or a tuple."""
    for side in sides:
        if isinstance(side, Tuple) and values.TUPLE_SITE in side.sites:
            ListFormError.raise_for(side)
            raise RefusalError("this may be a list or a tuple; convert it with list(...) or tuple(...)")


@arithmetic.binary.register(Tuple | List)
def _binary(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Value:
    if kind is ast.Mult and (is_list(left) and isinstance(right, Scalar)):
        return joined(b, repeated(b, left, right))
    if kind is ast.Mult and (is_list(right) and isinstance(left, Scalar)):
        return joined(b, repeated(b, right, left))
    if not (is_list(left) or is_list(right)) or not all(
        isinstance(x, Tuple | List | Scalar) for x in (left, right)
    ):
        return NotImplemented
    told_apart(left, right)
    if kind is ast.Add and is_list(left) and is_list(right):
        return joined(b, iterables.lazy(b, left), iterables.lazy(b, right))
    raise RefusalError(
        f"Python has no such operation on {describe(left)} and {describe(right)}; "
        "use a comprehension, or np.array(...)"
    )


@comparisons.compare.register(Tuple | List)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Scalar:
    if kind is ast.In and isinstance(right, List):
        return comparisons.holds(b, ast.GtE, find(b, right, left), ZERO)
    if kind in (ast.Lt, ast.LtE, ast.Gt, ast.GtE) and is_list(left) and is_list(right):
        return _in_order(b, kind, left, right)
    if kind not in (ast.Eq, ast.Is) or not (is_list(left) or is_list(right)):
        return NotImplemented
    if kind is ast.Eq and any(isinstance(side, Scalar) and not side.type.weak for side in (left, right)):
        raise RefusalError("NumPy compares its number with each element of a list; use np.array(...)")
    if not (_is_sequence(left) and _is_sequence(right)):
        return values.constant(False) if {type(left), type(right)} & {Scalar, Static} else NotImplemented
    told_apart(left, right)
    if is_list(left) != is_list(right):
        return values.constant(False)
    if kind is ast.Is:
        first, second = changing(left), changing(right)
        first.needs_header()
        second.needs_header()
        return expression(BOOL, op("==", first.handle.code, second.handle.code))
    return _in_order(b, kind, left, right) if List in (type(left), type(right)) else NotImplemented


@conversions.truth.register(List)
def _truth(b: Builder, value: List) -> Scalar:
    return comparisons.holds(b, ast.Gt, storage.length(b, value), ZERO)


@arrays.length.register(List)
def _length(b: Builder, items: List) -> Scalar:
    return storage.length(b, items)


@arrays.subscript.register(List)
def _subscript(b: Builder, container: Value, index: Value) -> Value:
    if not isinstance(container, List):
        return NotImplemented
    return storage.load(b, container, place(b, container, index))


@arrays.slice_of.register(Tuple | List)
def _slice(b: Builder, container: Value, *parts: Value | None) -> Value:
    if not is_list(container):
        return NotImplemented
    limits = [None if part is None else getattr(part, "constant", None) for part in parts]
    if isinstance(container, Tuple) and limits.count(None) == parts.count(None) and limits[2] != 0:
        told_apart(container)
        return storage.of_items(b, container.items[slice(*limits)])
    source = iterables.lazy(b, container)
    places = slice_range(b, b.keep(source.count()), *parts)
    return joined(b, Lazy(places.count, lambda at: source.at(values.number(places.at(at)))))


@iterables.lazy.register(List)
def _lazy(b: Builder, iterable: List) -> Lazy:
    kept = List(iterable.sites, b.keep(iterable.handle))

    def has(at: Scalar) -> Scalar:
        return comparisons.holds(b, ast.Lt, at, storage.length(b, kept))

    return Lazy(
        lambda: storage.length(b, kept),
        lambda at: storage.load(b, kept, at),
        has=has if storage.may_resize(b, kept) else None,
    )


def _list(b: Builder, iterable: Value | None = None, /) -> Value:
    return storage.of_items(b, []) if iterable is None else joined(b, iterables.lazy(b, iterable))


calls.add_rules({list: _list})
