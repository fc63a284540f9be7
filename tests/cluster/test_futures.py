"""A job is a real Dask future."""

import asyncio
import gc
import io
import itertools
import signal
import sys
import threading
import time
from operator import methodcaller

import numpy as np
import pyarrow.parquet as pq
import pytest
from distributed import Client, Future, as_completed, fire_and_forget, wait

import gpuqueue
from gpuqueue import InputError, ItemError, StoppedError
from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.protocol import events
from gpuqueue.monitor.state.fetch import fetch_model
from gpuqueue.monitor.state.history import job_history
from tests.cluster.support import (
    WAIT_S,
    assert_same_draws,
    host_of,
    job_events,
    pace,
    submit_draws,
    threaded_cluster,
    wait_until,
)
from tests.cluster.units import endless, largest, look_up, share, square


@pytest.mark.parametrize("count", [0, 1, 33, 100_003])
def test_columns_and_tallies_equal_one_device_s(service, count):
    result = submit_draws(service, count, seed=5).result()
    assert_same_draws(result, count, seed=5)
    assert (result.stats.device, result.stats.items) == ("cpu", count)


def test_draws_are_distinct_and_alike_on_one_worker_and_on_two(service):
    pace(service, 100, 0.5)
    result = submit_draws(service, 100).result()
    assert len(result.stats.workers) == 2
    assert len(set(result["draw"])) == 100
    assert_same_draws(result, 100)


def test_dask_s_functions_take_it(service):
    futures = [service.submit(square, {"x": range(n)}) for n in (3, 4, 5)]
    assert all(isinstance(future, Future) for future in futures)
    total = service.client.submit(lambda result: int(result["square"].sum()), futures[0])
    assert len(wait(futures).done) == 3
    assert set(as_completed(futures)) == set(futures)
    assert [len(result["square"]) for result in service.client.gather(futures)] == [3, 4, 5]
    assert total.result() == 5


def test_a_forgotten_job_outlives_its_service_and_its_client(service, cluster, tmp_path):
    pace(service, 1000, 1.0)
    with Client(cluster, set_as_default=False) as client:
        with gpuqueue.Service(client) as other:
            future = other.submit(square, {"x": np.arange(1000)}, output=tmp_path / "out.parquet")
            fire_and_forget(future)
        assert client.status == "running"
        wait_until(lambda: job_events(future, events.JobStarted))
    wait_until((tmp_path / "out.parquet").exists)
    assert pq.read_table(tmp_path / "out.parquet")["square"].to_pylist() == [x * x for x in range(1000)]


def test_an_asynchronous_client_on_a_fresh_cluster(tmp_path):
    async def main():
        async with (
            threaded_cluster(1, asynchronous=True) as cluster,
            Client(cluster, asynchronous=True) as client,
        ):
            early = gpuqueue.Service(client).submit(
                square, {"x": [2]}, output=tmp_path / "early.npy", timeout_s=WAIT_S
            )
            async with gpuqueue.Service(client) as service:
                result = await service.submit(square, {"x": [3]})
            await early
            return result

    assert list(asyncio.run(main())["square"]) == [9]
    assert list(np.load(tmp_path / "early.npy")) == [4]


def test_cancel_stops_an_endless_inner_loop_and_leaves_no_output(service, hook, tmp_path):
    engine = hook()
    future = service.submit(endless, {"x": range(1000)}, output=tmp_path / "out.csv")
    wait_until(lambda: engine.running)
    future.cancel()
    wait_until(lambda: not engine.running and not list(tmp_path.iterdir()))
    assert [event.status for event in job_events(future, events.JobEnded)] == ["cancelled"]


def test_ctrl_c_in_a_with_block_cancels_its_jobs(service, hook):
    engine = hook()
    with pytest.raises(KeyboardInterrupt), gpuqueue.Service(service.client) as other:
        future = other.submit(endless, {"x": range(1000)})
        wait_until(lambda: engine.running)
        raise KeyboardInterrupt
    wait_until(lambda: not engine.running)
    assert future.cancelled() and future.exception() is None


@pytest.mark.parametrize("waiting", [methodcaller("result"), methodcaller("exception"), gpuqueue.progress])
def test_ctrl_c_in_a_wait_stops_that_job_alone(service, hook, request, waiting):
    # A shell starts a background command with SIGINT ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    engine = hook()
    future, other = (service.submit(endless, {"x": range(1000)}) for _ in range(2))
    wait_until(lambda: engine.running and job_events(future, events.JobStarted))
    main = threading.main_thread().ident

    def press_ctrl_c():
        wait_until(lambda: in_wait.is_set() and "wait" in sys._current_frames()[main].f_code.co_name)
        signal.pthread_kill(main, signal.SIGINT)

    in_wait = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=press_ctrl_c).start()
        in_wait.set()
        waiting(future)
    with pytest.raises(StoppedError, match="asked to stop"):
        future.result(WAIT_S)
    assert not other.done()
    other.cancel()
    wait_until(lambda: not engine.running)


def test_the_scheduler_s_records_do_not_grow_with_the_jobs():
    with threaded_cluster(1) as cluster, Client(cluster) as client:
        service, scheduler = gpuqueue.Service(client), cluster.scheduler
        for x in range(5):
            service.submit(square, {"x": [x]}).result()
            wait_until(lambda: not scheduler.tasks)
        [span] = scheduler.extensions["spans"].spans.values()
        wait_until(lambda: len(span.groups) == 1 and not span.metadata["collections"])
        assert span.done
        assert span.stop > span.enqueued


def test_a_service_outlives_its_scheduler_when_another_takes_the_address(tmp_path):
    with threaded_cluster(1) as first:
        client = Client(first.scheduler_address, timeout=WAIT_S)
        service = gpuqueue.Service(client)
        port = first.scheduler.port
        lost = service.submit(endless, {"x": np.arange(10**5)}, checkpoint=tmp_path)
        wait_until((tmp_path / "manifest.json").exists)
    wait_until(lambda: client.status == "connecting")
    with pytest.raises(StoppedError, match=f"its scheduler died.*will resume from {tmp_path}"):
        lost.result(WAIT_S)
    assert isinstance(lost.exception(), StoppedError)
    gpuqueue.progress(lost, file=io.StringIO())  # waits for no scheduler, or the client would give up
    assert repr(service) == "<Service: not connected>"
    with threaded_cluster(1, scheduler_port=port), client:
        wait_until(lambda: client.status == "running")
        assert list(service.submit(square, {"x": [3]}).result(WAIT_S)["square"]) == [9]
    with pytest.raises(gpuqueue.GpuQueueError, match="client is closed"):
        service.submit(square, {"x": [3]})


def test_retrying_a_stopped_job_whose_output_is_gone_says_to_submit_again(service, hook, tmp_path):
    hook(lambda _, __, stop: wait_until(stop.is_set))
    future = service.submit(square, {"x": [3]}, output=tmp_path / "out.csv", timeout_s=0.01)
    with pytest.raises(StoppedError):
        future.result(WAIT_S)
    wait_until(lambda: not list(tmp_path.iterdir()))
    hook()
    future.retry()
    with pytest.raises(InputError, match="submit it again"):
        future.result(WAIT_S)


def test_a_timeout_stops_an_endless_inner_loop(service, hook):
    engine = hook()
    with pytest.raises(StoppedError, match=r"longer than timeout_s=0\.5"):
        service.submit(endless, {"x": range(1000)}, timeout_s=0.5).result()
    wait_until(lambda: not engine.running)


def test_a_timeout_holds_with_no_workers():
    with threaded_cluster(0) as cluster, Client(cluster) as client:
        future = gpuqueue.Service(client).submit(square, {"x": [1]}, timeout_s=0.2)
        with pytest.raises(StoppedError, match="while it waited for a worker"):
            future.result(WAIT_S)


def test_a_small_job_does_not_wait_behind_one_that_never_ends(service, hook):
    engine = hook(lambda work, _, stop: work.program.name == "draw" and wait_until(stop.is_set))
    large = submit_draws(service, 10**6, priority=10)
    wait_until(lambda: len(engine.running) == 4)
    assert list(service.submit(square, {"x": [7]}).result(WAIT_S)["square"]) == [49]
    assert not large.done()
    large.cancel()


def test_a_higher_priority_finishes_first(service):
    pace(service, 10**4, 4.0)
    low = submit_draws(service, 10**4)
    high = submit_draws(service, 10**4, priority=1)
    high.result()
    ended_at = job_events(high, events.JobEnded)[0].at
    assert sum(e.stop - e.start for e in job_events(low, events.ChunkAccepted) if e.at < ended_at) < 8000
    pace(service, 10**4, 0.0)
    assert_same_draws(low.result(), 10**4)


def test_the_lowest_failing_item_is_raised_even_when_it_fails_last(service, hook, monkeypatch):
    monkeypatch.setattr("gpuqueue.cluster.policy.faults.LOWER_FAILURE_S", WAIT_S)
    later_began = threading.Event()
    hook(
        lambda _, batch, __: (
            later_began.wait(WAIT_S) if batch.start == 0 else batch.stop > 150 and later_began.set()
        )
    )
    x = np.ones(10**4, np.int64)
    x[[5, 150, 9000]] = 0
    with pytest.raises(ItemError, match=r"units\.py") as caught:
        service.submit(share, {"x": x}).result()
    assert caught.value.index == 5


def test_skipped_items_are_masked_and_the_lowest_thousand_are_kept(service):
    x = np.arange(6000) % 3
    result = service.submit(share, {"x": x}, on_error="skip").result()
    np.testing.assert_array_equal(result.valid, x != 0)
    np.testing.assert_array_equal(result["share"].mask, x == 0)
    assert [failure.index for failure in result.failures] == list(range(0, 3000, 3))
    assert result.stats.failed == 2000


def test_an_atomic_job_is_one_chunk(service):
    future = service.submit(largest, {"x": range(10**5)}, constants={"best": [-1]})
    assert list(future.result()["best"]) == [10**5 - 1]
    assert len(job_events(future, events.ChunkAccepted)) == 1


def test_each_worker_gets_the_constants_once(service, hook):
    works = []
    hook(lambda work, *_: works.append(work))
    x = np.arange(10**5) % 10
    result = service.submit(look_up, {"x": x}, constants={"table": np.arange(10) * 2}).result()
    np.testing.assert_array_equal(result["look_up"], 2 * x)
    assert len(works) > 2 >= len(set(works))


def test_the_caller_may_change_its_arrays_after_submit(service):
    x = np.arange(10**5)
    future = service.submit(square, {"x": x})
    x[:] = 0
    assert future.result()["square"][-1] == (10**5 - 1) ** 2


def test_events_tell_each_range_once_and_end_with_the_result_s_stats(service):
    future = submit_draws(service, 50_000)
    stats = future.result().stats
    started, *_, ended = job_events(future)
    assert (started.unit, started.items, started.items_done) == ("draw", 50_000, 0)
    assert (ended.status, ended.stats) == ("done", stats)
    spans = sorted((event.start, event.stop) for event in job_events(future, events.ChunkAccepted))
    assert [start for start, _ in spans] + [50_000] == [0] + [stop for _, stop in spans]


def test_times_run_forwards_though_each_heartbeat_sets_a_worker_s_clock_back(service, monkeypatch):
    readings = itertools.count()
    monkeypatch.setattr(dask_compat, "scheduler_time", lambda _: time.time() - next(readings))
    future = submit_draws(service, 4000)
    assert future.result().stats.wall_s > 0
    assert all(chunk.ended_at > chunk.started_at for chunk in job_events(future, events.ChunkAccepted))
    model, now_at = fetch_model(service.client)
    assert job_history(model.job(future.key), [], now_at).chunks["items"].sum() == 4000


def test_nothing_is_kept_of_jobs_that_are_gone(service, cluster, tmp_path):
    earlier = set(cluster.scheduler.tasks)  # an error's traceback keeps its future alive
    futures = [
        service.submit(square, {"x": range(10**4)}, output=tmp_path / "out.npy"),
        service.submit(share, {"x": [0]}),
        service.submit(square, service.client.submit(dict, x=[1])),
    ]
    wait(futures)
    service.submit(square, {"x": range(10**6)}).cancel()
    del futures
    gc.collect()
    scheduler, hosts = cluster.scheduler, [host_of(worker) for worker in cluster.workers.values()]
    wait_until(lambda: {*scheduler.tasks, *scheduler.plugins["gpuqueue-jobs"]._records} <= earlier)
    wait_until(lambda: not any(host._plans or host._signals or host._driven for host in hosts))
    assert not [client for client in scheduler.clients if client.startswith("gpuqueue")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timeout_s": 0}, "timeout_s=0 is not a time limit"),
        ({"timeout_s": "5"}, "timeout_s='5' is not a time limit"),
        ({"priority": 0.5}, "priority=0.5"),
        ({"keep": ["x"]}, "add output="),
        ({"checkpoint": 3}, "checkpoint=3"),
        ({"kind": "fast"}, "kind='fast'"),
    ],
)
def test_bad_options_are_refused_at_submit(service, options, message):
    with pytest.raises(InputError, match=message):
        service.submit(square, {"x": [1]}, **options)


def test_a_result_too_large_to_gather_is_refused_at_submit(service):
    with pytest.raises(InputError, match=r"74\.5 GiB.*output="):
        service.submit(square, {"x": range(10**10)})


def test_an_explicit_gpu_never_falls_back(service):
    with pytest.raises(gpuqueue.DeviceError, match=r"no worker has a GPU; on tcp://127\.0\.0\.1"):
        service.submit(square, {"x": [1]}, device="gpu").result(WAIT_S)
