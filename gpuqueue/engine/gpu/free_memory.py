"""How much GPU memory a new CuPy array may take, under whichever allocator CuPy has."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import cupy

_SMALLEST_TRIAL_BYTES = 2**20


def free_bytes() -> int:
    """What the driver has free, with what the allocator holds idle."""
    allocate = cupy.cuda.get_allocator()
    pool: Any = getattr(allocate, "__self__", None)
    free, total = cupy.cuda.runtime.memGetInfo()
    if isinstance(pool, cupy.cuda.MemoryPool | cupy.cuda.MemoryAsyncPool):
        free += pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free
    # Another allocator, such as RMM's, is a bare function, so only a trial shows what it holds idle. Each is
    # for more than the driver has free, since a pool would grow to give less, and might never shrink.
    trial_bytes = total
    while (trial_bytes := trial_bytes * 3 // 4) > max(free, _SMALLEST_TRIAL_BYTES):
        with suppress(MemoryError, cupy.cuda.runtime.CUDARuntimeError):
            allocate(trial_bytes)
            return trial_bytes
    return cupy.cuda.runtime.memGetInfo()[0]  # a pool may have answered a trial by giving memory back
