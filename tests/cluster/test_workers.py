"""Workers that come, go, lag or run out of memory, on clusters in this process."""

import asyncio
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client
from distributed.protocol import pickle

import gpuqueue
from gpuqueue import DeviceError, DeviceFaultError, DeviceMemoryError, GpuQueueError
from gpuqueue.cluster.protocol import events
from gpuqueue.cluster.scheduler.jobs_plugin import workers_set_aside
from gpuqueue.cluster.worker import bootstrap
from tests.cluster.support import (
    WAIT_S,
    Hooked,
    accepted_items,
    assert_same_draws,
    host_of,
    job_events,
    pace,
    submit_draws,
    threaded_cluster,
    wait_until,
)
from tests.cluster.units import square

COUNT = 10_000


def reasons(future):
    return {event.reason for event in job_events(future, events.ChunkReissued)}


def test_a_slow_worker_gets_less(service):
    slow, fast = sorted(service.client.nthreads())
    pace(service, COUNT, 3.0, slowness={slow: 5.0})
    workers = submit_draws(service, COUNT).result().stats.workers
    assert 0 < workers[slow].items < workers[fast].items / 2


def test_a_stuck_worker_s_ranges_are_reissued_and_its_chunks_stopped(service, cluster, monkeypatch):
    monkeypatch.setattr("gpuqueue.cluster.policy.chunks.UNMEASURED_GRACE_S", 0.5)
    stuck = Hooked(lambda _, __, stop: wait_until(stop.is_set))
    host_of(cluster.workers[0]).engines["cpu"] = stuck
    future = submit_draws(service, COUNT)
    assert_same_draws(future.result(), COUNT)
    assert reasons(future) == {"straggler"}
    wait_until(lambda: not stuck.running)


def test_a_chunk_that_does_not_fit_is_cut_smaller(service, hook):
    def fit(_, batch, __):
        if len(batch) > 500:
            raise DeviceMemoryError("it needs too much")

    hook(fit)
    future = submit_draws(service, COUNT)
    assert_same_draws(future.result(), COUNT)
    assert "memory" in reasons(future)


def test_an_item_that_can_never_fit_is_named(service, hook):
    def fit(_, batch, __):
        if batch.start <= 777 < batch.stop:
            raise DeviceMemoryError("it needs 1 TB")

    hook(fit)
    with pytest.raises(DeviceMemoryError, match=r"items 777 to 777 cannot be cut smaller.*1 TB"):
        submit_draws(service, COUNT).result()
    assert_same_draws(submit_draws(service, 100).result(), 100)


@pytest.mark.parametrize("status", [2, 46, 226])
@pytest.mark.filterwarnings("ignore:gpuqueue. the worker")
def test_one_bad_gpu_is_set_aside_and_a_job_fails_only_when_all_are(status):
    cupy = pytest.importorskip("cupy")
    from gpuqueue.engine.gpu.errors import cuda_errors

    def fail(*_):
        with cuda_errors("square"):
            raise cupy.cuda.runtime.CUDARuntimeError(status)

    with threaded_cluster(2) as cluster, Client(cluster) as client:
        service, (bad, sound) = gpuqueue.Service(client), cluster.workers.values()
        host_of(bad).engines["cpu"] = Hooked(fail)
        host_of(sound).engines["cpu"] = Hooked(
            lambda *_: wait_until(lambda: workers_set_aside(cluster.scheduler))
        )
        np.testing.assert_array_equal(
            service.submit(square, {"x": range(9)}).result(WAIT_S)["square"], np.arange(9) ** 2
        )
        assert list(workers_set_aside(cluster.scheduler)) == [bad.address]
        host_of(sound).engines["cpu"] = Hooked(fail)
        with pytest.raises(DeviceError, match=r"worker tcp://127\.0\.0\.1"):
            service.submit(square, {"x": range(9)}).result(WAIT_S)


def test_a_worker_that_joins_is_used_and_the_driver_s_may_retire():
    with threaded_cluster(1) as cluster, Client(cluster) as client:
        service = gpuqueue.Service(client)
        pace(service, COUNT, 300.0)
        [first] = client.nthreads()
        future = submit_draws(service, COUNT)
        wait_until(lambda: accepted_items(future))
        cluster.scale(2)
        wait_until(lambda: len({event.worker for event in job_events(future, events.ChunkAccepted)}) == 2)
        client.retire_workers([first])
        pace(service, COUNT, 0.0)
        assert_same_draws(future.result(), COUNT)
        assert job_events(future, events.JobStarted)[-1].items_done > 0
        assert accepted_items(future) == COUNT


def test_an_adaptive_cluster_grows_from_nothing_and_shrinks_again():
    with threaded_cluster(0) as cluster, Client(cluster) as client:
        service = gpuqueue.Service(client)
        pace(service, COUNT, 300.0)
        cluster.adapt(minimum=0, maximum=3, interval="50ms", wait_count=2)
        future = submit_draws(service, COUNT)
        wait_until(lambda: len({event.worker for event in job_events(future, events.ChunkAccepted)}) == 3)
        pace(service, COUNT, 0.0)
        assert_same_draws(future.result(), COUNT)
        future.release()
        wait_until(lambda: not cluster.scheduler.workers)


@pytest.mark.filterwarnings("ignore:gpuqueue. the worker")
def test_a_ruined_worker_with_no_nanny_is_named():
    def ruin(*_):
        raise DeviceFaultError("illegal address")

    with threaded_cluster(1) as cluster, Client(cluster) as client:
        service = gpuqueue.Service(client)
        host_of(cluster.workers[0]).engines["cpu"] = Hooked(ruin)
        for _ in range(2):
            with pytest.raises(DeviceError, match=r"tcp://127\S+ has a ruined CUDA context.*no Nanny"):
                service.submit(square, {"x": np.arange(9)}).result(WAIT_S)


def test_a_scheduler_of_another_version_is_named(service, monkeypatch):
    check = bootstrap.version_problem
    monkeypatch.setattr(bootstrap, "version_problem", lambda _: check("9.9"))
    with pytest.raises(
        GpuQueueError, match=r"the scheduler tcp://\S+ has gpuqueue 0.*install gpuqueue==9\.9"
    ):
        gpuqueue.Service(service.client)


def test_the_bootstrap_needs_no_gpuqueue(service, monkeypatch):
    check, plugin = map(pickle.dumps, (bootstrap.version_problem, bootstrap.RuntimePlugin("0.1.0", "metric")))
    for name in [name for name in sys.modules if name.partition(".")[0] == "gpuqueue"]:
        monkeypatch.setitem(sys.modules, name, None)
    assert "cannot import gpuqueue" in pickle.loads(check)("0.1.0")
    worker, plugin = SimpleNamespace(metrics={}), pickle.loads(plugin)
    plugin.setup(worker)
    assert "install gpuqueue==0.1.0" in worker.metrics["metric"](worker)["problem"]
    asyncio.run(plugin.teardown(worker))
