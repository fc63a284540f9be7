"""What is known of an integer's value. It removes checks, and keeps small integers in 32 bits."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from gpuqueue.units.translate.ir.number_types import INT32, Type

# A quantity that never changes while an item runs, such as an array's length, and a number added to it.
Symbolic = tuple[Hashable, int]


class Bounds(NamedTuple):
    """The least and greatest value of an integer, and how it relates to a named one."""

    low: int
    high: int
    equals: Symbolic | None = None
    at_most: Symbolic | None = None

    def fits(self, type: Type) -> bool:
        return type.lowest <= self.low and self.high <= type.highest

    def holds(self, value: int) -> bool:
        return self.low <= value <= self.high

    def clip(self, low: int, high: int) -> Bounds:
        """The part from `low` to `high`. Where there is none the code is never reached, so any will do."""
        low, high = max(low, self.low), min(high, self.high)
        return self._replace(low=low, high=high) if low <= high else self

    def named(self, symbol: Hashable) -> Bounds:
        return self._replace(equals=(symbol, 0), at_most=self.at_most or (symbol, 0))

    def shifted(self, by: int) -> Bounds:
        return Bounds(self.low + by, self.high + by, _moved(self.equals, by), _moved(self.at_most, by))

    def is_below(self, other: Bounds) -> bool:
        if self.high < other.low:
            return True
        return other.equals is not None and any(
            known is not None and known[0] == other.equals[0] and known[1] < other.equals[1]
            for known in (self.at_most, self.equals)
        )

    def given_at_most(self, other: Bounds) -> Bounds:
        return self.clip(self.low, other.high)._replace(at_most=other.equals or other.at_most or self.at_most)


def of_type(type: Type) -> Bounds:
    return Bounds(type.lowest, type.highest)


def join(a: Bounds, b: Bounds) -> Bounds:
    at_most = None
    if a.at_most and b.at_most and a.at_most[0] == b.at_most[0]:
        at_most = (a.at_most[0], max(a.at_most[1], b.at_most[1]))
    return Bounds(min(a.low, b.low), max(a.high, b.high), a.equals if a.equals == b.equals else None, at_most)


def widen(old: Bounds, new: Bounds, type: Type) -> Bounds:
    """Bounds that hold `new`, from a short list, so that a loop's bounds settle in a few rounds."""
    low, high = new.low, new.high
    if low < old.low:
        low = max(type.lowest, next(edge for edge in (0, -1, INT32.lowest, type.lowest) if edge <= low))
    if high > old.high:
        high = min(type.highest, INT32.highest if high <= INT32.highest else type.highest)
    return Bounds(low, high, new.equals, new.at_most if new.at_most == old.at_most else None)


def corners(operation: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    """The bounds of an operation that is monotonic in each operand."""
    values = [operation(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return Bounds(min(values), max(values))


def add(a: Bounds, b: Bounds) -> Bounds:
    if b.low == b.high:
        return a.shifted(b.low)
    if a.low == a.high:
        return b.shifted(a.low)
    return Bounds(a.low + b.low, a.high + b.high, None, _moved(a.at_most, b.high))


def subtract(a: Bounds, b: Bounds) -> Bounds:
    return add(a, Bounds(-b.high, -b.low))


def multiply(a: Bounds, b: Bounds) -> Bounds:
    return corners(lambda x, y: x * y, a, b)


def bitwise(symbol: str, a: Bounds, b: Bounds) -> Bounds:
    if symbol == "&" and (a.low >= 0 or b.low >= 0):
        return Bounds(0, min(side.high for side in (a, b) if side.low >= 0))
    bits = max((~edge if edge < 0 else edge).bit_length() for edge in (a.low, a.high, b.low, b.high))
    return Bounds(0 if a.low >= 0 and b.low >= 0 else -(1 << bits), (1 << bits) - 1)


def _moved(known: Symbolic | None, by: int) -> Symbolic | None:
    return known and (known[0], known[1] + by)
