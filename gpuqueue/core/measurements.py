"""The figures that a run measures, and those that follow from them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Measurements:
    """The figures of `Stats`, which the displays and the advice read. Sums merge exactly."""

    device: str = ""  # gpu, cpu or python
    device_name: str = ""
    kind: str = ""  # the queue that ran the most items
    devices: int = 1  # the most that worked at one time; `workers` also lists those that they replaced
    shared: bool = field(default=False, kw_only=True)  # whether other jobs ran on the cluster meanwhile
    items: int = 0
    failed: int = 0
    spawned: int = 0
    yielded: int = 0  # rows, without those of failed items
    steps: int = 0
    steps_max: int = 0
    lane_steps: int = 0  # the steps that the warps issued, times their 32 lanes
    lane_fetches: int = 0  # the times that a warp fetched items, times its 32 lanes
    passes: int = 0
    kernel_s: float = 0.0
    copy_s: float = 0.0
    compile_s: float = 0.0
    wall_s: float = 0.0
    # Entry b estimates, from a sample, the items whose step count has b bits: 0, 1, 2-3, 4-7, ...
    steps_histogram: tuple[int, ...] = ()
    work_histogram: tuple[int, ...] = field(default=(), kw_only=True)  # the steps of each entry's items
    pass_sizes: tuple[int, ...] = ()  # the items of each of the first KEPT_PASSES ping-pong passes
    workers: Mapping[str, Measurements] = field(default_factory=dict)

    @property
    def steps_mean(self) -> float:
        return self.steps / (self.items + self.spawned) if self.items else 0.0

    @property
    def items_per_s(self) -> float:
        return self.items / self.wall_s if self.wall_s else 0.0

    @property
    def fetch_utilization(self) -> float | None:
        """The share of lanes that took an item when their warp fetched. None off the GPU."""
        return (self.items + self.spawned) / self.lane_fetches if self.lane_fetches else None

    @property
    def lane_utilization(self) -> float | None:
        """The share of lanes that were busy while their warp ran steps. None off the GPU."""
        return self.steps / self.lane_steps if self.lane_steps else self.fetch_utilization
