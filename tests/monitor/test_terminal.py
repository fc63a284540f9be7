import io
import json
import re

import pytest
from rich.console import Console

import gpuqueue
from gpuqueue.cluster.protocol.events import JobStarted
from gpuqueue.core.figures import time_of_day
from gpuqueue.monitor.state.status import describe_cluster
from gpuqueue.monitor.terminal.progress_views import LogLines, TerminalBar, open_view
from gpuqueue.monitor.terminal.stats_json import stats_json
from gpuqueue.monitor.terminal.status import print_status, status_json
from tests.monitor.simulation import HOSTILE, chunk, gpu_stats, model_of


def status_of(unit="escape", **figures):
    events = [
        JobStarted("a", 0, unit, 4_000_000),
        chunk("a", 4, 0, 1_000_000, seconds=4, kernel_s=3.6, **figures),
    ]
    return describe_cluster(model_of(events), 4)


def printed(status):
    file = io.StringIO()
    print_status(status, file)
    return file.getvalue()


def test_the_status_table_lists_jobs_workers_and_advice():
    lines = [re.split(r"\s{2,}", line.strip()) for line in printed(status_of(failed=2)).splitlines()]
    assert lines[1] == [
        "escape",
        "running",
        "25%",
        "1,000,000",
        "250 k",
        "4.0 s",
        "12.0 s",
        "2",
        "threads",
        "80%",
        time_of_day(0, 4),
    ]
    assert lines[4] == ["gpu-0", "Simulated GPU", "80%", "90%", "1%", "9%", "20.0 GiB of 80.0 GiB"]
    assert lines[6][0].startswith("escape: Well used")


def test_an_empty_cluster_says_so():
    assert printed(describe_cluster(model_of([], 0), 0)) == "No job has run yet.\n\nNo worker is connected.\n"


def test_a_name_stays_text_in_the_table_and_whole_in_json():
    status = status_of(HOSTILE)
    assert r"\n[bold]$$x$$\x1b[2J" in printed(status).splitlines()[1]
    assert "\x1b" not in printed(status)
    document = json.loads(status_json(status), parse_constant=pytest.fail)
    assert (document["format"], document["version"]) == ("gpuqueue-status", 1)
    assert document["jobs"][0]["unit"] == HOSTILE


def test_stats_json_is_versioned_and_holds_each_worker():
    document = json.loads(stats_json(gpu_stats(workers={HOSTILE: gpu_stats(lanes_busy=0.5)})))
    assert (document["format"], document["version"]) == ("gpuqueue-stats", 1)
    assert (document["items"], document["steps_mean"], document["lane_utilization"]) == (1_000_000, 100, 0.8)
    assert document["workers"][HOSTILE]["lane_utilization"] == 0.5
    assert document["bottleneck"]["name"] == "none"


def test_a_log_gets_few_plain_timed_lines_and_each_warning_once():
    (job,) = status_of(HOSTILE, lanes_busy=0.2)["jobs"]
    file, now = io.StringIO(), 0
    view = LogLines(file, lambda: now)
    for now in range(0, 86_400, 5):  # noqa: B007
        view.show(job, None)
    view.show(job, "cancelled")
    lines = file.getvalue().splitlines()
    assert 300 < len(lines) < 400
    assert all(
        re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d <script>", line) and line.isprintable() for line in lines
    )
    assert lines[0].endswith("25% of 4,000,000 items, 250 k items/s, 12.0 s left, 20% of lanes busy")
    assert sum("Only 20% of lanes" in line for line in lines) == 1
    assert "cancelled after 4.0 s" in lines[-1]


def test_a_terminal_gets_a_bar_that_is_redrawn_and_its_cursor_back():
    file = io.StringIO()
    view = TerminalBar(Console(file=file, force_terminal=True, width=200, _environ={"TERM": "xterm"}))
    view.show(None, None)
    view.show(status_of("[bold]x")["jobs"][0], None)
    view.close()
    _, *redrawn = file.getvalue().split("\x1b[2K")
    assert "[bold]x" in redrawn[-1]
    assert "25% of 4,000,000 items" in redrawn[-1]
    assert file.getvalue().endswith("\x1b[?25h")


def test_a_file_that_is_no_terminal_gets_lines(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert isinstance(open_view(io.StringIO(), may_use_notebook=True), LogLines)


def test_progress_and_reports_refuse_what_is_not_a_job(tmp_path):
    with pytest.raises(gpuqueue.InputError, match=r"given a list.*Service\.submit"):
        gpuqueue.progress([])
    with pytest.raises(gpuqueue.InputError, match=r"given a Stats.*future or a Result"):
        gpuqueue.write_report(gpu_stats(), tmp_path / "report.html")
