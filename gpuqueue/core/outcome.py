"""What a device returns for one range of items."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import ItemError
from gpuqueue.core.limits import KEPT_FAILURES
from gpuqueue.core.stats import Stats
from gpuqueue.core.types import AnyArray


@dataclass(frozen=True)
class Outcome:
    """The answers for items `start` to `stop`. Arrays are CuPy's only where the input was."""

    start: int
    stop: int
    columns: Mapping[str, AnyArray] = field(default_factory=dict)  # a failed item's row holds zero
    tallies: Mapping[str, AnyArray] = field(default_factory=dict)  # summed from zero, not from the constant
    atomics: Mapping[str, AnyArray] = field(default_factory=dict)  # their final values
    failed_indices: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # all, ascending
    failures: tuple[ItemError, ...] = ()  # those of the lowest KEPT_FAILURES indices
    stats: Stats = field(default_factory=Stats)


def lowest_failures(failures: Iterable[ItemError]) -> tuple[ItemError, ...]:
    return tuple(heapq.nsmallest(KEPT_FAILURES, failures, key=lambda failure: failure.index))
