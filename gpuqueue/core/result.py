"""The answer to a whole stream."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.batch import is_cupy, to_host
from gpuqueue.core.display import result_html, result_text
from gpuqueue.core.errors import ItemError
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.stats import Stats
from gpuqueue.core.types import AnyArray


class Result(Mapping[str, AnyArray]):
    """Maps names to arrays: the unit's columns in input order, then its tallies and atomics."""

    def __init__(self, whole: Outcome, tally_starts: Mapping[str, AnyArray], *, masked: bool) -> None:
        """`whole` spans the stream. With `masked`, NumPy columns hide the rows that failed."""
        self.stats: Stats = whole.stats
        self.failures: list[ItemError] = list(whole.failures)
        self._count = whole.stop - whole.start
        self._failed_indices = whole.failed_indices
        self._arrays = {
            name: np.ma.masked_array(column, ~self.valid) if masked and not is_cupy(column) else column
            for name, column in whole.columns.items()
        }
        for name, sums in whole.tallies.items():
            self._arrays[name] = sums + _beside(tally_starts[name], sums)
        self._arrays.update(whole.atomics)

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """For each item, whether it finished."""
        valid = np.ones(self._count, np.bool_)
        valid[self._failed_indices] = False
        return valid

    def __getitem__(self, name: str) -> AnyArray:
        if name not in self._arrays:
            raise KeyError(f"the result has no {name!r}; it holds {list(self._arrays)}")
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return result_text(self, self.stats, self.failures)

    def _repr_html_(self) -> str:
        return result_html(self, self.stats, self.failures)

    # Mapping's comparison would ask NumPy for the truth of an array.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def _beside(array: AnyArray, other: AnyArray) -> AnyArray:
    """`array`, in the memory that holds `other`."""
    if is_cupy(other):
        import cupy

        return cupy.asarray(array)
    return to_host(array)
