"""The page: one job's headline and plots, with the cluster's jobs and workers. The report shows it too."""

from __future__ import annotations

from dataclasses import asdict

from bokeh.models import Column, Div, InlineStyleSheet

from gpuqueue.monitor.page import panels
from gpuqueue.monitor.page.item_plots import ItemPlots
from gpuqueue.monitor.page.look import wrapping_row
from gpuqueue.monitor.page.share_plots import SharePlots
from gpuqueue.monitor.page.time_axis import TimeAxis
from gpuqueue.monitor.page.worker_plots import WorkerPlots
from gpuqueue.monitor.state.advice import idle_advice
from gpuqueue.monitor.state.history import job_history, overlapping_jobs
from gpuqueue.monitor.state.job import JobRecord
from gpuqueue.monitor.state.model import ClusterModel
from gpuqueue.monitor.state.status import describe_job, describe_workers

SHOWN_JOBS = 30
SHOWN_WORKERS = 64
# Another job's chunk that ran as this job ended is reported only when it finishes.
LATE_CHUNKS_S = 30.0


class Page:
    """The Bokeh models of one page. `root` holds them all, and `panels` are those of text."""

    def __init__(self) -> None:
        style = InlineStyleSheet(css=panels.STYLE)
        self.panels = [
            Div(name=name, sizing_mode="stretch_width", stylesheets=[style], disable_math=True, margin=0)
            for name in ("notice", "missing", "headline", "running", "finished", "workers")
        ]
        self.notice, self._missing, self._headline, self._running, self._finished, self._workers = self.panels
        self._time_axis = TimeAxis()
        self._shares = SharePlots(self._time_axis.range)
        self._by_worker = WorkerPlots(self._time_axis.range)
        self._items = ItemPlots()
        self._over_time = Column(
            wrapping_row(self._shares.lanes, self._shares.time, self._shares.memory),
            self._by_worker.root,
            sizing_mode="stretch_width",
            visible=False,
        )
        self._by_item = wrapping_row(self._items.steps, self._items.passes)
        self._by_item.visible = False
        self.root = Column(
            self.notice, self._missing, self._headline, self._running, self._over_time, self._by_item,
            self._finished, self._workers,
            sizing_mode="stretch_width",
        )  # fmt: skip
        self._drawn: tuple[str, float | None, float] | None = None

    def show_job(self, job: JobRecord, model: ClusterModel, now: float, *, is_live: bool = False) -> None:
        self._headline.text = panels.job_headline(describe_job(job, model, now))
        heard_at = max((other.progressed_at for other in overlapping_jobs(job, model.jobs, now)), default=0.0)
        drawn = (job.key, job.ended_at, min(heard_at, (job.ended_at or now) + LATE_CHUNKS_S))
        if not job.is_running and self._drawn == drawn:
            return
        self._drawn = drawn
        stats = job.stats
        self._items.show(stats)
        self._by_item.visible = True
        self._over_time.visible = bool(job.timeline.tracks)
        if job.timeline.tracks:
            history = job_history(job, model.jobs, now)
            self._time_axis.show(job.key, float(history.edges_s[-1]))
            self._shares.show(history)
            self._shares.lanes.visible = self._shares.memory.visible = stats.device == "gpu"
            self._by_worker.show(job.key, history, every_tab=not (is_live and job.is_running))

    def show_cluster(self, model: ClusterModel, now: float, chosen_key: str = "") -> None:
        """The tables, and the chosen job. With none chosen, the first in the model's order."""
        jobs = model.jobs
        shown = model.job(chosen_key) if chosen_key else next(iter(jobs), None)
        self._missing.text = panels.missing_job_notice(chosen_key) if chosen_key and not shown else ""
        if shown:
            self.show_job(shown, model, now, is_live=True)
        else:
            self._drawn = None
            self._over_time.visible = self._by_item.visible = False
            idle = panels.idle_headline(asdict(idle_advice(model)), len(model.workers))
            self._headline.text = "" if jobs else idle
        # Running jobs stand above the plots, unless the headline already says all there is to say.
        running = list(model.running.values())
        above, below = ([], jobs) if running in ([], [shown]) else (running, jobs[len(running) :])
        for panel, title, listed in (
            (self._running, "Running", above),
            (self._finished, "Finished" if above else "Jobs", below),
        ):
            rows = [describe_job(job, model, now) for job in listed[:SHOWN_JOBS]]
            panel.text = panels.jobs_table(title, rows, len(listed), shown.key if shown else "", now)
        self._workers.text = panels.workers_table(
            describe_workers(model, now, SHOWN_WORKERS), len(model.workers)
        )
