"""Chooses each launch's schedule."""

from __future__ import annotations

from gpuqueue.core.options import QueueOptions
from gpuqueue.core.stats import Stats
from gpuqueue.engine.schedule import Schedule


class Tuner:
    def plan(self, options: QueueOptions, items: int, spawns: bool) -> tuple[Schedule, int]:
        if spawns:
            return Schedule("pingpong", 16, block_threads=1024, resident_warps=32), items
        return Schedule("threads" if options.kind == "auto" else options.kind, 16), items

    def observe(self, schedule: Schedule, stats: Stats) -> None:
        pass
