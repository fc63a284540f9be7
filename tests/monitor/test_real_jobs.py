"""Real jobs on worker processes, watched by Chromium, Prometheus, a log and a notebook's kernel."""

import io
import json
import os
import re
import signal
import subprocess
import threading

import pytest
from click.testing import CliRunner
from distributed import wait

import gpuqueue
from gpuqueue.cli.main import main
from gpuqueue.cli.unit_file import load_unit
from gpuqueue.core.figures import duration, percent, rounded
from gpuqueue.monitor.state.fetch import fetch_job, fetch_model, fetch_status
from tests.monitor.browser import console_errors, each, eventually, open_page, plotted, rows, tiles
from tests.monitor.clusters import get, http_root
from tests.monitor.prometheus import DEPLOY, program, scraping


@gpuqueue.unit
def churn(rounds: int) -> int:
    """Fails one item in a thousand."""
    assert gpuqueue.index() % 1000 != 7
    state = gpuqueue.index() % 1_000_003
    for _ in range(rounds + gpuqueue.index() % 64):
        state = (state * 31 + 7) % 1_000_003
    return state


@pytest.fixture(scope="module")
def service():
    with gpuqueue.Service(workers=2, device="cpu", dashboard_address="127.0.0.1:0") as service:
        yield service


def submit(service, items, rounds=10, **options):
    return service.submit(churn, items, constants={"rounds": rounds}, on_error="skip", **options)


def job_of(service, future):
    return fetch_job(service.client, future.key) or {"items_done": 0, "status": ""}


def items_shown(browser):
    return int(tiles(browser).get("Progress", ("", "0"))[1].split()[0].replace(",", ""))


def test_the_live_page_moves_and_ends_equal_to_the_stats(service, browser):
    open_page(browser, service.dashboard_link)
    # The moving figures come from a job too large to end, so that a slow browser cannot miss them.
    endless = submit(service, 10**8, rounds=100_000, capacity=1)
    first = eventually(lambda: items_shown(browser))
    eventually(lambda: items_shown(browser) > first and sum(plotted(browser, "chunks", "items")) > first)
    assert tiles(browser)["Time left"][0] != "-"
    endless.cancel()
    eventually(lambda: job_of(service, endless)["status"] == "cancelled")

    stats = submit(service, 100_000, rounds=500).result().stats
    eventually(lambda: tiles(browser).get("Time taken", ("", ""))[1] == "done")
    final = tiles(browser)
    assert (stats.items, stats.failed) == (100_000, 100)
    assert final["Progress"] == ("100%", "100,000 of 100,000 items")
    assert final["Failed items"][0] == "100"
    assert final["Time taken"] == (duration(stats.wall_s), "done")
    steps = f"steps: mean {rounded(stats.steps_mean)}, longest {stats.steps_max:,}"
    assert final["Items/s"] == (rounded(stats.items_per_s), steps)
    assert each(browser, "table.jobs tr.shown td")[-2:] == [stats.kind, percent(stats.lane_utilization)]
    eventually(lambda: sum(plotted(browser, "chunks", "items")) == stats.items)
    assert sum(plotted(browser, "chunks", "kernel_s")) == pytest.approx(stats.kernel_s)
    assert len(set(plotted(browser, "chunks", "row"))) == len(stats.workers)
    assert console_errors(browser) == []


def open_job(browser, service, future):
    wait([future])
    open_page(browser, f"{service.dashboard_link}?job={future.key}")


def test_skipped_items_are_listed_with_their_errors(service, browser):
    future = submit(service, 30_000)
    open_job(browser, service, future)
    assert tiles(browser)["Failed items"][0] == "30"
    assert rows(browser, "failures") == [
        [str(one.index), one.message] for one in future.result().failures[:10]
    ]
    assert "The first 10 of 30." in each(browser, "h2 small")


def test_a_long_error_keeps_its_line_and_counts_one_item(service, browser, tmp_path):
    path = tmp_path / "wordy.py"
    path.write_text(
        f"def wordy(x: int) -> int:\n    assert x != 3, '{'far too long ' * 400}'\n    return x\n"
    )
    future = service.submit(load_unit(f"{path}:wordy"), {"x": range(10)})
    open_job(browser, service, future)
    assert re.match(
        r"The job failed: item 3 failed: .*far too long.* at wordy.py:2: assert x != 3",
        each(browser, ".advice")[0],
    )
    assert tiles(browser)["Failed items"][0] == "1"


def test_a_job_that_timed_out_says_so(service, browser):
    future = submit(service, 7, rounds=10**15, timeout_s=0.5)
    open_job(browser, service, future)
    assert re.match(
        r"The job was stopped.*: it took longer than timeout_s=0.5\.", each(browser, ".advice")[0]
    )


def test_a_shared_run_gets_one_advice_in_its_report_its_stats_and_its_summary(service, browser, tmp_path):
    (tmp_path / "twice.py").write_text("def twice(x: int) -> int:\n    return 2 * x\n")
    (tmp_path / "in.csv").write_text("x\n1\n2\n")
    line = [
        "run",
        f"{tmp_path}/twice.py:twice",
        f"{tmp_path}/in.csv",
        "--scheduler",
        service.client.scheduler.address,
    ]
    line += ["--stats", f"{tmp_path}/stats.json", "--report", f"{tmp_path}/report.html"]
    other = submit(service, 10**8, rounds=100_000, capacity=1, priority=-1)
    eventually(lambda: job_of(service, other)["items_done"])
    printed = CliRunner().invoke(main, line, catch_exceptions=False).stdout
    other.cancel()
    stats = json.loads((tmp_path / "stats.json").read_text())
    advice = "{finding} {remedy}".format(**stats["bottleneck"])
    open_page(browser, (tmp_path / "report.html").as_uri())
    assert stats["shared"]
    assert each(browser, ".advice") == [advice.replace("`", "")]
    assert advice in printed
    eventually(lambda: job_of(service, other)["status"] == "cancelled")


def test_a_log_ends_with_the_outcome_and_leaves_an_error_to_the_future(service, tmp_path):
    log = io.StringIO()
    gpuqueue.progress(submit(service, 5000), file=log)
    assert re.search(r"churn: 100% of 5,000 items, .* done after .*, 5 failed$", log.getvalue(), re.MULTILINE)

    failing = service.submit(churn, 5000, constants={"rounds": 10})
    gpuqueue.progress(failing, file=log)
    assert "failed after" in log.getvalue().splitlines()[-1]
    with pytest.raises(gpuqueue.ItemError):
        failing.result()
    gpuqueue.write_report(failing, tmp_path / "report.html")
    assert "The job failed: item 7 failed" in (tmp_path / "report.html").read_text()


def test_a_cancelled_job_ends_its_progress_and_its_status(service):
    log, future = io.StringIO(), submit(service, 7, rounds=10**15)
    watcher = threading.Thread(target=gpuqueue.progress, args=[future], kwargs={"file": log})
    watcher.start()
    eventually(lambda: "0% of 7 items" in log.getvalue())
    future.cancel()
    watcher.join(60)
    assert "cancelled after" in log.getvalue().splitlines()[-1]
    eventually(lambda: job_of(service, future)["status"] == "cancelled")


def test_a_notebook_gets_one_bar_and_a_table(service):
    manager = pytest.importorskip("jupyter_client.manager")
    future = submit(service, 3000)
    service.client.publish_dataset(watched=future)
    cell = (
        f"import distributed, gpuqueue; client = distributed.Client({service.client.scheduler.address!r})\n"
        "future = client.get_dataset('watched'); gpuqueue.progress(future); future.result()"
    )
    messages = []
    with manager.run_kernel(kernel_name="python3") as kernel:
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
    assert reply["content"]["status"] == "ok"
    shown = [
        (one["msg_type"], one["content"]["data"]["text/html"]) for one in messages if "data" in one["content"]
    ]
    assert [kind for kind, _ in shown if kind != "update_display_data"] == ["display_data", "execute_result"]
    assert '<progress value="1.0000"></progress> 100% of 3,000 items' in shown[-2][1]
    assert "Result of 3,000 items (3 failed)" in shown[-1][1]


def test_a_killed_worker_is_marked_and_no_item_counts_twice(service):
    def items_counted():
        return fetch_model(service.client)[0].totals.by_unit.get("churn", {}).get("items", 0)

    def job():
        return fetch_model(service.client)[0].job(future.key)

    before, future = items_counted(), submit(service, 10**8, rounds=100_000, capacity=1)
    eventually(lambda: job() and len(job().timeline.tracks) == 2)
    os.kill(min(service.client.run(os.getpid).values()), signal.SIGKILL)
    # If it held the driver, the new driver cannot know what was lost, and marks its own start.
    eventually(lambda: {mark.kind for mark in job().timeline.marks} & {"lost", "driver"})
    done = job().items_done
    eventually(lambda: job().items_done > done)
    future.cancel()
    eventually(lambda: job().status == "cancelled")
    assert items_counted() - before == job().items_done == job().stats.items
    service.client.wait_for_workers(2)


def test_done_jobs_keep_their_plots_and_count_once_when_their_results_are_lost(service, browser):
    def counts():
        totals = fetch_model(service.client)[0].totals
        return totals.jobs, totals.by_unit["churn"]["items"]

    def holders():
        return service.client.who_has([future])[future.key]

    future = submit(service, 4000)
    open_job(browser, service, future)
    before, (holder,) = counts(), holders()
    os.kill(service.client.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
    eventually(lambda: set(holders()) - {holder})
    assert counts() == before
    open_job(browser, service, future)
    assert sum(plotted(browser, "chunks", "items")) == 4000
    assert tiles(browser)["Time taken"][1] == "done"
    service.client.wait_for_workers(2)


def test_prometheus_scrapes_counts_that_outlive_a_worker(service, tmp_path):
    url = f"{http_root(service.client)}/metrics"
    submit(service, 2000).result()
    items = sum(job["items_done"] for job in fetch_status(service.client)["jobs"] if job["unit"] == "churn")
    with scraping(url, tmp_path) as query:

        def value(expression):
            return sum(number for _, number in query(expression))

        eventually(lambda: value('gpuqueue_workers{device="cpu"}') == 2)
        assert value('gpuqueue_items_total{unit="churn"}') == items
        service.client.retire_workers([fetch_status(service.client)["workers"][0]["worker"]])
        submit(service, 1000).result()
        eventually(lambda: value('gpuqueue_workers{device="cpu"}') == 1)
        eventually(lambda: value('gpuqueue_items_total{unit="churn"}') == items + 1000)
        assert value("resets(gpuqueue_items_total[10m])") == 0

        # A query that Prometheus refuses raises here.
        answered = {
            panel["title"]
            for panel in json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]
            for target in panel["targets"]
            if query(target["expr"].replace("$scheduler", ".*").replace("$__rate_interval", "1m"))
        }
        assert {"Jobs running", "GPUs", "Items per second", "Time in kernels by worker", "Faults"} <= answered
    ours = "".join(line for line in get(url).splitlines(keepends=True) if " gpuqueue_" in f" {line}")
    subprocess.run([program("promtool"), "check", "metrics"], input=ours, text=True, check=True)


@pytest.mark.gpu
def test_a_gpu_job_reports_its_lanes_and_memory(tmp_path):
    with gpuqueue.Service(workers=1, device="gpu", dashboard_address="127.0.0.1:0") as service:
        future = submit(service, 2_000_000, rounds=200)
        stats = future.result().stats
        job = job_of(service, future)
        (worker,) = eventually(
            lambda: [one for one in fetch_status(service.client)["workers"] if one["memory_used_bytes"]]
        )
        assert 0 < job["lane_utilization"] == stats.lane_utilization <= 1
        assert worker["memory_used_bytes"] < worker["memory_total_bytes"]
        lane_steps = 'gpuqueue_lane_steps_total{unit="churn"} '
        (line,) = [
            one for one in get(f"{http_root(service.client)}/metrics").splitlines() if lane_steps in one
        ]
        assert float(line.split()[-1]) == stats.lane_steps
        gpuqueue.write_report(future, tmp_path / "report.html")
        assert "coloured by lanes busy" in (tmp_path / "report.html").read_text()
