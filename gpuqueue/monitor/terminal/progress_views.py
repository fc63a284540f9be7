"""The three looks of a job's progress: a terminal's bar, a notebook's bar and a log's lines."""

from __future__ import annotations

import time
from collections.abc import Callable
from html import escape
from typing import Any, Protocol, TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gpuqueue.core.figures import duration, one_line, percent, rounded
from gpuqueue.monitor.state.status import Status
from gpuqueue.monitor.state.tables import advice_line, progress_percent

# A log's lines are a tenth of the time so far apart, within these bounds: a day's job writes about 350.
SHORTEST_LOG_GAP_S = 5.0
LONGEST_LOG_GAP_S = 300.0
BAR_COLUMNS = 20


class ProgressView(Protocol):
    """Somewhere to show a job's progress."""

    def show(self, job: Status | None, outcome: str | None) -> None:
        """`job` is None until it starts. `outcome` is how its future ended, and is None until then."""

    def close(self) -> None: ...


def open_view(file: TextIO, *, may_use_notebook: bool) -> ProgressView:
    if may_use_notebook and Console().is_jupyter:
        return NotebookBar()
    console = Console(file=file, force_jupyter=False)
    # FORCE_COLOR makes Rich take any file for a terminal, and a batch job inherits it from its shell.
    return TerminalBar(console) if file.isatty() and console.is_interactive else LogLines(file)


def summary(job: Status | None, outcome: str | None) -> str:
    if job is None:
        return outcome or "waiting for the job to start"
    parts = [f"{progress_percent(job)} of {job['items']:,} items", f"{rounded(job['items_per_s'])} items/s"]
    if outcome:
        # A cancelled future ends before its driver has said so.
        status = outcome if job["status"] == "running" else job["status"]
        parts.append(f"{status} after {duration(job['elapsed_s'])}")
    elif job["time_left_s"] is not None:
        parts.append(f"{duration(job['time_left_s'])} left")
    if job["lane_utilization"] is not None:
        parts.append(f"{percent(job['lane_utilization'])} of lanes busy")
    if job["failed"]:
        parts.append(f"{job['failed']:,} failed")
    return ", ".join(parts)


def _name(job: Status | None) -> str:
    return one_line(job["unit"]) if job else "gpuqueue"


def _warning(job: Status | None) -> str:
    """A failed job's error is left to `future.result()`, so that it is not told twice."""
    if job and job["status"] != "failed" and job["bottleneck"]["level"] == "warning":
        return advice_line(job)
    return ""


class TerminalBar:
    """A bar that is redrawn in place, with any warning below it."""

    def __init__(self, console: Console) -> None:
        self._live = Live(console=console, auto_refresh=False, redirect_stdout=False)

    def show(self, job: Status | None, outcome: str | None) -> None:
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(1.0, job["progress"] if job else 0.0, width=BAR_COLUMNS)
        line.add_row(Text(_name(job), "bold"), bar, Text(summary(job, outcome)))
        warning = _warning(job)
        self._live.start()
        self._live.update(Group(line, Text(warning, "yellow")) if warning else line, refresh=True)

    def close(self) -> None:
        self._live.stop()


class NotebookBar:
    """A bar in a notebook. It updates one output in place, which needs no widget extension."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._output: Any = DisplayHandle()
        self._write = self._output.display

    def show(self, job: Status | None, outcome: str | None) -> None:
        name, text = _name(job), summary(job, outcome)
        html = (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(name)}</b> '
            f'<progress value="{job["progress"] if job else 0:.4f}"></progress> {escape(text)}'
            f"<div>{escape(_warning(job))}</div></div>"
        )
        self._write({"text/html": html, "text/plain": f"{name}: {text}"}, raw=True)
        self._write = self._output.update

    def close(self) -> None:
        """The last state stays in the notebook."""


class LogLines:
    """Plain timed lines for a file, further apart as the job goes on."""

    def __init__(self, file: TextIO, clock: Callable[[], float] = time.time) -> None:
        self._file = file
        self._clock = clock
        self._opened_at = clock()
        self._next_at = self._opened_at + SHORTEST_LOG_GAP_S
        self._has_started = False
        self._warned_of = ""

    def show(self, job: Status | None, outcome: str | None) -> None:
        now = self._clock()
        starts = job is not None and not self._has_started
        if not (starts or outcome or now >= self._next_at):
            return
        self._has_started = job is not None
        self._next_at = now + min(max((now - self._opened_at) / 10, SHORTEST_LOG_GAP_S), LONGEST_LOG_GAP_S)
        lines = [summary(job, outcome)]
        if job and _warning(job) and job["bottleneck"]["name"] != self._warned_of:
            self._warned_of = job["bottleneck"]["name"]
            lines.append(_warning(job))
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now))
        for line in lines:
            print(f"{stamp} {_name(job)}: {line}", file=self._file, flush=True)

    def close(self) -> None:
        """Each line was flushed as it was written."""
