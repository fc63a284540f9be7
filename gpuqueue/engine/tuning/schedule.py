"""The settings of one launch, and the grid that follows from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gpuqueue.core.options import QueueOptions
from gpuqueue.engine.native.launch import WARP_LANES

SPAWNING_KIND = "pingpong"
_UNREFILLED_BURST = 128  # where no lane is refilled, a burst's end only serves to watch for a stop
_INPLACE_WAVES = 8  # enough blocks that the last wave is a small part of the launch
_INPLACE_LANE_ITEMS = 4  # enough items that a warp's last atomics are a small part of its time


@dataclass(frozen=True)
class Schedule:
    kind: str
    burst: int  # the steps between two votes
    claim: int = WARP_LANES  # the items that a warp takes at once
    block_threads: int = 1024  # a larger block packs its last items into fuller warps
    resident_warps: int = 64  # on one multiprocessor, at most
    min_utilization: float = 0.75
    round_bursts: int = 16  # the bursts between two looks at the stop flag, and between two compactions
    screens: bool = False  # whether fresh items are first tried on the side; see kernels/queues/screen.cuh

    @property
    def max_idle_lanes(self) -> int:
        return min(int((1 - self.min_utilization) * WARP_LANES), WARP_LANES - 1)


def first_schedule(kind: str, burst: int) -> Schedule:
    if kind in ("inplace", "warps"):
        return Schedule(kind, _UNREFILLED_BURST, block_threads=256)
    return Schedule(kind, burst, round_bursts=4 if kind == "multipass" else 16)


def spawning_schedule(options: QueueOptions) -> Schedule:
    """One large block on each processor keeps the barrier between passes short."""
    share = 0.75 if options.min_utilization is None else options.min_utilization
    return Schedule(SPAWNING_KIND, 64, resident_warps=32, min_utilization=share, round_bursts=32)


@dataclass(frozen=True)
class Grid:
    blocks: int
    block_threads: int
    lanes: int  # the threads that may hold an item


def plan_grid(
    schedule: Schedule,
    items: int | None,
    capacity: int | None,
    processors: int,
    resident_blocks: Callable[[int], int],
) -> Grid:
    """`items` is None where more are spawned. `resident_blocks(threads)` is for one processor."""
    threads = schedule.block_threads
    while threads > WARP_LANES and not resident_blocks(threads):
        threads -= WARP_LANES
    lanes = (
        processors
        * threads
        * min(resident_blocks(threads), max(schedule.resident_warps * WARP_LANES // threads, 1))
    )
    if items is not None and schedule.kind == "inplace":
        lane_items = max(items // (_INPLACE_WAVES * lanes), min(items // lanes, _INPLACE_LANE_ITEMS), 1)
        lanes = _divide_up(items, lane_items * threads) * threads
    lanes = min(lanes, items or lanes, capacity or lanes)
    # Few lanes go in small blocks, so that they spread over the processors.
    threads = min(threads, _divide_up(lanes, processors * WARP_LANES) * WARP_LANES)
    return Grid(_divide_up(lanes, threads), threads, lanes)


def _divide_up(count: int, size: int) -> int:
    return -(-count // size)
