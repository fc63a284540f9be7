"""A job as it travels from the client to the driver."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dask.config
from dask.utils import parse_bytes

from gpuqueue.cluster.transport.job_rows import RowContents
from gpuqueue.core.errors import InputError
from gpuqueue.core.figures import format_bytes
from gpuqueue.core.limits import MAX_GATHERED_BYTES

if TYPE_CHECKING:
    from gpuqueue.cluster.protocol.dask_stream import DaskStream
    from gpuqueue.cluster.protocol.sent_until import SentUntil
    from gpuqueue.streams.source import Source
from gpuqueue.cluster.worker.plan import Plan


@dataclass(frozen=True)
class JobSpec:
    """All that a driver needs to run a job."""

    plan: Plan
    held: Source | DaskStream | None  # the input, when it is not in the plan
    item_bytes: float
    gather_limit_bytes: int
    identity: dict[str, Any] | None  # what its checkpoint must have been written for
    wants_cupy: bool
    until: SentUntil | None = None
    rows: RowContents | None = None  # what the job's row files hold, in place of `held` and the constants


def gather_limit_bytes() -> int:
    return parse_bytes(dask.config.get("gpuqueue.gather-limit", MAX_GATHERED_BYTES))


def check_gathered(size_bytes: int, limit_bytes: int, limit_name: str = "the limit") -> None:
    if size_bytes > limit_bytes:
        raise InputError(
            f"the result would take {format_bytes(size_bytes)} of memory, and {limit_name} is "
            f"{format_bytes(limit_bytes)}; write it to files with output= (-o on the command line)"
        )
