"""The panels that only a GPU fills, read from the page's Bokeh models, so that no browser is needed."""

import numpy as np
import pytest

import gpuqueue
from gpuqueue.cluster.protocol.events import JobEnded, JobStarted, WorkerRestarted
from gpuqueue.monitor.page.layout import Page
from gpuqueue.monitor.state.fetch import fetch_model, fetch_status
from tests.monitor.browser import eventually
from tests.monitor.simulation import address, finish, job_events, model_of

WILD = gpuqueue.CudaUnit(
    """
    struct wild {
      GPUQUEUE_FN bool start(const Args& args, Item& item) {
        *reinterpret_cast<volatile int*>(args.address[item.row]) = 1;
        return false;
      }
      GPUQUEUE_FN bool step(const Args&, Item&) { return false; }
    };
    """,
    "wild",
    {"address": np.uint64},
)


def churn(rounds: int) -> int:
    state = rounds
    for _ in range(rounds):
        state = (state * 31 + 7) % 1_000_003
    return state


def page_of(key, model, now):
    page = Page()
    page.show_cluster(model, now, key)
    return page


def named(page, name):
    return page.root.select_one({"name": name})


def assert_gpu_panels_show(page, stats, memory_share):
    chunks, means = named(page, "chunks").data, named(page, "means").data
    assert all(named(page, f"{name}-plot").visible for name in ("lanes", "memory"))
    assert "coloured by lanes busy" in named(page, "timeline-caption").text
    assert f"<b>{stats.lane_utilization:.0%}</b>" in named(page, "headline").text
    assert 0 < min(chunks["lanes"]) - 1e-6 < stats.lane_utilization < max(chunks["lanes"]) + 1e-6 < 1.001
    assert 0 < np.nanmin(means["lanes"]) <= np.nanmax(means["lanes"]) <= 1 + 1e-9
    assert sum(chunks["copy_s"]) == pytest.approx(stats.copy_s)
    assert np.nanmax(means["copies"]) > 0
    assert 0 < np.nanmax(means["memory"]) == pytest.approx(memory_share, abs=0.1)
    for name in ("lanes", "copies", "memory"):
        (shares,) = named(page, f"{name}-map").data["share"]
        assert 0 < np.nanmax(shares) <= 1
    assert " GiB" in named(page, "workers").text


def assert_restart_is_marked(page, reason):
    marks = named(page, "marks").data
    at = marks["marker"].index("diamond")
    assert reason in marks["note"][at]
    assert marks["row"][at] in named(page, "timeline").yaxis.ticker.ticks
    assert 0 <= marks["at_s"][at] <= named(page, "timeline").x_range.end
    assert "◆</b> worker restarted" in named(page, "timeline-caption").text


def test_simulated_gpus_fill_the_panels():
    model = model_of(job_events("a", 4, 10), 4)
    finish(model, "a", 10)
    assert_gpu_panels_show(page_of("a", model, 11), model.job("a").stats, 0.25)


def test_a_restart_is_marked_though_no_chunk_finished():
    events = [
        JobStarted("a", 0, "wild", 9),
        WorkerRestarted("a", 1, address(0), "a fault"),
        JobEnded("a", 2, "failed"),
    ]
    assert_restart_is_marked(page_of("a", model_of(events), 3), "a fault")


@pytest.mark.gpu
def test_a_real_gpu_fills_the_panels_and_its_restart_is_marked():
    with gpuqueue.Service(workers=2, device="gpu", dashboard_address="127.0.0.1:0") as service:

        def memory_shares():
            workers = fetch_status(service.client)["workers"]
            return [
                one["memory_total_bytes"] and one["memory_used_bytes"] / one["memory_total_bytes"]
                for one in workers
            ]

        eventually(lambda: all(memory_shares()))
        future = service.submit(churn, {"rounds": np.random.default_rng(0).integers(1, 2000, 4_000_000)})
        stats = future.result(120).stats
        assert stats.device == "gpu"
        assert_gpu_panels_show(page_of(future.key, *fetch_model(service.client)), stats, max(memory_shares()))

        guilty = service.submit(WILD, 100, constants={"address": 16})
        with pytest.raises(gpuqueue.DeviceFaultError):
            guilty.result(120)
        assert_restart_is_marked(page_of(guilty.key, *fetch_model(service.client)), "Restarted: ")
