"""`functools.reduce`, `filter` and `math.fsum`. They stand in on every device, so all count their steps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any


def reduce(function: Any, iterable: Any, /, *initial: Any) -> Any:
    if initial:
        total = initial[0]
        for item in iterable:
            total = function(total, item)
        return total
    items = list(iterable)
    if not items:
        raise TypeError("reduce() of an empty iterable, with None to start from")
    total = items[0]
    for at in range(1, len(items)):
        total = function(total, items[at])
    return total


def filter(function: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def fsum(iterable: Any, /) -> float:
    """Shewchuk's method: the sum so far is held exactly, in floats that do not overlap."""
    parts: list[float] = []
    special = infinite = 0.0
    for term in iterable:
        x = float(term)
        if math.isfinite(x):
            _add_exactly(parts, x)
        else:
            special, infinite = special + x, infinite + (x if x == x else 0.0)
            parts.clear()
    if infinite != infinite:
        raise ValueError("-inf + inf in fsum")
    return special if special else _rounded(parts)


def _add_exactly(parts: list[float], x: float) -> None:
    kept = 0
    for at in range(len(parts)):
        large, small = (parts[at], x) if abs(x) < abs(parts[at]) else (x, parts[at])
        x = large + small
        if lost := small - (x - large):
            parts[kept] = lost
            kept += 1
    if not math.isfinite(x):
        raise OverflowError("intermediate overflow in fsum")
    while len(parts) > kept:
        parts.pop()
    if x:
        parts.append(x)


def _rounded(parts: list[float]) -> float:
    total, lost = parts.pop() if parts else 0.0, 0.0
    while parts and not lost:
        before, part = total, parts.pop()
        total = before + part
        lost = part - (total - before)
    # What was rounded as a tie is none if more follows on the same side.
    if parts and (lost < 0) == (parts[-1] < 0) and (total + 2 * lost) - total == 2 * lost:
        total += 2 * lost
    return total
