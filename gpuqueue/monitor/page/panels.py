"""The page's text, as HTML. Jinja escapes every value, so a user's name stays text."""

from __future__ import annotations

import time
from collections.abc import Sequence
from urllib.parse import urlencode

from jinja2 import Environment

from gpuqueue.core.bottleneck import GOOD_BUSY_SHARE, GOOD_LANE_UTILIZATION
from gpuqueue.core.figures import UNKNOWN, counted, duration, message_line, one_line, percent, rounded
from gpuqueue.monitor.state.job import KEPT_NAME_CHARACTERS
from gpuqueue.monitor.state.model import KEPT_FINISHED_JOBS
from gpuqueue.monitor.state.status import Status
from gpuqueue.monitor.state.tables import TEXT_COLUMNS, job_cells, progress_percent, worker_cells

STYLE = """
:host { font-family: Helvetica, Arial, sans-serif; font-size: 14px; color: #222; }
.bk-clearfix { display: block !important; width: 100%; }
.bk-clearfix:not(:empty) { box-sizing: border-box; padding: 5px; }
h1 { font-size: 22px; margin: 6px 0 8px; overflow-wrap: anywhere; }
h1 small, h2 small { font-size: 14px; font-weight: normal; color: #666; margin-left: 8px; }
h2 { font-size: 14px; margin: 8px 0 2px; color: #444; }
code { background: #fff9; padding: 1px 4px; }
a { color: #1f5fa8; text-decoration: none; }
.advice { font-size: 16px; padding: 10px 14px; border-left: 6px solid #5b8fc7; background: #e9f0f8;
  overflow-wrap: anywhere; }
.advice.good { border-color: #1a8a78; background: #e1f2ee; }
.advice.warning { border-color: #d9541e; background: #fdebdd; }
.notice { font-size: 16px; padding: 10px 14px; margin-top: 6px; background: #444; color: #fff;
  overflow-wrap: anywhere; }
.notice a { color: #bcd9ff; text-decoration: underline; }
.tiles { display: flex; flex-wrap: wrap; gap: 8px; margin-top: 8px; }
.tile { flex: 1 1 130px; background: #fff; border: 1px solid #e2e2e2; padding: 8px 12px; color: #666;
  font-size: 13px; white-space: nowrap; }
.tile:first-child { flex: 3 1 300px; }
.tile b { display: block; font-size: 28px; color: #222; margin: 2px 0; }
.tile.good b { color: #14705f; }
.tile.warning b { color: #c4460f; }
.figure { display: flex; align-items: center; gap: 12px; }
.bar { flex: 1; height: 8px; min-width: 60px; background: #e4e4e4; }
.tile .bar { height: 16px; }
.bar div { height: 100%; background: #3f7fc1; }
.bar.done div { background: #1a8a78; }
.bar.failed div { background: #d9541e; }
.bar.cancelled div, .bar.stopped div { background: #999; }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 10px; text-align: right; white-space: nowrap; border-bottom: 1px solid #e6e6e6; }
th { font-size: 12px; font-weight: normal; color: #666; }
.text { text-align: left; }
td .figure span { width: 3em; }
tr.shown { background: #f6e7d8; }
.failures td { vertical-align: top; }
.failures td.text { width: 100%; white-space: normal; overflow-wrap: anywhere; }
"""

_TEMPLATES = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
_TEMPLATES.filters["message_line"] = message_line
_CODE = """{% macro with_code(text) %}{% for part in text.split("`") %}
{{- loop.cycle(part, "<code>%s</code>" | safe % part) -}}
{% endfor %}{% endmacro %}"""
_BAR = """{% macro bar(job) %}
<div class="bar {{ job.status }}"><div style="width: {{ (job.progress * 100) | round(1) }}%"></div></div>
{% endmacro %}"""
_HEADLINE = _TEMPLATES.from_string(
    _BAR
    + _CODE
    + """<h1>{{ title }}<small>{{ subtitle }}</small></h1>
<div class="advice {{ advice.level }}"><b>{{ advice.finding }}</b> {{ with_code(advice.remedy) }}</div>
<div class="tiles">
{% for label, figure, detail, level in tiles %}
  <div class="tile {{ level }}">{{ label }}
    <div class="figure"><b>{{ figure }}</b>{{ bar(job) if loop.first }}</div><span>{{ detail }}</span>
  </div>
{% endfor %}
</div>
{% if job and job.failures and job.status != "failed" %}
<h2>Failed items<small>{{ failures_note }}</small></h2>
<table class="failures"><tr><th>Item</th><th class="text">Error</th></tr>
{% for failure in job.failures %}
<tr data-key="{{ failure['index'] }}">
  <td>{{ failure['index'] }}</td><td class="text">{{ failure.message | message_line }}</td>
</tr>
{% endfor %}
</table>
{% endif %}"""
)
_NOTICE = _TEMPLATES.from_string(
    """<div class="notice" role="status"><b>{{ finding }}</b> {{ detail }}
{%- if link %} <a href="?">{{ link }}</a>{% endif %}</div>"""
)
_TABLE = _TEMPLATES.from_string(
    _BAR
    + """<h2>{{ title }}<small>{{ note }}</small></h2>
<div class="scroll"><table class="{{ title | lower }}">
<tr>{% for heading in rows[0].cells %}
  <th class="{{ 'text' if heading in text_columns or heading == 'Progress' }}">{{ heading }}</th>
{% endfor %}</tr>
{% for row in rows %}
<tr class="{{ 'shown' if row.shown }}" data-key="{{ row.key }}">
  {% for heading, cell in row.cells.items() %}
  <td class="{{ 'text' if heading in text_columns }}">
    {% if heading == 'Unit' %}<a href="?{{ row.query }}">{{ cell }}</a>
    {% elif heading == 'Progress' %}<div class="figure">{{ bar(row.job) }}<span>{{ cell }}</span></div>
    {% else %}{{ cell }}{% endif %}
  </td>
  {% endfor %}
</tr>
{% endfor %}
</table></div>"""
)


def closed_notice() -> str:
    return _NOTICE.render(finding="The cluster has closed.", detail="This is how it ended.")


def lost_notice() -> str:
    return _NOTICE.render(
        finding="The cluster has closed, or cannot be reached.",
        detail="These are the last figures that it sent. Reload the page to try again.",
    )


def missing_job_notice(key: str) -> str:
    return _NOTICE.render(
        finding=f"The scheduler does not hold the job {one_line(key, KEPT_NAME_CHARACTERS)}.",
        detail=f"It is no longer among the last {KEPT_FINISHED_JOBS} that ended, has not started yet, "
        "or ran on another cluster.",
        link="Show the current job.",
    )


def idle_headline(advice: Status, workers: int) -> str:
    return _HEADLINE.render(title="gpuqueue", subtitle=counted(workers, "worker"), advice=advice, tiles=[])


def job_headline(job: Status) -> str:
    facts = [job["status"]]
    if job["workers"]:
        facts.append(f"on {job['workers']:,} x {one_line(job['device_name'] or job['device'])}")
    subtitle = " ".join(facts)
    if job["started_at"]:  # a report of a Result has no start
        subtitle += time.strftime(", started %Y-%m-%d %H:%M:%S %Z", time.localtime(job["started_at"]))
    listed = len(job["failures"])
    return _HEADLINE.render(
        title=one_line(job["unit"]),
        subtitle=subtitle,
        advice=job["bottleneck"],
        tiles=_tiles(job),
        job=job,
        failures_note=f"The first {listed} of {job['failed']:,}." if job["failed"] > listed else "",
    )


def jobs_table(title: str, jobs: Sequence[Status], count: int, shown_key: str, now: float) -> str:
    rows = [
        {
            "key": job["job"],
            # The start stands beside the name, where a narrow window still shows it.
            "cells": dict.fromkeys(("Unit", "Started"), "") | job_cells(job, now),
            "job": job,
            "query": urlencode({"job": job["job"]}),
            "shown": job["job"] == shown_key,
        }
        for job in jobs
    ]
    return _table(title, "Click a name to see that job.", rows, count)


def workers_table(workers: Sequence[Status], count: int) -> str:
    note = "The last 10 seconds, for all jobs."
    if problem := next(filter(None, (one["gpu_problem"] for one in workers)), ""):
        note += f" A worker uses no GPU: {message_line(problem).rstrip('.')}."
    rows = [{"key": one["worker"], "cells": worker_cells(one)} for one in workers]
    return _table("Workers", note, rows, count)


def _table(title: str, note: str, rows: Sequence[Status], count: int) -> str:
    if count > len(rows):
        note += f" These are {len(rows):,} of {count:,}, and the status command lists all."
    return _TABLE.render(title=title, note=note, rows=rows, text_columns=TEXT_COLUMNS) if rows else ""


def _tiles(job: Status) -> list[tuple[str, str, str, str]]:
    """Each has a label, a figure, a detail and a level."""
    lanes, kernels = job["lane_utilization"], job["kernel_share"]
    if job["status"] == "running":
        clock = ("Time left", duration(job["time_left_s"]), f"{duration(job['elapsed_s'])} so far", "")
    else:
        clock = ("Time taken", duration(job["elapsed_s"]), job["status"], "")
    steps = f"steps: mean {rounded(job['steps_mean'])}, longest {job['steps_max']:,}"
    workers = counted(job["workers"], "worker")
    if not job["workers"]:  # both are counted from finished chunks
        steps = workers = "no chunk finished"
    return [
        ("Progress", progress_percent(job), f"{job['items_done']:,} of {job['items']:,} items", ""),
        clock,
        ("Items/s", rounded(job["items_per_s"]), steps, ""),
        (
            "Lanes busy",
            percent(lanes),
            f"queue: {job['kind'] or UNKNOWN}" if job["device"] in ("gpu", "") else "GPUs only",
            _level(lanes, GOOD_LANE_UTILIZATION),
        ),
        (
            "Time in kernels",
            percent(kernels),
            workers,
            _level(kernels, GOOD_BUSY_SHARE),
        ),
        (
            "Failed items",
            f"{job['failed']:,}",
            f"{counted(job['reissues'], 'chunk')} reissued",
            "warning" if job["failed"] else "",
        ),
    ]


def _level(share: float | None, good_from: float) -> str:
    return "" if share is None else "good" if share >= good_from else "warning"
