"""A job as it travels from the driver to each worker."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from gpuqueue.cluster.worker.shared_rows import SharedRows
from gpuqueue.core.options import QueueOptions
from gpuqueue.units.work import Work

if TYPE_CHECKING:
    from gpuqueue.cluster.storage.checkpoint import Checkpoint
    from gpuqueue.streams.outputs.output import Output
    from gpuqueue.streams.source import Source


@dataclass(frozen=True)
class Plan:
    """What a worker needs to run any chunk of a job. It is sent to each worker once."""

    key: str
    client: str  # the id of the client that submitted it
    work: Work
    queue: QueueOptions
    priority: int
    source: Source | None  # None when the rows are with the driver, or come with each chunk
    output: Output | None
    checkpoint: Checkpoint | None
    shared_rows: SharedRows = field(default_factory=SharedRows)

    @cached_property
    def sees_source(self) -> bool:
        """Asked only by chunks, on each worker's own copy."""
        return self.source is not None and self.source.is_visible()

    @property
    def row_bytes(self) -> int:
        """What each item is sure to give. How much it yields is known only once it has run."""
        return 0 if self.work.program.yields else self.work.row_bytes

    def gathered_bytes(self, count: int) -> int:
        return 0 if self.output else count * self.row_bytes
