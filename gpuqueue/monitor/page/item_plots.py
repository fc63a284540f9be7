"""What a job's items were like: their steps, and the sizes of the ping-pong passes."""

from __future__ import annotations

import numpy as np
from bokeh.models import ColumnDataSource, CustomJSTickFormatter, DataRange1d, HoverTool, NumeralTickFormatter

from gpuqueue.core.stats import Stats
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
    def __init__(self) -> None:
        self._bins = ColumnDataSource(_bin_columns(()), name="steps")
        self._passes = ColumnDataSource({"number": [], "items": []}, name="passes")

        self.steps = new_plot(
            "Steps per item, from a sample", HEIGHT, x_axis_label="steps", y_range=DataRange1d(start=0)
        )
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
        self.passes.yaxis.formatter = CustomJSTickFormatter(code=_METRIC)
        self.passes.add_tools(HoverTool(tooltips="pass @number: @items{0,0} items", mode="vline"))

    def show(self, stats: Stats) -> None:
        self._bins.data = _bin_columns(stats.steps_histogram)
        sizes = np.array(stats.pass_sizes, np.float64)
        self._passes.data = {"number": np.arange(1, len(sizes) + 1), "items": sizes}
        self.steps.visible = any(stats.steps_histogram)
        self.passes.visible = len(sizes) > 0


def _bin_columns(histogram: tuple[int, ...]) -> dict[str, list[float] | list[str]]:
    """Bin b holds the items whose step count has b bits. Its work is taken at the middle of its span."""
    bins = {bits: count for bits, count in enumerate(histogram) if count}
    spans = [(2**bits // 2, 2**bits - 1) for bits in bins]
    work = [count * (low + high) / 2 for count, (low, high) in zip(bins.values(), spans, strict=True)]
    return {
        "items_left": [bits + 0.06 for bits in bins],
        "items_right": [bits + 0.5 for bits in bins],
        "work_left": [bits + 0.5 for bits in bins],
        "work_right": [bits + 0.94 for bits in bins],
        "items": [count / sum(histogram) for count in bins.values()],
        "work": [part / (sum(work) or 1) for part in work],
        "span": [f"{low:,} to {high:,}" if high > low else f"{low}" for low, high in spans],
    }
