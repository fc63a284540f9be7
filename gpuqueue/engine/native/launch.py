"""The structs of kernels/queues/launch.cuh, as Python sees them."""

from __future__ import annotations

import ctypes
from ctypes import c_int64, c_uint32, c_uint64
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.options import RunOptions
from gpuqueue.core.step_bins import fewest_steps

WARP_LANES = 32
INNER_SLACK_STEPS = 32
_CAUSE_BITS = 16
_ALL_ONES = 2**64 - 1
_BIN_PLACES = 2**12  # kBinPlaceBits in kernels/queues/launch.cuh
_SAMPLED_ITEMS = 4096
_SHARD_WORDS = 8


class Launch(ctypes.Structure):
    """What a kernel is told about one launch."""

    _fields_ = (
        ("counters", c_uint64),
        ("count", c_int64),
        ("first_index", c_int64),
        ("seed", c_uint64),
        ("max_steps", c_int64),
        ("stop_flag", c_uint64),
        ("nulls", c_uint64),
        ("failures", c_uint64),
        ("spare", c_uint64),
        ("parking", c_uint64),
        ("lane_cell_sums", c_uint64),
        ("arenas", c_uint64 * 2),
        ("arena_capacities", c_uint64 * 2),
        ("pass_sizes", c_uint64),
        ("kept_passes", c_uint32),
        ("resuming", c_uint32),
        ("capacity", c_uint32),
        ("burst", c_uint32),
        ("round_bursts", c_uint32),
        ("claim", c_uint32),
        ("max_idle_lanes", c_uint32),
        ("sample_below", c_uint32),
        ("screens", c_uint32),
        ("inner_slack", c_uint32),
        ("lane_cells", c_uint32),
        ("lane_float_cells", c_uint32),
    )


def new_launch(options: RunOptions, start: int, count: int) -> Launch:
    """For `count` items from the position `start` in the stream."""
    return Launch(
        count=count,
        first_index=options.first_index + start,
        seed=options.seed,
        inner_slack=INNER_SLACK_STEPS,
        max_steps=2**63 - 1 if options.max_steps is None else options.max_steps,
        sample_below=min((_SAMPLED_ITEMS << 32) // max(count, 1), 2**32 - 1),
    )


class Counters(ctypes.Structure):
    """What a launch's lanes share and report."""

    _fields_ = (
        ("cursor", c_uint64 * 16),
        ("verdict", c_uint64),
        ("stop_flag_read_ns", c_uint64),
        ("any_skipped", c_uint64),
        ("passes", c_uint64),
        ("spawned", c_uint64),
        ("began_ns", c_uint64),
        ("parked", c_uint64),
        ("verdict_padding", c_uint64 * 9),
        ("pass_counters", c_uint64 * 16),  # three pairs of a size and a cursor
        ("barrier", c_uint64 * 16),
        ("histogram", c_uint64 * 64),
        ("totals", c_uint64 * 128),  # shards of steps, steps_max, warp_steps, warp_fetches and ended_ns
    )

    @property
    def stopped(self) -> bool:
        return bool(self.verdict == _ALL_ONES)

    @property
    def failure(self) -> tuple[int, int] | None:
        """The row and the cause of the failure that ended the launch."""
        return divmod(self.verdict ^ _ALL_ONES, 1 << _CAUSE_BITS) if self.verdict else None

    @property
    def ended_ns(self) -> int:
        return int(max(self.began_ns, *self.totals[4::_SHARD_WORDS]))

    @property
    def next_pass_size(self) -> int:
        """The pushes of the last pass, those that found no room included."""
        return int(self.pass_counters[self.passes % 3 * 2])

    @next_pass_size.setter
    def next_pass_size(self, size: int) -> None:
        self.pass_counters[self.passes % 3 * 2] = size

    def figures(self, items: int, pass_sizes: NDArray[np.uint64] | None = None) -> dict[str, Any]:
        """The fields of `Stats` that a launch over `items` counted."""
        totals = self.totals[:]
        steps_max = max(totals[1::_SHARD_WORDS])
        sample = [divmod(word, 1 << 32) for word in self.histogram[: steps_max.bit_length() + 1]]
        scale = items / max(sum([count for _, count in sample]), 1)
        return {
            "items": items,
            "spawned": self.spawned,
            "steps": sum(totals[0::_SHARD_WORDS]),
            "steps_max": steps_max,
            "lane_steps": sum(totals[2::_SHARD_WORDS]) * WARP_LANES,
            "lane_fetches": sum(totals[3::_SHARD_WORDS]) * WARP_LANES,
            "passes": self.passes,
            "steps_histogram": tuple([round(count * scale) for _, count in sample]),
            "work_histogram": tuple(
                [
                    round(fewest_steps(bits) * (count + places / _BIN_PLACES) * scale) if count else 0
                    for bits, (places, count) in enumerate(sample)
                ]
            ),
            "pass_sizes": () if pass_sizes is None else tuple(pass_sizes[: self.passes].tolist()),
        }


class Sizes(NamedTuple):
    """What only the compiler knows of a unit. Every compiled program exports it as `gpuqueue_sizes`."""

    spare_bytes: int  # of one item in `Launch.spare`
    child_bytes: int  # of one item in an arena
    parking_bytes: int  # of one thread in `Launch.parking`


def sizes_definition(spawns: bool) -> str:
    spare, child = ("Parked", "sizeof(gpuqueue::Spawned<Unit::Child>)") if spawns else ("Stored", "0")
    words = f"sizeof(gpuqueue::{spare}<Unit>), {child}, sizeof(gpuqueue::ParkedLane<Unit>)"
    return f"unsigned long long gpuqueue_sizes[] = {{{words}}};"


SizesWords = c_uint64 * len(Sizes._fields)
