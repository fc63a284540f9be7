"""A row for each worker over a job's course: its chunks, and a tab for each share."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

import numpy as np
from bokeh.models import (
    ColorBar,
    Column,
    ColumnDataSource,
    CustomJSTickFormatter,
    Div,
    FixedTicker,
    HoverTool,
    InlineStyleSheet,
    LinearColorMapper,
    NumeralTickFormatter,
    Range1d,
    TabPanel,
    Tabs,
)

from gpuqueue.monitor.page.look import (
    BLUE,
    DARK_GREY,
    NONE_TO_MUCH,
    POOR_TO_GOOD,
    TIME_LABEL,
    new_plot,
)
from gpuqueue.monitor.page.time_axis import TimeAxis
from gpuqueue.monitor.state.history import History

FRAME_HEIGHT = 55  # the axis
ROW_HEIGHT = 28
ROWS_HEIGHT = (80, 450)  # the least leaves room for both of the toolbar's buttons
SHOWN_LABELS = 24

_TABS = {
    "lanes": ("Lanes busy", "Lanes busy in this job, on each GPU", POOR_TO_GOOD),
    "kernels": ("Kernels", "Share of each worker's time in this job's kernels", POOR_TO_GOOD),
    "copies": ("Copies", "Share of each worker's time in this job's copies alone", NONE_TO_MUCH),
    "others": ("Other jobs", "Share of each worker's time in other jobs", NONE_TO_MUCH),
    "idle": ("Idle", "Share of each worker's time idle", POOR_TO_GOOD[::-1]),
    "memory": ("Memory", "Share of each GPU's memory in use", NONE_TO_MUCH),
}
# A loss and its reissue fall on one spot, so the larger marks are drawn first.
_MARKS = {
    "lost": ("worker lost", "square", "#ff8a80", 16),
    "restart": ("worker restarted", "diamond", "#c9a7ff", 24),
    "aside": ("worker set aside", "hex", "#ffb066", 19),
    "reissue": ("reissued", "triangle", "#ffd23f", 11),
    "driver": ("driver restarted", "inverted_triangle", "white", 11),
}
_SIGNS = {"square": "■", "diamond": "◆", "hex": "⬢", "triangle": "▲", "inverted_triangle": "▼"}
_CAPTION_STYLE = """
.bk-clearfix { padding: 5px 5px 0; color: #444; }
.caption-text, .caption-mark { margin-right: 8px; }
.caption-mark { font-size: 11px; white-space: nowrap; }
.caption-mark b { font-size: 14px; -webkit-text-stroke: 1px black; }
"""
_MARK_COLUMNS = ("kind", "at_s", "row", "note")
_CHUNK_COLUMNS = ("left_s", "right_s", "row", "chunks", "items", "kernel_s", "copy_s", "lanes")


class WorkerPlots:
    """Tabs of plots with a row for each worker: first its chunks, then one for each share."""

    def __init__(self, time_range: Range1d) -> None:
        self._labels: list[str] | None = None
        self._row_range = Range1d(0.5, -0.5)
        self._ticker = FixedTicker(ticks=[])
        # Overrides would be typeset as mathematics, or as PlainText make Bokeh search the page for each plot.
        self._formatter = CustomJSTickFormatter(args={"labels": []}, code='return labels[tick] ?? "";')
        self._plots: list[Any] = []
        self._chunks = ColumnDataSource({name: [] for name in _CHUNK_COLUMNS}, name="chunks")
        self._other_chunks = ColumnDataSource({"left_s": [], "right_s": [], "row": []})
        self._marks = ColumnDataSource(_mark_columns(dict.fromkeys(_MARK_COLUMNS, ())), name="marks")
        self._maps: dict[str, tuple[ColumnDataSource, TimeAxis]] = {}
        self._timeline, self._lanes_scale = self._new_timeline(time_range)
        self._caption = _new_caption("Chunks by worker")
        self._caption.name = "timeline-caption"
        panels = [_new_tab("Chunks", self._caption, self._timeline)]
        for name, (tab, title, palette) in _TABS.items():
            panels.append(_new_tab(tab, _new_caption(title), self._new_map(name, palette)))
        self.root = Tabs(tabs=panels, sizing_mode="stretch_width")

    def show(self, job_key: str, history: History, *, every_tab: bool) -> None:
        """A browser redraws hidden plots too, so a page that will refresh again fills only the open tab."""
        if history.labels != self._labels:
            self._label_rows(history.labels)
        chunks = dict(history.chunks)
        own = chunks["own"] > 0
        on_gpu = chunks["lanes"] > 0
        chunks["lanes"] = np.divide(
            chunks["busy_lanes"], chunks["lanes"], out=np.full(len(own), np.nan), where=on_gpu
        )
        self._chunks.data = {name: chunks[name][own] for name in _CHUNK_COLUMNS}
        self._other_chunks.data = {name: chunks[name][~own] for name in ("left_s", "right_s", "row")}
        self._marks.data = _mark_columns(history.marks)
        end_s = float(history.edges_s[-1])
        for tab, (name, (source, time_axis)) in enumerate(self._maps.items(), 1):
            if every_tab or tab == self.root.active:
                shares = getattr(history.activity, name).astype(np.float32)
                source.data = {"share": [shares], "seconds": [end_s], "rows": [len(shares)]}
                time_axis.show(job_key, end_s)
        self._lanes_scale.visible = bool(on_gpu.any())
        title = "Chunks by worker" + ", coloured by lanes busy" * bool(on_gpu.any())
        title += "; other jobs in grey" * (not own.all())
        self._caption.text = _caption_html(title, set(history.marks["kind"]))

    def _label_rows(self, labels: list[str]) -> None:
        self._labels = labels
        bottom = len(labels) - 0.5
        self._row_range.update(start=bottom, end=-0.5, reset_start=bottom, reset_end=-0.5)
        self._ticker.ticks = list(range(0, len(labels), math.ceil(len(labels) / SHOWN_LABELS)))
        self._formatter.args = {"labels": list(labels)}
        for plot in self._plots:
            plot.height = FRAME_HEIGHT + int(np.clip(ROW_HEIGHT * len(labels), *ROWS_HEIGHT))

    def _new_rows_plot(self, colors: LinearColorMapper, time_range: Range1d) -> tuple[Any, ColorBar]:
        plot = new_plot(
            "",
            FRAME_HEIGHT + ROWS_HEIGHT[0],
            x_range=time_range,
            y_range=self._row_range,
            x_axis_label=TIME_LABEL,
            tools="xbox_zoom,reset",
            toolbar_location="right",
            min_border_top=10,
        )
        plot.yaxis.update(ticker=self._ticker, formatter=self._formatter)
        plot.ygrid.visible = False
        scale = ColorBar(
            color_mapper=colors,
            width=8,
            padding=4,
            ticker=FixedTicker(ticks=[0, 0.5, 1]),
            formatter=NumeralTickFormatter(format="0%"),
            background_fill_color=None,
        )
        plot.add_layout(scale, "right")
        self._plots.append(plot)
        return plot, scale

    def _new_timeline(self, time_range: Range1d) -> tuple[Any, ColorBar]:
        colors = LinearColorMapper(palette=POOR_TO_GOOD, low=0, high=1, nan_color=BLUE)
        plot, scale = self._new_rows_plot(colors, time_range)
        plot.name = "timeline"
        bar = {"y": "row", "left": "left_s", "right": "right_s", "line_color": "white", "line_width": 0.4}
        fill = {"field": "lanes", "transform": colors}
        chunks = plot.hbar(**bar, height=0.85, source=self._chunks, fill_color=fill)
        plot.hbar(**bar, height=0.3, source=self._other_chunks, fill_color=DARK_GREY)
        marks = plot.scatter(
            "at_s",
            "row",
            source=self._marks,
            marker="marker",
            fill_color="color",
            line_color="black",
            size="size",
            level="overlay",
        )
        figures = [
            ("chunks", "@chunks{0,0}"),
            ("items", "@items{0,0}"),
            ("lanes busy", "@lanes{0%}"),
            ("kernels", "@kernel_s{0.000} s"),
            ("copies", "@copy_s{0.000} s"),
        ]
        plot.add_tools(
            HoverTool(renderers=[chunks], tooltips=figures, visible=False),
            HoverTool(renderers=[marks], tooltips="@note", attachment="above", visible=False),
        )
        return plot, scale

    def _new_map(self, name: str, palette: Any) -> Any:
        colors = LinearColorMapper(palette=palette, low=0, high=1, nan_color="white")
        source, time_axis = (
            ColumnDataSource({"share": [], "seconds": [], "rows": []}, name=f"{name}-map"),
            TimeAxis(),
        )
        self._maps[name] = source, time_axis
        plot, _ = self._new_rows_plot(colors, time_axis.range)
        plot.image("share", x=0, y=-0.5, dw="seconds", dh="rows", source=source, color_mapper=colors)
        plot.add_tools(HoverTool(tooltips="@share{0%}", visible=False))
        return plot


def _new_tab(name: str, caption: Div, plot: Any) -> TabPanel:
    return TabPanel(title=name, child=Column(caption, plot, sizing_mode="stretch_width"))


def _new_caption(title: str) -> Div:
    """HTML wraps in a narrow window, where a plot's own title and legend would be cut off."""
    style = InlineStyleSheet(css=_CAPTION_STYLE)
    return Div(text=_caption_html(title), sizing_mode="stretch_width", stylesheets=[style], margin=0)


def _caption_html(title: str, mark_kinds: Container[str] = ()) -> str:
    legend = [
        f'<span class="caption-mark"><b style="color: {color}">{_SIGNS[marker]}</b> {label}</span>'
        for kind, (label, marker, color, _) in _MARKS.items()
        if kind in mark_kinds
    ]
    return " ".join([f'<b class="caption-text">{title}</b>', *legend])


def _mark_columns(marks: dict[str, Any]) -> dict[str, Any]:
    rows: list[tuple[Any, ...]] = sorted(
        (
            (*_MARKS[kind][1:], *rest)
            for kind, *rest in zip(*(marks[name] for name in _MARK_COLUMNS), strict=True)
        ),
        key=lambda row: -row[2],
    )
    names = ("marker", "color", "size", *_MARK_COLUMNS[1:])
    return {name: [row[at] for row in rows] for at, name in enumerate(names)}
