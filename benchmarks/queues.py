"""Plain Python units under `kind="auto"`, against hand-written CUDA on the same GPU in the same run."""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cupy
import numpy as np

import gpuqueue
from benchmarks import overheads, yardsticks
from benchmarks.table import print_heading, print_row
from benchmarks.workloads import IRREGULAR, REGULAR, Workload, check_answers

_TUNING_RUNS = 18
_TIMED_RUNS = 5
_JPL_TABLE = Path(__file__).resolve().parents[2] / "shared/data/tables/small_bodies.csv"


@dataclass(frozen=True)
class Timing:
    first_ms: float
    kernel_ms: float
    stats: gpuqueue.Stats
    matching: float


def time_unit(workload: Workload, expected: np.ndarray, *, fastmath: bool, kind: str = "auto") -> Timing:
    """A job of a few milliseconds is one trial for the tuner, so it is run until the tuner has settled."""
    unit = gpuqueue.unit(fastmath=fastmath)(workload.function)
    queue = gpuqueue.WorkQueue(device="gpu", kind=kind)
    times_ms = []
    for _ in range(_TUNING_RUNS + _TIMED_RUNS):
        result = queue.consume(unit, {"i": range(workload.items)})
        times_ms.append(result.stats.kernel_s * 1e3)
    matching = check_answers(workload, result[unit.name], expected)
    return Timing(times_ms[0], statistics.median(times_ms[-_TIMED_RUNS:]), result.stats, matching)


def compare_workloads(every_kind: bool) -> None:
    workloads = (*IRREGULAR, *REGULAR)
    with ThreadPoolExecutor() as threads:
        modules = list(threads.map(yardsticks.compile_workload, workloads))
    print_heading(
        "Workload", "Plain CUDA", "Plain, fast math", "Tuned burst", "Sorted", "gpuqueue", "Speed-up",
        "First job", "Exact mode", "Queue", "Lanes busy", "Equal answers",
    )  # fmt: skip
    speedups, by_kind = [], []
    for workload, module in zip(workloads, modules, strict=True):
        hand = yardsticks.measure(workload, *module)
        fast, exact = (time_unit(workload, hand.answers, fastmath=fastmath) for fastmath in (True, False))
        print_row(
            workload.name, hand.plain_ms, hand.fast_plain_ms, hand.burst_ms, hand.sorted_ms, fast.kernel_ms,
            hand.plain_ms / fast.kernel_ms, fast.first_ms, exact.kernel_ms,
            fast.stats.kind, f"{fast.stats.lane_utilization:.0%}", f"{fast.matching:.2%}",
        )  # fmt: skip
        if workload in IRREGULAR:
            times_ms = (
                hand.fast_plain_ms,
                hand.burst_ms,
                hand.sorted_ms,
                fast.kernel_ms,
                fast.first_ms,
                exact.kernel_ms,
            )
            speedups.append([hand.plain_ms / time_ms for time_ms in times_ms])
        if every_kind:
            kinds = ("inplace", "warps", "threads", "multipass")
            timings = [time_unit(workload, hand.answers, fastmath=True, kind=kind) for kind in kinds]
            by_kind.append((workload.name, *(timing.kernel_ms for timing in timings)))

    fast_plain, burst, limit, own, first, own_exact = map(
        statistics.geometric_mean, zip(*speedups, strict=True)
    )
    print(
        f"\nGeometric mean speed-up on the irregular five: gpuqueue {own:.2f} (first job {first:.2f}, "
        f"exact mode {own_exact:.2f}), tuned burst {burst:.2f}, sorted {limit:.2f}.\n"
        f"Against the plain kernel under fast math: gpuqueue {own / fast_plain:.2f}"
    )
    if by_kind:
        print_heading("Workload", "inplace", "warps", "threads", "multipass")
        for row in by_kind:
            print_row(*row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every-kind", action="store_true", help="also time each kind of queue")
    parser.add_argument(
        "--orbits", type=Path, default=_JPL_TABLE, help="a CSV with the columns q, e and days"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["GPUQUEUE_CACHE_DIR"] = empty_cache  # so that nothing is compiled or tuned beforehand
        print(f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}; kernel times in ms")
        compare_workloads(arguments.every_kind)
        print_heading("Check", "gpuqueue", "Baseline", "Ratio")
        for check in overheads.checks(arguments.orbits):
            print_row(*check)


if __name__ == "__main__":
    main()
