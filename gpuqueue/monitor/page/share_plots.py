"""Lanes, time and memory over a job's course, for all its workers together."""

from __future__ import annotations

from bokeh.models import ColumnDataSource, HoverTool, Range1d

from gpuqueue.monitor.page.look import AMBER, BLUE, GREEN, GREY, PURPLE, SLATE, lift_legend, new_share_plot
from gpuqueue.monitor.state.activity import Activity, mean_of_known
from gpuqueue.monitor.state.history import History

HEIGHT = 200
SHOWN_LINES = 128


class SharePlots:
    """Three plots of shares over time: lanes busy, where the time goes, and memory."""

    def __init__(self, time_range: Range1d) -> None:
        self._means = ColumnDataSource(
            {name: [] for name in ("at_s", "width_s", *Activity._fields)}, name="means"
        )
        self._each = ColumnDataSource({"at_s": [], "lanes": [], "memory": []})
        self.lanes = new_share_plot("Lanes busy", HEIGHT, time_range)
        self.time = new_share_plot("Where the time goes", HEIGHT, time_range)
        self.memory = new_share_plot("GPU memory in use", HEIGHT, time_range)

        for plot, name, color in ((self.lanes, "lanes", GREEN), (self.memory, "memory", PURPLE)):
            plot.name = f"{name}-plot"
            plot.multi_line("at_s", name, source=self._each, color=color, alpha=0.4, legend_label="each GPU")
            mean = plot.line(
                "at_s", name, source=self._means, color=color, line_width=2.5, legend_label="mean"
            )
            # A job that takes turns with others has lone values, which no line joins.
            plot.scatter("at_s", name, source=self._means, color=color, size=3)
            lift_legend(plot)
            plot.add_tools(HoverTool(renderers=[mean], tooltips=f"mean @{name}{{0%}}", mode="vline"))

        parts = ["kernels", "copies", "others", "idle"]
        labels = ["kernels", "copies", "other jobs", "idle"]
        colors = [BLUE, AMBER, SLATE, GREY]
        self.time.vbar_stack(
            parts, x="at_s", width="width_s", source=self._means, color=colors, legend_label=labels
        )
        self.time.add_tools(
            HoverTool(tooltips=[(label, f"@{part}{{0%}}") for label, part in zip(labels, parts, strict=True)])
        )
        lift_legend(self.time)

    def show(self, history: History) -> None:
        edges_s, activity = history.edges_s, history.activity
        middles_s = (edges_s[1:] + edges_s[:-1]) / 2
        means = {name: mean_of_known(rows) for name, rows in activity._asdict().items()}
        self._means.data = {"at_s": middles_s, "width_s": edges_s[1:] - edges_s[:-1], **means}
        lanes, memory = list(activity.lanes[:SHOWN_LINES]), list(activity.memory[:SHOWN_LINES])
        self._each.data = {"at_s": [middles_s] * len(lanes), "lanes": lanes, "memory": memory}
