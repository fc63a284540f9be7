"""The page: one job's headline and plots, with the cluster's jobs and workers. The report shows it too."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from bokeh.document import Document
from bokeh.models import Column, Div, InlineStyleSheet, Range1d, Row

from gpuqueue.monitor.page import panels
from gpuqueue.monitor.page.item_plots import ItemPlots
from gpuqueue.monitor.page.share_plots import SharePlots
from gpuqueue.monitor.page.worker_plots import WorkerPlots
from gpuqueue.monitor.state.advice import idle_advice
from gpuqueue.monitor.state.history import job_history
from gpuqueue.monitor.state.job import JobRecord
from gpuqueue.monitor.state.model import ClusterModel
from gpuqueue.monitor.state.status import describe_job, describe_workers

REFRESH_MS = 1000
# The page is drawn on the scheduler's event loop. A large one refreshes less often, to leave that free.
LOOP_SHARE = 0.02
LONGEST_REST_S = 5.0
SHOWN_JOBS = 30
SHOWN_WORKERS = 64


class Page:
    def __init__(self) -> None:
        style = InlineStyleSheet(css=panels.STYLE)
        self._headline, self._running, self._finished, self._workers = (
            Div(sizing_mode="stretch_width", stylesheets=[style], disable_math=True, visible=False)
            for _ in range(4)
        )
        self._time_range = Range1d(0, 1)
        self._shares = SharePlots(self._time_range)
        self._by_worker = WorkerPlots(self._time_range)
        self._items = ItemPlots()
        self._over_time = Column(
            Row(self._shares.lanes, self._shares.time, self._shares.memory, sizing_mode="stretch_width"),
            self._by_worker.root,
            sizing_mode="stretch_width",
            visible=False,
        )
        self._by_item = Row(self._items.steps, self._items.passes, sizing_mode="stretch_width", visible=False)
        self.root = Column(
            self._headline, self._running, self._over_time, self._by_item, self._finished, self._workers,
            sizing_mode="stretch_width",
        )  # fmt: skip
        self._drawn: tuple[str, float | None] | None = None

    def show_job(self, job: JobRecord, model: ClusterModel, now: float, *, is_live: bool = False) -> None:
        _write(self._headline, panels.job_headline(describe_job(job, model, now)))
        if not job.is_running and self._drawn == (job.key, job.ended_at):
            return  # nothing has changed, and a redraw would undo the reader's zoom
        self._drawn = (job.key, job.ended_at)
        stats = job.stats
        self._items.show(stats)
        self._by_item.visible = True
        self._over_time.visible = bool(job.timeline.tracks)
        if job.timeline.tracks:
            history = job_history(job, model.jobs, now)
            end_s = float(history.edges_s[-1])
            self._time_range.update(start=0, end=end_s, reset_start=0, reset_end=end_s)
            self._shares.show(history)
            self._shares.lanes.visible = self._shares.memory.visible = stats.device == "gpu"
            self._by_worker.show(history, every_tab=not (is_live and job.is_running))

    def show_cluster(self, model: ClusterModel, now: float, chosen_key: str = "") -> None:
        """The chosen job, or else the first in the model's order, and the tables."""
        jobs = model.jobs
        shown = model.job(chosen_key) or next(iter(jobs), None)
        if shown:
            self.show_job(shown, model, now, is_live=True)
        else:
            _write(self._headline, panels.idle_headline(asdict(idle_advice(model)), len(model.workers)))
        # Running jobs stand above the plots, unless the headline already says all there is to say.
        running = list(model.running.values())
        above, below = ([], jobs) if running in ([], [shown]) else (running, jobs[len(running) :])
        for panel, title, listed in (
            (self._running, "Running", above),
            (self._finished, "Finished" if above else "Jobs", below),
        ):
            rows = [describe_job(job, model, now) for job in listed[:SHOWN_JOBS]]
            _write(panel, panels.jobs_table(title, rows, len(listed), shown.key if shown else ""))
        _write(
            self._workers,
            panels.workers_table(describe_workers(model, now, SHOWN_WORKERS), len(model.workers)),
        )


def fill_live_page(document: Document, model: ClusterModel, clock: Callable[[], float]) -> None:
    """The page only reads the model. Its one input is `?job=KEY`, which chooses the job to show."""
    context: Any = document.session_context
    chosen_key = context.request.arguments.get("job", [b""])[0].decode(errors="replace") if context else ""
    page = Page()
    page.show_cluster(model, clock(), chosen_key)
    rest_until = 0.0

    def refresh() -> None:
        nonlocal rest_until
        if (now := clock()) >= rest_until:
            began_s = time.thread_time()
            page.show_cluster(model, now, chosen_key)
            rest_until = now + min((time.thread_time() - began_s) / LOOP_SHARE, LONGEST_REST_S)

    document.add_root(page.root)
    document.add_periodic_callback(refresh, REFRESH_MS)


def _write(panel: Div, html: str) -> None:
    panel.update(text=html, visible=bool(html))
