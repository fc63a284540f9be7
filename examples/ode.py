"""Solves many initial value problems at once, by the adaptive Dormand-Prince method of order 5(4).

    python examples/ode.py --rows 100000 -o sweeps.npz

`solve` takes your own right-hand side. A row may need ten steps or ten thousand: the queue hands a lane that
has finished its row another one.
"""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import GenericAlias
from typing import Any, NamedTuple

import click
import numpy as np
from numpy.typing import ArrayLike

import gpuqueue
from gpuqueue import Array, Ragged

f32 = np.float32
Slope = Callable[[float, tuple[float, ...], tuple[float, ...]], tuple[float, ...]]

# Dormand and Prince (1980). The last two rows leave out k2, whose weight is 0.
STAGE_2 = (1 / 5,)
STAGE_3 = (3 / 40, 9 / 40)
STAGE_4 = (44 / 45, -56 / 15, 32 / 9)
STAGE_5 = (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729)
STAGE_6 = (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656)
SOLUTION = (35 / 384, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)
ERROR = (71 / 57600, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)

# The state is float64. Errors only choose the step, so they are float32, whose range bounds the tolerances.
LEAST_ATOL, MOST_TOLERANCE = 1e-30, 1e30


def mix(weights, slopes, i):
    return sum(weight * k[i] for weight, k in zip(weights, slopes, strict=True))


def advance(y, h, weights, *slopes):
    return tuple(y[i] + h * mix(weights, slopes, i) for i in range(len(y)))


def mean_square(values, tolerances):
    return sum((f32(v) / scale) ** 2 for v, scale in zip(values, tolerances, strict=True)) / len(values)


def attempt(slope, t, y, p, k1, h):
    """The state after a step of `h`, its slope, and the estimate of its error."""
    k2 = slope(t + h / 5, advance(y, h, STAGE_2, k1), p)
    k3 = slope(t + h * 0.3, advance(y, h, STAGE_3, k1, k2), p)
    k4 = slope(t + h * 0.8, advance(y, h, STAGE_4, k1, k2, k3), p)
    k5 = slope(t + h * (8 / 9), advance(y, h, STAGE_5, k1, k2, k3, k4), p)
    k6 = slope(t + h, advance(y, h, STAGE_6, k1, k2, k3, k4, k5), p)
    new = advance(y, h, SOLUTION, k1, k3, k4, k5, k6)
    k7 = slope(t + h, new, p)
    return new, k7, tuple(h * mix(ERROR, (k1, k3, k4, k5, k6, k7), i) for i in range(len(y)))


def tolerances_at(y, rtol, atol):
    return tuple(atol + rtol * abs(f32(value)) for value in y)


def first_step(y, k1, tolerances):
    """A hundredth of the time in which the state would change by its own size."""
    size, speed = mean_square(y, tolerances), mean_square(k1, tolerances)
    return float(0.01 * np.sqrt(size / speed)) if 1e-10 < size < 1e30 and 1e-10 < speed < 1e30 else 1e-6


@functools.cache
def dormand_prince(slope: Slope, size: int, parameter_count: int, saving: bool) -> Callable[..., Any]:
    """The unit that solves one row. It returns the last state, the steps tried and the states at `times`."""
    state: Any = GenericAlias(tuple, (float,) * size)

    @gpuqueue.unit(fastmath=True)
    def row(
        y0: Ragged[float],
        parameters: Ragged[float],
        end: float,
        rtol: f32,
        atol: f32,
        times: Array[float],  # ends with infinity
    ) -> tuple[state, np.uint32, Array[float]]:
        saved = np.zeros((len(times) - 1, size))
        y = tuple(y0[i] for i in range(size))
        p = tuple(parameters[i] for i in range(parameter_count))
        t, steps, at = 0.0, np.uint32(0), 0
        k1 = slope(t, y, p)
        if len(k1) != size:
            raise ValueError("the slope must return a tuple with one value for each component of y")
        before = tolerances_at(y, rtol, atol)
        h = first_step(y, k1, before)
        stop = min(end, times[0]) if saving else end
        while True:
            steps += np.uint32(1)
            arrives = h >= stop - t
            step = stop - t if arrives else h
            new, k7, errors = attempt(slope, t, y, p, k1, step)
            after = tolerances_at(new, rtol, atol)
            error = mean_square(errors, tuple(max(before[i], after[i]) for i in range(size)))
            # np.fmax passes over NaN, so a step that overflows is retried at a fifth of its length.
            proposed = step * float(np.fmin(f32(10), np.fmax(f32(0.2), 0.9 * (error + 1e-20) ** -0.1)))
            if error <= 1:
                if max(after) > MOST_TOLERANCE:
                    raise OverflowError("the solution is too large; rescale the problem")
                t, y, k1, before = t + step, new, k7, after
                if arrives:
                    if saving and stop == times[at]:
                        for i in range(size):
                            saved[at, i] = y[i]
                        at += 1
                    if not saving or stop == end:
                        return y, steps, saved
                    t, stop, proposed = stop, min(end, times[at]), max(proposed, h)
            h = proposed

    return row


class Solution(NamedTuple):
    y: np.ndarray  # [row, component], at each row's end time
    saved: np.ndarray  # [row, time, component]; NaN after a row's end time
    steps: np.ndarray  # tried, so with the rejected ones
    valid: np.ndarray  # False where a row failed, and is all NaN
    failures: list[gpuqueue.ItemError]
    stats: gpuqueue.Stats


def solve(
    slope: Slope,
    y0: ArrayLike,
    end: ArrayLike,
    parameters: tuple[ArrayLike, ...] = (),
    *,
    times: ArrayLike = (),
    rtol: float = 1e-6,
    atol: float = 1e-6,
    max_steps: int = 100_000,
    consume: Callable[..., gpuqueue.Result] | None = None,
) -> Solution:
    """Solves y' = slope(t, y, p) from t = 0, where y, p and the slope are tuples.

    `y0` is one state, or one for each row. `end` and each of the `parameters` is a number, or one for each
    row. All rows save their state at `times`. `consume` is like `WorkQueue.consume`.
    """
    if not isinstance(parameters, tuple):  # else the rows of (mu) would pass for so many parameters
        raise ValueError(f"parameters is a {type(parameters).__name__}; give a tuple, such as (mu,)")
    y0, times = np.atleast_2d(np.asarray(y0, float)), np.asarray(times, float)
    by_row = [np.asarray(values, float) for values in (end, *parameters)]
    if y0.ndim > 2 or not y0.shape[1] or any(values.ndim > 1 for values in by_row):
        raise ValueError("give y0 as [row, component], and end and each parameter as a number or a 1-D array")
    if len(set(counts := [len(y0), *(values.size for values in by_row)]) - {1}) > 1:
        raise ValueError(f"y0, end and the parameters have {counts} rows; give each 1 row, or all as many")
    _, end, *columns = np.broadcast_arrays(y0[:, 0], *by_row)
    if (wrong := end[~((end >= 0) & (end < math.inf))]).size:
        raise ValueError(f"an end time is {wrong[0]}; time runs forward from 0 to a finite end")
    if times.ndim != 1 or not ((times >= 0).all() and (np.diff(times) > 0).all()):
        raise ValueError(f"times={times} must be a list that rises from 0 or later; use np.unique")
    if not (1e-14 <= rtol < 1 and LEAST_ATOL <= atol < MOST_TOLERANCE):
        raise ValueError(f"rtol={rtol} must be from 1e-14 to 1, and atol={atol} from 1e-30 to 1e30")
    size = y0.shape[1]
    stream = {"end": end}
    constants = {"rtol": f32(rtol), "atol": f32(atol), "times": np.append(times, math.inf)}
    if len(y0) == 1:
        constants["y0"] = y0[0]
    else:
        stream["y0"] = y0
    if columns:
        stream["parameters"] = np.stack(columns, 1)
    else:
        constants["parameters"] = np.zeros(0)

    unit = dormand_prince(slope, size, len(columns), saving=len(times) > 0)
    consume = consume or gpuqueue.WorkQueue().consume
    max_steps += len(times) * size  # the queue counts the loop that saves a state too
    result = consume(unit, stream, constants=constants, max_steps=max_steps, on_error="skip")
    y = np.stack([result[f"row_0_{i}"].filled(math.nan) for i in range(size)], 1)
    saved = result["row_2"].data
    saved[(times > end[:, None]) | ~result.valid[:, None]] = math.nan
    return Solution(y, saved, result["row_1"].filled(0), result.valid, result.failures, result.stats)


def van_der_pol(t, y, p):
    (x, v), (mu,) = y, p
    return v, mu * (1 - x * x) * v - x


def lorenz(t, state, p):
    (x, y, z), (sigma, rho, beta) = state, p
    return sigma * (y - x), x * (rho - z) - y, x * y - beta * z


@contextmanager
def consumer(device: str, scheduler: str | None) -> Iterator[Callable[..., gpuqueue.Result]]:
    if scheduler is None:
        yield gpuqueue.WorkQueue(device=device).consume
        return
    import dask
    from distributed import Client

    all_states = dask.config.set({"gpuqueue.gather-limit": "1 TiB"})  # they may be over the usual 2 GiB
    with all_states, Client(scheduler) as client, gpuqueue.Service(client) as service:
        yield lambda *job, **options: service.submit(*job, device=device, **options).result()


def describe(title: str, name: str, values: np.ndarray, solution: Solution) -> None:
    stats = solution.stats
    print(f"{title}: {stats.items:,} rows in {stats.wall_s:.2f} s on {stats.device_name}")
    for at in np.unique(np.linspace(0, len(values) - 1, 6, dtype=int)):
        state = "".join(f"{value:12.6f}" for value in solution.y[at])
        outcome = f"{state}{solution.steps[at]:9,} steps" if solution.valid[at] else "   failed"
        print(f"  {name} = {values[at]:<8.4g}{outcome}")
    if solution.failures:
        first = solution.failures[0]
        print(f"  {stats.failed:,} failed, the first at {name} = {values[first.index]:.4g}: {first.message}")


@click.command(help="Sweeps van der Pol's oscillator over mu, and Lorenz's system over rho.")
@click.option("--rows", type=click.IntRange(1), default=10_000, show_default=True, help="In each sweep.")
@click.option("--rtol", default=1e-6, show_default=True)
@click.option("--atol", default=1e-6, show_default=True)
@click.option(
    "--max-steps", type=click.IntRange(1), default=10_000, help="A row that needs more than this fails."
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Save the sweeps in this NPZ file.",
)
@click.option("--device", type=click.Choice(["auto", "gpu", "cpu", "python"]), default="auto")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def main(rows: int, output: Path | None, device: str, scheduler: str | None, **accuracy: Any) -> None:
    if output and (output.suffix != ".npz" or not output.parent.is_dir()):
        raise click.UsageError(f"cannot write {output}; name a .npz file in a folder that exists")
    mu, rho, times = np.geomspace(0.1, 100, rows), np.linspace(0, 50, rows), np.linspace(0, 5, 11)
    end = 2 * math.pi + 1.6 * mu  # about one cycle, which grows with mu
    try:
        with consumer(device, scheduler) as consume:
            cycles = solve(van_der_pol, (2, 0), end, (mu,), consume=consume, **accuracy)
            describe("van der Pol", "mu", mu, cycles)
            flows = solve(lorenz, (1, 1, 1), 5, (10, rho, 8 / 3), times=times, consume=consume, **accuracy)
            describe("Lorenz", "rho", rho, flows)
        if output:
            final, saved = cycles.y, flows.saved
            np.savez(output, version=1, mu=mu, end=end, van_der_pol=final, rho=rho, times=times, lorenz=saved)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    except (OSError, gpuqueue.GpuQueueError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
