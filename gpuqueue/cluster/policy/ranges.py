"""Ranges of item indices, and sets of them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

_START, _STOP = attrgetter("start"), attrgetter("stop")


class Span(NamedTuple):
    """Items `start` up to, but not including, `stop`."""

    start: int
    stop: int

    @property
    def items(self) -> int:
        return self.stop - self.start

    def __str__(self) -> str:
        return f"items {self.start:,} to {self.stop - 1:,}"


class RangeSet:
    """A set of items, held as ordered spans that neither overlap nor touch."""

    def __init__(self, spans: Iterable[tuple[int, int]] = ()) -> None:
        self._spans: list[Span] = []
        self.items = 0
        for span in spans:
            self.add(Span(*span))

    def __iter__(self) -> Iterator[Span]:
        return iter(self._spans)

    def overlaps(self, span: Span) -> bool:
        at = bisect_right(self._spans, span.start, key=_STOP)
        return at < len(self._spans) and self._spans[at].start < span.stop

    def covers(self, span: Span) -> bool:
        at = bisect_right(self._spans, span.start, key=_START) - 1
        return at >= 0 and span.stop <= self._spans[at].stop

    def add(self, span: Span) -> None:
        if not span.items:
            return
        low = bisect_left(self._spans, span.start, key=_STOP)
        high = bisect_right(self._spans, span.stop, key=_START)
        joined = [*self._spans[low:high], span]
        self._replace(low, high, [Span(min(map(_START, joined)), max(map(_STOP, joined)))])

    def remove(self, span: Span) -> None:
        low = bisect_right(self._spans, span.start, key=_STOP)
        high = bisect_left(self._spans, span.stop, key=_START)
        if span.items and low < high:
            ends = Span(self._spans[low].start, span.start), Span(span.stop, self._spans[high - 1].stop)
            self._replace(low, high, [end for end in ends if end.items > 0])

    def _replace(self, low: int, high: int, spans: list[Span]) -> None:
        self.items += sum(span.items for span in spans) - sum(span.items for span in self._spans[low:high])
        self._spans[low:high] = spans


def most_at_once(spans: Iterable[Span]) -> int:
    """The most spans that share a point, and at least 1."""
    edges = sorted(edge for span in spans for edge in ((span.start, 1), (span.stop, -1)))
    return max(1, *accumulate((change for _, change in edges), initial=0))
