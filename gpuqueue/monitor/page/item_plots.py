"""What a job's items were like: their steps, and the sizes of the ping-pong passes."""

from __future__ import annotations

import numpy as np
from bokeh.models import (
    ColumnDataSource,
    CustomJSTickFormatter,
    DataRange1d,
    HoverTool,
    NumeralTickFormatter,
    Range1d,
)

from gpuqueue.core.stats import Stats
from gpuqueue.core.step_bins import StepBin, step_bins
from gpuqueue.monitor.page.look import AMBER, BLUE, lift_legend, new_plot

HEIGHT = 200
_METRIC = """
const scale = Math.min(Math.floor(Math.log10(Math.max(tick, 1)) / 3), 4);
return tick / 1000 ** scale + ["", " k", " M", " G", " T"][scale];
"""
_POWER_OF_TWO = """
const steps = tick < 1 ? 0 : 2 ** (tick - 1);
const scale = Math.min(Math.floor(Math.max(tick - 1, 0) / 10), 4);
return steps / 1024 ** scale + ["", "Ki", "Mi", "Gi", "Ti"][scale];
"""


class ItemPlots:
    """The histogram of steps, and the sizes of the passes."""

    def __init__(self) -> None:
        self._bins = ColumnDataSource(_bin_columns([]), name="steps")
        self._passes = ColumnDataSource({"number": [], "items": []}, name="passes")

        self.steps = new_plot(
            "Steps per item, from a sample",
            HEIGHT,
            x_axis_label="steps",
            x_range=Range1d(0, 1),
            y_range=DataRange1d(start=0),
        )
        self.steps.name = "steps-plot"
        # Rare long items vanish among the items, but show among the steps.
        for name, color, label in (("items", BLUE, "share of items"), ("work", AMBER, "share of work")):
            self.steps.quad(
                left=f"{name}_left",
                right=f"{name}_right",
                bottom=0,
                top=name,
                source=self._bins,
                color=color,
                legend_label=label,
            )
        self.steps.xaxis.formatter = CustomJSTickFormatter(code=_POWER_OF_TWO)
        self.steps.xaxis.ticker.update(min_interval=1, desired_num_ticks=10)
        self.steps.yaxis.formatter = NumeralTickFormatter(format="0%")
        self.steps.add_tools(
            HoverTool(tooltips=[("steps", "@span"), ("items", "@items{0.00%}"), ("work", "@work{0%}")])
        )
        lift_legend(self.steps)

        self.passes = new_plot(
            "Ping-pong queue size by pass", HEIGHT, x_axis_label="pass", y_range=DataRange1d(start=0)
        )
        self.passes.vbar("number", 0.8, "items", source=self._passes, color=BLUE)
        self.passes.xaxis.ticker.min_interval = 1
        self.passes.yaxis.ticker.min_interval = 1
        self.passes.yaxis.formatter = CustomJSTickFormatter(code=_METRIC)
        self.passes.add_tools(HoverTool(tooltips="pass @number: @items{0,0} items", mode="vline"))

    def show(self, stats: Stats) -> None:
        bins = step_bins(stats)
        self._bins.data = _bin_columns(bins)
        if bins:
            # The numbers stand at the bins' edges, so the axis must reach past the outer ones.
            self.steps.x_range.update(start=bins[0].bits - 0.1, end=bins[-1].bits + 1.1)
        sizes = np.array(stats.pass_sizes, np.float64)
        self._passes.data = {"number": np.arange(1, len(sizes) + 1), "items": sizes}
        self.steps.visible = bool(bins)
        self.passes.visible = len(sizes) > 0


def _bin_columns(bins: list[StepBin]) -> dict[str, list[float] | list[str]]:
    items, steps = sum(one.items for one in bins), sum(one.steps for one in bins)
    return {
        "items_left": [one.bits + 0.06 for one in bins],
        "items_right": [one.bits + 0.5 for one in bins],
        "work_left": [one.bits + 0.5 for one in bins],
        "work_right": [one.bits + 0.94 for one in bins],
        "items": [one.items / items for one in bins],
        "work": [one.steps / (steps or 1) for one in bins],
        "span": [
            f"{one.fewest:,} to {one.most:,}" if one.most > one.fewest else f"{one.most}" for one in bins
        ],
    }
