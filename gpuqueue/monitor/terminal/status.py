"""A cluster's status for a terminal or a script."""

from __future__ import annotations

import json
import sys
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuqueue.core.figures import message_line, one_line, time_of_day
from gpuqueue.monitor.state.status import Status
from gpuqueue.monitor.state.tables import TEXT_COLUMNS, advice_line, job_cells, worker_cells

UNWRAPPED_COLUMNS = 10_000
SHOWN_FAILURES = 3


def status_json(status: Status) -> str:
    return json.dumps(status, indent=2) + "\n"


def print_status(status: Status, file: TextIO | None = None) -> None:
    """Print what `fetch_status` returned: the jobs, the workers, and advice for each job that runs."""
    # Text objects and no markup keep a name like [bold] as it is.
    console = Console(
        file=file or sys.stdout, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    if not console.is_terminal:
        console.width = UNWRAPPED_COLUMNS
    jobs, workers, now = status["jobs"], status["workers"], status["at"]
    console.print(_table([job_cells(job, now) for job in jobs]) if jobs else "No job has run yet.")
    console.print()
    console.print(_table([worker_cells(one) for one in workers]) if workers else "No worker is connected.")
    for job in [job for job in jobs if job["status"] == "running"] or jobs[:1]:
        name = one_line(job["unit"])
        if sum(other["unit"] == job["unit"] for other in jobs) > 1:
            name += f", started {time_of_day(job['started_at'], now)}"
        console.print(f"\n{name}: {advice_line(job)}")
        if job["status"] != "failed":  # a failed job's advice is its error
            for failure in job["failures"][:SHOWN_FAILURES]:
                console.print(f"  item {failure['index']}: {message_line(failure['message'])}")


def _table(rows: list[dict[str, str]]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in rows[0]:
        table.add_column(heading, justify="left" if heading in TEXT_COLUMNS else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row.values()))
    return table
