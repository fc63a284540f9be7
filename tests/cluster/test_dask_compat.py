"""Each use of what Dask does not document. CI runs these tests on the oldest Dask that we allow, too."""

import asyncio
import inspect
import json
import re
import threading
import time
import urllib.error
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, Nanny, Scheduler, SchedulerPlugin, WorkerPlugin, fire_and_forget

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.dask_compat import Patches
from tests.cluster.support import WAIT_S, threaded_cluster, wait_until
from tests.monitor.clusters import get, http_root

NOWHERE = "no-such-worker"


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def scheduler(cluster):
    return cluster.scheduler


@pytest.fixture
def worker(cluster):
    return cluster.workers[0]


@pytest.fixture
def on_loop(cluster):
    """Calls a function on the event loop of the scheduler, the workers and the client."""

    async def call(function, *arguments):
        return function(*arguments)

    return lambda function, *arguments: cluster.sync(call, function, *arguments)


def state_of(scheduler, future):
    facts = dask_compat.task_facts(scheduler, future.key)
    return facts and facts.state


def unplaced(client, scheduler, function, *arguments):
    future = client.submit(function, *arguments, workers=[NOWHERE], pure=False)
    wait_until(lambda: state_of(scheduler, future) == "no-worker")
    return future


def test_every_public_name_has_a_test():
    own = [name for name, value in vars(dask_compat).items() if inspect.getmodule(value) is dask_compat]
    names = {*dask_compat.__all__, *own, *vars(Patches)} - {"Patches", "TaskFacts", "WorkerFacts"}
    text = Path(__file__).read_text()
    assert [name for name in names if name[0] != "_" and not re.search(rf"\.{name}\b", text)] == []


def test_no_other_file_imports_from_within_distributed():
    package = Path(dask_compat.__file__).parents[1]
    inner = re.compile(r"^ *(?:from|import) (?:distributed\.|tornado)", re.MULTILINE)
    found = {path.name for path in package.rglob("*.py") if inner.search(path.read_text(encoding="utf-8"))}
    assert found == {"dask_compat.py", "memory.py"}


def test_a_lost_scheduler_is_told_from_a_cancelled_task():
    async def main():
        async with (
            Scheduler(port=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler,
            Client(scheduler.address, asynchronous=True, set_as_default=False, timeout=2) as client,
        ):
            futures = client.map(abs, [1, 2])
            await futures[0].cancel()
            client.scheduler_comm.comm.abort()
            return await asyncio.gather(*(future.result() for future in futures), return_exceptions=True)

    errors = asyncio.run(asyncio.wait_for(main(), WAIT_S))
    assert all(isinstance(error, dask_compat.FutureCancelledError) for error in errors)
    assert [dask_compat.is_scheduler_loss(error) for error in errors] == [False, True]


def test_the_plain_helpers(tmp_path):
    recent = dask_compat.LRU(1)
    recent["a"], recent["b"] = 1, 2
    assert dict(recent) == {"b": 2}
    assert dask_compat.MEMORY_LIMIT > 2**20
    assert dask_compat.get_address_host("tls://node7:8786") == "node7"
    assert abs(dask_compat.time() - time.time()) < 60
    (tmp_path / "file").write_text(json.dumps({"address": "here"}))
    assert dask_compat.json_load_robust(tmp_path / "file", timeout=1) == {"address": "here"}


def test_calls_carry_arrays_until_their_handlers_are_undone(client, scheduler, worker):
    frame = dask_compat.to_serialize(np.arange(5, dtype=np.uint8))
    with Patches(scheduler) as on_scheduler, Patches(worker) as on_worker:
        on_scheduler.answer("total", lambda values: int(np.sum(getattr(values, "data", values))))
        on_worker.answer("double", lambda values: dask_compat.to_serialize(2 * values))
        assert client.sync(dask_compat.ask_scheduler, client, "total", values=[1, 2]) == 3
        assert client.sync(dask_compat.ask_scheduler, worker, "total", values=[3, 4]) == 7
        doubled = client.sync(dask_compat.ask_worker, client, worker.address, "double", values=frame)
        assert list(doubled) == [0, 2, 4, 6, 8]
    assert client.sync(dask_compat.ask_scheduler, client, "total") is None
    assert "double" not in worker.handlers


def test_a_client_s_message_follows_its_graph_and_names_the_client(client, scheduler):
    heard = []
    with Patches(scheduler) as patches:
        patches.receive(
            "note", lambda key, client: heard.append((client, key in dask_compat.task_keys(scheduler)))
        )
        future = client.submit(abs, -1, pure=False)
        dask_compat.tell_scheduler(client, "note", key=future.key)
        wait_until(lambda: heard)
    assert heard == [(client.id, True)]


def test_a_hurried_task_waits_for_no_batch(client, scheduler, worker, on_loop, monkeypatch):
    for stream in (dask_compat.connection_of(client), scheduler.stream_comms[worker.address]):
        wait_until(lambda stream=stream: stream.next_deadline is None)
        monkeypatch.setattr(stream, "next_deadline", dask_compat.time() + 10 * WAIT_S)
    future = client.submit(abs, -1, workers=[worker.address], pure=False)
    dask_compat.hurry_client(client)
    wait_until(lambda: state_of(scheduler, future) == "processing")
    on_loop(dask_compat.hurry_task, scheduler, future.key)
    assert future.result(WAIT_S) == 1
    on_loop(dask_compat.hurry_task, scheduler, "no-such-task")


def test_a_message_reaches_a_worker(scheduler, worker, on_loop):
    heard = []
    with Patches(worker) as patches:
        patches.receive("note", lambda text: heard.append(text))
        on_loop(lambda: dask_compat.tell_worker(scheduler, worker.address, "note", text="hello"))
        wait_until(lambda: heard == ["hello"])


def test_a_ticker_runs_until_it_is_undone(scheduler, on_loop):
    ticks, patches = [], Patches(scheduler)
    on_loop(patches.every, 0.001, lambda: ticks.append(1))
    wait_until(lambda: len(ticks) > 1)
    on_loop(patches.close)
    count = len(ticks)
    time.sleep(0.05)
    assert len(ticks) == count


def test_a_metric_rides_on_the_heartbeat(client, scheduler, worker):
    with Patches(worker) as patches:
        patches.add_metric("answer", lambda _: 42)
        client.sync(dask_compat.beat_now, worker)
        facts = dask_compat.workers_of(scheduler)[worker.address]
    assert (facts.name, facts.status, facts.metrics["answer"]) == ("0", "running", 42)
    assert abs(facts.last_seen - dask_compat.scheduler_time(worker)) < WAIT_S
    assert "answer" not in worker.metrics


def test_the_adaptive_target_is_raised_and_restored(client, scheduler):
    def targets():
        return scheduler.adaptive_target(), client.sync(dask_compat.ask_scheduler, client, "adaptive_target")

    before = targets()
    with Patches(scheduler) as patches:
        patches.raise_adaptive_target(lambda _: 77)
        assert targets() == (77, 77)
    assert targets() == before
    assert "adaptive_target" not in vars(scheduler)


def test_undoing_a_patch_leaves_a_later_one_in_place(scheduler):
    ours, theirs = Patches(scheduler), Patches(scheduler)
    ours.raise_adaptive_target(lambda _: 77)
    theirs.raise_adaptive_target(lambda _: 9)
    ours.close()
    assert scheduler.adaptive_target() == 9
    theirs.close()
    assert scheduler.adaptive_target() < 9
    del scheduler.adaptive_target


def test_removing_a_plugin_undoes_its_patches_alone(client, scheduler):
    for name in "ab":
        scheduler.add_plugin(SchedulerPlugin(), name=name)
        Patches.of_plugin(scheduler, name).answer(name, str)
    client.unregister_scheduler_plugin("a")
    assert scheduler.handlers.keys() & {"a", "b"} == {"b"}
    client.unregister_scheduler_plugin("b")
    assert not {"a", "b"} & {*scheduler.handlers, *scheduler.plugins}
    assert "remove_plugin" not in vars(scheduler)


def test_a_closing_client_can_still_call_its_scheduler(cluster, scheduler):
    answers = []

    async def ask():
        answers.append(await dask_compat.ask_scheduler(other, "identity"))

    with Client(cluster, set_as_default=False) as other:
        Patches(other).before_close(ask)
        assert dask_compat.is_connected(other)
        assert dask_compat.has_connection(other) and dask_compat.may_submit(other)
        assert dask_compat.has_client(scheduler, other.id)
    assert [answer["address"] for answer in answers] == [scheduler.address]
    assert not dask_compat.is_connected(other)
    assert not dask_compat.has_connection(other) and not dask_compat.may_submit(other)
    wait_until(lambda: not dask_compat.has_client(scheduler, other.id))


def test_a_page_is_served_and_linked_until_it_is_undone(client, scheduler, on_loop):
    patches, root = Patches(scheduler), http_root(client)
    assert on_loop(patches.add_page, "extra", lambda _: None)
    assert "bokeh" in get(f"{root}/extra")
    assert 'href="extra"' in get(f"{root}/workers")
    on_loop(patches.close)
    assert 'href="extra"' not in get(f"{root}/workers")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(f"{root}/extra")


def test_a_connection_is_another_after_reconnecting(cluster, scheduler, on_loop):
    with Client(cluster, set_as_default=False) as other:
        first = dask_compat.connection_of(other)
        assert dask_compat.connection_of(other) is first
        on_loop(first.comm.abort)
        wait_until(lambda: other.status == "running" and dask_compat.connection_of(other) is not first)


def test_a_worker_s_loop_memory_keys_and_values(client, worker):
    assert dask_compat.is_open(worker)
    future = client.submit(abs, -5, workers=[worker.address])
    future.result()
    assert future.key in dask_compat.known_keys(worker)
    assert dask_compat.memory_limit_bytes(worker) == min(10**12, dask_compat.MEMORY_LIMIT)
    for key, value in ((future.key, 5), ("unknown", None)):
        fetching = dask_compat.fetch_value(client, worker.address, key)
        assert asyncio.run_coroutine_threadsafe(fetching, dask_compat.event_loop(client)).result() == value


def test_a_holder_keeps_a_task_until_it_is_released(client, scheduler, on_loop):
    future = client.submit(abs, -6)
    dask_compat.hold_keys(client, [future.key], "holder")
    future.release()
    wait_until(lambda: on_loop(dask_compat.clients_wanting, scheduler, future.key) == {"holder"})
    on_loop(dask_compat.release_holder, scheduler, "holder")
    assert dask_compat.task_facts(scheduler, future.key) is None
    assert not dask_compat.has_client(scheduler, "holder")


def test_a_task_is_wanted_through_its_dependents(client, scheduler, worker, on_loop):
    future = unplaced(client, scheduler, abs, -7)
    fire_and_forget(client.submit(str, client.submit(abs, future)))
    wanting = {client.id, "fire-and-forget"}
    wait_until(lambda: on_loop(dask_compat.clients_wanting, scheduler, future.key) == wanting)
    on_loop(dask_compat.start_task, scheduler, future.key, worker.address)
    assert future.result(WAIT_S) == 7


_may_end = threading.Event()


def _wait_for_leave():
    return _may_end.wait(WAIT_S)


def test_a_task_is_started_recalled_and_started_elsewhere(client, cluster, scheduler, on_loop):
    first, second = (worker.address for worker in cluster.workers.values())
    future = unplaced(client, scheduler, _wait_for_leave)
    on_loop(dask_compat.start_task, scheduler, future.key, first)
    assert dask_compat.task_facts(scheduler, future.key) == ("processing", first, "")
    on_loop(dask_compat.recall_task, scheduler, future.key, NOWHERE)
    assert dask_compat.task_facts(scheduler, future.key) == ("no-worker", None, "")
    on_loop(dask_compat.start_task, scheduler, future.key, second)
    _may_end.set()
    assert future.result(WAIT_S)


def test_a_waiting_task_is_failed(client, scheduler, on_loop):
    future = unplaced(client, scheduler, abs, -8)
    on_loop(dask_compat.fail_task, scheduler, future.key, ValueError("too late"))
    with pytest.raises(ValueError, match="too late"):
        future.result(WAIT_S)
    assert "too late" in dask_compat.task_facts(scheduler, future.key).error


def test_deaths_are_forgiven(client, scheduler):
    future = unplaced(client, scheduler, abs, -9)
    task = scheduler.tasks[future.key]
    task.suspicious += 3
    dask_compat.forgive_deaths(scheduler, future.key)
    assert task.suspicious == 0


def test_a_warning_reaches_only_the_named_clients(client, scheduler, on_loop, recwarn):
    on_loop(dask_compat.warn_clients, scheduler, ["someone else"], "not for us")
    on_loop(dask_compat.warn_clients, scheduler, [client.id], "for us")
    wait_until(lambda: any("for us" in str(warning.message) for warning in recwarn))
    assert not any("not for us" in str(warning.message) for warning in recwarn)


def test_worker_plugins_are_known(client, scheduler):
    client.register_plugin(WorkerPlugin(), name="guest")
    assert dask_compat.has_worker_plugin(scheduler, "guest")
    client.unregister_worker_plugin("guest")
    assert not dask_compat.has_worker_plugin(scheduler, "guest")


def test_a_sweep_empties_one_span_and_leaves_the_others():
    with threaded_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        for number, name in enumerate(["ours", "theirs"] * 3):
            with dask_compat.in_span(name):
                client.submit(abs, -1, key=(f"{name}_{'abcdef'[number]}", 0)).result()
        wait_until(lambda: not cluster.scheduler.tasks)
        dask_compat.sweep_span(cluster.scheduler, "ours")
        ours, theirs = (cluster.scheduler.extensions["spans"].spans[name] for name in ("ours", "theirs"))
        assert (len(ours.groups), len(theirs.groups)) == (1, 3)
        assert not ours.metadata["collections"]
        assert ours.done


async def _restart_soon(dask_worker):
    dask_worker.loop.add_callback(dask_compat.restart, dask_worker, "test")


def test_a_worker_restarts_under_its_nanny():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}

    async def main():
        async with (
            Scheduler(port=0, **loopback) as scheduler,
            Nanny(scheduler.address, nthreads=1, **loopback) as nanny,
            Client(scheduler.address, asynchronous=True, set_as_default=False) as client,
        ):
            first = nanny.pid
            await client.run(_restart_soon)
            while nanny.pid in (first, None) or not scheduler.workers:
                await asyncio.sleep(0.05)
            return await client.submit(abs, -2)

    assert asyncio.run(asyncio.wait_for(main(), WAIT_S)) == 2
