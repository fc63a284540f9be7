"""What a run measured, and how the stats of chunks and workers merge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from gpuqueue.core.display import stats_html, stats_text
from gpuqueue.core.measurements import Measurements
from gpuqueue.core.step_bins import work_by_bin

KEPT_PASSES = 4096


@dataclass(frozen=True, repr=False)
class Stats(Measurements):
    """What a run measured. It prints as a table, with advice."""

    workers: Mapping[str, Stats] = field(default_factory=dict)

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
    "items", "failed", "spawned", "yielded", "steps", "lane_steps", "lane_fetches", "passes",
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
        work_histogram=_add_up(map(work_by_bin, parts)),
        pass_sizes=_add_up(part.pass_sizes for part in parts),
        **sums,
    )


def _add_up(rows: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(map(sum, zip_longest(*rows, fillvalue=0)))
