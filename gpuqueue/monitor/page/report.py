"""A job's page as one HTML file that opens with no network and no cluster."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from bokeh.embed import file_html
from bokeh.resources import INLINE

from gpuqueue.cluster.protocol.events import JobEnded, JobStarted, failed_items
from gpuqueue.core.atomic_file import write_whole_text
from gpuqueue.core.errors import InputError
from gpuqueue.core.figures import one_line
from gpuqueue.core.result import Result
from gpuqueue.monitor.page.layout import Page
from gpuqueue.monitor.state.job import JobRecord
from gpuqueue.monitor.state.model import ClusterModel
from gpuqueue.streams.stores.address import local_path

if TYPE_CHECKING:
    from distributed import Future

_TEMPLATE = """
{% block postamble %}
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<style>html { background: #fafafa; } body { padding: 10px; height: auto; }</style>
{% endblock %}
"""


def write_report(source: Future | Result, path: str | os.PathLike[str], *, unit: str = "Result") -> Any:
    """Write the plots of a job, as it stands, to `path`. Await it on an asynchronous client.

    A job's future gives all the plots, also when the job failed; its cluster must still be up. A `Result`
    has no history, so it gives the figures, the steps and the passes, under the title `unit`.
    """
    path = local_path(path)
    if isinstance(source, Result):
        return write_whole_text(path, report_html(*_job_of(source, unit), time.time()))
    from distributed import Future

    if not isinstance(source, Future):
        raise InputError(
            f"write_report() was given a {type(source).__name__}; give it a job's future or a Result"
        )
    return source.client.sync(_write_from_cluster, source, path)


def report_html(job: JobRecord, model: ClusterModel, now: float) -> str:
    page = Page()
    page.show_job(job, model, now)
    return file_html(page.root, INLINE, f"gpuqueue: {one_line(job.unit)}", template=_TEMPLATE)


async def _write_from_cluster(future: Future, path: str | os.PathLike[str]) -> None:
    from gpuqueue.monitor.state.fetch import MonitorError, fetch_model

    try:
        model, now = await fetch_model(future.client)
        job = model.job(str(future.key))
        if job is None:
            raise MonitorError(
                f"the scheduler has no record of job {future.key}: it has not started, or ended long ago"
            )
    except MonitorError:
        if future.status != "finished":
            raise
        job, model = _job_of(await future, str(future.key))
        now = time.time()
    write_whole_text(path, report_html(job, model, now))


def _job_of(result: Result, unit: str) -> tuple[JobRecord, ClusterModel]:
    stats = result.stats
    job = JobRecord(JobStarted(unit, 0.0, unit, stats.items))
    job.end(JobEnded(unit, stats.wall_s, "done", stats=stats, failures=failed_items(result.failures)))
    return job, ClusterModel()
