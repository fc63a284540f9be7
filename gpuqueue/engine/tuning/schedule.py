"""The settings of one launch, and the grid that follows from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gpuqueue.core.options import QueueOptions
from gpuqueue.engine.native.launch import INNER_SLACK_STEPS, WARP_LANES

SPAWNING_KIND = "pingpong"
REGROUPING_KIND = "regroup"  # a form of `threads`, and reported as that
UNREFILLED_KINDS = ("inplace", "warps")
_MOST_BLOCK_SLOTS = 1024  # kMostBlockSlots of kernels/queues/waiting_lists.cuh
_SPARES_PER_THREAD = {"threads": 1, "multipass": 2, SPAWNING_KIND: 1}
_MOST_COMPACTED_BYTES = 1024  # a larger item is left in its lane when the stream is dry
_MOST_SHARED_LOCALS_BYTES = 40 << 10  # of the 48 KiB of a block, which its tallies also need
_CHUNK_BYTES = 16  # MoveChunk of kernels/queues/running.cuh
_UNREFILLED_BURST = 128  # where no lane is refilled, a burst's end only serves to watch for a stop
_INPLACE_WAVES = 8  # enough blocks that the last wave is a small part of the launch
_INPLACE_LANE_ITEMS = 4  # enough items that a warp's last atomics are a small part of its time


class KernelForm(NamedTuple):
    """The settings that are compiled into a kernel, so that each change of them costs a compile."""

    kind: str
    most_registers: int | None = None
    shares_locals: bool = False
    stocks: bool = False


@dataclass(frozen=True)
class Schedule:
    """How one launch shares its items among the lanes. No setting changes an answer."""

    kind: str
    burst: int  # the steps between two votes
    claim: int = WARP_LANES  # the items that a warp takes at once
    block_threads: int = 1024  # a larger block packs its last items into fuller warps
    resident_warps: int = 64  # on one multiprocessor, at most
    min_utilization: float = 1.0  # with a good burst, refilling every idle lane costs less than leaving it
    round_bursts: int = 16  # the bursts between two looks at the stop flag, and between two compactions
    screens: bool = False  # whether fresh items are first tried on the side; see kernels/queues/screen.cuh
    inner_slack: int = INNER_SLACK_STEPS  # the steps by which an inner loop may overrun a burst
    lane_items: int = _INPLACE_LANE_ITEMS  # the fewest that a thread of `inplace` runs, if there are enough
    slots_per_lane: float = 1  # more where items wait to be regrouped
    stocks: bool = False  # whether a warp starts 32 items at once; see kernels/queues/stock.cuh
    most_registers: int | None = None  # for a thread; fewer let more warps be resident
    shares_locals: bool = False  # whether the unit's Locals are in shared memory

    @property
    def form(self) -> KernelForm:
        return KernelForm(self.kind, self.most_registers, self.shares_locals, self.stocks)

    @property
    def reported_kind(self) -> str:
        return "threads" if self.kind == REGROUPING_KIND else self.kind

    @property
    def max_idle_lanes(self) -> int:
        return min(int((1 - self.min_utilization) * WARP_LANES), WARP_LANES - 1)


def first_schedule(kind: str, burst: int) -> Schedule:
    if kind in UNREFILLED_KINDS:
        return Schedule(kind, _UNREFILLED_BURST, block_threads=128)
    if kind == REGROUPING_KIND:
        return Schedule(kind, burst, block_threads=512, slots_per_lane=1.5)
    return Schedule(kind, burst, round_bursts=4 if kind == "multipass" else 16)


def spawning_schedule(options: QueueOptions) -> Schedule:
    """One large block on each processor keeps the barrier between passes short."""
    share = 0.75 if options.min_utilization is None else options.min_utilization
    return Schedule(SPAWNING_KIND, 64, resident_warps=32, min_utilization=share, round_bursts=32)


@dataclass(frozen=True)
class Grid:
    """The shape of one launch."""

    blocks: int
    block_threads: int
    slots: int  # the most items that run at once: unless they are regrouped, the threads that may hold one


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
        lane_items = max(items // (_INPLACE_WAVES * lanes), min(items // lanes, schedule.lane_items), 1)
        lanes = _divide_up(items, lane_items * threads) * threads
    lanes = min(lanes, items or lanes, math.ceil(capacity / schedule.slots_per_lane) if capacity else lanes)
    # Few lanes go in small blocks, so that they spread over the processors.
    threads = min(threads, _divide_up(lanes, processors * WARP_LANES) * WARP_LANES)
    blocks = _divide_up(lanes, threads)
    slots = min(int(lanes * schedule.slots_per_lane), blocks * _MOST_BLOCK_SLOTS)
    return Grid(blocks, threads, min(slots, capacity or slots))


def spare_bytes(schedule: Schedule, grid: Grid, item_bytes: int) -> int:
    """The room that the queue needs in `Launch.spare` for items that change lanes."""
    if schedule.kind == REGROUPING_KIND:
        return grid.slots * item_bytes
    if schedule.stocks:
        return 2 * grid.blocks * grid.block_threads * _divide_up(item_bytes, _CHUNK_BYTES) * _CHUNK_BYTES
    if schedule.kind == "threads" and (schedule.shares_locals or item_bytes > _MOST_COMPACTED_BYTES):
        return 0
    return _SPARES_PER_THREAD.get(schedule.kind, 0) * grid.blocks * grid.block_threads * item_bytes


def shared_locals_lanes(locals_bytes: int) -> int:
    """The threads of a block whose Locals are in shared memory, or 0 if too few would be resident."""
    return next((lanes for lanes in (128, 64) if 0 < lanes * locals_bytes <= _MOST_SHARED_LOCALS_BYTES), 0)


def _divide_up(count: int, size: int) -> int:
    return -(-count // size)
