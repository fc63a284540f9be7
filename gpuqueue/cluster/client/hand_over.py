"""Gives the scheduler a copy of the input of a job that is to outlive its client, from another machine."""

from __future__ import annotations

import asyncio
import warnings
from typing import Any

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.transport.job_rows import blocks_of
from gpuqueue.cluster.transport.row_file import Extent, RowFile

BLOCK_PATIENCE_S = 120.0


async def hand_over(client: Any, job: str, file: RowFile) -> None:
    """It starts no thread, since it may run while Python exits."""
    size_bytes = file.size_bytes
    try:
        for block in blocks_of(Extent(0, size_bytes)):
            place = {"job": job, "offset": block.offset, "size_bytes": size_bytes}
            sending = dask_compat.ask_scheduler(
                client, "gpuqueue_input_write", data=bytes(file.read(block)), **place
            )
            if not await asyncio.wait_for(sending, BLOCK_PATIENCE_S):
                return
    except OSError as error:
        warnings.warn(
            f"the scheduler could not take the input of {job} ({error!r}); keep this client open until the "
            "job ends",
            RuntimeWarning,
            stacklevel=1,
        )
