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
    """Shares from 0 to 1, one for each interval. NaN stands where a figure is not known."""

    lanes: Floats
    kernels: Floats
    copies: Floats
    idle: Floats
    memory: Floats


def measure_activity(spans: Sequence[ChunkSpan], edges: Floats) -> Activity:
    """Spreads each span's work evenly over its time, and sums it between neighbouring `edges`.

    A copy that runs beside a kernel costs no time, so the three shares of time add up to 1.
    """
    table = np.array(spans, np.float64).reshape(-1, len(ChunkSpan._fields))
    column = dict(zip(ChunkSpan._fields, table.T[:, :, None], strict=True))
    ends = column["ended_at"]
    starts = np.minimum(column["started_at"], ends - SHORTEST_SPAN_S)
    weights = np.maximum(np.minimum(ends, edges[1:]) - np.maximum(starts, edges[:-1]), 0) / (ends - starts)

    def total(name: str) -> Floats:
        return (weights * column[name]).sum(axis=0)

    widths_s = np.diff(edges)
    kernels = np.minimum(_ratio(total("kernel_s"), widths_s), 1)
    copies = np.minimum(_ratio(total("copy_s"), widths_s), 1 - kernels)
    memory = ((weights > 0) * column["memory_share"]).max(axis=0, initial=0)
    return Activity(
        lanes=_ratio(total("busy_lanes"), total("lanes")),
        kernels=kernels,
        copies=copies,
        idle=1 - kernels - copies,
        memory=np.where(memory > 0, memory, np.nan),
    )


def mean_of_known(rows: Floats) -> Floats:
    return _ratio(np.nansum(rows, axis=0), np.isfinite(rows).sum(axis=0))


def _ratio(parts: Floats, wholes: Floats) -> Floats:
    return np.divide(parts, wholes, out=np.full(parts.shape, np.nan), where=wholes > 0)
