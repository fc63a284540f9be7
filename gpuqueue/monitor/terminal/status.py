"""A cluster's status for a terminal or a script."""

from __future__ import annotations

import json
import sys
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuqueue.core.figures import one_line
from gpuqueue.monitor.state.status import Status
from gpuqueue.monitor.state.tables import TEXT_COLUMNS, advice_line, job_cells, worker_cells

UNWRAPPED_COLUMNS = 10_000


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
    jobs, workers = status["jobs"], status["workers"]
    console.print(_table([job_cells(job) for job in jobs]) if jobs else "No job has run yet.")
    console.print()
    console.print(_table([worker_cells(one) for one in workers]) if workers else "No worker is connected.")
    for job in [job for job in jobs if job["status"] == "running"] or jobs[:1]:
        console.print(f"\n{one_line(job['unit'])}: {advice_line(job)}")


def _table(rows: list[dict[str, str]]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in rows[0]:
        table.add_column(heading, justify="left" if heading in TEXT_COLUMNS else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row.values()))
    return table
