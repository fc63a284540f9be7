"""Runge-Kutta steps of the Lorenz system, written with arrays and with scalars. Needs a GPU."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import gpuqueue
from benchmarks.precompile import compile_ahead, empty_cache
from benchmarks.table import print_heading, print_row

SIGMA, BETA, STEP = 10.0, 8 / 3, 0.005


def slope(y: Any, rho: float) -> Any:
    return np.array([SIGMA * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - BETA * y[2]])


def with_arrays(rho: float, steps: int) -> tuple[float, float, float]:
    y = np.ones(3)
    for _ in range(steps):
        k1 = slope(y, rho)
        k2 = slope(y + STEP / 2 * k1, rho)
        k3 = slope(y + STEP / 2 * k2, rho)
        k4 = slope(y + STEP * k3, rho)
        y = y + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y[0], y[1], y[2]


def slope_into(change: Any, y: Any, rho: float) -> None:
    change[0] = SIGMA * (y[1] - y[0])
    change[1] = y[0] * (rho - y[2]) - y[1]
    change[2] = y[0] * y[1] - BETA * y[2]


def in_place(rho: float, steps: int) -> tuple[float, float, float]:
    """As it is written for Numba, which would allocate in every step."""
    y, k = np.ones(3), np.empty((4, 3))
    for _ in range(steps):
        slope_into(k[0], y, rho)
        slope_into(k[1], y + STEP / 2 * k[0], rho)
        slope_into(k[2], y + STEP / 2 * k[1], rho)
        slope_into(k[3], y + STEP * k[2], rho)
        y += STEP / 6 * (k[0] + 2 * k[1] + 2 * k[2] + k[3])
    return y[0], y[1], y[2]


def slopes(x: float, y: float, z: float, rho: float) -> tuple[float, float, float]:
    return SIGMA * (y - x), x * (rho - z) - y, x * y - BETA * z


def with_scalars(rho: float, steps: int) -> tuple[float, float, float]:
    x = y = z = 1.0
    for _ in range(steps):
        x1, y1, z1 = slopes(x, y, z, rho)
        x2, y2, z2 = slopes(x + STEP / 2 * x1, y + STEP / 2 * y1, z + STEP / 2 * z1, rho)
        x3, y3, z3 = slopes(x + STEP / 2 * x2, y + STEP / 2 * y2, z + STEP / 2 * z2, rho)
        x4, y4, z4 = slopes(x + STEP * x3, y + STEP * y3, z + STEP * z3, rho)
        x += STEP / 6 * (x1 + 2 * x2 + 2 * x3 + x4)
        y += STEP / 6 * (y1 + 2 * y2 + 2 * y3 + y4)
        z += STEP / 6 * (z1 + 2 * z2 + 2 * z3 + z4)
    return x, y, z


def main() -> None:
    import cupy

    from benchmarks.event_clock import time_unit

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=2**20)
    items = parser.parse_args().items
    rng = np.random.default_rng(0)
    columns = {
        "rho": cupy.asarray(rng.uniform(10, 40, items)),
        "steps": cupy.asarray(rng.integers(100, 1000, items)),
    }
    functions = (with_scalars, with_arrays, in_place)
    units = {(each, fast): gpuqueue.unit(each, fastmath=fast) for fast in (False, True) for each in functions}
    with empty_cache():
        with ThreadPoolExecutor() as threads:
            for unit in units.values():
                compile_ahead(threads, unit, dict.fromkeys(columns), {})
        print_heading("Written", "fastmath", "ms", "Over the scalars' time", "Queue", "GPU")
        for (function, fastmath), unit in units.items():
            times = time_unit(unit, columns, {})
            ends, stats = cupy.stack(list(times.result.values())), times.result.stats
            if function is with_scalars:
                scalar_ms, wanted = times.tuned_ms, ends
            if not cupy.array_equal(ends, wanted):
                raise SystemExit(f"{function.__name__} ends elsewhere than with_scalars")
            figures = times.tuned_ms, times.tuned_ms / scalar_ms
            print_row(function.__name__, fastmath, *figures, stats.kind, stats.device_name)


if __name__ == "__main__":
    main()
