"""examples/ode.py beside a plain CUDA kernel and diffrax, on van der Pol solves. Needs a GPU, and diffrax."""

import argparse
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

import gpuqueue
from benchmarks.apart import run_apart
from benchmarks.table import print_heading, print_row
from examples.ode import solve, van_der_pol

START, END, TOLERANCE = (2.0, 0.0), 20.0, 1e-6
_TUNING_RUNS, _TIMED_RUNS = 20, 5
_CHECKED_ROWS = 16
# Where the end falls in a jump of the oscillator, a small error of phase is a large one of state.
_MEDIAN_ERROR, _MOST_ERROR = 1e-4, 1e-2


class Timing(NamedTuple):
    name: str
    device_ms: float  # with inputs and outputs in the GPU's memory
    y: np.ndarray
    steps: np.ndarray


def plain_kernel(mu: np.ndarray) -> Timing:
    import cupy

    from benchmarks.event_clock import best_plain_ms

    source = Path(__file__).with_suffix(".cu").read_text()
    kernel = cupy.RawKernel(source, "plain", options=("--use_fast_math",))
    y, steps, tolerance = cupy.zeros((len(mu), 2)), cupy.zeros(len(mu), np.uint32), np.float32(TOLERANCE)
    device_ms = best_plain_ms(
        kernel, len(mu), cupy.asarray(mu), np.float64(END), tolerance, tolerance, y, steps
    )
    return Timing("Plain CUDA kernel", device_ms, y.get(), steps.get())


def diffrax_solves(mu: np.ndarray) -> Iterator[Timing]:
    """As it comes, and with the loop that gives up reverse-mode gradients. Compiling is not timed."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    on_device = jax.device_put(mu).block_until_ready()
    for name, options in (("default", {}), ("ForwardMode", {"adjoint": diffrax.ForwardMode()})):

        def one(mu: Any, options: dict[str, Any] = options) -> tuple[Any, Any]:
            control = diffrax.PIDController(rtol=TOLERANCE, atol=TOLERANCE)
            solution = diffrax.diffeqsolve(
                diffrax.ODETerm(van_der_pol), diffrax.Dopri5(), 0.0, END, None, START, (mu,),
                stepsize_controller=control, throw=False, **options,
            )  # fmt: skip
            return solution.ys, solution.stats["num_steps"]

        compiled = jax.jit(jax.vmap(one)).lower(on_device).compile()
        times_ms = []
        for _ in range(2):
            began_s = time.perf_counter()
            ys, steps = jax.block_until_ready(compiled(on_device))
            times_ms.append((time.perf_counter() - began_s) * 1e3)
        label = f"diffrax {diffrax.__version__}, {name}, on {jax.default_backend()}"
        yield Timing(label, min(times_ms), np.hstack(ys), np.asarray(steps))


def our_solves(mu: np.ndarray, device: str) -> Timing:
    queue = gpuqueue.WorkQueue(device=device)

    def run() -> Any:
        return solve(van_der_pol, START, END, (mu,), rtol=TOLERANCE, atol=TOLERANCE, consume=queue.consume)

    kernels_ms, calls_ms = [], []
    for _ in range(_TUNING_RUNS + _TIMED_RUNS):
        began_s = time.perf_counter()
        found = run()
        calls_ms.append((time.perf_counter() - began_s) * 1e3)
        kernels_ms.append(found.stats.kernel_s * 1e3)
    if device == "gpu":
        from benchmarks.event_clock import job_ms  # the plain kernel's clock

        kernels_ms += [job_ms(run)[0] for _ in range(_TIMED_RUNS)]
    stats = found.stats
    print(
        f"{len(mu):,} solves on {stats.device_name}: queue {stats.kind}, "
        f"{stats.lane_utilization or 0:.0%} of lanes busy. The first kernel took {kernels_ms[0]:.2f} ms.\n"
        "From NumPy to NumPy, consume takes "
        f"{stats.wall_s * 1e3:.1f} ms and solve {statistics.median(calls_ms[-_TIMED_RUNS:]):.1f} ms."
    )
    return Timing("gpuqueue", statistics.median(kernels_ms[-_TIMED_RUNS:]), found.y, found.steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--rows", type=int, default=2**20)
    arguments = parser.parse_args()
    mu = 0.1 * 1000 ** np.random.default_rng(0).random(arguments.rows)
    ours = our_solves(mu, arguments.device)
    exact = [
        solve_ivp(van_der_pol, (0, END), START, "LSODA", args=((one,),), rtol=1e-11, atol=1e-11).y[:, -1]
        for one in mu[:_CHECKED_ROWS]
    ]
    wrong = []

    def row(timing: Timing) -> None:
        error = np.abs(timing.y[:_CHECKED_ROWS] - exact).max()
        apart = np.median(np.abs(timing.y - ours.y))
        if not (error < _MOST_ERROR and apart < _MEDIAN_ERROR and np.isfinite(timing.y).all()):
            wrong.append(timing.name)
        speed_up = timing.device_ms / ours.device_ms
        print_row(
            timing.name, timing.device_ms, speed_up, timing.steps.mean(), f"{error:.1e}", f"{apart:.1e}"
        )

    print_heading(
        "Solver", "Device ms", "Our speed-up", "Mean steps", f"Error against SciPy, {_CHECKED_ROWS} rows",
        "Median difference from ours",
    )  # fmt: skip
    row(ours)
    if arguments.device == "gpu":
        row(plain_kernel(mu))
    peers = run_apart(diffrax_solves, mu, limit_s=120)
    for timing in peers:
        row(timing)
    if wrong or not peers:
        raise SystemExit(f"wrong answers: {wrong}" if wrong else "diffrax gave no figure")


if __name__ == "__main__":
    main()
