"""Launches the kernels of queues.cu."""

from collections import namedtuple

import numpy as np

from gpuqueue import SyncBlocks
from tests.kernels.modules import kernel, struct

STOPPED = 2**64 - 1
NULL_INPUT, STEP_LIMIT, FIRST_UNIT_FAILURE = 1, 2, 3
NEVER = 2**62

Figures = namedtuple(
    "Figures", "steps steps_max warp_steps warp_fetches verdict any_skipped passes spawned pushes"
)


def verdict(row, cause):
    return STOPPED - (row << 16 | cause)


class QueueRun:
    """A launch's buffers and settings. The grid is the largest that is resident, unless `blocks` is given."""

    def __init__(
        self, cupy, kernel_name, count, *, blocks=None, threads=64, capacity=None, skip=False, **settings
    ):
        self.cupy, self.kernel = cupy, kernel(cupy, "queues.cu", kernel_name)
        self.launcher = SyncBlocks()
        self.shape = (blocks or self.launcher.max_blocks(self.kernel, threads), threads)
        lanes = self.shape[0] * threads
        self.settings = {  # in the order of the C++ struct
            "counters": cupy.zeros(4096, np.uint8),
            "spare": cupy.zeros(max(lanes, capacity or 0) * 256, np.uint8),
            "stop_flag": cupy.zeros(1, np.uint32),
            "nulls": None,
            "failures": cupy.zeros(count + 1, np.uint32) if skip else None,
            "arena0": None,
            "arena1": None,
            "arena_capacity0": 0,
            "arena_capacity1": 0,
            "pass_sizes": cupy.zeros(16, np.uint64),
            "count": count,
            "first_index": 0,
            "max_steps": 2**63 - 1,
            "capacity": capacity or lanes,
            "burst": 4,
            "round_bursts": 2,
            "claim": 32,
            "max_idle_lanes": 8,
            "resuming": 0,
            "screens": 0,
        }
        assert settings.keys() <= self.settings.keys()
        self.settings.update(settings)

    def launch(self, unit_args, *more_args):
        self.launcher.launch(
            self.kernel, *self.shape, (unit_args, struct(*self.settings.values()), *more_args)
        )
        figures = self.cupy.zeros(len(Figures._fields), np.uint64)
        kernel(self.cupy, "queues.cu", "report")((1,), (1,), (self.settings["counters"], figures))
        return Figures(*figures.get().tolist())

    def failures(self):
        return self.settings["failures"].get()[:-1]
