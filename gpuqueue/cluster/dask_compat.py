"""Everything that gpuqueue uses of Dask beyond its documented interface.

tests/cluster/test_dask_compat.py tries each name here on a real cluster, and CI runs it on the oldest Dask
that pyproject.toml allows as well as on the newest. The engine, a lower layer, imports MEMORY_LIMIT too.
"""

from __future__ import annotations

import asyncio
import pickle
from collections.abc import Awaitable, Callable, Collection, Iterable, MutableMapping
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
from distributed.client import FutureCancelledError
from distributed.collections import LRU
from distributed.comm import get_address_host
from distributed.metrics import time
from distributed.protocol import to_serialize
from distributed.system import MEMORY_LIMIT
from distributed.utils import json_load_robust
from distributed.worker import get_data_from_worker
from tornado.ioloop import IOLoop, PeriodicCallback

if TYPE_CHECKING:
    from bokeh.document import Document

__all__ = [
    "LRU",
    "MEMORY_LIMIT",
    "FutureCancelledError",
    "get_address_host",
    "json_load_robust",
    "time",
    "to_serialize",
]

_BUSY_RETRY_S = 0.05
_ABSENT = object()


# Changes to Dask's objects


class Patches(ExitStack):
    """The changes that one of our plugins makes to a scheduler, worker or client. `close` undoes them all."""

    def __init__(self, owner: Any) -> None:
        super().__init__()
        self._owner = owner

    @classmethod
    def of_plugin(cls, scheduler: Any, name: str) -> Patches:
        """Patches that are also undone when the scheduler's plugin `name` is removed."""
        patches = cls(scheduler)
        patches.callback(_PluginRemoval.watch(scheduler, name, patches.close))
        return patches

    def answer(self, op: str, handler: Callable[..., Any]) -> None:
        """Serves the calls that `ask_scheduler` and `ask_worker` make."""
        self._set(self._owner.handlers, op, handler)

    def receive(self, op: str, handler: Callable[..., None]) -> None:
        """Takes the messages of `tell_scheduler` and `tell_worker`, in the order in which they were sent."""
        self._set(self._owner.stream_handlers, op, handler)

    def every(self, period_s: float, function: Callable[[], None]) -> None:
        ticker = PeriodicCallback(function, period_s * 1000)
        ticker.start()
        self.callback(ticker.stop)

    def add_metric(self, name: str, measure: Callable[[Any], Any]) -> None:
        """Adds to a worker's heartbeat."""
        self._set(self._owner.metrics, name, measure)

    def raise_adaptive_target(self, wanted: Callable[[Any], int]) -> None:
        """Makes an adaptive cluster keep at least `wanted(target_duration)` workers."""
        dask_target = self._owner.adaptive_target
        is_undone = False

        def target(target_duration: Any = None) -> int:
            return max(dask_target(target_duration), 0 if is_undone else wanted(target_duration))

        @self.callback
        def step_aside() -> None:
            nonlocal is_undone
            is_undone = True  # a later patch by someone else may go on calling `target`

        self._set(vars(self._owner), "adaptive_target", target)
        self.answer("adaptive_target", target)

    def before_close(self, first: Callable[[], Awaitable[None]]) -> None:
        """Makes a client await `first()` when it closes, while it is still connected."""
        dask_close = self._owner._close

        async def close(*arguments: Any, **options: Any) -> None:
            try:
                await first()
            finally:
                await dask_close(*arguments, **options)

        self._set(vars(self._owner), "_close", close)

    def add_page(self, name: str, fill: Callable[[Document], None]) -> bool:
        """Serves a Bokeh page beside the scheduler's own. False if its dashboard is turned off."""
        scheduler = self._owner
        applications = scheduler.http_application.applications
        if not applications:
            return False
        from bokeh.server.tornado import BokehTornado
        from distributed.dashboard.components.scheduler import BOKEH_THEME, env
        from distributed.dashboard.core import BokehApplication
        from distributed.dashboard.scheduler import template_variables

        dashboard = next((app for app in applications if isinstance(app, BokehTornado)), None)
        if dashboard is None:
            return False
        template = env.get_template("simple.html")
        variables = template_variables(scheduler)  # memoized: every page's navbar reads this very list

        def make_document(_: Any, extra: dict[str, Any], document: Document) -> None:
            fill(document)
            document.title = f"Dask: {name}"
            document.theme = BOKEH_THEME
            document.template = template
            document.template_variables.update(extra)

        app = BokehApplication(
            {f"/{name}": make_document}, scheduler, prefix=dashboard.prefix, template_variables=variables
        )
        app.initialize(IOLoop.current())
        scheduler.http_application.add_application(app)
        self.callback(applications.remove, app)
        app.start()
        self.callback(app.stop, wait=False)  # Bokeh 3.10 refuses to wait on its own event loop
        variables["pages"].insert(1, name)
        self.callback(variables["pages"].remove, name)
        return True

    def _set(self, table: MutableMapping[str, Any], name: str, value: Any) -> None:
        earlier = table.get(name, _ABSENT)
        table[name] = value

        @self.callback
        def restore() -> None:
            if table.get(name) is not value:
                return  # someone else has replaced it since
            if earlier is _ABSENT:
                del table[name]
            else:
                table[name] = earlier


class _PluginRemoval:
    """Stands in for `Scheduler.remove_plugin`, which tells a plugin nothing, while we have plugins there."""

    def __init__(self, scheduler: Any) -> None:
        self._remove = scheduler.remove_plugin
        self._undo: dict[str, Callable[[], None]] = {}
        self._patches = Patches(scheduler)
        self._patches._set(vars(scheduler), "remove_plugin", self)

    @classmethod
    def watch(cls, scheduler: Any, name: str, undo: Callable[[], None]) -> Callable[[], None]:
        """Calls `undo` when the plugin is removed. Returns what ends the watch."""
        removal = scheduler.remove_plugin if isinstance(scheduler.remove_plugin, cls) else cls(scheduler)
        removal._undo[name] = undo

        def end() -> None:
            removal._undo.pop(name, None)
            if not removal._undo:
                removal._patches.close()

        return end

    def __call__(self, name: str) -> None:
        if name in self._undo:
            self._undo[name]()
        self._remove(name)


# Calls and messages. Dask closes a connection that carries a message for which it has no handler.


async def ask_scheduler(sender: Any, op: str, /, **arguments: Any) -> Any:
    """From a client or a worker. The answer is None if the scheduler has no handler for `op`."""
    return await getattr(sender.scheduler, op)(**arguments)


async def ask_worker(sender: Any, address: str, op: str, /, **arguments: Any) -> Any:
    """From a client or a worker, on a connection that does not pass through the scheduler."""
    return await getattr(sender.rpc(address), op)(**arguments)


def tell_scheduler(client: Any, op: str, /, **arguments: Any) -> None:
    """From any thread. It goes on the client's own stream, so it cannot overtake an earlier `submit`."""
    client._send_to_scheduler({"op": op, **arguments})


def tell_worker(scheduler: Any, address: str, op: str, /, **arguments: Any) -> None:
    scheduler.worker_send(address, {"op": op, **arguments})


def hurry_client(client: Any) -> None:
    """From any thread. What the client has told its scheduler goes now, not with its next batch in 10 ms."""
    client.loop.add_callback(lambda: _send_now(client.scheduler_comm))


def hurry_task(scheduler: Any, key: Any) -> None:
    """A task that has been given to a worker goes now, not with that worker's next batch in 5 ms."""
    if (task := scheduler.tasks.get(key)) and task.processing_on:
        _send_now(scheduler.stream_comms.get(task.processing_on.address))


def _send_now(stream: Any) -> None:
    if stream is not None and stream.buffer:
        stream.next_deadline = None
        stream.waker.set()


def event_loop(owner: Any) -> asyncio.AbstractEventLoop:
    """Of a client or a worker."""
    return owner.loop.asyncio_loop


# The client


def connection_of(client: Any) -> object:
    """Another object after each reconnection."""
    return client.scheduler_comm


def is_connected(client: Any) -> bool:
    return client.status == "running" and has_connection(client)


def may_submit(client: Any) -> bool:
    """True also while it connects, when Dask holds its messages back."""
    return client.status in ("running", "connecting", "newly-created")


def has_connection(client: Any) -> bool:
    """True also while the client closes."""
    return client.scheduler_comm is not None and not client.scheduler_comm.closed()


def is_scheduler_loss(error: BaseException) -> bool:
    """Whether a future raised this because its client lost the scheduler."""
    return isinstance(error, FutureCancelledError) and error.reason == "scheduler-connection-lost"


def hold_keys(client: Any, keys: Iterable[Any], holder: str) -> None:
    """Keeps tasks alive for `holder`, a client in name only, until `release_holder`."""
    tell_scheduler(client, "client-desires-keys", keys=list(keys), client=holder)


def in_span(name: str) -> AbstractContextManager[Any]:
    """Tasks submitted in here, and those that they submit, join one span whose id is also `name`."""
    return dask.annotate(span={"name": (name,), "ids": (name,)})


async def fetch_value(sender: Any, address: str, key: Any) -> Any:
    """A task's value from one worker, or None if it is not to be had there.

    `Client.gather` batches keys, so one frozen worker would hold up the values of the others.
    """
    while True:
        try:
            response = await get_data_from_worker(sender.rpc, [key], address)
        except OSError:
            return None
        if response["status"] == "OK":
            return response["data"].get(key)
        await asyncio.sleep(_BUSY_RETRY_S)


# The worker


def scheduler_time(worker: Any) -> float:
    """Unix seconds on the scheduler's clock."""
    return time() + worker.scheduler_delay


def memory_limit_bytes(worker: Any) -> int | None:
    return worker.memory_manager.memory_limit


def known_keys(worker: Any) -> Iterable[Any]:
    """Of the tasks that wait, run or have their values on a worker."""
    return worker.state.tasks


def is_open(worker: Any) -> bool:
    """False while it starts or closes."""
    return worker.status.name in ("running", "paused")


async def beat_now(worker: Any) -> None:
    if worker.status.name == "running":
        await worker.heartbeat()


async def restart(worker: Any, reason: str) -> None:
    """Hands a worker's values to its peers, and has its Nanny start a new process."""
    # A heartbeat after the scheduler has let the worker go would close its Nanny too.
    worker.periodic_callbacks["heartbeat"].stop()
    await worker.close_gracefully(restart=True, reason=reason)


# The scheduler


class WorkerFacts(NamedTuple):
    """What the scheduler knows of a worker."""

    name: str
    status: str  # such as init, running or paused
    last_seen: float  # Unix seconds
    metrics: dict[str, Any]  # from its last heartbeat
    lasting_address: str  # its Nanny's, which a restart does not change, or else its own


class TaskFacts(NamedTuple):
    """What the scheduler knows of a task."""

    state: str
    worker: str | None  # the address of the worker that runs it
    error: str


def workers_of(scheduler: Any) -> dict[str, WorkerFacts]:
    return {
        address: WorkerFacts(
            str(worker.name), worker.status.name, worker.last_seen, worker.metrics, worker.nanny or address
        )
        for address, worker in scheduler.workers.items()
    }


def task_keys(scheduler: Any) -> Collection[Any]:
    """A view, which changes as tasks come and go."""
    return scheduler.tasks.keys()


def task_facts(scheduler: Any, key: Any) -> TaskFacts | None:
    task = scheduler.tasks.get(key)
    if task is None:
        return None
    return TaskFacts(task.state, task.processing_on and task.processing_on.address, task.exception_text or "")


def has_client(scheduler: Any, client: str) -> bool:
    return client in scheduler.clients


def has_worker_plugin(scheduler: Any, name: str) -> bool:
    return name in scheduler.worker_plugins


def clients_wanting(scheduler: Any, key: Any) -> set[str]:
    """The clients that want a task, or any that depends on it. `fire_and_forget` counts as a client."""
    seen = {scheduler.tasks[key]} if key in scheduler.tasks else set()
    unvisited = list(seen)
    while unvisited:
        dependents = unvisited.pop().dependents - seen
        seen |= dependents
        unvisited += dependents
    return {client.client_key for task in seen for client in task.who_wants or ()}


def warn_clients(scheduler: Any, clients: Iterable[str], message: str) -> None:
    """Raises a warning in these clients. `log_event("warn", ...)` would reach every user of the cluster."""
    for client in clients:
        scheduler.client_send(client, {"op": "event", "topic": "warn", "event": (time(), message)})


def release_holder(scheduler: Any, holder: str) -> None:
    if (client := scheduler.clients.get(holder)) is not None:
        scheduler.client_releases_keys([task.key for task in client.wants_what], holder)
        del scheduler.clients[holder]


def forgive_deaths(scheduler: Any, key: Any) -> None:
    """Dask would give a task up at the fourth worker that dies under it."""
    scheduler.tasks[key].suspicious = 0


def start_task(scheduler: Any, key: Any, address: str) -> None:
    """Sends a task in the state no-worker to one worker."""
    scheduler.set_restrictions({key: address})
    scheduler.transitions({key: "processing"}, f"gpuqueue-start-{time()}")


def recall_task(scheduler: Any, key: Any, pinned_to: str) -> None:
    """Takes a running task from its worker, without waiting to hear from it."""
    scheduler.set_restrictions({key: pinned_to})
    scheduler.transitions({key: "released"}, f"gpuqueue-recall-{time()}")


def fail_task(scheduler: Any, key: Any, error: Exception) -> None:
    """Makes the future of a task in the state no-worker raise `error`."""
    stimulus = f"gpuqueue-fail-{time()}"
    details = {"exception": pickle.dumps(error), "exception_text": repr(error), "cause": key}
    scheduler.transitions(scheduler.transition(key, "erred", stimulus, **details), stimulus)


def sweep_span(scheduler: Any, name: str) -> None:
    """Drops a span's finished task groups, and its note of each `submit`. Dask would keep both for ever."""
    spans = scheduler.extensions.get("spans")
    span = spans and spans.spans.get(name)
    if not span:
        return
    span.metadata["collections"].clear()
    over = {group for group in span.groups if scheduler.task_groups.get(group.name) is not group}
    if over:
        over.remove(max(over, key=lambda group: group.stop))  # Dask reads the span's end from it
        span.groups -= over
        for computation in scheduler.computations:
            computation.groups -= over
