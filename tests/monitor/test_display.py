import numpy as np
import pytest

from gpuqueue import ItemError, Result, Stats
from gpuqueue.core.bottleneck import find_bottleneck
from gpuqueue.core.figures import duration, rounded
from gpuqueue.core.outcome import Outcome
from tests.monitor.simulation import HOSTILE, gpu_stats


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (999, "999"), (999.7, "1 k"), (12_345_678, "12.3 M"), (None, "-")]
)
def test_rounded(value, text):
    assert rounded(value) == text


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (0.0123, "12.3 ms"), (0.9999, "1.0 s"), (59.99, "1 min 00 s"), (90_000, "25 h 00 min")],
)
def test_duration(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize(
    ("stats", "name", "words"),
    [
        (gpu_stats(), "none", "80% of lanes are busy, and kernels run 90%"),
        (Stats(), "no_items", "No items"),
        (gpu_stats(device="python"), "python", "gpuqueue doctor"),
        (gpu_stats(device="cpu", lane_steps=0, lane_fetches=0), "cpu", "on the CPU"),
        (gpu_stats(compile_s=3.0, wall_s=4.0), "compiling", "75%"),
        (gpu_stats(steps_max=5_000_000), "long_items", "5,000,000 steps"),
        (gpu_stats(items=500), "few_items", "500 cannot fill 1 GPU."),
        (gpu_stats(spawned=1_000_000, passes=4000), "small_passes", "500 items"),
        (gpu_stats(kernel_s=0.2, copy_s=0.7), "copies", "700 ms against 200 ms"),
        (gpu_stats(wall_s=10.0, kernel_s=2.0, copy_s=0.0), "waiting", "80%"),
        (gpu_stats(kernel_s=0.1), "short_run", "85%"),
        (gpu_stats(lanes_busy=0.17, kind="inplace"), "idle_lanes", "kind='threads'"),
        (gpu_stats(lanes_busy=0.4), "idle_lanes", "min_utilization"),
        (gpu_stats(steps=2_000_000, lane_steps=7_000_000, steps_max=29), "short_items", "2 steps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_bottleneck_is_named(stats, name, words):
    found = find_bottleneck(stats)
    assert found.name == name
    assert words in str(found)


def test_times_are_shared_among_the_workers():
    assert find_bottleneck(gpu_stats(wall_s=10.0, kernel_s=9.0)).name == "none"
    four = gpu_stats(wall_s=10.0, kernel_s=9.0, devices=4, workers=dict.fromkeys("abcd", Stats()))
    assert find_bottleneck(four).name == "waiting"


def test_the_first_chunks_of_a_large_job_are_not_too_few():
    assert find_bottleneck(gpu_stats(items=500, steps_max=5000), done_share=1e-6).name == "none"


def test_stats_print_their_figures():
    assert repr(gpu_stats(failed=3)).splitlines()[:-1] == [
        "1,000,000 items (3 failed) in 1.0 s on Simulated GPU",
        "  device      gpu",
        "  queue       threads",
        "  speed       1 M items/s",
        "  steps       mean 100, longest 1,000",
        "  time        kernels 900 ms, copies 50 ms",
        "  lanes busy  80% running, 50% fetching",
    ]


def test_many_workers_print_in_a_screenful():
    text = repr(gpu_stats(workers={f"w{number}": gpu_stats(items=10) for number in range(1000)}))
    assert len(text.splitlines()) < 30
    assert text.splitlines()[-2].split() == ["984", "more", "9,840"]


def skipping_result(name, message):
    outcome = Outcome(
        0,
        100,
        columns={name: np.arange(100) / 3},
        tallies={"bins": np.ones((2, 2), np.int64)},
        failed_indices=np.arange(1, 6),
        failures=tuple(ItemError(index, message) for index in range(1, 6)),
        stats=Stats(device="cpu", items=100, failed=5, wall_s=2.0),
    )
    return Result(outcome, {"bins": np.zeros((2, 2), np.int64)}, masked=True)


def test_a_result_prints_its_arrays_and_first_failures():
    assert repr(skipping_result("third", "no")).splitlines() == [
        "Result of 100 items (5 failed) in 2.0 s on cpu",
        "  third  float64[100]  0, --, --, ..., 32.3333, 32.6667, 33",
        "  bins   int64[2, 2]   1, 1, 1, 1",
        "  item 1 failed: no",
        "  item 2 failed: no",
        "  item 3 failed: no",
        "  and 2 more: see .failures and .valid",
    ]


def test_an_empty_result_prints():
    empty = Result(Outcome(0, 0, columns={"x": np.empty(0)}), {}, masked=False)
    assert repr(empty) == "Result of 0 items in 0 s\n  x  float64[0]"


def test_names_and_messages_stay_text():
    result = skipping_result(HOSTILE, HOSTILE)
    assert "\x1b" not in repr(result)
    assert len(repr(result).splitlines()) == 7
    assert "<script" not in result._repr_html_()
    assert result._repr_html_().count("&lt;script&gt;") == 4
    assert (
        "<script"
        not in gpu_stats(device_name=HOSTILE, workers={HOSTILE: Stats(), "b": Stats()})._repr_html_()
    )


@pytest.mark.gpu
def test_a_result_on_the_gpu_prints():
    import cupy

    result = Result(Outcome(0, 10, columns={"x": cupy.arange(10)}), {}, masked=False)
    assert repr(result).endswith("int64[10] on the GPU  0, 1, 2, ..., 7, 8, 9")


def test_a_long_message_keeps_the_users_line():
    message = f"ValueError: {'long ' * 1000}, at model.py:12: {'x' * 200}"
    line = repr(skipping_result("third", message)).splitlines()[3]
    assert line.startswith("  item 1 failed: ValueError: long")
    assert line.endswith(f"at model.py:12: {'x' * 200}")
    assert len(line) < 700
