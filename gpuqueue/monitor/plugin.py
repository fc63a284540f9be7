"""The monitor's home on the scheduler: it feeds the model, and serves it to all who watch."""

from __future__ import annotations

import asyncio
import json
import pickle
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from distributed import Scheduler, SchedulerPlugin

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.dask_compat import time
from gpuqueue.cluster.protocol.events import TOPIC, ChunkAccepted, WorkerMetric, decode, read_metric
from gpuqueue.cluster.scheduler.jobs_plugin import workers_set_aside
from gpuqueue.monitor.state.fetch import REQUEST
from gpuqueue.monitor.state.model import ClusterModel
from gpuqueue.monitor.state.status import describe_cluster, describe_job

if TYPE_CHECKING:
    from bokeh.document import Document

    from gpuqueue.monitor.page.live import LivePage

PLUGIN_NAME = "gpuqueue-monitor"
PAGE = "gpuqueue"
POLL_S = 1.0
LAST_REFRESH_S = 2.0  # the longest that a closing cluster waits for a browser


class MonitorPlugin(SchedulerPlugin):
    """Feeds and serves the model. All of it runs on the scheduler's event loop, so it needs no lock."""

    name = PLUGIN_NAME

    def __init__(self, scheduler: Scheduler) -> None:
        self.model = ClusterModel()
        self.problems: list[str] = []  # why a part is missing, until a client has been told
        self._scheduler = scheduler
        self._patches = dask_compat.Patches.of_plugin(scheduler, PLUGIN_NAME)
        self._pages: set[LivePage] = set()
        parts = {
            "dashboard page is": self._add_page,
            "Prometheus metrics are": self._add_metrics,
            "status and progress are": self._add_status,
        }
        for part, add in parts.items():
            try:
                add()
            except Exception as error:  # whatever a new Dask or Bokeh raises, jobs must still run
                self.problems.append(f"{part} missing ({type(error).__name__}: {error})")

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == TOPIC and (event := decode(msg)):
            if isinstance(event, ChunkAccepted) and event.worker not in self.model.workers:
                self._poll()
            self.model.handle(event)

    async def before_close(self) -> None:
        """Leave each open page with the cluster's last state."""
        self.model.end_running_jobs(time())
        pages, self._pages = self._pages, set()
        await asyncio.gather(*(page.close(LAST_REFRESH_S) for page in pages))

    async def close(self) -> None:
        self._patches.close()

    def _add_page(self) -> None:
        if self._patches.add_page(PAGE, self._fill_page):
            # Imported now, so that a Bokeh that does not fit is reported here and not on each visit.
            from gpuqueue.monitor.page import live  # noqa: F401

    def _fill_page(self, document: Document) -> None:
        from gpuqueue.monitor.page.live import LivePage

        page = LivePage(document, self.model, time)
        self._pages.add(page)
        document.on_session_destroyed(lambda session: self._pages.discard(page))

    def _add_metrics(self) -> None:
        from gpuqueue.monitor.metrics import serving_metrics

        self._patches.enter_context(serving_metrics(self.model, time))

    def _add_status(self) -> None:
        self._poll()
        self._patches.every(POLL_S, self._poll)
        # Unlike `run_on_scheduler`, a handler writes no line to the scheduler's log each time a bar moves.
        self._patches.answer(REQUEST, self._answer)

    def _poll(self) -> None:
        self.model.see_workers(connected_workers(self._scheduler))
        self.model.see_set_aside(workers_set_aside(self._scheduler))
        self.model.see_tasks(unfinished_tasks(self._scheduler, self.model.running), time())
        self.model.forget_results(dask_compat.task_keys(self._scheduler))

    def _answer(self, about: str, job: str = "") -> str | bytes:
        if about == "cluster":
            self._poll()
            return json.dumps(describe_cluster(self.model, time()))
        if about == "model":
            return pickle.dumps((self.model, time()))
        found = self.model.job(job)
        return json.dumps(found and describe_job(found, self.model, time()))


def connected_workers(scheduler: Scheduler) -> dict[str, tuple[str, WorkerMetric]]:
    return {
        address: (worker.name, read_metric(worker.metrics) or WorkerMetric())
        for address, worker in dask_compat.workers_of(scheduler).items()
    }


def unfinished_tasks(scheduler: Scheduler, keys: Iterable[str]) -> set[str]:
    tasks = {key: dask_compat.task_facts(scheduler, key) for key in keys}
    return {key for key, task in tasks.items() if task and task.state not in ("memory", "erred", "released")}


def attach_monitor(scheduler: Scheduler) -> str | None:
    """Start the monitor unless it runs already. Returns a warning, once, if a part of it is missing."""
    plugin = scheduler.plugins.get(PLUGIN_NAME)
    if plugin is None:
        plugin = MonitorPlugin(scheduler)
        scheduler.add_plugin(plugin, name=PLUGIN_NAME)
    assert isinstance(plugin, MonitorPlugin)
    problems, plugin.problems = plugin.problems, []
    if not problems:
        return None
    return (
        f"gpuqueue's {'; its '.join(problems)}. Jobs still run. "
        "Check the versions of distributed, bokeh and prometheus-client on the scheduler."
    )
