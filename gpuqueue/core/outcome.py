"""What a device returns for one range of items."""

from __future__ import annotations

import functools
import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import ItemError
from gpuqueue.core.limits import KEPT_FAILURES
from gpuqueue.core.output_column import INDEX_NAME, OutputColumn
from gpuqueue.core.stats import Stats, merge_stats
from gpuqueue.core.tally_kind import TallyKind
from gpuqueue.core.types import AnyArray


@dataclass(frozen=True)
class Outcome:
    """The answers for items `start` to `stop`. Arrays are CuPy's only where the input was."""

    start: int
    stop: int
    columns: Mapping[str, AnyArray] = field(default_factory=dict)  # a failed item's row holds zero
    tallies: Mapping[str, AnyArray] = field(default_factory=dict)  # from blank, not from the constant
    atomics: Mapping[str, AnyArray] = field(default_factory=dict)  # their final values
    failed_indices: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # all, ascending
    failures: tuple[ItemError, ...] = ()  # those of the lowest KEPT_FAILURES indices
    stats: Stats = field(default_factory=Stats)
    # For a unit that yields, the item of each row, ascending. A failed item then has no rows.
    index: AnyArray | None = None
    tally_kinds: Mapping[str, TallyKind] = field(default_factory=dict)  # of the tallies that are not sums

    def tally_kind(self, name: str) -> TallyKind:
        return self.tally_kinds.get(name, TallyKind.SUM)


def join_outcomes(parts: Sequence[Outcome]) -> Outcome:
    """The outcome of one or more ranges, each of which starts where the one before it stops."""
    first, last = parts[0], parts[-1]

    def joined(name: str, arrays: list[AnyArray]) -> AnyArray:
        return OutputColumn.of_array(name, arrays[0]).join(arrays)

    return Outcome(
        first.start,
        last.stop,
        {name: joined(name, [part.columns[name] for part in parts]) for name in first.columns},
        {
            name: functools.reduce(first.tally_kind(name).combine, (part.tallies[name] for part in parts))
            for name in first.tallies
        },
        last.atomics,
        np.concatenate([part.failed_indices for part in parts]),
        lowest_failures(failure for part in parts for failure in part.failures),
        merge_stats(part.stats for part in parts),
        None if first.index is None else joined(INDEX_NAME, [part.index for part in parts]),
        first.tally_kinds,
    )


def lowest_failures(failures: Iterable[ItemError]) -> tuple[ItemError, ...]:
    return tuple(heapq.nsmallest(KEPT_FAILURES, failures, key=lambda failure: failure.index))
