"""Solves that return 100 saved states each, against the same solves with no saves and a copy of the output.

The goal is at most 1.3 times the sum of those two. Inputs and outputs stay in the device's memory.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import gpuqueue
from benchmarks.table import print_heading, print_row
from examples.ode import advance, dormand_prince, lorenz, van_der_pol
from gpuqueue import Array

SAVES = 100
_TUNING_RUNS, _TIMED_RUNS = 15, 7
_CHECKED_ROWS = 4


def runge_kutta(y, p, h):  # type: ignore[no-untyped-def]
    k1 = lorenz(0.0, y, p)
    k2 = lorenz(0.0, advance(y, h, (0.5,), k1), p)
    k3 = lorenz(0.0, advance(y, h, (0.5,), k2), p)
    k4 = lorenz(0.0, advance(y, h, (1.0,), k3), p)
    return advance(y, h, (1 / 6, 1 / 3, 1 / 3, 1 / 6), k1, k2, k3, k4)


@gpuqueue.unit(fastmath=True)
def orbit(rho: float, saves: int, steps_per_save: int, h: float) -> Array[float]:
    states = np.empty((saves, 3))
    y = (1.0, 1.0, 1.0)
    for save in range(saves):
        for _ in range(steps_per_save):
            y = runge_kutta(y, (10.0, rho, 8 / 3), h)
        states[save, 0], states[save, 1], states[save, 2] = y
    return states


@gpuqueue.unit(fastmath=True)
def orbit_end(rho: float, saves: int, steps_per_save: int, h: float) -> tuple[float, float, float]:
    y = (1.0, 1.0, 1.0)
    for _ in range(saves * steps_per_save):
        y = runge_kutta(y, (10.0, rho, 8 / 3), h)
    return y


class Comparison:
    """Times jobs on one device, each from the call to its end."""

    def __init__(self, device: str) -> None:
        self.queue = gpuqueue.WorkQueue(device=device)
        self.arrays: Any = np
        if device == "gpu":
            import cupy

            self.arrays = cupy

    def timed(self, run: Callable[[], Any]) -> tuple[float, Any]:
        times_ms, answer = [], None
        for _ in range(_TUNING_RUNS + _TIMED_RUNS):
            answer = None  # so that the pool may hand its memory out again
            began_s = time.perf_counter()
            answer = run()
            if self.arrays is not np:
                self.arrays.cuda.Device().synchronize()
            times_ms.append((time.perf_counter() - began_s) * 1e3)
        return statistics.median(times_ms[-_TIMED_RUNS:]), answer

    def compare(self, title: str, name: str, saving: Callable[[], Any], plain: Callable[[], Any]) -> Any:
        """Prints a row, and returns both results."""
        (saving_ms, saved), (plain_ms, ends) = self.timed(saving), self.timed(plain)
        target = self.arrays.empty_like(saved[name])
        copy_ms, _ = self.timed(lambda: self.arrays.copyto(target, saved[name]))
        steps = (f"{result.stats.steps_mean:,.0f}" for result in (saved, ends))
        figures = saving_ms, plain_ms, copy_ms, saving_ms / (plain_ms + copy_ms)
        print_row(title, *figures, " / ".join(steps), saved.stats.device_name)
        return saved, ends


def fixed_steps(comparison: Comparison, rows: int, steps_per_save: int) -> None:
    rho = np.linspace(0, 20, rows)  # below the onset of chaos, so that answers can be compared
    stream = {"rho": comparison.arrays.asarray(rho)}
    constants = {"saves": SAVES, "steps_per_save": steps_per_save, "h": 0.01 / steps_per_save}
    saved, ends = comparison.compare(
        f"Lorenz, RK4, {steps_per_save} steps a save",
        "orbit",
        lambda: comparison.queue.consume(orbit, stream, constants=constants),
        lambda: comparison.queue.consume(orbit_end, stream, constants=constants),
    )
    for row in np.linspace(0, rows - 1, _CHECKED_ROWS, dtype=int):
        expected = orbit(rho[row], **constants)
        np.testing.assert_allclose(saved["orbit"][row].tolist(), expected, atol=1e-9)
        np.testing.assert_allclose([float(end[row]) for end in ends.values()], expected[-1], atol=1e-9)


def adaptive_steps(comparison: Comparison, rows: int) -> None:
    """The example's solver. It ends a step at each time that it saves, so saving also takes more steps."""
    end = 20.0
    mu = 0.1 * 1000 ** np.random.default_rng(0).random((rows, 1))
    stream = {"end": comparison.arrays.full(rows, end), "parameters": mu}
    constants = {"y0": [2.0, 0.0], "rtol": 1e-6, "atol": 1e-6}

    def solve(times: np.ndarray) -> gpuqueue.Result:
        unit = dormand_prince(van_der_pol, 2, 1, saving=len(times) > 0)
        return comparison.queue.consume(
            unit, stream, constants={**constants, "times": np.append(times, np.inf)}
        )

    times = np.linspace(0, end, SAVES + 1)[1:]
    saved, plain = comparison.compare(
        "examples/ode.py, van der Pol", "row_2", lambda: solve(times), lambda: solve(times[:0])
    )
    if not float(np.median(abs(saved["row_2"][:, -1, 0] - plain["row_0_0"]))) < 1e-4:
        raise SystemExit("the last saved state is not the solve's end")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu", choices=["gpu", "cpu"])
    parser.add_argument("--rows", type=int, default=2**20)
    arguments = parser.parse_args()
    comparison = Comparison(arguments.device)
    print(f"{arguments.rows:,} solves. The goal is at most 1.3")
    print_heading("Solves", "Saving, ms", "No saves, ms", "Copy, ms", "Ratio", "Mean steps", "Device")
    for steps_per_save in (1, 10, 100):
        fixed_steps(comparison, arguments.rows, steps_per_save)
    adaptive_steps(comparison, arguments.rows)


if __name__ == "__main__":
    main()
