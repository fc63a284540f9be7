"""The working memory behind `np.zeros`: one slot for each running item."""

from __future__ import annotations

from collections.abc import Sequence

from gpuqueue.core.errors import DeviceMemoryError
from gpuqueue.core.figures import format_bytes
from gpuqueue.engine.native.arguments import address
from gpuqueue.engine.native.memory import Memory
from gpuqueue.units.program import Program

_SURELY_FREE_BYTES = 1 << 20


class Pools:
    """Slots for the `lengths` that a batch's items ask for. They come in interleaved `group`s."""

    def __init__(
        self, memory: Memory, program: Program, lengths: Sequence[int], wanted_slots: int, group: int
    ) -> None:
        group_bytes = group * sum(
            length * dtype.itemsize for length, dtype in zip(lengths, program.pools, strict=True)
        )
        groups = -(-wanted_slots // group)
        if groups * group_bytes > _SURELY_FREE_BYTES:
            # A third leaves room for the chunk that runs beside this one.
            available = memory.available_bytes()
            groups = min(groups, max(available // 3 // group_bytes, 1))
            if group_bytes > available:
                raise DeviceMemoryError(
                    f"an item of {program.name} asks np.zeros for {format_bytes(group_bytes // group)}. "
                    f"That takes {format_bytes(group_bytes)} of {memory.name}, which has "
                    f"{format_bytes(available)} free; use shorter working arrays, or split the largest items"
                )
        self.slots = min(wanted_slots, groups * group)
        self._arrays = [
            memory.arrays.empty(groups * group * length, dtype)
            for length, dtype in zip(lengths, program.pools, strict=True)
        ]
        self.fields = [(address(array), length) for array, length in zip(self._arrays, lengths, strict=True)]
