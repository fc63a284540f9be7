"""Accounts for the time of kernels or copies, of which two threads may run one each at once."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import perf_counter_ns

_RECENT_SPANS = 16  # threads report in any order, so a span may overlap any of the last few


@dataclass(frozen=True)
class KernelTime:
    """How long some kernels or copies took."""

    own_s: float
    counted_s: float  # the part that no earlier span has counted, so that these sum to the busy time
    ran_alone: bool

    def __add__(self, other: KernelTime) -> KernelTime:
        return KernelTime(
            self.own_s + other.own_s, self.counted_s + other.counted_s, self.ran_alone and other.ran_alone
        )


class BusyClock:
    """Times kernels or copies, and counts the time in which they overlap only once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent_spans: deque[tuple[int, int]] = deque(maxlen=_RECENT_SPANS)
        self._begun = 0
        self._running = 0

    def time_on_host(self, run: Callable[[], object]) -> float:
        """The seconds that `run` adds to the busy time."""

        def span() -> tuple[int, int]:
            began_ns = perf_counter_ns()
            run()
            return began_ns, perf_counter_ns()

        return self.time(span).counted_s

    def time(self, run: Callable[[], tuple[int, int]]) -> KernelTime:
        """`run` runs a kernel to its end, and returns when it began and ended by the GPU's clock."""
        with self._lock:
            began_alone = self._running == 0
            self._running += 1
            self._begun += 1
            number = self._begun
        try:
            began_ns, ended_ns = run()
        finally:
            with self._lock:
                self._running -= 1
        with self._lock:
            counted_ns = _uncovered_ns(began_ns, ended_ns, self._recent_spans)
            self._recent_spans.append((began_ns, ended_ns))
            return KernelTime(
                (ended_ns - began_ns) / 1e9, counted_ns / 1e9, began_alone and number == self._begun
            )


def _uncovered_ns(began_ns: int, ended_ns: int, spans: Iterable[tuple[int, int]]) -> int:
    uncovered_ns = 0
    for other_began_ns, other_ended_ns in sorted(span for span in spans if span[1] > began_ns):
        uncovered_ns += max(min(other_began_ns, ended_ns) - began_ns, 0)
        began_ns = max(began_ns, other_ended_ns)
    return uncovered_ns + max(ended_ns - began_ns, 0)
