"""The page and the report in a real browser, on simulated GPUs."""

import time

import numpy as np
import pytest
from distributed import Client

import gpuqueue
from gpuqueue.cluster.protocol.events import JobEnded
from gpuqueue.core.outcome import Outcome
from gpuqueue.monitor.install import install_monitor
from gpuqueue.monitor.state import dask_internals
from tests.monitor.browser import console_errors, each, eventually, loaded_urls, open_page, plotted, tiles
from tests.monitor.clusters import http_root, local_cluster, publish
from tests.monitor.simulation import HOSTILE, address, gpu_stats, gpus, job_events


@pytest.fixture
def client(monkeypatch):
    workers = gpus(64)
    workers[address(5)] = (HOSTILE, workers[address(5)][1])
    monkeypatch.setattr(dask_internals, "connected_workers", lambda scheduler: workers)
    monkeypatch.setattr(dask_internals, "unfinished_tasks", lambda scheduler, keys: set(keys))
    with (
        local_cluster(scheduler_kwargs={"http_prefix": "/behind/proxy"}) as cluster,
        Client(cluster) as client,
    ):
        install_monitor(client)
        yield client


def assert_names_stayed_text(browser):
    assert each(browser, "h1")[0].startswith("<script>window.injected=1</script>\"'\\n")
    assert browser.execute_script("return window.injected") is None
    assert console_errors(browser) == []


def test_the_page_fills_in_under_a_prefix_and_its_report_opens_offline(client, browser, tmp_path):
    root = f"{http_root(client)}/behind/proxy/"
    open_page(browser, f"{root}gpuqueue")
    assert each(browser, ".advice")[0].startswith("No job has run yet.")
    assert each(browser, ".navbar a[href=gpuqueue]", "element.href") == [f"{root}gpuqueue"]
    assert len(each(browser, "table.workers tr")) == 1 + 64

    began = time.time() - 12
    publish(client, [JobEnded("old&<b>", began, "failed", HOSTILE)])
    publish(client, job_events("a", 64, 12, at=began, unit=HOSTILE, done_share=0.5, troubles=True))
    eventually(
        lambda: tiles(browser).get("Progress", [""])[0] == "50%" and plotted(browser, "marks", "label")
    )
    assert tiles(browser)["Lanes busy"] == ("83%", "queue: threads")
    assert set(plotted(browser, "chunks", "row")) == set(range(64))
    assert set(plotted(browser, "marks", "label")) == {
        "reissued",
        "worker lost",
        "worker restarted",
        "driver restarted",
    }
    assert plotted(browser, "passes", "items")[1] == 2 * 628_000_000
    assert plotted(browser, "steps", "span") == [
        "8 to 15",
        "16 to 31",
        "32 to 63",
        "64 to 127",
        "512 to 1,023",
    ]
    each(browser, ".bk-tab", "element.textContent == 'Idle' && element.click()")
    assert eventually(lambda: plotted(browser, "idle-map", "rows")) == [64]
    assert_names_stayed_text(browser)
    assert [url for url in loaded_urls(browser) if not url.startswith(root)] == []

    open_page(browser, each(browser, "table.jobs a", "element.href")[1])
    assert each(browser, ".advice.warning")[0].startswith("The job failed: <script>")
    assert browser.execute_script("return window.injected") is None

    gpuqueue.write_report(client.submit(abs, 0, key="a"), tmp_path / "report.html")
    open_page(browser, (tmp_path / "report.html").as_uri())
    assert sum(plotted(browser, "chunks", "items")) == 628_000_000
    assert plotted(browser, "memory-map", "rows") == [64]
    assert loaded_urls(browser) == []
    assert_names_stayed_text(browser)


def test_a_result_with_no_cluster_has_a_report(browser, tmp_path):
    stats = gpu_stats(lanes_busy=0.17, kind="inplace")
    result = gpuqueue.Result(Outcome(0, stats.items, {"x": np.zeros(1)}, stats=stats), {}, masked=False)
    gpuqueue.write_report(result, tmp_path / "report.html", unit=HOSTILE)
    open_page(browser, (tmp_path / "report.html").as_uri())
    assert each(browser, ".advice.warning")[0].startswith("Only 17% of lanes are busy")
    assert tiles(browser)["Progress"] == ("100%", "1,000,000 of 1,000,000 items")
    assert_names_stayed_text(browser)
