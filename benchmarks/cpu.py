"""The cpu device against Numba's `njit(parallel=True)`, on the same Python functions."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import numba
import numpy as np
from numba.extending import register_jitable

import gpuqueue
from benchmarks.table import print_heading, print_row
from benchmarks.workloads import HELPERS, IRREGULAR, Workload, check_answers

_SHARE_OF_THE_GPU_STREAM = 64
_RUNS = 5


def seconds(run: Callable[[], np.ndarray]) -> float:
    began_s = time.perf_counter()
    run()
    return time.perf_counter() - began_s


def compare(workload: Workload, queue: gpuqueue.WorkQueue, fastmath: bool) -> tuple[float, float]:
    items = workload.items // _SHARE_OF_THE_GPU_STREAM
    function = numba.njit(fastmath=fastmath)(workload.function)

    @numba.njit(parallel=True, fastmath=fastmath)
    def run_all(count: int) -> np.ndarray:
        answers = np.empty(count, np.uint32)
        for i in numba.prange(count):
            answers[i] = function(np.uint32(i))
        return answers

    unit = gpuqueue.unit(fastmath=fastmath)(workload.function)
    runs = (lambda: queue.consume(unit, {"i": range(items)})[unit.name], lambda: run_all(items))
    check_answers(workload, *(run() for run in runs))
    # In turns, so that a busy spell on the machine falls on both.
    own_s, numba_s = map(
        statistics.median, zip(*([seconds(run) for run in runs] for _ in range(_RUNS)), strict=True)
    )
    return numba_s, own_s


def main() -> None:
    for helper in HELPERS:
        register_jitable(helper)
    queue = gpuqueue.WorkQueue(device="cpu")
    name = queue.consume(IRREGULAR[0].function, {"i": [0]}).stats.device_name
    print(f"{name}; Numba {numba.__version__} on {numba.get_num_threads()} threads")
    print_heading("Workload", "Mode", "Numba, ms", "gpuqueue, ms", "Speed against Numba")
    for workload in IRREGULAR:
        for mode in ("exact", "fastmath"):
            numba_s, own_s = compare(workload, queue, mode == "fastmath")
            print_row(workload.name, mode, numba_s * 1e3, own_s * 1e3, numba_s / own_s)


if __name__ == "__main__":
    main()
