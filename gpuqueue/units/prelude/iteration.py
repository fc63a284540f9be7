"""Functions of `itertools`. Each is a generator, which a loop or a comprehension may run over."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpuqueue.units.prelude.primitives import is_constant, refuse


def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total, is_first = initial, initial is None
    if initial is not None:
        yield initial
    for item in iterable:
        total, is_first = item if is_first else total + item if func is None else func(total, item), False
        yield total


def pairwise(iterable: Any, /) -> Iterator[Any]:
    items = list(iterable)
    for at in range(1, len(items)):
        yield items[at - 1], items[at]


def product(*iterables: Any, repeat: int = 1) -> Iterator[Any]:
    pools = tuple(list(iterable) for iterable in iterables) * repeat
    strides = tuple(_size(pools[at + 1 :]) for at in range(len(pools)))
    for turn in range(_size(pools)):
        yield tuple(pools[at][turn // strides[at] % len(pools[at])] for at in range(len(pools)))


def _size(pools: Any) -> int:
    size = 1
    for length in tuple(len(pool) for pool in pools):
        size *= length
    return size


def combinations(iterable: Any, r: int) -> Iterator[Any]:
    _check_size(r)
    pool, chosen = list(iterable), list(range(r))
    while r <= len(pool):
        yield tuple(pool[chosen[at]] for at in range(r))
        moved = r - 1
        while moved >= 0 and chosen[moved] == moved + len(pool) - r:
            moved -= 1
        if moved < 0:
            break
        first = chosen[moved] + 1
        for at in range(moved, r):
            chosen[at] = first + at - moved


def combinations_with_replacement(iterable: Any, r: int) -> Iterator[Any]:
    _check_size(r)
    pool, chosen = list(iterable), [0] * r
    while pool or not r:
        yield tuple(pool[chosen[at]] for at in range(r))
        moved = r - 1
        while moved >= 0 and chosen[moved] == len(pool) - 1:
            moved -= 1
        if moved < 0:
            break
        first = chosen[moved] + 1
        for at in range(moved, r):
            chosen[at] = first


def permutations(iterable: Any, r: Any = None) -> Iterator[Any]:
    pool = list(iterable)
    size = len(pool) if r is None else r
    _check_size(size)
    order = list(range(len(pool)))
    while size <= len(pool):
        yield tuple(pool[order[at]] for at in range(size))
        # With the unused places descending, the next whole order differs in the used ones.
        _reverse_from(order, size)
        moved = len(order) - 2
        while moved >= 0 and order[moved] > order[moved + 1]:
            moved -= 1
        if moved < 0:
            break
        larger = len(order) - 1
        while order[larger] < order[moved]:
            larger -= 1
        order[moved], order[larger] = order[larger], order[moved]
        _reverse_from(order, moved + 1)


def _reverse_from(order: list[int], start: int) -> None:
    for at in range((len(order) - start) // 2):
        order[start + at], order[-1 - at] = order[-1 - at], order[start + at]


def _check_size(r: int) -> None:
    if not is_constant(r):
        refuse("the length of these tuples must be a constant; give r as one, or recurse with a list")
    if r < 0:
        raise ValueError("r must be non-negative")


def chain(*iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable
