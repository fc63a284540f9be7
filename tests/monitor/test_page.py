"""The page and the report in a real browser, on simulated GPUs."""

import time

import numpy as np
import pytest
from distributed import Client

import gpuqueue
from gpuqueue.cluster.protocol.events import JobEnded, JobStarted
from gpuqueue.core.outcome import Outcome
from gpuqueue.monitor import plugin as monitor_plugin
from gpuqueue.monitor.install import install_monitor
from tests.monitor.browser import (
    console_errors,
    each,
    eventually,
    loaded_urls,
    open_page,
    plotted,
    rows,
    tiles,
    window_width,
)
from tests.monitor.clusters import http_root, local_cluster, publish
from tests.monitor.simulation import HOSTILE, address, chunk, gpu_stats, gpus, job_events


@pytest.fixture
def client(monkeypatch):
    workers = gpus(64)
    workers[address(1)] = ("$$x$$", workers[address(1)][1])
    workers[address(5)] = (HOSTILE, workers[address(5)][1])
    monkeypatch.setattr(monitor_plugin, "connected_workers", lambda scheduler: workers)
    monkeypatch.setattr(monitor_plugin, "unfinished_tasks", lambda scheduler, keys: set(keys))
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
    eventually(lambda: tiles(browser).get("Progress", [""])[0] == "50%" and each(browser, ".caption-mark"))
    assert tiles(browser)["Lanes busy"] == ("83%", "queue: threads")
    assert set(plotted(browser, "chunks", "row")) == set(range(64))
    legend = ["■ worker lost", "◆ worker restarted", "▲ reissued", "▼ driver restarted"]
    assert each(browser, ".caption-mark") == legend
    assert set(plotted(browser, "marks", "marker")) == {"square", "diamond", "triangle", "inverted_triangle"}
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


def page_url(client, query=""):
    return f"{http_root(client)}/behind/proxy/gpuqueue{query}"


def test_a_job_has_its_own_time_and_the_others_are_drawn_apart(client, browser):
    began = time.time() - 60
    events = [JobStarted(key, began, key, 10**8) for key in "abc"]
    events += [chunk("abc"[at % 3], began + at + 1, 0, 10**6) for at in range(60)]
    final = gpu_stats(10**8, kernel_s=18, wall_s=60, shared=True)
    publish(client, [*events, JobEnded("b", began + 60, "done", stats=final)])
    open_page(browser, page_url(client, "?job=b"))
    assert tiles(browser)["Time in kernels"][0] == "30%"
    assert np.mean(plotted(browser, "means", "kernels")) == pytest.approx(0.3, abs=0.001)
    assert np.mean(plotted(browser, "means", "others")) == pytest.approx(0.95 * 2 / 3, abs=0.001)
    assert each(browser, ".advice")[0].startswith("The job shares its workers")


def test_the_navbar_covers_nothing_and_the_page_fits_at_any_width(client, browser):
    publish(client, job_events("a", 2, 6, at=time.time() - 6))
    open_page(browser, page_url(client))
    fits = "const page = document.documentElement; return page.scrollWidth <= page.clientWidth"
    for pixels in (390, 820, 900, 1000, 1100, 1400):
        with window_width(browser, pixels):
            (navbar_bottom,) = each(browser, ".navbar", "element.getBoundingClientRect().bottom")
            assert each(browser, "h1", "element.getBoundingClientRect().top")[0] >= navbar_bottom > 0
            eventually(lambda: browser.execute_script(fits))


def test_the_tabs_titles_and_legend_are_whole_on_a_phone(client, browser):
    publish(client, job_events("a", 4, 12, at=time.time() - 12, troubles=True))
    # The right edge of the text itself, which a box that clips it would not show.
    right = "(range => (range.selectNodeContents(element), range.getBoundingClientRect().right))(new Range())"
    with window_width(browser, 390):
        open_page(browser, page_url(client))
        assert each(browser, ".caption-text")[0] == "Chunks by worker, coloured by lanes busy"
        assert len(each(browser, ".caption-mark")) == 4
        for tab in ("Chunks", "Copies"):
            each(browser, ".bk-tab", f"element.textContent == '{tab}' && element.click()")
            assert 0 < max(each(browser, ".caption-text, .caption-mark", right)) <= 390


def test_a_single_workers_plot_has_room_for_the_button_that_undoes_a_zoom(client, browser):
    publish(client, job_events("a", 1, 6, at=time.time() - 6))
    open_page(browser, page_url(client))
    shown = "element.checkVisibility({visibilityProperty: true})"
    eventually(lambda: any(each(browser, "[title=Reset]", shown)), timeout_s=10)


DRAWN_ROW_LABELS = """
const [axis] = Bokeh.documents[0].get_model_by_name("timeline").left;
const labels = Bokeh.index.get_one(axis).compute_labels(axis.ticker.ticks).items;
return labels.map(label => label.text);
"""


def test_rows_are_named_in_plain_text_as_workers_join(client, browser):
    open_page(browser, page_url(client))
    began = time.time() - 5
    for names in (["gpu-0"], ["$$x$$", "gpu-0", "gpu-2"]):
        publish(client, job_events("a", len(names), 5, at=began, done_share=0.5))
        eventually(lambda names=names: browser.execute_script(DRAWN_ROW_LABELS) == names, 30)
    assert console_errors(browser) == []


def test_a_refresh_keeps_the_scroll_the_focus_the_zoom_and_a_click(client, browser):
    from selenium.webdriver import ActionChains

    def wait_for_refresh():
        before = rows(browser, "running")
        eventually(lambda: rows(browser, "running") != before)

    def focused():
        return each(browser, "a", "element.getRootNode().activeElement == element && element.search")

    began = time.time() - 6
    publish(client, job_events("a", 2, 6, at=began, done_share=0.5))
    publish(client, [JobStarted(key, began, "other", 10) for key in "bc"])
    time_range = "Bokeh.documents[0].get_model_by_name('timeline').x_range"
    with window_width(browser, 390):
        open_page(browser, page_url(client))
        each(browser, "table.running a", "element.search == '?job=b' && element.focus()")
        each(browser, ".scroll", "element.scrollLeft = 60")
        browser.execute_script(f"{time_range}.setv({{start: 1, end: 2}})")
        wait_for_refresh()
        wait_for_refresh()
        assert each(browser, ".scroll", "element.scrollLeft") == [60, 60]
        assert "?job=b" in focused()
        assert browser.execute_script(f"return [{time_range}.start, {time_range}.end]") == [1, 2]

        publish(client, [JobEnded("b", time.time(), "cancelled")])
        eventually(lambda: rows(browser, "finished"))
        assert "?job=b" in focused()

        each(browser, ".scroll", "element.scrollLeft = 0")
        link = each(browser, "table.running a", "element")[1]
        ActionChains(browser).click_and_hold(link).perform()
        publish(client, [JobEnded("c", time.time(), "cancelled")])
        eventually(
            lambda: (
                "?job=c"
                in browser.execute_script("return Bokeh.documents[0].get_model_by_name('finished').text")
            )
        )
        ActionChains(browser).release().perform()
        eventually(lambda: browser.current_url.endswith("?job=c"))
    assert console_errors(browser) == []


def test_a_link_to_a_job_that_is_not_held_says_so_and_equal_jobs_differ_by_their_start(client, browser):
    began = time.time() - 1
    publish(client, [JobStarted(f"job-{number}", began + number / 100, "escape", 10) for number in range(6)])
    open_page(browser, page_url(client, "?job=<i>gone</i>"))
    assert each(browser, ".notice b") == ["The scheduler does not hold the job <i>gone</i>."]
    assert tiles(browser) == {}
    assert len({(unit, started) for unit, started, *_ in rows(browser, "running")}) == 6

    publish(client, [JobStarted("<i>gone</i>", time.time(), "late", 10)])
    eventually(lambda: tiles(browser) and not each(browser, ".notice"))
    assert each(browser, "h1")[0].startswith("late")
    assert tiles(browser)["Time in kernels"] == ("-", "no chunk finished")


def test_a_scheduler_that_closes_leaves_no_job_running(client, browser, monkeypatch):
    monkeypatch.setattr(monitor_plugin, "LAST_REFRESH_S", 60)  # it waits only until the page has the notice
    publish(client, job_events("a", 2, 6, at=time.time() - 6, done_share=0.5))
    open_page(browser, page_url(client))
    cluster = client.cluster
    client.close()
    cluster.close()
    eventually(lambda: each(browser, ".notice b") == ["The cluster has closed."])
    assert each(browser, ".advice b") == ["The cluster closed while the job ran."]


def count_down(steps: int) -> int:
    while steps > 0:
        steps -= 1
    return steps


def test_the_shares_of_work_are_measured_and_one_bin_has_numbers(browser, tmp_path):
    def open_report(steps):
        result = gpuqueue.WorkQueue(device="cpu").consume(count_down, {"steps": steps})
        gpuqueue.write_report(result, tmp_path / "report.html")
        open_page(browser, (tmp_path / "report.html").as_uri())

    open_report(np.tile(np.arange(2000, 2100), 1000))
    assert plotted(browser, "steps", "work") == pytest.approx([0.47, 0.53], abs=0.01)
    open_report([100] * 10)
    axis = "Bokeh.index.find_one(Bokeh.documents[0].get_model_by_name('steps-plot').below[0])"
    labels = f"const axis = {axis}; return axis.model.formatter.doFormat(axis.tick_coords.major[0], axis)"
    assert browser.execute_script(labels) == ["64", "128"]
