"""Keeps Dask's records of our tasks from growing with each job and chunk.

Dask never drops a span, a span's task groups, or its note of each `submit`. So all our tasks share one span,
from which the scheduler sweeps what is over.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import dask
from dask.utils import key_split

SPAN = "gpuqueue"
SWEEP_S = 1.0


def in_our_span() -> AbstractContextManager[Any]:
    """Tasks submitted in here join the span, and so do those that they submit."""
    return dask.annotate(span={"name": (SPAN,), "ids": (SPAN,)})


def sweep(scheduler: Any) -> None:
    spans = scheduler.extensions.get("spans")
    span = spans and spans.spans.get(SPAN)
    if not span:
        return
    notes = span.metadata["collections"]
    over = {group for group in span.groups if scheduler.task_groups.get(group.name) is not group}
    if over:
        over.remove(max(over, key=lambda group: group.stop))  # Dask reads the span's end from it
    if not (notes or over):
        return
    notes.clear()
    span.groups -= over
    for computation in scheduler.computations:
        computation.groups -= over
    key_split.cache_clear()  # it would hold the last 100,000 keys
    for stream in scheduler.stream_comms.values():
        stream.recent_message_log.clear()  # a debugging aid, which would hold up to 1 MB of each job's input
