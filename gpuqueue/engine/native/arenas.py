"""The two arenas of a unit that spawns. kernels/queues/generation.cuh says how a launch resumes."""

from __future__ import annotations

import numpy as np

from gpuqueue.core.errors import DeviceMemoryError
from gpuqueue.core.figures import format_bytes
from gpuqueue.core.stats import KEPT_PASSES
from gpuqueue.engine.native.arguments import address
from gpuqueue.engine.native.launch import Counters, Launch
from gpuqueue.engine.native.memory import Memory

_FIRST_CAPACITY_ITEMS = 1 << 18
_GROWTH = 4


class Arenas:
    """Holds the children of one pass and of the next, and grows when a launch fills it."""

    def __init__(self, memory: Memory, launch: Launch, child_bytes: int) -> None:
        self._memory = memory
        self._launch = launch
        self._child_bytes = child_bytes
        self._arenas = [self._allocate(side, _FIRST_CAPACITY_ITEMS) for side in (0, 1)]
        self.pass_sizes = memory.arrays.zeros(KEPT_PASSES, np.uint64)
        launch.pass_sizes, launch.kept_passes = address(self.pass_sizes), KEPT_PASSES

    def grow_if_full(self, counters: Counters, unit_name: str) -> bool:
        """If the launch ended on a full arena, grow it, ready `counters` to resume, and return True."""
        side = counters.passes % 2
        capacity = self._launch.arena_capacities[side]
        if counters.next_pass_size <= capacity or counters.stopped:
            return False
        # Half of what is left stays free, for the other arena and for other jobs.
        room_items = self._memory.available_bytes() // 2 // self._child_bytes
        if room_items < capacity + capacity // 4:
            raise DeviceMemoryError(
                f"pass {counters.passes - 1} of {unit_name} spawns more than {capacity:,} items "
                f"({format_bytes(capacity * self._child_bytes)}), and {self._memory.name} has no room for "
                "more; spawn fewer items in a pass, or run fewer roots at once"
            )
        full = self._arenas[side]
        self._arenas[side] = self._allocate(
            side, min(max(capacity * _GROWTH, counters.next_pass_size), room_items)
        )
        self._memory.copy(self._arenas[side], full)
        counters.next_pass_size = capacity
        self._launch.resuming = 1
        return True

    def _allocate(self, side: int, capacity: int) -> object:
        arena = self._memory.arrays.empty(capacity * self._child_bytes, np.uint8)
        self._launch.arenas[side] = address(arena)
        self._launch.arena_capacities[side] = capacity
        return arena
