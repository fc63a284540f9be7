"""What a unit may ask about its item. The translator replaces these calls; the python device runs them."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuqueue.core.errors import InputError
from gpuqueue.core.stop import StopSignal
from gpuqueue.units.item_limits import ItemLimits
from gpuqueue.units.philox import Draws
from gpuqueue.units.signature import number_type


class RunningItem(threading.local):
    """The item that this thread runs. Plain calls of a unit all belong to item 0 of seed 0."""

    def __init__(self) -> None:
        self.index = 0
        self.steps = 0
        self.max_steps: float = math.inf
        self.depth = 0  # the calls of recursive functions that are in progress
        self.limits = ItemLimits()
        self.stop = StopSignal()
        self.draws = Draws(0, 0)
        self.push: Callable[[dict[str, Any]], None] | None = None


running = RunningItem()


def index() -> int:
    """The item's place in the whole stream. A spawned item has its root's."""
    return running.index


def random(dtype: Any = float) -> Any:
    """The item's next uniform number in [0, 1). `dtype` is float, np.float64 or np.float32."""
    kind, draws = _float_type(dtype), running.draws
    if kind is np.float32:
        return np.float32((draws.word() >> 8) * 2.0**-24)
    return kind((draws.word() << 21 | draws.word() >> 11) * 2.0**-53)


def normal(dtype: Any = float) -> Any:
    """The item's next standard normal number, from two uniform ones by the Box-Muller transform."""
    kind = _float_type(dtype)
    radius = math.sqrt(-2.0 * math.log(1.0 - float(random(kind))))
    return kind(radius * math.cos(kind(math.tau) * (random(kind) - 0.5)))


def prange(*bounds: int) -> range:
    """`range`, with the promise that the iterations are independent but for sums, tallies and atomics.

    A warp may then share a long loop. A float sum in it agrees with `range`'s only to rounding.
    """
    return range(*bounds)


def spawn(**arguments: Any) -> None:
    """Pushes an item for the next pass. It has these arguments, and this item's for the others."""
    if running.push is None:
        raise InputError("gpuqueue.spawn needs a queue; run the unit with WorkQueue(device='python').consume")
    running.push(arguments)


def _float_type(dtype: object) -> Any:
    number = (np.dtype(float), True) if dtype is float else number_type(dtype)
    if number is None or number[0].kind != "f":
        raise InputError(f"random numbers cannot have dtype={dtype!r}; use float, np.float64 or np.float32")
    return float if number[1] else number[0].type
