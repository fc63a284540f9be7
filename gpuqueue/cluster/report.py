"""What a finished chunk gives back."""

from __future__ import annotations

from dataclasses import dataclass

from gpuqueue.cluster.ranges import Span
from gpuqueue.core.outcome import Outcome


@dataclass(frozen=True)
class Report:
    outcome: Outcome  # with no columns when they went to a file
    worker: str
    started_at: float
    ended_at: float

    @property
    def span(self) -> Span:
        return Span(self.outcome.start, self.outcome.stop)

    @property
    def span_ms(self) -> Span:
        """When it ran, in Unix milliseconds."""
        return Span(int(self.started_at * 1000), int(max(self.started_at, self.ended_at) * 1000))
