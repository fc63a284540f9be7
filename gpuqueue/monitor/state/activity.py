"""How busy a device was over time, worked out from the chunks that it finished."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuqueue.monitor.state.timeline import ChunkSpan

Floats = NDArray[np.float64]
SHORTEST_SPAN_S = 1e-5


class Activity(NamedTuple):
    """A device's use, as shares from 0 to 1, one for each interval. NaN is a figure that is not known."""

    lanes: Floats
    kernels: Floats
    copies: Floats
    others: Floats  # of the time, in other jobs' kernels and copies
    idle: Floats
    memory: Floats


def measure_activity(
    spans: Sequence[ChunkSpan], edges: Floats, other_spans: Sequence[ChunkSpan] = ()
) -> Activity:
    """Spreads each span's work evenly over its time, and sums it between neighbouring `edges`.

    `other_spans` are other jobs' on the same device. A copy that runs beside a kernel costs no time, so the
    four shares of time add up to 1.
    """
    own, other = _spread(spans, edges), _spread(other_spans, edges)
    widths_s = np.diff(edges)
    kernels = np.minimum(_ratio(own["kernel_s"], widths_s), 1)
    others = np.minimum(_ratio(other["kernel_s"], widths_s), 1 - kernels)
    copies = np.minimum(_ratio(own["copy_s"], widths_s), 1 - kernels - others)
    others = np.minimum(others + _ratio(other["copy_s"], widths_s), 1 - kernels - copies)
    memory = np.maximum(own["memory_share"], other["memory_share"])
    return Activity(
        lanes=_ratio(own["busy_lanes"], own["lanes"]),
        kernels=kernels,
        copies=copies,
        others=others,
        idle=1 - kernels - copies - others,
        memory=np.where(memory > 0, memory, np.nan),
    )


def _spread(spans: Sequence[ChunkSpan], edges: Floats) -> dict[str, Floats]:
    """For each interval, its part of the spans' sums, and the most memory in use."""
    table = np.array(spans, np.float64).reshape(-1, len(ChunkSpan._fields))
    column = dict(zip(ChunkSpan._fields, table.T[:, :, None], strict=True))
    starts, ends = column["started_at"], column["ended_at"]
    weights = _weights(starts, ends, edges)
    sums = {name: (weights * column[name]).sum(axis=0) for name in ("copy_s", "busy_lanes", "lanes")}
    # Where chunks overlap, the one that ends first counts the kernels' time, so the next one's comes after.
    earlier_ends = np.concatenate([starts[:1], ends[:-1]])
    kernel_starts = np.maximum(starts, np.minimum(earlier_ends, ends - column["kernel_s"]))
    sums["kernel_s"] = (_weights(kernel_starts, ends, edges) * column["kernel_s"]).sum(axis=0)
    return {**sums, "memory_share": ((weights > 0) * column["memory_share"]).max(axis=0, initial=0)}


def _weights(starts: Floats, ends: Floats, edges: Floats) -> Floats:
    """The share of each span, a row, that lies in each interval."""
    starts = np.minimum(starts, ends - SHORTEST_SPAN_S)
    return np.maximum(np.minimum(ends, edges[1:]) - np.maximum(starts, edges[:-1]), 0) / (ends - starts)


def mean_of_known(rows: Floats) -> Floats:
    return _ratio(np.nansum(rows, axis=0), np.isfinite(rows).sum(axis=0))


def _ratio(parts: Floats, wholes: Floats) -> Floats:
    return np.divide(parts, wholes, out=np.full(parts.shape, np.nan), where=wholes > 0)
