"""A run's stats as versioned JSON."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from gpuqueue.core.bottleneck import find_bottleneck
from gpuqueue.core.stats import Stats

STATS_FORMAT = "gpuqueue-stats"
STATS_VERSION = 1

_DERIVED = ("steps_mean", "items_per_s", "lane_utilization", "fetch_utilization")


def stats_json(stats: Stats) -> str:
    """The text of the file that `gpuqueue run --stats` writes."""
    document = {
        "format": STATS_FORMAT,
        "version": STATS_VERSION,
        **stats_figures(stats),
        "bottleneck": dataclasses.asdict(find_bottleneck(stats)),
        "workers": {name: stats_figures(part) for name, part in stats.workers.items()},
    }
    return json.dumps(document, indent=2) + "\n"


def stats_figures(stats: Stats) -> dict[str, Any]:
    """Every measured and derived figure but `workers`, under its attribute's name."""
    names = [field.name for field in dataclasses.fields(stats) if field.name != "workers"]
    return {name: getattr(stats, name) for name in (*names, *_DERIVED)}
