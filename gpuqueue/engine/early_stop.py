"""Runs a stream on one device in growing batches, until the user's test is met."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gpuqueue.core.errors import DeviceMemoryError
from gpuqueue.core.figures import format_bytes
from gpuqueue.core.outcome import Outcome, join_outcomes
from gpuqueue.engine.native.memory import HostMemory
from gpuqueue.engine.native.outputs import SURELY_FREE_BYTES

_FIRST_ITEMS = {"gpu": 2**16, "cpu": 2**10, "python": 2**5}
_FEWEST_PARTS = 64  # a short stream may have slow items, so its first batch is smaller
_QUICK_S = 0.1
_OVERSHOOT = 4  # a slow batch adds one part in this many to the items that are done


def run_until(
    run: Callable[[int, int], Outcome], count: int, device: str, is_enough: Callable[[Outcome], bool]
) -> tuple[Outcome, bool]:
    """The outcome of the first items, and whether they were enough. `run` takes a range of items.

    Batches grow by a share of what is done, so joining their rows costs a few copies of the last result.
    """
    items = min(_FIRST_ITEMS[device], -(-count // _FEWEST_PARTS))
    done = run(0, items)
    while not (count and is_enough(done)):
        if done.stop == count:
            return done, False
        began_s = time.perf_counter()
        done = _joined(done, run(done.stop, min(done.stop + items, count)))
        is_quick = time.perf_counter() - began_s < _QUICK_S
        items = done.stop if is_quick else max(items, done.stop // _OVERSHOOT)
    return done, True


def _joined(done: Outcome, more: Outcome) -> Outcome:
    arrays = [
        rows for part in (done, more) for rows in (*part.columns.values(), part.index) if rows is not None
    ]
    size_bytes = sum(rows.nbytes for rows in arrays)
    # The host would grant the address space, and kill the process as the copy filled it.
    is_large = size_bytes > SURELY_FREE_BYTES and isinstance(arrays[0], np.ndarray)
    if not is_large or size_bytes <= HostMemory().available_bytes():
        with suppress(MemoryError):
            return join_outcomes([done, more])
    raise DeviceMemoryError(
        f"until was still false after {done.stop:,} items, and there is no room for "
        f"{format_bytes(size_bytes)} of rows; make it true sooner, add to a Tally in place of returning "
        "rows, or give submit an output"
    )
