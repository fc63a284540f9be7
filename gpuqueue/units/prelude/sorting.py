"""`sorted`, which a list's `sort` uses too. It is stable, as Python's is."""

from __future__ import annotations

from typing import Any

_MOST_INSERTED = 12


def sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    if key is None:
        return _in_order(list(iterable), _itself, reverse)
    return [item for _, item in _in_order([(key(item), item) for item in iterable], _first, reverse)]


def _itself(item: Any) -> Any:
    return item


def _first(pair: Any) -> Any:
    return pair[0]


def _in_order(items: list[Any], key: Any, reverse: Any) -> list[Any]:
    for item in items:
        if key(item) != key(item):  # where Python puts it depends on its algorithm
            raise NotImplementedError("NaN has no place in a sorted list; leave it out first")
    if reverse:  # twice, so that equal items keep their order
        items.reverse()
    if len(items) <= _MOST_INSERTED:
        _insert_each(items, key)
    else:
        items = _merged(items, key)
    if reverse:
        items.reverse()
    return items


def _insert_each(items: list[Any], key: Any) -> None:
    for at in range(1, len(items)):
        item, place = items[at], at
        while place > 0 and key(item) < key(items[place - 1]):
            items[place] = items[place - 1]
            place -= 1
        items[place] = item


def _merged(items: list[Any], key: Any) -> list[Any]:
    spare, run, size = list(items), 1, len(items)
    while run < size:
        for start in range(0, size, 2 * run):
            middle, end = min(start + run, size), min(start + 2 * run, size)
            left, right = start, middle
            for place in range(start, end):
                if left == middle or (right < end and key(items[right]) < key(items[left])):
                    spare[place] = items[right]
                    right += 1
                else:
                    spare[place] = items[left]
                    left += 1
        items, spare, run = spare, items, 2 * run
    return items
