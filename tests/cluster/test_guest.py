"""gpuqueue shares a cluster with other users, and leaves it as it was."""

import pytest
from dask.utils import key_split
from distributed import Client

import gpuqueue
from tests.cluster.support import WAIT_S, Hooked, host_of, threaded_cluster, wait_until
from tests.cluster.units import endless, square


def changes(server):
    tables = (server.handlers, server.stream_handlers, getattr(server, "metrics", {}))
    replaced = {
        name for name, value in vars(server).items() if callable(value) and hasattr(type(server), name)
    }
    return [dict(table) for table in tables], replaced


def test_removing_the_plugins_undoes_every_patch_and_a_later_job_brings_them_back():
    with threaded_cluster(1) as cluster, Client(cluster) as client:
        scheduler, worker = cluster.scheduler, cluster.workers[0]
        before = changes(scheduler), changes(worker), list(scheduler.http_application.applications)
        service = gpuqueue.Service(client)
        host_of(worker).engines["cpu"] = engine = Hooked(lambda *_: None)
        running = service.submit(endless, {"x": range(10)})
        wait_until(lambda: engine.running)

        for name in ("gpuqueue-jobs", "gpuqueue-monitor"):
            client.unregister_scheduler_plugin(name)
        with pytest.raises(gpuqueue.StoppedError, match="plugin was removed"):
            running.result(WAIT_S)
        wait_until(lambda: not engine.running)
        client.unregister_worker_plugin("gpuqueue")
        assert (changes(scheduler), changes(worker), scheduler.http_application.applications) == before
        assert client.submit(abs, -1).result(WAIT_S) == 1
        assert list(service.submit(square, {"x": [3]}).result(WAIT_S)["square"]) == [9]


def test_the_logs_and_caches_of_other_users_are_left_alone(service, cluster):
    scheduler = cluster.scheduler
    service.client.submit(abs, -1, key="theirs").result()
    misses = key_split.cache_info().misses
    service.submit(square, {"x": [3]}).result()
    wait_until(lambda: not scheduler.extensions["spans"].spans["gpuqueue"].metadata["collections"])
    assert key_split.cache_info().misses > misses  # clearing the cache would reset the count
    assert any("theirs" in str(stream.recent_message_log) for stream in scheduler.stream_comms.values())
