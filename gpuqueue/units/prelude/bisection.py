"""`bisect`, on a list, a tuple or an array. Its `bisect` and `insort` are the two that end in `_right`."""

from __future__ import annotations

from typing import Any


def bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _place(a, x, lo, hi, key, False)


def bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _place(a, x, lo, hi, key, True)


def insort_left(a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_place(a, x if key is None else key(x), lo, hi, key, False), x)


def insort_right(a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_place(a, x if key is None else key(x), lo, hi, key, True), x)


def _place(items: Any, wanted: Any, low: int, end: int | None, key: Any, past_equals: bool) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    high = len(items) if end is None or end == -1 else end
    while low < high:
        middle = (low + high) // 2
        found = items[middle] if key is None else key(items[middle])
        if (not wanted < found) if past_equals else found < wanted:
            low = middle + 1
        else:
            high = middle
    return low
