"""A Dask collection or future as it travels from the client to the driver."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dask.base import tokenize
from distributed import Future

from gpuqueue.core.layout import Layout
from gpuqueue.core.types import Quotients
from gpuqueue.streams.columns.binding import ColumnRequest


@dataclass(frozen=True)
class DaskStream:
    """Describes a Dask collection as blocks that a driver can compute."""

    blocks: Sequence[Any]  # each a Delayed that gives a stream in memory
    lengths: Sequence[int] | None  # None when only computing the blocks can tell
    request: ColumnRequest
    column_names: frozenset[str]
    token: str  # Dask's name for the data
    futures: Sequence[Future[Any]]  # what is persisted; optimizing the blocks leaves only their keys
    layout: Layout | None = None  # of a stream with a shape, whose blocks are slabs
    quotients: Quotients = frozenset()

    def fingerprint(self, earlier: str | None = None) -> str:
        return f"dask-{self.token}-{tokenize(list(self.request.keep))}"
