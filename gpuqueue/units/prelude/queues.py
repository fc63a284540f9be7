"""`collections.deque`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpuqueue.units.prelude.primitives import give_up


class Deque:
    """Its elements are `items[first:]`, so that taking from the left seldom moves the others."""

    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self.maxlen, self._items, self._changes = maxlen, list(iterable), 0
        self._first = 0 if maxlen is None else max(len(self._items) - maxlen, 0)

    def __len__(self) -> int:
        return len(self._items) - self._first

    def __getitem__(self, at: int) -> Any:
        if not -len(self) <= at < len(self):
            raise IndexError("deque index out of range")
        return self._items[at if at < 0 else self._first + at]

    def __iter__(self) -> Iterator[Any]:
        changes = self._changes
        for at in range(self._first, len(self._items)):
            yield self._items[at]
            if self._changes != changes:
                give_up("RuntimeError: deque mutated during iteration")

    def __contains__(self, item: Any) -> bool:
        return item in self._items[self._first :]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Deque) and self._items[self._first :] == other._items[other._first :]

    def append(self, item: Any, /) -> None:
        self._items.append(item)
        self._changes += 1
        if self.maxlen is not None and len(self) > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any, /) -> None:
        if self._first:
            self._first -= 1
            self._items[self._first] = item
        else:
            self._items.insert(0, item)
        self._changes += 1
        if self.maxlen is not None and len(self) > self.maxlen:
            self.pop()

    def extend(self, iterable: Any, /) -> None:
        for item in list(iterable):
            self.append(item)

    def pop(self) -> Any:
        item = self[-1]
        self._items.pop()
        self._changes += 1
        return item

    def popleft(self) -> Any:
        item = self[0]
        self._first += 1
        self._changes += 1
        if self._first > len(self):
            del self._items[: self._first]
            self._first = 0
        return item

    def clear(self) -> None:
        self._items.clear()
        self._first, self._changes = 0, self._changes + 1
