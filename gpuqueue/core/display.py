"""How a Result and its Stats print, in a terminal and in a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from gpuqueue.core.batch import is_cupy, to_host
from gpuqueue.core.bottleneck import find_bottleneck
from gpuqueue.core.errors import ItemError
from gpuqueue.core.figures import counted, duration, message_line, one_line, percent, rounded
from gpuqueue.core.measurements import Measurements
from gpuqueue.core.types import AnyArray

SHOWN_VALUES = 3  # at each end of an array
SHOWN_FAILURES = 3
SHOWN_WORKERS = 16

Rows = Sequence[Sequence[str]]


def stats_text(stats: Measurements) -> str:
    blocks = [_heading(stats), _text_table(_figure_rows(stats)), _text_table(_worker_rows(stats))]
    return "\n".join(filter(None, [*blocks, str(find_bottleneck(stats))]))


def stats_html(stats: Measurements) -> str:
    return (
        f"<div><b>{escape(_heading(stats))}</b>{_html_table(_figure_rows(stats))}"
        f"{_html_table(_worker_rows(stats))}<p>{escape(str(find_bottleneck(stats)))}</p></div>"
    )


def result_text(arrays: Mapping[str, AnyArray], stats: Measurements, failures: Sequence[ItemError]) -> str:
    blocks = [f"Result of {_heading(stats)}", _text_table(_array_rows(arrays))]
    return "\n".join(filter(None, [*blocks, _text_table(_failure_rows(stats, failures))]))


def result_html(arrays: Mapping[str, AnyArray], stats: Measurements, failures: Sequence[ItemError]) -> str:
    return (
        f"<div><b>Result of {escape(_heading(stats))}</b>"
        f"{_html_table(_array_rows(arrays))}{_html_table(_failure_rows(stats, failures))}"
        f"<details><summary>Stats</summary>{stats_html(stats)}</details></div>"
    )


def _heading(stats: Measurements) -> str:
    failed = f" ({stats.failed:,} failed)" if stats.failed else ""
    device = f" on {one_line(stats.device_name or stats.device)}" if stats.device else ""
    return f"{counted(stats.items, 'item')}{failed} in {duration(stats.wall_s)}{device}"


def _figure_rows(stats: Measurements) -> Rows:
    times = {"kernels": stats.kernel_s, "copies": stats.copy_s, "compiling": stats.compile_s}
    rows = [
        ("device", stats.device),
        ("queue", stats.kind),
        ("speed", f"{rounded(stats.items_per_s)} items/s"),
        ("steps", f"mean {rounded(stats.steps_mean)}, longest {stats.steps_max:,}"),
        ("time", ", ".join(f"{name} {duration(seconds)}" for name, seconds in times.items() if seconds)),
    ]
    if stats.lane_utilization is not None:
        fetching = percent(stats.fetch_utilization)
        rows.append(("lanes busy", f"{percent(stats.lane_utilization)} running, {fetching} fetching"))
    if stats.spawned:
        rows.append(("spawned", counted(stats.spawned, "item")))
    if stats.yielded:
        rows.append(("yielded", counted(stats.yielded, "row")))
    if stats.passes:
        rows.append(("passes", f"{stats.passes:,}"))
    return [row for row in rows if row[1]]


def _worker_rows(stats: Measurements) -> Rows:
    if len(stats.workers) < 2:
        return []
    workers = sorted(stats.workers.items(), key=lambda entry: -entry[1].items)
    rows = [("worker", "items", "kernels", "lanes busy")]
    rows += [
        (one_line(name), f"{part.items:,}", duration(part.kernel_s), percent(part.lane_utilization))
        for name, part in workers[:SHOWN_WORKERS]
    ]
    if hidden := workers[SHOWN_WORKERS:]:
        rows.append((f"{len(hidden):,} more", f"{sum(part.items for _, part in hidden):,}", "", ""))
    return rows


def _array_rows(arrays: Mapping[str, AnyArray]) -> Rows:
    return [
        (
            one_line(name),
            f"{array.dtype}[{', '.join(map(str, array.shape))}]{' on the GPU' if is_cupy(array) else ''}",
            _preview(array),
        )
        for name, array in arrays.items()
    ]


def _preview(array: AnyArray) -> str:
    """The first and last values. Only those leave the GPU."""
    flat = array.reshape(-1)
    ends = [flat] if flat.size <= 2 * SHOWN_VALUES else [flat[:SHOWN_VALUES], flat[-SHOWN_VALUES:]]
    return ", ..., ".join(", ".join(map(_value, to_host(end))) for end in ends)


def _value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, np.floating) else one_line(str(value))


def _failure_rows(stats: Measurements, failures: Sequence[ItemError]) -> Rows:
    shown = failures[:SHOWN_FAILURES]
    rows = [(message_line(str(failure)),) for failure in shown]
    if stats.failed > len(shown):
        rows.append((f"and {stats.failed - len(shown):,} more: see .failures and .valid",))
    return rows


def _text_table(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in rows)


def _html_table(rows: Rows) -> str:
    lines = ("".join(f'<td style="text-align:left">{escape(cell)}</td>' for cell in row) for row in rows)
    # Jupyter typesets what stands between dollar signs, unless it is inside these classes.
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>' if rows else ""
