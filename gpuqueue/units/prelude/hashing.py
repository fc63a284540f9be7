"""What compiled code runs for a dict or a set that changes. The python device has the real ones.

Entries lie in the order of their insertion, and form a tree in which each bit of a key's hash chooses a
child. That never needs rehashing, which would be most of the code that each insertion inlines.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

END = -1
_LARGEST = 2**62  # an int and a float past it share one hash, so that neither is converted
_MASK = 2**31 - 1


class Table(NamedTuple):
    """Two lists, of tuples."""

    entries: (
        Any  # of (key, value, is_present, even, odd); the last two are the places of its children, or END
    )
    state: Any  # of one (size, changes, gaps, root); where nothing is deleted, gaps is the constant 0


def at(items: Any, place: int) -> Any:
    """`items[place]` with no check. The translator has a rule for it."""
    raise NotImplementedError


def set_at(items: Any, place: int, item: Any) -> None:
    """The translator has a rule for it."""
    raise NotImplementedError


def key_hash(key: Any) -> int:
    """The translator has a rule for it."""
    raise NotImplementedError


def same_key(first: Any, second: Any) -> bool:
    """The translator has a rule for it."""
    raise NotImplementedError


def int_hash(n: int) -> int:
    return (n ^ (n >> 31)) & _MASK if -_LARGEST < n < _LARGEST else 0


def float_hash(x: float) -> int:
    if not abs(x) < _LARGEST:
        return 0
    whole = math.floor(x)
    return (int_hash(whole) ^ int((x - whole) * _MASK)) & _MASK


def joined_hash(first: int, second: int) -> int:
    return (first * 1_000_003 + second) & _MASK


def _search(table: Table, key: Any) -> tuple[int, int, int]:
    """The key's entry, even a deleted one, or END. Then its parent, and on which side of that it belongs."""
    place, parent, side, bits = at(table.state, 0)[3], END, 0, key_hash(key)
    while place != END:
        other, _, _, even, odd = at(table.entries, place)
        if same_key(other, key):
            break
        parent, side, bits = place, bits & 1, bits >> 1
        place = odd if side else even
    return place, parent, side


def _attach(table: Table, place: int, parent: int, side: int) -> None:
    if parent == END:
        set_at(table.state, 0, (*at(table.state, 0)[:3], place))
    else:
        key, value, is_present, even, odd = at(table.entries, parent)
        set_at(
            table.entries, parent, (key, value, is_present, even if side else place, place if side else odd)
        )


def find(table: Table, key: Any) -> int:
    """The place of the key's entry, or END."""
    place = _search(table, key)[0]
    return place if place != END and at(table.entries, place)[2] else END


def put(table: Table, key: Any, value: Any) -> None:
    place, parent, side = _search(table, key)
    even = odd = END
    if place != END:
        first_key, _, is_present, even, odd = at(table.entries, place)
        if is_present:
            set_at(table.entries, place, (first_key, value, True, even, odd))
            return
    table.entries.append((key, value, True, even, odd))
    size, changes, gaps, root = at(table.state, 0)
    set_at(table.state, 0, ((size + 1) & _MASK, (changes + 1) & _MASK, gaps, root))
    _attach(table, len(table.entries) - 1, parent, side)


def delete(table: Table, place: int) -> None:
    key, value, _, even, odd = at(table.entries, place)
    set_at(table.entries, place, (key, value, False, even, odd))
    size, changes, gaps, root = at(table.state, 0)
    set_at(table.state, 0, ((size - 1) & _MASK, (changes + 1) & _MASK, (gaps + 1) & _MASK, root))
    if gaps >= size:
        close_gaps(table)


def clear(table: Table) -> None:
    table.entries.clear()
    set_at(table.state, 0, (0, (at(table.state, 0)[1] + 1) & _MASK, 0, END))


def close_gaps(table: Table) -> None:
    size, changes, gaps, _ = at(table.state, 0)
    if not gaps:
        return
    set_at(table.state, 0, (size, changes, 0, END))
    kept = 0
    for place in range(len(table.entries)):
        key, value, is_present, _, _ = at(table.entries, place)
        if is_present:
            _, parent, side = _search(table, key)
            set_at(table.entries, kept, (key, value, True, END, END))
            _attach(table, kept, parent, side)
            kept = (kept + 1) & _MASK
    while len(table.entries) > size:
        table.entries.pop()
