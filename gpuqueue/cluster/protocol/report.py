"""What a finished chunk gives back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.transport.stored_value import StoredValue
from gpuqueue.core.outcome import Outcome


class Origin(NamedTuple):
    """The block of a Dask stream that a chunk read. One that Dask computes anew may come out otherwise."""

    start: int
    stop: int
    sample: str  # a digest of some of its rows


@dataclass(frozen=True)
class Report:
    """A chunk's outcome, with where and when it ran."""

    outcome: Outcome  # with no columns when they went to a file
    worker: str
    started_at: float
    ended_at: float
    origin: Origin | None = None
    read_bytes: int = 0  # of the text and lists that it read from a file
    stored: StoredValue | None = None  # its columns and index, if they are in the result file's journal

    @property
    def span(self) -> Span:
        return Span(self.outcome.start, self.outcome.stop)

    @property
    def span_ms(self) -> Span:
        """When it ran, in Unix milliseconds."""
        return Span(int(self.started_at * 1000), int(max(self.started_at, self.ended_at) * 1000))
