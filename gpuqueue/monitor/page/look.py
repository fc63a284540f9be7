"""The colours and the frame that the plots share."""

from __future__ import annotations

from typing import Any

from bokeh.models import FixedTicker, NumeralTickFormatter, Range1d, Row, Title
from bokeh.palettes import interp_palette
from bokeh.plotting import figure

BLUE = "#3f7fc1"
GREEN = "#1a8a78"
AMBER = "#eaaa6d"
RED = "#d9541e"
GREY = "#d8d8d8"
DARK_GREY = "#555555"
SLATE = "#8c96a3"
PURPLE = "#7a5ea8"
# The ends differ in blue as well as in red, so that colour-blind readers can tell them apart.
POOR_TO_GOOD = interp_palette((RED, "#f0a35e", "#f1dfa0", "#7cc3ae", "#0f7566"), 50)
NONE_TO_MUCH = interp_palette(("#eef3f9", "#7fa9d6", "#1c4a7c"), 50)

NARROWEST_PLOT = 330  # pixels; a legend of four entries just fits
TIME_LABEL = "seconds since the job began"


def new_plot(title: str, height: int, **options: Any) -> Any:
    plot = figure(
        **{"tools": "", "toolbar_location": None, **options},
        title=Title(text=title),
        height=height,
        sizing_mode="stretch_width",
        background_fill_color="white",
        border_fill_color=None,
        outline_line_color="#e2e2e2",
        min_border_right=14,
    )
    plot.toolbar.logo = None
    plot.grid.grid_line_color = "#f0f0f0"
    plot.axis.minor_tick_line_color = None
    plot.axis.axis_line_color = None
    plot.axis.major_tick_line_color = "#bbb"
    plot.axis.axis_label_text_font_style = "normal"
    plot.axis.axis_label_text_font_size = "11px"
    plot.axis.axis_label_standoff = 2
    return plot


def new_share_plot(title: str, height: int, time_range: Range1d) -> Any:
    plot = new_plot(title, height, x_range=time_range, y_range=Range1d(0, 1.02), x_axis_label=TIME_LABEL)
    plot.yaxis.formatter = NumeralTickFormatter(format="0%")
    plot.yaxis.ticker = FixedTicker(ticks=[0, 0.25, 0.5, 0.75, 1])
    return plot


def wrapping_row(*plots: Any) -> Row:
    """Side by side, or one below another in a narrow window."""
    for plot in plots:
        plot.min_width = NARROWEST_PLOT
    return Row(*plots, sizing_mode="stretch_width", styles={"flex-wrap": "wrap"})


def lift_legend(plot: Any) -> None:
    plot.legend.update(
        location="top_left",
        orientation="horizontal",
        label_text_font_size="11px",
        glyph_width=12,
        glyph_height=12,
        label_height=12,
        spacing=10,
        padding=0,
        margin=2,
        border_line_color=None,
        background_fill_color=None,
    )
    plot.add_layout(plot.legend[0], "above")
