"""Recursive adaptive quadrature, against a plain CUDA kernel that keeps a stack by hand. Needs a GPU."""

import argparse
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuqueue
from benchmarks.precompile import compile_ahead, empty_cache
from benchmarks.table import print_heading, print_row

MOST_DEPTH = 40
Integrand = Callable[[float], float]


def refine(
    f: Integrand,
    a: float,
    b: float,
    fa: float,
    fm: float,
    fb: float,
    whole: float,
    tolerance: float,
    depth: int,
) -> float:
    m = 0.5 * (a + b)
    fl, fr = f(0.5 * (a + m)), f(0.5 * (m + b))
    left, right = (m - a) * (1 / 6) * (fa + 4 * fl + fm), (b - m) * (1 / 6) * (fm + 4 * fr + fb)
    error = left + right - whole
    if depth == 0 or abs(error) <= 15 * tolerance:
        return left + right + error * (1 / 15)
    first = refine(f, a, m, fa, fl, fm, left, 0.5 * tolerance, depth - 1)
    return first + refine(f, m, b, fm, fr, fb, right, 0.5 * tolerance, depth - 1)


def integrate(f: Integrand, tolerance: float) -> float:
    """Simpson's rule over [0, 1]."""
    fa, fm, fb = f(0.0), f(0.5), f(1.0)
    return refine(f, 0.0, 1.0, fa, fm, fb, (fa + 4 * fm + fb) * (1 / 6), tolerance, MOST_DEPTH)


def peak(shape: float, tolerance: float) -> float:
    return integrate(lambda x: shape / ((x - 0.3) * (x - 0.3) + shape * shape), tolerance)


def wave(shape: float, tolerance: float) -> float:
    return integrate(lambda x: math.exp(-x) * math.sin(shape * x), tolerance)


class Case(NamedTuple):
    """Many integrals of one family."""

    name: str
    function: Any
    columns: dict[str, np.ndarray]
    exact: np.ndarray


def cases(items: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    widths, rates = 10 ** rng.uniform(-4, 0, items), 10 ** rng.uniform(0, 2.5, items)
    peaks = np.arctan(0.7 / widths) + np.arctan(0.3 / widths)
    waves = (rates - (np.sin(rates) + rates * np.cos(rates)) / math.e) / (1 + rates**2)
    for name, tolerances in (
        ("1e-8", np.full(items, 1e-8)),
        ("1e-4 to 1e-10", 10 ** rng.uniform(-10, -4, items)),
    ):
        yield Case(f"Peaks, to {name}", peak, {"shape": widths, "tolerance": tolerances}, peaks)
        yield Case(f"Waves, to {name}", wave, {"shape": rates, "tolerance": tolerances}, waves)


def check(case: Case, ours: np.ndarray, plain: np.ndarray) -> None:
    """A few waves fool the first estimate of the error, in any implementation."""
    for name, other in (("the exact ones", case.exact), ("the plain kernel's", plain)):
        if np.mean(np.abs(ours - other) <= case.columns["tolerance"]) < 0.9:
            raise SystemExit(f"{case.name}: our answers differ from {name}")


def main() -> None:
    import cupy

    from benchmarks.event_clock import best_plain_ms, time_unit

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=2**20)
    arguments = parser.parse_args()
    module = cupy.RawModule(code=Path(__file__).with_suffix(".cu").read_text(), options=("-std=c++17",))
    units = {
        (function, fastmath): gpuqueue.unit(function, fastmath=fastmath)
        for function in (peak, wave)
        for fastmath in (False, True)
    }
    with empty_cache():
        with ThreadPoolExecutor() as threads:
            for unit in units.values():
                compile_ahead(threads, unit, dict.fromkeys(("shape", "tolerance")), {})
        print_heading(
            "Integrals", "fastmath", "Mean calls", "Plain, ms", "Ours, ms", "Speed-up", "Queue", "GPU"
        )
        for case in cases(arguments.items):
            columns = {name: cupy.asarray(column) for name, column in case.columns.items()}
            name, out = case.function.__name__, cupy.zeros(arguments.items)
            plain_ms = best_plain_ms(module.get_function(name), arguments.items, *columns.values(), out)
            for fastmath in (False, True):
                times = time_unit(units[case.function, fastmath], columns, {})
                check(case, times.result[name].get(), out.get())
                stats = times.result.stats
                figures = (stats.steps / stats.items, plain_ms, times.tuned_ms, plain_ms / times.tuned_ms)
                print_row(case.name, fastmath, *figures, stats.kind, stats.device_name)


if __name__ == "__main__":
    main()
