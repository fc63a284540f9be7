"""Outlines, which say what a place must be able to hold, and how a value is laid out in one.

An outline is a value whose leaves have no code. Where it covers values of different types it is a `Mixed`.
A *home* is an outline with the place's own expressions as its leaves.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from gpuqueue.units.translate.builder import mixed, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.values import Aggregate, Scalar, Tuple, Value, leaves, rebuild
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, Placeholder, op
from gpuqueue.units.translate.ir.number_types import INT

Path = tuple[int, ...]  # the tags and the places of items that lead to a part of an outline
_TAG = values.outline(INT, Bounds(0, 2**16))


def parts(value: Value) -> tuple[Value, ...] | None:
    """The values inside a tuple or a record, each of which has a type of its own."""
    return value.items if isinstance(value, Tuple | Aggregate) else None


def with_parts(value: Value, new: Iterable[Value]) -> Value:
    assert isinstance(value, Tuple | Aggregate)
    return replace(value, items=tuple(new))


def of(value: Value) -> Value:
    """An outline keeps a float that is always the same constant, as its bounds keep such an integer."""
    if isinstance(value, Scalar):
        outline = values.outline(value.type, value.bounds)
        is_known = value.type.kind == "f" and value.constant is not None
        return outline._replace(code=value.code) if is_known else outline
    if isinstance(value, Mixed):
        return _mixed([(tag, of(part)) for tag, part in value.alternatives])
    inner = parts(value)
    return values.outline_of(value) if inner is None else with_parts(value, map(of, inner))


def unite(outline: Value | None, value: Value, what: str, widen: bool = False) -> Value:
    """The outline that also covers `value`. With `widen`, bounds grow in long strides."""
    if outline is None:
        return of(value)
    tagged = dict(_tagged(outline))
    for part in mixed.alternatives(value):
        tag = _find(tagged.items(), part, what)
        if tag is not None:
            tagged[tag] = _unite_alike(tagged[tag], part, what, widen)
        elif isinstance(part, Scalar):
            tagged[mixed.tag_of(part)] = of(part)
        else:
            tagged[max(mixed.FIRST_OTHER_TAG - 1, *tagged) + 1] = of(part)
    return _mixed(list(tagged.items()))


def _tagged(value: Value) -> tuple[tuple[int, Value], ...]:
    if isinstance(value, Mixed):
        return value.alternatives
    is_number = isinstance(value, Scalar) and value.type.kind != "p"
    return (
        (mixed.tag_of(value) if isinstance(value, Scalar) and is_number else mixed.FIRST_OTHER_TAG, value),
    )


def _mixed(tagged: Sequence[tuple[int, Value]]) -> Value:
    if len(tagged) == 1:
        return tagged[0][1]
    numbers = [part for _, part in tagged if isinstance(part, Scalar)]

    def with_room(part: Value) -> Value:
        if not isinstance(part, Scalar) or part.type.storage != "i64":
            return part
        fed = [number.bounds for number in numbers if mixed.feeds(number.type, part.type)]
        return part._replace(code=Placeholder(values.storage(part.type, *fed)))

    return Mixed(_TAG, tuple((tag, with_room(part)) for tag, part in tagged))


def _find(tagged: Iterable[tuple[int, Value]], value: Value, what: str = "") -> int | None:
    """The tag of the alternative that can share its leaves with `value`."""
    return next((tag for tag, place in tagged if _are_alike(place, value, what)), None)


def _are_alike(a: Value, b: Value, what: str) -> bool:
    if isinstance(a, Scalar) or isinstance(b, Scalar):
        return isinstance(a, Scalar) and isinstance(b, Scalar) and a.type == b.type
    first, second = parts(a), parts(b)
    if (
        values.is_list(a)
        and values.is_list(b)
        and (first is None or second is None or len(first) != len(second))
    ):
        values.ListFormError.raise_for(a, b)
    if first is None or second is None:
        return first is second and values.common(a, b, what) is not None
    return len(first) == len(second) and values.common(with_parts(a, ()), with_parts(b, ()), what) is not None


def _unite_alike(outline: Value, value: Value, what: str, widen: bool) -> Value:
    old_parts, new_parts = parts(outline), parts(value)
    if old_parts is not None and new_parts is not None:
        shell = values.join(with_parts(outline, ()), with_parts(value, ()), what)
        return with_parts(
            shell, (unite(x, y, what, widen) for x, y in zip(old_parts, new_parts, strict=True))
        )
    if isinstance(outline, Scalar) and isinstance(value, Scalar) and _is_constant(outline, value):
        return outline
    new = values.join(outline, value, what)
    return rebuild(new, map(_widened, leaves(outline), leaves(new))) if widen else new


def _is_constant(outline: Scalar, value: Scalar) -> bool:
    return isinstance(outline.code, Constant) and outline.code == value.code


def _widened(old: Scalar, new: Scalar) -> Scalar:
    return values.outline(new.type, bounds.widen(old.bounds, new.bounds, new.type))


def laid_out(b: Builder, value: Value, outline: Value) -> list[Scalar]:
    """What each leaf of the outline takes, for a place that writes them all."""
    pairs = zip(needed(b, value, outline), leaves(outline), strict=True)
    return [found or leaf._replace(code=Constant(leaf.storage)) for found, leaf in pairs]


def needed(b: Builder, value: Value, outline: Value) -> list[Scalar | None]:
    """As `laid_out`, with None for the leaves that mean nothing for this value."""
    if isinstance(outline, Mixed):
        return _needed_in_mixed(b, value, outline)
    inner, places = parts(value), parts(outline)
    if inner is None or places is None:
        return [*leaves(value)]
    return [leaf for part, place in zip(inner, places, strict=True) for leaf in needed(b, part, place)]


def _needed_in_mixed(b: Builder, value: Value, outline: Mixed) -> list[Scalar | None]:
    """A number also goes to each wider alternative, whose leaf can then serve as the wide number."""
    given = {_find(outline.alternatives, part): (tag, part) for tag, part in _tagged(value)}
    found: list[Scalar | None]
    if not isinstance(value, Mixed):
        found = [values.constant(*given)]
    elif all(new == old for new, (old, _) in given.items()):
        found = [value.tag]
    else:
        found = [mixed.chosen([(value.has([old]), values.constant(new)) for new, (old, _) in given.items()])]
    numbers = [part for _, part in given.values() if isinstance(part, Scalar)]
    for tag, place in outline.alternatives:
        if isinstance(place, Scalar):
            fed = [number for number in numbers if mixed.feeds(number.type, place.type)]
            found.append(mixed.viewed_as(b, value, place.type, fed) if fed else None)
        else:
            found += needed(b, given[tag][1], place) if tag in given else [None] * len(leaves(place))
    return found


def contents(outline: Value, stored: Iterable[Scalar], among: Collection[Path] | None = None) -> Value:
    """The value that a place holds, from its leaves. `among` names the alternatives that it may be."""
    pairs = zip(leaves(outline), stored, strict=True)
    home = rebuild(outline, (leaf._replace(code=found.code) for leaf, found in pairs))
    return held(home, _possible(outline, among, ()))


def _possible(outline: Value, among: Collection[Path] | None, path: Path) -> Value:
    """The outline without the alternatives that are ruled out, and with its constants as values."""
    if isinstance(outline, Scalar):
        if isinstance(outline.code, Constant):
            return values.constant(outline.type.python(outline.code.value))
        return outline
    if isinstance(outline, Mixed):
        left = [pair for pair in outline.alternatives if among is None or (*path, pair[0]) in among]
        left = [(tag, _possible(part, among, (*path, tag))) for tag, part in left or outline.alternatives]
        return Mixed(_TAG, tuple(left))
    inner = parts(outline)
    if inner is None:
        return outline
    return with_parts(outline, (_possible(part, among, (*path, at)) for at, part in enumerate(inner)))


def paths(value: Value, outline: Value, path: Path = ()) -> Iterator[Path]:
    """Names the alternatives of the outline that `value` may be."""
    if isinstance(outline, Mixed):
        places = dict(outline.alternatives)
        for part in mixed.alternatives(value):
            tag = _find(outline.alternatives, part)
            assert tag is not None
            yield (*path, tag)
            yield from paths(part, places[tag], (*path, tag))
    else:
        for at, pair in enumerate(zip(parts(value) or (), parts(outline) or (), strict=True)):
            yield from paths(*pair, (*path, at))


def held(home: Value, *found: Value) -> Value:
    """What is known of a place that holds one of these values."""
    found = tuple(part for value in found for part in mixed.alternatives(value))
    if isinstance(home, Mixed):
        return _held_mixed(home, found)
    places = parts(home)
    if places is not None:
        columns = zip(*(parts(value) or () for value in found), strict=True)
        return with_parts(home, (held(place, *column) for place, column in zip(places, columns, strict=True)))
    return rebuild(home, map(_held_leaf, leaves(home), zip(*map(leaves, found), strict=True)))


def _held_mixed(home: Mixed, found: Sequence[Value]) -> Value:
    tags = [_find(home.alternatives, part) for part in found]
    present = [
        (tag, held(place, *[part for part, its in zip(found, tags, strict=True) if its == tag]))
        for tag, place in home.alternatives
        if tag in tags
    ]
    type = mixed.wide_type([part for _, part in present if isinstance(part, Scalar)])
    wide = next((place for place in home.numbers if place.type == type), None)
    return mixed.gathered(home.tag.code, present, wide)


def _held_leaf(place: Scalar, found: Sequence[Scalar]) -> Scalar:
    known, first = mixed.joined_bounds(found), found[0]
    is_real = not isinstance(first.code, Placeholder)
    if is_real and first.is_fixed and all(other.code == first.code for other in found):
        leaf = Scalar(first.type, first.code, known, first.constant)
    else:
        leaf = values.with_bounds(Scalar(place.type, place.code, known), known)
    if any(other.array_sites or other.of_list for other in found):
        sites = frozenset().union(*(other.array_sites or {values.OR_NUMBER} for other in found))
        sites = sites if any(other.array_sites for other in found) else frozenset()
        return leaf._replace(array_sites=sites, of_list=all(other.of_list for other in found))
    return leaf


def either(b: Builder, condition: Scalar, first: Value, second: Value, what: str) -> Value:
    """A choice with no branch, between values that are evaluated already."""
    if condition.constant is not None:
        return first if condition.constant else second
    outline, condition = unite(of(first), second, what), b.reusable(condition)

    def choice(leaf: Scalar, x: Scalar | None, y: Scalar | None) -> Scalar:
        codes = [side.code_as(leaf.storage) for side in (x, y) if side is not None]
        code = codes[0] if len(set(codes)) == 1 else op("choose", condition.code, *codes)
        return b.reusable(leaf._replace(code=code))

    return contents(
        outline, map(choice, leaves(outline), needed(b, first, outline), needed(b, second, outline))
    )


def each_number(outline: Value, change: Callable[[Scalar], Scalar]) -> Value:
    """The outline with its own numbers changed, but not those inside a tuple."""
    return _mixed(
        [(tag, change(part) if isinstance(part, Scalar) else part) for tag, part in _tagged(outline)]
    )


def is_mixed(outline: Value) -> bool:
    return isinstance(outline, Mixed) or any(map(is_mixed, parts(outline) or ()))


def of_all(found: Iterable[Value], what: str) -> Value:
    first, *others = found
    return functools.reduce(lambda outline, value: unite(outline, value, what), others, of(first))
