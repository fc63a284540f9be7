"""Everything that the monitor needs of Dask beyond its public interface. A new Dask can break only this."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tornado.ioloop import IOLoop

from gpuqueue.cluster.protocol.events import WorkerMetric, read_metric

if TYPE_CHECKING:
    from bokeh.document import Document
    from distributed import Client, Scheduler

PAGE = "gpuqueue"
_REQUEST = "gpuqueue_monitor"


def add_page(scheduler: Scheduler, fill: Callable[[Document], None]) -> Callable[[], None] | None:
    """Serve a Bokeh page beside Dask's own, and return what stops it. None if the dashboard is turned off."""
    if not scheduler.http_application.applications:
        return None
    from bokeh.server.tornado import BokehTornado
    from distributed.dashboard.components.scheduler import BOKEH_THEME, env
    from distributed.dashboard.core import BokehApplication
    from distributed.dashboard.scheduler import template_variables

    dashboard = next(
        (app for app in scheduler.http_application.applications if isinstance(app, BokehTornado)), None
    )
    if dashboard is None:
        return None
    template = env.get_template("simple.html")
    variables = template_variables(scheduler)  # memoized: every page's navbar reads this very list
    navbar = variables["pages"]

    def make_document(_: Scheduler, extra: dict[str, Any], document: Document) -> None:
        fill(document)
        document.title = f"Dask: {PAGE}"
        document.theme = BOKEH_THEME
        document.template = template
        document.template_variables.update(extra)

    app = BokehApplication(
        {f"/{PAGE}": make_document}, scheduler, prefix=dashboard.prefix, template_variables=variables
    )
    app.initialize(IOLoop.current())
    scheduler.http_application.add_application(app)
    app.start()
    navbar.insert(1, PAGE)
    return app.stop


def answer_requests(scheduler: Scheduler, answer: Callable[..., Any]) -> None:
    """Unlike `run_on_scheduler`, a handler writes no line to the scheduler's log each time a bar moves."""
    scheduler.handlers[_REQUEST] = answer


async def request(client: Client, **question: Any) -> Any:
    """The answer, or None from a scheduler that has no handler for it."""
    return await getattr(client.scheduler, _REQUEST)(**question)


def connected_workers(scheduler: Scheduler) -> dict[str, tuple[str, WorkerMetric]]:
    return {
        address: (str(worker.name), read_metric(worker.metrics) or WorkerMetric())
        for address, worker in scheduler.workers.items()
    }


def unfinished_tasks(scheduler: Scheduler, keys: Iterable[str]) -> set[str]:
    tasks = scheduler.tasks
    return {key for key in keys if key in tasks and tasks[key].state not in ("memory", "erred", "released")}
