"""The files that a job's client opened for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuqueue.streams.outputs.output import Output
    from gpuqueue.streams.source import Source


@dataclass(frozen=True)
class JobFiles:
    """What the client opened for a job. A parsed CSV file lasts only as long as its Source does."""

    source: Source | None
    output: Output | None

    def close(self) -> None:
        if self.output is not None:
            self.output.abandon()
        if self.source is not None:
            self.source.close()
