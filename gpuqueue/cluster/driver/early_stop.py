"""`until` on a cluster: the driver takes chunks in the order of their items, and asks about those so far."""

from __future__ import annotations

import time
from collections.abc import Callable

from gpuqueue.cluster.driver.partial_result import ChunkRows, PartialResult
from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.protocol.report import Report
from gpuqueue.core.limits import MAX_ITEMS
from gpuqueue.core.result import Result
from gpuqueue.core.until import Until, is_enough

ASKING_SHARE = 0.2  # of the driver's time, at most
WAITING_PER_WORKER = 16  # chunks that may wait for an earlier one, before the workers turn to that


class EarlyStop:
    """Keeps the partial result to the first items, and ends the job once `until` is true of them.

    A chunk that finishes ahead of an earlier one waits here. It is not saved, so a new driver runs it again.
    With no `until`, every chunk goes straight in, and the job never ends early.
    """

    def __init__(self, until: Until | None, partial: PartialResult, result_now: Callable[[], Result]) -> None:
        self._until = until
        self._partial = partial
        self._result_now = result_now
        self._waiting: dict[int, Report] = {}  # by first item
        self._asked_items = 0
        self._next_ask_s = 0.0

    @property
    def waiting_spans(self) -> list[Span]:
        return [report.span for report in self._waiting.values()]

    def add(self, report: Report) -> list[tuple[Report, ChunkRows]]:
        """The chunks that this one lets into the partial result."""
        if self._until is None:
            return [(report, self._partial.add(report))]
        self._waiting[report.span.start] = report
        added = []
        while due := self._waiting.pop(self._partial.count, None):
            added.append((due, self._partial.add(due)))
        return added

    def horizon(self) -> int:
        """No new chunk should start past this item."""
        most = WAITING_PER_WORKER * max(len(self._partial.snapshot.workers), 1)
        return max(self._waiting) if len(self._waiting) > most else MAX_ITEMS

    def is_met(self, *, at_once: bool = False) -> bool:
        """Asks `until`, if there are new items. Unless it is `at_once`, a slow function is asked seldom."""
        if self._until is None:
            return False
        snapshot, items, began_s = self._partial.snapshot, self._partial.count, time.monotonic()
        # A checkpoint's summed tallies may hold later items too, until the items before those are done.
        has_news = items > self._asked_items and snapshot.counted.items == items
        if not snapshot.has_enough and has_news and (at_once or began_s >= self._next_ask_s):
            self._asked_items = items
            snapshot.has_enough = is_enough(self._until, self._result_now())
            self._next_ask_s = began_s + (time.monotonic() - began_s) / ASKING_SHARE
        return snapshot.has_enough
