import asyncio
import io
import warnings

import pytest
from distributed import Client

import gpuqueue
from gpuqueue.cluster.protocol.events import TOPIC, JobEnded, JobStarted, encode
from gpuqueue.monitor import install
from gpuqueue.monitor.install import install_monitor
from gpuqueue.monitor.plugin import PLUGIN_NAME
from gpuqueue.monitor.state.fetch import MonitorError, fetch_status
from tests.monitor.clusters import get, http_root, local_cluster, publish
from tests.monitor.simulation import gpu_stats


def monitor_warnings(*clients):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for client in clients:
            install_monitor(client)
    return [str(warning.message) for warning in caught if "gpuqueue" in str(warning.message)]


def test_installing_twice_adds_one_page_and_keeps_the_jobs():
    with local_cluster() as cluster, Client(cluster) as client:
        with pytest.raises(MonitorError, match="no gpuqueue monitor"):
            fetch_status(client)
        assert monitor_warnings(client) == []
        publish(client, [JobEnded("a", 1, "failed")])
        client.log_event(TOPIC, {"version": 99})
        assert monitor_warnings(client) == []
        assert [job["job"] for job in fetch_status(client)["jobs"]] == ["a"]
        assert get(f"{http_root(client)}/workers").count('href="gpuqueue"') == 1


def test_the_monitor_closes_on_the_schedulers_own_loop_and_takes_its_page_away():
    async def close(dask_scheduler):
        await dask_scheduler.plugins[PLUGIN_NAME].close()

    with local_cluster() as cluster, Client(cluster) as client:
        install_monitor(client)
        client.run_on_scheduler(close)
        assert 'href="gpuqueue"' not in get(f"{http_root(client)}/workers")


def test_a_preload_needs_no_client_to_install_it():
    options = {"preload": ["gpuqueue.monitor.preload"]}
    with local_cluster(scheduler_kwargs=options) as cluster, Client(cluster) as client:
        assert "<title>" in get(f"{http_root(client)}/gpuqueue")
        assert "gpuqueue_jobs_running 0.0" in get(f"{http_root(client)}/metrics")


def test_with_the_dashboard_off_the_rest_works_and_nothing_warns():
    with local_cluster(scheduler_kwargs={"dashboard": False}) as cluster, Client(cluster) as client:
        assert monitor_warnings(client) == []
        assert fetch_status(client)["jobs"] == []
        assert "gpuqueue_jobs_running" in get(f"{http_root(client)}/metrics")


def test_a_changed_dask_costs_the_page_and_one_warning(monkeypatch):
    with local_cluster(n_workers=1) as cluster, Client(cluster) as client, Client(cluster) as second:
        monkeypatch.delattr("distributed.dashboard.core.BokehApplication")
        (warning,) = monitor_warnings(client, client, second)
        assert "dashboard page is missing (ImportError" in warning
        assert "BokehApplication" in warning
        assert 'href="gpuqueue"' not in get(f"{http_root(client)}/workers")
        assert len(fetch_status(client)["workers"]) == 1


def test_a_scheduler_that_cannot_run_the_monitor_is_a_warning_and_progress_still_ends(monkeypatch):
    def missing(scheduler):
        raise ModuleNotFoundError("No module named 'gpuqueue'")

    monkeypatch.setattr(install, "attach_monitor", missing)
    with local_cluster(n_workers=1) as cluster, Client(cluster) as client:
        (warning,) = monitor_warnings(client)
        assert "No module named 'gpuqueue'" in warning
        log = io.StringIO()
        gpuqueue.progress(client.submit(abs, -1), file=log)
        assert log.getvalue().endswith("gpuqueue: done\n")


def test_an_asynchronous_client_awaits_everything(tmp_path):
    async def watch():
        async with (
            local_cluster(n_workers=1, asynchronous=True) as cluster,
            Client(cluster, asynchronous=True) as client,
        ):
            await install_monitor(client)
            for event in (JobStarted("a", 1, "escape", 5), JobEnded("a", 2, "done", stats=gpu_stats(5))):
                await client.log_event(TOPIC, encode(event))
            future = client.submit(abs, -1, key="a")
            await gpuqueue.progress(future, file=log)
            await gpuqueue.write_report(future, tmp_path / "report.html")
            return await fetch_status(client)

    log = io.StringIO()
    assert asyncio.run(watch())["jobs"][0]["items_done"] == 5
    assert "escape: 100% of 5 items, 5 items/s, done after 1.0 s" in log.getvalue()
    assert "<title>gpuqueue: escape</title>" in (tmp_path / "report.html").read_text()
