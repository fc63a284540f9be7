"""Sums over a scheduler's whole life. They never fall, and their keys are a bounded set."""

from __future__ import annotations

from collections import Counter

from gpuqueue.core.stats import Stats

KEPT_UNITS = 50
OTHER_UNITS = "(other)"
JOB_STATUSES = ("done", "failed", "cancelled", "stopped")
REISSUE_REASONS = ("straggler", "lost", "memory", "fault", "device")


class ClusterTotals:
    """The counters that Prometheus reads."""

    def __init__(self) -> None:
        self.by_unit: dict[str, dict[str, float]] = {}
        self.jobs = Counter(dict.fromkeys(JOB_STATUSES, 0))
        self.reissues = Counter(dict.fromkeys(REISSUE_REASONS, 0))
        self.workers_lost = 0
        self.worker_restarts = 0
        self.driver_restarts = 0

    def add(self, unit: str, **amounts: float) -> None:
        if unit not in self.by_unit and len(self.by_unit) >= KEPT_UNITS:
            unit = OTHER_UNITS
        sums = self.by_unit.setdefault(unit, {})
        for name, amount in amounts.items():
            sums[name] = sums.get(name, 0) + amount

    def add_chunk(self, unit: str, stats: Stats) -> None:
        self.add(
            unit,
            chunks=1,
            steps=stats.steps,
            lane_steps=stats.lane_steps,
            busy_lane_steps=stats.steps if stats.lane_steps else 0,
            kernel_seconds=stats.kernel_s,
            copy_seconds=stats.copy_s,
            compile_seconds=stats.compile_s,
        )
