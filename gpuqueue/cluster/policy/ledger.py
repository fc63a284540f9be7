"""A job's items: each is free, lent to a worker, or done. It knows nothing of Dask or of time."""

from __future__ import annotations

from collections.abc import Iterable

from gpuqueue.cluster.policy.ranges import RangeSet, Span


class Ledger:
    """Records which items of a job are done.

    However often a range runs, `accept` is true for each of its items once.
    """

    def __init__(self, count: int, done: Iterable[tuple[int, int]] = ()) -> None:
        self.count = count
        self.done = RangeSet(done)
        self.free = RangeSet([(0, count)])
        self._lent: set[Span] = set()
        for span in self.done:
            self.free.remove(span)

    @property
    def is_complete(self) -> bool:
        return self.done.items == self.count

    def is_done_below(self, index: int) -> bool:
        return index == 0 or self.done.covers(Span(0, index))

    def first_free(self) -> Span | None:
        return next(iter(self.free), None)

    def lend(self, span: Span) -> None:
        if not self.free.covers(span):
            raise ValueError(f"{span} are not all free")
        self.free.remove(span)
        self._lent.add(span)

    def take_back(self, span: Span) -> None:
        """Free a lent span, so that it can be cut anew."""
        self._lent.remove(span)
        self.free.add(span)

    def accept(self, span: Span) -> bool:
        """Mark a span done. False for a repeat, and for a late result whose items were cut anew."""
        if span in self._lent:
            self._lent.remove(span)
        elif self.free.covers(span):
            self.free.remove(span)
        else:
            return False
        self.done.add(span)
        return True
