import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuqueue.cluster.protocol.events import JobEnded, JobStarted, WorkerLost, WorkerMetric, WorkerRestarted
from gpuqueue.monitor.state import timeline
from gpuqueue.monitor.state.activity import measure_activity
from gpuqueue.monitor.state.history import job_history
from gpuqueue.monitor.state.model import KEPT_FINISHED_JOBS, VANISHED_AFTER_S
from gpuqueue.monitor.state.status import describe_cluster, describe_job
from gpuqueue.monitor.state.totals import KEPT_UNITS
from gpuqueue.monitor.terminal.stats_json import stats_json
from tests.monitor.simulation import GIB, address, chunk, finish, gpu_stats, gpus, job_events, model_of

MILLION = 1_000_000


def steady_job(seconds, items=100 * MILLION):
    chunks = [chunk("a", at + 1, at * MILLION, (at + 1) * MILLION) for at in range(seconds)]
    return [JobStarted("a", 0, "escape", items), *chunks]


def described(model, now, key="a"):
    return describe_job(model.job(key), model, now)


def test_a_running_job_has_its_progress_speed_and_time_left():
    job = described(model_of(steady_job(25)), 25)
    assert (job["progress"], job["items_per_s"], job["time_left_s"]) == (0.25, MILLION, 75)
    assert (job["kind"], job["lane_utilization"], job["kernel_share"]) == ("threads", 0.8, pytest.approx(0.9))
    assert job["bottleneck"]["name"] == "none"


def test_the_time_left_follows_a_change_of_speed():
    slower = [
        chunk("a", 51 + at, 50 * MILLION + at * 1000, 50 * MILLION + (at + 1) * 1000) for at in range(40)
    ]
    assert described(model_of(steady_job(50) + slower), 90)["items_per_s"] == 1000


def test_resumed_items_are_progress_but_not_speed_or_new_work():
    model = model_of([JobStarted("a", 0, "escape", 1000, items_done=800, failed=4), chunk("a", 10, 800, 900)])
    job = described(model, 10)
    assert (job["progress"], job["items_per_s"], job["failed"]) == (0.9, 10, 4)
    assert model.totals.by_unit["escape"]["items"] == 100
    assert model.totals.by_unit["escape"]["items_failed"] == 0


def test_the_queue_shown_is_the_one_that_ran_the_most_items():
    events = [JobStarted("a", 0, "escape", 1000), chunk("a", 1, 0, 100, kind="inplace")]
    events += [chunk("a", 2, start, start + 60) for start in (100, 160)]
    assert described(model_of(events), 2)["kind"] == "threads"


def test_a_finished_job_shows_the_stats_of_its_result():
    model = model_of(
        [*steady_job(3, 4 * MILLION), JobEnded("a", 9, "done", stats=gpu_stats(4 * MILLION, 0.5))]
    )
    job = described(model, 500)
    assert (job["items_done"], job["elapsed_s"], job["lane_utilization"]) == (4 * MILLION, 1.0, 0.5)
    assert job["time_left_s"] is None


@settings(max_examples=40)
@given(st.lists(st.integers(-3, 3), max_size=30))
def test_items_count_once_however_drivers_restart(moves):
    """A positive move is a chunk. Any other is a new driver, whose ledger is that far behind."""
    model = model_of([JobStarted("a", 0, "escape", 100)])
    done, counts = 0, []
    for at, move in enumerate(moves):
        before, done = done, max(done + move, 0)
        model.handle(chunk("a", at, before, done) if move > 0 else JobStarted("a", at, "escape", 100, done))
        counts.append(model.totals.by_unit["escape"]["items"])
        assert model.job("a").items_done == done
    model.handle(JobEnded("a", 99, "done", stats=gpu_stats(100)))
    assert counts == sorted(counts)
    assert model.totals.by_unit["escape"]["items"] == 100


def test_a_worker_that_two_jobs_report_counts_once():
    events = [JobStarted(key, 0, "escape", 10) for key in "ab"]
    events += [WorkerLost(key, 1, address(0)) for key in "ab"]
    events += [WorkerRestarted("a", 2, address(1), "fault"), WorkerLost("b", 3, address(1))]
    totals = model_of(events).totals
    assert (totals.workers_lost, totals.worker_restarts) == (1, 1)


@pytest.mark.parametrize("is_reported", [False, True])
def test_a_worker_and_its_replacement_are_one_device(is_reported):
    model = model_of(steady_job(10))
    model.see_workers({address(1): gpus(2)[address(1)]})
    if is_reported:
        model.handle(WorkerLost("a", 10, address(0)))
    for at in range(11, 21):
        model.handle(chunk("a", at + 0.5, 0, MILLION, worker=1))
    job = described(model, 21)
    assert (job["workers"], job["bottleneck"]["name"]) == (1, "none")
    assert [mark.kind for mark in model.job("a").timeline.marks] == ["lost"] * is_reported


def test_a_job_whose_task_vanishes_is_ended():
    model = model_of(steady_job(2))
    model.see_tasks(set(), 5)
    model.see_tasks({"a"}, 6)
    model.see_tasks(set(), 5 + VANISHED_AFTER_S)
    assert model.job("a").is_running
    model.see_tasks(set(), 5 + 2 * VANISHED_AFTER_S)
    assert model.job("a").status == "cancelled"
    model.handle(JobEnded("a", 40, "stopped"))
    assert (model.job("a").status, model.totals.jobs.total()) == ("stopped", 1)


@pytest.mark.parametrize(
    ("events", "now", "name", "words"),
    [
        (steady_job(1), 1, "starting", "Starting"),
        (steady_job(5), 95, "stalled", "1 min 30 s"),
        ([JobEnded("a", 1, "failed", "item 7 failed")], 2, "failed", "item 7 failed"),
        ([*steady_job(5), JobEnded("a", 6, "stopped")], 7, "stopped", "stopped"),
        ([*steady_job(1), chunk("a", 9, 0, MILLION)], 9, "waiting", "waiting"),
        ([*steady_job(1), JobStarted("b", 2, "other", 5), chunk("a", 9, 0, MILLION)], 9, "shared", "shares"),
    ],
)
def test_advice_follows_the_state_of_the_job(events, now, name, words):
    advice = described(model_of(events), now)["bottleneck"]
    assert advice["name"] == name
    assert words in advice["finding"]


def test_advice_names_what_is_wrong_with_the_workers():
    model = model_of(
        [JobStarted("a", 0, "escape", MILLION), chunk("a", 3, 0, 1000, device="cpu", kernel_s=3)]
    )
    for workers, words in (
        ({}, "No worker is connected"),
        ({address(0): ("w", WorkerMetric(problem="no gpuqueue here"))}, "no gpuqueue here"),
        ({address(0): ("w", WorkerMetric("cpu", gpu_problem="CuPy is missing"))}, "CuPy is missing"),
    ):
        model.see_workers(workers)
        assert words in described(model, 3)["bottleneck"]["finding"]


def test_a_worker_shows_its_last_seconds():
    model = model_of(steady_job(20))
    (busy,) = describe_cluster(model, 20.5)["workers"]
    shares = [busy[name] for name in ("lane_utilization", "kernel_share", "copy_share", "idle_share")]
    assert shares == pytest.approx([0.8, 0.9, 0.05, 0.05])
    assert busy["memory_used_bytes"] == 20 * GIB
    assert describe_cluster(model, 60)["workers"][0]["idle_share"] is None  # it may be in a long chunk
    finish(model, "a", 60)
    assert describe_cluster(model, 61)["workers"][0]["idle_share"] == 1


def test_history_shows_each_worker_apart():
    model = model_of(job_events("a", 12, 60, troubles=True), 12)
    history = job_history(model.job("a"), model.jobs, 60)
    assert history.labels == [f"gpu-{number}" for number in range(12)]
    assert np.nanmean(history.activity.lanes[[3, 4]], axis=1) == pytest.approx([0.35, 0.85], abs=0.02)
    assert np.nanmean(history.activity.kernels[4]) == pytest.approx(0.85, abs=0.03)
    assert np.nanmax(history.activity.memory) == 0.25
    assert np.isnan(history.activity.idle[0, 21:]).all()  # a lost worker is not an idle one
    assert sorted(history.marks["kind"]) == ["driver", "lost", "reissue", "reissue", "restart"]


def test_history_keeps_the_chunks_of_workers_whose_clocks_are_off():
    chunks = [chunk("a", at, 10 * worker, 10 * worker + 10, worker) for worker, at in enumerate((9, 12, 15))]
    model = model_of([JobStarted("a", 10, "escape", 30), *chunks, JobEnded("a", 13, "done")], 3)
    drawn = job_history(model.job("a"), model.jobs, 20).chunks
    assert list(drawn["items"]) == [10, 10, 10]
    assert (list(drawn["left_s"]), list(drawn["right_s"])) == ([0, 1, 3], [0, 2, 3])


def test_history_counts_another_jobs_time_apart():
    events = [JobStarted(key, 0, key, 100) for key in "ab"]
    events += [chunk("ab"[at % 2], at + 1, 0, 1) for at in range(60)]
    model = model_of(events)
    history = job_history(model.job("b"), model.jobs, 60)
    assert history.activity.kernels[0] == pytest.approx([0, 0.9] * 30)
    assert history.activity.others[0] == pytest.approx([0.95, 0] * 30)
    assert history.activity.idle[0] == pytest.approx([0.05] * 60)
    assert history.activity.kernels.mean() == pytest.approx(described(model, 60, "b")["kernel_share"])
    assert history.chunks["own"].sum() == 30


def test_a_long_job_keeps_its_whole_timeline_in_bounded_room(monkeypatch):
    monkeypatch.setattr(timeline, "KEPT_SPANS", 64)
    job = model_of(job_events("a", 4, 1002), 4).job("a")
    spans = [span for track in job.timeline.tracks.values() for span in track.spans]
    assert 32 <= len(spans) <= 64
    assert sum(span.items for span in spans) == job.items
    assert max(span.chunks for span in spans) <= 140  # no part of the job is much coarser than the rest


def test_workers_that_come_and_go_do_not_grow_a_job(monkeypatch):
    monkeypatch.setattr(timeline, "KEPT_WORKERS", 8)
    events = [
        JobStarted("a", 0, "escape", 100),
        *(chunk("a", at, at, at + 1, worker=at) for at in range(100)),
    ]
    assert list(model_of(events).job("a").timeline.tracks) == [address(number) for number in range(92, 100)]


def test_the_model_holds_as_much_after_a_thousand_jobs_as_after_three_hundred():
    model, sizes = model_of([]), {}
    for number in range(1000):
        key = f"job-{number:04}"
        model.see_workers({address(number): gpus(1)[address(0)]})
        model.handle(JobStarted(key, 1000.0 + number, f"unit-{number:04}", 10))
        model.handle(chunk(key, 1001.0 + number, 0, 10, worker=number))
        finish(model, key, 1001.0 + number)
        model.forget_results({key})
        sizes[number + 1] = len(pickle.dumps(model)) if number % 100 == 99 else 0
    assert sizes[1000] == pytest.approx(sizes[300], rel=0.01)
    assert (len(model.jobs), len(model.totals.by_unit)) == (KEPT_FINISHED_JOBS, KEPT_UNITS + 1)
    assert sum(sums["items"] for sums in model.totals.by_unit.values()) == 10_000


def test_the_model_needs_neither_dask_nor_bokeh():
    code = "import sys, gpuqueue.monitor.state.status, gpuqueue.monitor.state.history; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"dask", "distributed", "bokeh", "tornado"}


@pytest.mark.parametrize("later_jobs", [0, KEPT_FINISHED_JOBS])
@pytest.mark.parametrize("kept_items", [0, 3 * MILLION])
def test_a_done_job_whose_result_is_lost_counts_once(kept_items, later_jobs):
    """With its rows kept, the new driver only gathers them. Without, it runs every chunk again."""
    model = model_of(steady_job(3, 3 * MILLION))
    finish(model, "a", 3)
    for number in range(later_jobs):
        model.handle(JobEnded(f"later-{number}", 4, "failed"))
    model.forget_results({"a"})
    model.handle(JobStarted("a", 10, "escape", 3 * MILLION, kept_items, restarts=1))
    for start in range(kept_items, 3 * MILLION, MILLION):
        model.handle(chunk("a", 11 + start / MILLION, start, start + MILLION))
    model.handle(JobEnded("a", 14, "done", stats=gpu_stats(3 * MILLION)))
    assert (model.totals.jobs["done"], model.totals.by_unit["escape"]["items"]) == (1, 3 * MILLION)
    assert not model.running
    if not later_jobs:
        (track,) = model.job("a").timeline.tracks.values()
        assert [span.ended_at for span in track.spans] == [1, 2, 3] + [11, 12, 13] * (not kept_items)


def test_the_lowest_failures_are_kept_whatever_order_their_chunks_come_in():
    events = [JobStarted("a", 0, "escape", 100, 10, 1, failures=[(5, "saved")])]
    for start in (50, 10):
        failures = [(index, "no") for index in range(start, start + 8)]
        events.append(replace(chunk("a", 1, start, start + 10, failed=8), failures=failures))
    job = described(model_of(events), 2)
    assert job["failed"] == 17
    assert [failure["index"] for failure in job["failures"]] == [5, *range(10, 18), 50]


@pytest.mark.parametrize("changes", [{"shared": True, "wall_s": 9.0}, {"device": "cpu"}, {"devices": 3}])
def test_a_done_jobs_advice_is_that_of_its_stats(changes):
    stats = gpu_stats(**changes)
    model = model_of([*steady_job(1), JobStarted("b", 1, "other", 5), JobEnded("a", 2, "done", stats=stats)])
    model.see_workers({address(0): ("w", WorkerMetric("cpu", gpu_problem="CuPy is missing"))})
    assert described(model, 3)["bottleneck"] == json.loads(stats_json(stats))["bottleneck"]


def test_a_job_that_ends_early_claims_only_the_items_that_it_ran():
    model = model_of([*steady_job(3), JobEnded("a", 3, "done", stats=gpu_stats(2 * MILLION))])
    job = described(model, 4)
    assert (job["items"], job["items_done"], job["progress"]) == (2 * MILLION, 2 * MILLION, 1)
    assert model.totals.by_unit["escape"]["items"] == 3 * MILLION


def test_a_device_that_overlapping_chunks_keep_busy_is_never_drawn_idle():
    times = [(0, 4, 4), (0, 5, 1), (4, 9, 4), (5, 10, 1)]  # start, end, and kernel time not yet counted
    spans = [timeline.ChunkSpan(start, end, 0, 1, 1, kernel_s, 0, 0, 0) for start, end, kernel_s in times]
    assert measure_activity(spans, np.arange(11.0)).kernels == pytest.approx([1] * 10)
