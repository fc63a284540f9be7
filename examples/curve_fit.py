"""Fits a decay to each pixel of a Dask-backed xarray cube, checks it against SciPy, and draws it."""

from __future__ import annotations

import argparse
import math
from typing import NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.optimize import curve_fit

import gpuqueue
from gpuqueue import Ragged

MOST_ITERATIONS = 200
CHECKED_PIXELS = 200


class Fit(NamedTuple):
    amplitude: float
    lifetime: float
    iterations: int


def misfit(time: Ragged[float], signal: Ragged[float], amplitude: float, rate: float) -> float:
    total = 0.0
    for at in range(len(time)):
        total += (signal[at] - amplitude * math.exp(-rate * time[at])) ** 2
    return total


@gpuqueue.unit
def fit_decay(time: Ragged[float], signal: Ragged[float]) -> Fit:
    """Levenberg-Marquardt for amplitude * exp(-time / lifetime). Noisy pixels need more iterations."""
    amplitude, rate, damping = signal[0], 1.0, 1e-3
    best = misfit(time, signal, amplitude, rate)
    for iteration in range(1, MOST_ITERATIONS):
        aa = ar = rr = slope_a = slope_r = 0.0  # the normal equations
        for at in range(len(time)):
            by_amplitude = math.exp(-rate * time[at])
            by_rate = -amplitude * time[at] * by_amplitude
            residual = signal[at] - amplitude * by_amplitude
            aa, ar, rr = aa + by_amplitude**2, ar + by_amplitude * by_rate, rr + by_rate**2
            slope_a, slope_r = slope_a + by_amplitude * residual, slope_r + by_rate * residual
        aa, rr = aa * (1 + damping), rr * (1 + damping)
        step_a = (rr * slope_a - ar * slope_r) / (aa * rr - ar * ar)
        step_r = (aa * slope_r - ar * slope_a) / (aa * rr - ar * ar)
        if abs(step_a) < 1e-9 * abs(amplitude) and abs(step_r) < 1e-9 * rate:
            return Fit(amplitude, 1 / rate, iteration)
        tried = misfit(time, signal, amplitude + step_a, rate + step_r) if rate + step_r > 0 else math.inf
        if tried < best:
            amplitude, rate, best, damping = amplitude + step_a, rate + step_r, tried, damping / 10
        else:
            damping *= 10
    raise ValueError("the fit does not converge")


def noisy_cube(side: int) -> xr.Dataset:
    """Made-up fluorescence: rings of longer lifetime, which are dim at the image's edge."""
    axis = np.linspace(-50, 50, side)
    cube = xr.Dataset(coords={"y": axis, "x": axis, "time": np.linspace(0, 12, 64)})
    radius = np.hypot(cube.y, cube.x).chunk(y=128, x=128)
    clean = (20 + 80 * np.exp(-((radius / 35) ** 2))) * np.exp(-cube.time / (2.5 + np.cos(radius / 4)))
    return cube.assign(signal=clean + da.random.default_rng(1).normal(0, 2, clean.shape, clean.chunks))


def largest_difference(cube: xr.Dataset, fits: xr.Dataset) -> float:
    """From SciPy's parameters, as a share of them, over some pixels."""
    y, x = np.random.default_rng(2).integers(cube.sizes["x"], size=(2, CHECKED_PIXELS))
    pixels = {"y": xr.DataArray(y), "x": xr.DataArray(x)}
    theirs = [
        curve_fit(lambda t, a, tau: a * np.exp(-t / tau), cube.time.values, row, (row[0], 1), ftol=1e-14)[0]
        for row in cube.signal.isel(pixels).values
    ]
    ours = fits[["amplitude", "lifetime"]].isel(pixels).to_dataarray().values.T
    return float(np.abs(ours / theirs - 1).max())


def draw(cube: xr.Dataset, fits: xr.Dataset, path: str) -> None:
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    signal, fit = cube.signal[0, 0], fits.isel(y=0, x=0)
    left.plot(cube.time, signal, ".", cube.time, fit.amplitude * np.exp(-cube.time / fit.lifetime))
    left.set(title="One pixel and its fit", xlabel="time", ylabel="signal")
    fits.lifetime.plot.imshow(ax=middle).axes.set(title="Lifetime", aspect=1)
    fits.iterations.plot.imshow(ax=right, cmap="magma").axes.set(title="Iterations", aspect=1)
    figure.savefig(path, dpi=80)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=512, help="the image's width and height in pixels")
    parser.add_argument("--picture", default="curve_fit.png")
    options = parser.parse_args(arguments)
    if options.side < 2:
        parser.error(f"--side {options.side} is too small; give 2 or more")

    cube = noisy_cube(options.side)
    fits = gpuqueue.map(fit_decay, cube).compute()  # a Dataset, with the cube's y and x

    print(fits)
    print(f"\nLargest relative difference from SciPy's curve_fit: {largest_difference(cube, fits):.1e}")
    draw(cube, fits, options.picture)
    print(f"Wrote {options.picture}")


if __name__ == "__main__":
    main()
