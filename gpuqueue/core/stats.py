"""What a run measured. The fields are sums, so that chunks and workers merge exactly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from gpuqueue.core.display import stats_html, stats_text

KEPT_PASSES = 4096


@dataclass(frozen=True)
class Stats:
    device: str = ""  # gpu, cpu or python
    device_name: str = ""
    kind: str = ""  # the queue that ran the most items
    devices: int = 1  # the most that worked at one time; `workers` also lists those that they replaced
    items: int = 0
    failed: int = 0
    spawned: int = 0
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
    pass_sizes: tuple[int, ...] = ()  # the items of each of the first KEPT_PASSES ping-pong passes
    workers: Mapping[str, Stats] = field(default_factory=dict)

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

    def but(self, **changes: Any) -> Stats:
        """As `dataclasses.replace`, which would take a tenth of the time of a small `consume`."""
        changed = object.__new__(Stats)
        vars(changed).update(vars(self), **changes)
        return changed

    def __repr__(self) -> str:
        return stats_text(self)

    def _repr_html_(self) -> str:
        return stats_html(self)


_SUMMED = (
    "items", "failed", "spawned", "steps", "lane_steps", "lane_fetches", "passes",
    "kernel_s", "copy_s", "compile_s", "wall_s",
)  # fmt: skip


def merge_stats(parts: Iterable[Stats]) -> Stats:
    """The stats of several runs together. The device is that of the run with the most items.

    Times are summed and `workers` is left empty: the caller knows the true wall time and the workers.
    """
    parts = list(parts)
    if len(parts) <= 1:
        return parts[0] if parts else Stats()
    largest = max(parts, key=lambda part: part.items)
    items_by_kind: Counter[str] = Counter()
    for part in parts:
        items_by_kind[part.kind] += part.items
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in _SUMMED}
    return Stats(
        device=largest.device,
        device_name=largest.device_name,
        kind=items_by_kind.most_common(1)[0][0],
        steps_max=max(part.steps_max for part in parts),
        steps_histogram=_add_up(part.steps_histogram for part in parts),
        pass_sizes=_add_up(part.pass_sizes for part in parts),
        **sums,
    )


def _add_up(rows: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(map(sum, zip_longest(*rows, fillvalue=0)))
