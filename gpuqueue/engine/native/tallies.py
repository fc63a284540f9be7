"""Lays out the replicas of a run's tallies, as kernels/unit/tally.cuh uses them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.tally_kind import TallyKind
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.native.arguments import Word, address, array_words, fixed

SHARED = -1  # in place of a private cell: lanes share the replicas, and add with atomics
_LINE_CELLS = 16  # replicas start on cache lines of their own


@dataclass(frozen=True)
class Replicas:
    """`count` copies of a tally, `stride` cells apart, from `first_cell` of the flat array `cells`.

    A cell has 8 bytes, so a complex number takes two.
    """

    start: AnyArray  # the tally's starting value, for its shape and type
    cells: AnyArray
    count: int
    stride: int
    first_cell: int = 0
    private_cell: int = SHARED

    @property
    def address(self) -> int:
        return address(self.cells) + 8 * self.first_cell

    def words(self) -> list[Word]:
        return array_words(self.start, self.address) + fixed(self.stride, self.count - 1, self.private_cell)


def read_extremes(keys: NDArray[Any], kind: TallyKind) -> NDArray[Any]:
    """Undoes `extreme_key` of kernels/unit/extreme_keys.cuh. `keys` has the tally's type, but keys' bits."""
    sign_bit, stored = np.uint64(1 << 63), keys.view(np.uint64)
    bits = ~stored if kind is TallyKind.MIN else stored
    if keys.dtype.kind == "f":
        bits = np.where(bits & sign_bit, bits ^ sign_bit, ~bits)
    elif keys.dtype.kind == "i":
        bits = bits ^ sign_bit
    return np.where(stored == 0, kind.blank(keys), bits.view(keys.dtype))


def replica_layout(cells: int, wanted: int, budget_bytes: int) -> tuple[int, int]:
    """The count of replicas, a power of two that covers `wanted` if the budget allows, and their stride."""
    stride = -(-max(cells, 1) // _LINE_CELLS) * _LINE_CELLS
    affordable = max(budget_bytes // (8 * stride), 1)
    return min(1 << (wanted - 1).bit_length(), 1 << affordable.bit_length() - 1), stride
