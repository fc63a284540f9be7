"""Single loops that live in registers, under `kind="auto"`, against hand-written CUDA in the same run."""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import numpy as np

import gpuqueue
from benchmarks import overheads, yardsticks
from benchmarks.event_clock import UnitTimes, time_unit
from benchmarks.precompile import compile_ahead, empty_cache
from benchmarks.table import print_heading, print_row
from benchmarks.workloads import IRREGULAR, REGULAR, Workload, check_answers

_KINDS = ("inplace", "warps", "threads", "multipass")
_JPL_TABLE = Path(__file__).resolve().parents[2] / "shared/data/tables/small_bodies.csv"


def time_workload(workload: Workload, expected: np.ndarray, fastmath: bool, kind: str = "auto") -> UnitTimes:
    unit = gpuqueue.unit(fastmath=fastmath)(workload.function)
    times = time_unit(unit, {"i": range(workload.items)}, {}, kind)
    check_answers(workload, times.result[unit.name], expected)
    return times


def compare_mode(
    workloads: Sequence[Workload], hands: Sequence[yardsticks.Yardstick], fastmath: bool
) -> None:
    """Each mode meets the plain kernel that was built with the same arithmetic."""
    print_heading(
        "With `fastmath`" if fastmath else "Default mode", "Plain, fast math" if fastmath else "Plain CUDA",
        "gpuqueue", "Speed-up", "First job", "Speed-up", "Queue", "Lanes busy",
    )  # fmt: skip
    speedups = []
    for workload, hand in zip(workloads, hands, strict=True):
        plain_ms = hand.fast_plain_ms if fastmath else hand.plain_ms
        own = time_workload(workload, hand.answers, fastmath)
        tuned, first, stats = plain_ms / own.tuned_ms, plain_ms / own.first_ms, own.result.stats
        busy = f"{stats.lane_utilization:.0%}"
        print_row(workload.name, plain_ms, own.tuned_ms, tuned, own.first_ms, first, stats.kind, busy)
        if workload in IRREGULAR:
            speedups.append((tuned, first))
    tuned, first = map(statistics.geometric_mean, zip(*speedups, strict=True))
    print_row("Geometric mean of the irregular five", "", "", tuned, "", first, "", "")


def compare_workloads(every_kind: bool) -> None:
    workloads = (*IRREGULAR, *REGULAR)
    with ThreadPoolExecutor() as threads:
        modules = threads.map(yardsticks.compile_workload, workloads)
        for workload in workloads:
            for fastmath in (False, True):
                compile_ahead(threads, gpuqueue.unit(fastmath=fastmath)(workload.function), {"i": ()}, {})
    hands = [yardsticks.measure(workload, *pair) for workload, pair in zip(workloads, modules, strict=True)]
    for fastmath in (False, True):
        compare_mode(workloads, hands, fastmath)

    print_heading("By hand", "Plain CUDA", "Tuned burst", "Speed-up", "Sorted", "Speed-up")
    for workload, hand in zip(workloads, hands, strict=True):
        plain_ms, burst_ms, sorted_ms = hand.plain_ms, hand.burst_ms, hand.sorted_ms
        print_row(workload.name, plain_ms, burst_ms, plain_ms / burst_ms, sorted_ms, plain_ms / sorted_ms)
    if every_kind:
        print_heading("With `fastmath`", *_KINDS)
        for workload, hand in zip(workloads, hands, strict=True):
            print_row(
                workload.name, *(time_workload(workload, hand.answers, True, k).tuned_ms for k in _KINDS)
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every-kind", action="store_true", help="also time each kind of queue")
    parser.add_argument("--no-overheads", action="store_true", help="time only the kernels")
    parser.add_argument(
        "--orbits", type=Path, default=_JPL_TABLE, help="a CSV with the columns q, e and days"
    )
    arguments = parser.parse_args()
    print(f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}; kernel times in ms, by CUDA events")
    with empty_cache():
        compare_workloads(arguments.every_kind)
        if not arguments.no_overheads:
            print_heading("Check", "gpuqueue", "Baseline", "Ratio")
            for check in overheads.checks(arguments.orbits):
                print_row(*check)


if __name__ == "__main__":
    main()
