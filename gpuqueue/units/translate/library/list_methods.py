"""The methods of a list, and the assignments that change one."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence

from gpuqueue.units.translate.builder import branches, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import require_within
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Tuple, Value, is_list
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, op
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import arithmetic, calls, comparisons, iterables, lists
from gpuqueue.units.translate.library import list_storage as storage
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.list_storage import List
from gpuqueue.units.translate.library.lists import changing, minus, plus, resizing

_NONE = Static(None)


def append(b: Builder, given: List, element: Value, /) -> None:
    element, size = b.keep_all(values.keepable(element)), storage.length(b, given)
    storage.resize(b, given, plus(b, size, ONE))
    storage.store(b, given, size, element)


def extend(b: Builder, given: List, iterable: Value, /) -> None:
    source = iterables.lazy(b, iterable)
    count, size = lists.counted(b, source), storage.length(b, given)
    storage.resize(b, given, plus(b, size, count))
    lists.copy_into(b, given, size, source, count)


def multiply(b: Builder, given: List, times: Value) -> None:
    source = lists.repeated(b, given, times)
    storage.resize(b, given, count := lists.counted(b, source))
    lists.copy_into(b, given, ZERO, source, count)


def _move(b: Builder, given: List, to: Scalar, start: Scalar, count: Scalar, backward: bool) -> None:
    def move(turn: Scalar) -> None:
        at = minus(b, minus(b, count, ONE), turn) if backward else turn
        storage.store(b, given, plus(b, to, at), storage.load(b, given, plus(b, start, at)))

    storage.repeat(b, count, move)


def _replace(b: Builder, given: List, first: Scalar, removed: Scalar, added: Scalar) -> None:
    """Makes room for `added` elements at `first`, in place of `removed` ones."""
    size = storage.length(b, resizing(b, given))
    old_end, new_end = plus(b, first, removed), plus(b, first, added)
    rest = minus(b, size, old_end)

    def grow() -> None:
        storage.resize(b, given, plus(b, new_end, rest))
        _move(b, given, new_end, old_end, rest, backward=True)

    def shrink() -> None:
        _move(b, given, new_end, old_end, rest, backward=False)
        storage.shorten(b, given, plus(b, new_end, rest))

    branches.choose(b, comparisons.holds(b, ast.Gt, added, removed), grow, shrink)


def _insert(b: Builder, given: List, index: Value, element: Value, /) -> None:
    element = b.keep_all(values.keepable(element))
    places = lists.slice_range(b, storage.length(b, given), index, None, None)
    assert places.range is not None
    at = places.range[0]
    _replace(b, given, at, ZERO, ONE)
    storage.store(b, given, at, element)


def _pop(b: Builder, given: List, index: Value = values.constant(-1), /) -> Value:  # noqa: B008
    at = lists.place(b, given, index)
    element = storage.load(b, given, at)
    if isinstance(index, Scalar) and index.constant == -1:
        storage.shorten(b, given, at)
    else:
        _replace(b, given, at, ONE, ZERO)
    return element


def _index(b: Builder, given: Value, wanted: Value, start: Value = ZERO, stop: Value = _NONE, /) -> Scalar:
    places = lists.slice_range(b, b.keep(iterables.lazy(b, given).count()), start, stop, None)
    return require_within(
        b, lists.find(b, given, wanted, places), 0, INT.highest, "ValueError: not in the list"
    )


def _count(b: Builder, given: Value, wanted: Value, /) -> Scalar:
    source, wanted, total = iterables.lazy(b, given), b.keep_all(wanted), b.var("i32", "count")

    def add(at: Scalar) -> None:
        b.emit(ir.Assign(total, op("+", total, lists.matches(b, source.at(at), wanted).code_as("i32"))))

    b.emit(ir.Assign(total, Constant("i32")))
    storage.repeat(b, size := source.count(), add)
    return Scalar(INT, total, Bounds(0, size.bounds.high + 1))


def _reverse(b: Builder, given: List, /) -> None:
    size = storage.length(b, given)

    def swap(at: Scalar) -> None:
        other = minus(b, minus(b, size, ONE), at)
        first, second = storage.load(b, given, at), storage.load(b, given, other)
        storage.store(b, given, at, second)
        storage.store(b, given, other, first)

    storage.repeat(b, arithmetic.scalar(b, ast.FloorDiv, size, values.constant(2)), swap)


def delete(b: Builder, given: List, index: Value) -> None:
    _replace(b, given, lists.place(b, given, index), ONE, ZERO)


def set_slice(b: Builder, given: List, bounds: Sequence[Value | None], iterable: Value) -> None:
    # The source may be the list itself, or a view of it.
    source = iterables.lazy(b, iterable if isinstance(iterable, Tuple) else _copy(b, iterable))
    count, places = lists.counted(b, source), lists.slice_range(b, storage.length(b, given), *bounds)
    assert places.range is not None
    first, _, step = places.range
    if step.constant == 1:
        if count.constant is None or count.code != places.count().code:
            _replace(b, given, first, places.count(), count)
        lists.copy_into(b, given, first, source, count)
        return
    if step.bounds.holds(1):
        raise RefusalError("a slice that is assigned to needs a constant step; write a loop")
    cause = "ValueError: the sequence and the extended slice differ in length"
    b.fail_if(op("!=", count.code, places.count().code), cause)
    storage.repeat(b, count, lambda at: storage.store(b, given, values.number(places.at(at)), source.at(at)))


def delete_slice(b: Builder, given: List, bounds: Sequence[Value | None]) -> None:
    places = lists.slice_range(b, storage.length(b, given), *bounds)
    if not places.range or places.range[2].constant != 1:
        raise RefusalError("a slice that is deleted takes no step; keep the others with a comprehension")
    _replace(b, given, places.range[0], places.count(), ZERO)


def _copy(b: Builder, given: Value, /) -> Value:
    return lists.joined(b, iterables.lazy(b, given))


_READING: dict[str, Callable[..., Value]] = {"copy": _copy, "count": _count, "index": _index}
_CHANGING: dict[str, Callable[..., Value | None]] = {
    "append": append,
    "clear": lambda b, given, /: storage.shorten(b, given, ZERO),
    "extend": extend,
    "insert": _insert,
    "pop": _pop,
    "remove": lambda b, given, wanted, /: _replace(b, given, _index(b, given, wanted), ONE, ZERO),
    "reverse": _reverse,
}


@calls.call_method.register(Tuple | List, first=True)
def _call(
    b: Builder, owner: Value, name: str, given: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    rule = _READING.get(name) or _CHANGING.get(name)
    is_tuples = isinstance(owner, Tuple) and not owner.named and name in ("count", "index")
    if rule is None or not (is_list(owner) or is_tuples):
        return NotImplemented
    try:
        inspect.signature(rule).bind(b, owner, *given, **keywords)
    except TypeError as error:
        raise RefusalError(f"this call of {name} is wrong: {error}") from None
    if name not in _READING:
        owner = changing(owner) if name == "reverse" else resizing(b, owner)
    result = rule(b, owner, *given, **keywords)
    return _NONE if result is None else result
