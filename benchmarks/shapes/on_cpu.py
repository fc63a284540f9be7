"""The shapes on the `cpu` device, against Numba's `njit(parallel=True)`. Both are timed as whole calls."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

import gpuqueue
from benchmarks.shapes import under_numba
from benchmarks.shapes.case import Case
from benchmarks.table import print_heading, print_row

_RUNS = 5
_PAUSE_S = 0.05  # Numba's threads spin for a while after a call, and would take the next one's cores
_LONGEST_SHORT_MS = 25


def in_turns_ms(runs: Sequence[Callable[[], object]]) -> list[float]:
    """The median time of each. They take turns, so that a busy spell on the machine falls on all."""

    def once_ms(run: Callable[[], object]) -> float:
        time.sleep(_PAUSE_S)
        began_s = time.perf_counter()
        run()
        return (time.perf_counter() - began_s) * 1e3

    return [*map(statistics.median, zip(*([*map(once_ms, runs)] for _ in range(_RUNS)), strict=True))]


def compare(parts: Iterable[Case], wholes: Iterable[Case]) -> None:
    """Times a part of each stream, or the whole where Numba ends the part too soon for a fair time."""
    print(f"Numba {numba.__version__} on {numba.get_num_threads()} threads; whole calls in ms")
    print_heading(
        "Work", "Items", "Numba", "gpuqueue", "Speed-up", "Numba, fastmath", "gpuqueue, fastmath", "Speed-up"
    )
    speedups = []
    for case, whole in zip(parts, wholes, strict=True):
        try:
            if (exact := _time_both(case, False))[0] < _LONGEST_SHORT_MS:
                case, exact = whole, _time_both(whole, False)
            fast = _time_both(case, True)
        except numba.core.errors.NumbaError:
            print_row(case.name, "does not compile", *[""] * 6)
            continue
        speedups.append((exact[0] / exact[1], fast[0] / fast[1]))
        print_row(case.name, f"{case.items:,}", *exact, speedups[-1][0], *fast, speedups[-1][1])
    for title, summary in (("Geometric mean", statistics.geometric_mean), ("Worst", min)) if speedups else ():
        exact_speedup, fast_speedup = map(summary, zip(*speedups, strict=True))
        print_row(title, "", "", "", exact_speedup, "", "", fast_speedup)


def _time_both(case: Case, fastmath: bool) -> list[float]:
    unit, queue = gpuqueue.unit(fastmath=fastmath)(case.function), gpuqueue.WorkQueue(device="cpu")
    loop = under_numba.cpu_loop(case, fastmath)

    def run_unit() -> NDArray[Any]:
        return np.asarray(queue.consume(unit, case.columns, constants=case.constants)[case.name])

    own_answers = run_unit()

    def run_numba() -> NDArray[Any]:
        answers = np.empty_like(own_answers)
        loop(case.items, answers, None, *under_numba.arrays(case).values())
        return answers

    if why := case.disagreement(own_answers, run_numba()):
        raise SystemExit(f"{case.name}: {why}")
    return in_turns_ms([run_numba, run_unit])
