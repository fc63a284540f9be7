"""examples/photons.py beside MCX, and beside its own plain kernel. Needs a GPU, and the package pmcx."""

import argparse
import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpuqueue
from benchmarks.apart import run_apart
from benchmarks.table import print_heading, print_row
from examples.photons_files import Layer, Run
from examples.photons_transport import simulate

FATES = ("diffuse_reflectance", "absorbed", "transmittance")

# Both are test cases of Wang, Jacques and Zheng (1995). The second's answers are from the output of
# 10^6 photons that comes with MCML.
SLAB = Run(10**8, 0.002, 0.002, 10, 100, 30, 1, (Layer(1, 10, 90, 0.75, 0.02),), 1)
SLAB_ANSWERS = (0.09739, 1 - 0.09739 - 0.66096, 0.66096)
SLAB_ROUNDING = 1e-5
_LAYERS = (Layer(1.37, 1, 100, 0.9, 0.1), Layer(1.37, 1, 10, 0, 0.1), Layer(1.37, 2, 10, 0.7, 0.2))
THREE_LAYERS = Run(3 * 10**7, 0.01, 0.01, 40, 50, 1, 1, _LAYERS, 1)
THREE_LAYER_ANSWERS = (0.237544, 0.641594, 0.0964896)

_TUNING_RUNS, _TIMED_RUNS = 14, 5
_MCX_TOLERANCE = 1e-3


def mcx(run: Run) -> Iterator[tuple[str, float, float]]:
    """For a slab of one layer, at several voxel sizes: the kernel's ms and the absorbed share."""
    import pmcx

    (slab,) = run.layers
    for depth_voxels in (run.nz, 4, 2):  # MCX takes a volume of one voxel's depth as two-dimensional
        half = round(run.nr * run.dr / slab.thickness * depth_voxels)
        settings = {
            "nphoton": run.photons,
            "vol": np.ones((2 * half + 1, 2 * half + 1, depth_voxels), np.uint8),
            "unitinmm": 10 * slab.thickness / depth_voxels,
            "prop": np.array([[0, 0, 1, 1], [slab.mua / 10, slab.mus / 10, slab.g, slab.n]]),
            "srcpos": [half + 0.5, half + 0.5, 0],
            "srcdir": [0, 0, 1],
            "issrcfrom0": 1,
            "isreflect": 0,
            "issavedet": 0,
            "tstart": 0,
            "tend": 5e-9,
            "tstep": 5e-9,
        }
        best = min((pmcx.run(settings)["stat"] for _ in range(2)), key=lambda stat: stat["runtime"])
        name = f"MCX, {2 * half + 1}² by {depth_voxels} voxels"
        yield name, float(best["runtime"]), best["energyabs"] / best["energytot"]


def timed(run: Run, queue: gpuqueue.WorkQueue) -> tuple[dict[str, Any], gpuqueue.Stats]:
    """The median run, once the tuner has settled."""
    runs = [simulate(run, queue.consume) for _ in range(_TUNING_RUNS + _TIMED_RUNS)][-_TIMED_RUNS:]
    median_s = statistics.median_low(stats.kernel_s for _, stats in runs)
    return next(one for one in runs if one[1].kernel_s == median_s)


def errors_off(
    figures: dict[str, Any], answers: tuple[float, ...], their_photons: float, slack: float
) -> float:
    both = math.sqrt(1 + figures["photons"] / their_photons)
    return max(
        max(abs(figures[fate] - answer) - slack, 0) / (both * figures[f"{fate}_error"])
        for fate, answer in zip(FATES, answers, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count of photons")
    arguments = parser.parse_args()
    slab, layers, energy = (
        run._replace(photons=int(run.photons * arguments.scale))
        for run in (SLAB, THREE_LAYERS, THREE_LAYERS._replace(photons=10**9))
    )
    auto, inplace = (gpuqueue.WorkQueue(device=arguments.device, kind=kind) for kind in ("auto", "inplace"))
    wrong = []

    def row(name: str, outcome: tuple[dict[str, Any], gpuqueue.Stats], *reference: Any) -> gpuqueue.Stats:
        figures, stats = outcome
        off = errors_off(figures, *reference)
        lost = 1 - figures["specular"] - sum(figures[fate] for fate in FATES)
        if not (off <= 4 and abs(lost) <= 1e-5):
            wrong.append(name)
        print_row(
            name, f"{stats.items:.0e}", stats.kernel_s * 1e3, stats.wall_s * 1e3,
            f"{stats.items / stats.kernel_s / 1e9:.3f}", stats.kind, f"{stats.lane_utilization or 0:.0%}",
            stats.steps_mean, off, f"{lost:.1e}",
        )  # fmt: skip
        return stats

    print_heading(
        "Job", "Photons", "Kernel ms", "Call ms", "10^6 photons/ms", "Queue", "Lanes busy", "Steps",
        "Standard errors off", "1 - energy",
    )  # fmt: skip
    ours = row("Slab", timed(slab, auto), SLAB_ANSWERS, math.inf, SLAB_ROUNDING)
    stored = THREE_LAYER_ANSWERS, 10**6, 0
    plain = row("Three layers, inplace", timed(layers, inplace), *stored)
    queued = row("Three layers", timed(layers, auto), *stored)
    row("Three layers, energy", simulate(energy, auto.consume), *stored)
    print(f"\nOn {ours.device_name}. Three layers: {plain.kernel_s / queued.kernel_s:.2f} times inplace")

    peers = run_apart(mcx, slab, limit_s=300)
    print_heading("Slab", "Kernel ms", "10^6 photons/ms", f"Absorbed ({SLAB_ANSWERS[1]:.5f})", "Our speed-up")
    for name, kernel_ms, absorbed in peers:
        rate = f"{slab.photons / kernel_ms / 1e6:.3f}"
        print_row(name, kernel_ms, rate, f"{absorbed:.5f}", kernel_ms / (ours.kernel_s * 1e3))
        if not abs(absorbed - SLAB_ANSWERS[1]) <= _MCX_TOLERANCE:
            wrong.append(name)
    if wrong or not peers:
        raise SystemExit(f"wrong answers: {wrong}" if wrong else "MCX gave no figure")


if __name__ == "__main__":
    main()
