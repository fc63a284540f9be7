"""Runs a stream on one device in growing batches, until the user's test is met."""

from __future__ import annotations

import time
from collections.abc import Callable

from gpuqueue.core.outcome import Outcome, join_outcomes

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
        done = join_outcomes([done, run(done.stop, min(done.stop + items, count))])
        is_quick = time.perf_counter() - began_s < _QUICK_S
        items = done.stop if is_quick else max(items, done.stop // _OVERSHOOT)
    return done, True
