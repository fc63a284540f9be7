"""Photon packets in layered tissue, by the method of MCML (Wang, Jacques and Zheng, 1995)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import gpuqueue
from gpuqueue import Array, Tally

if TYPE_CHECKING:
    from photons_files import Run

f32 = np.float32

ROULETTE_WEIGHT, ROULETTE_CHANCE = 1e-4, 0.1
# Rounding can trap about one packet in 10^10 between the faces of a glass layer. It is dropped.
MOST_BOUNCES = 10_000
REFLECTED, TRANSMITTED, ABSORBED = range(3)
# The columns of the layer table. A ratio is this layer's refractive index over its neighbour's.
TOP, THICKNESS, EXTINCTION, ABSORBED_SHARE, ANISOTROPY, RATIO_UP, RATIO_DOWN = range(7)


def fresnel(ratio, cosine):
    """The reflectance of unpolarised light, and the cosine of the refracted ray."""
    refracted = np.sqrt(max(0, (1 - ratio * ratio) + (ratio * cosine) ** 2))
    s = (ratio * cosine - refracted) / (ratio * cosine + refracted)
    p = (cosine - ratio * refracted) / (cosine + ratio * refracted)
    return (s * s + p * p) / 2, refracted


def deflection(g, chance):
    """A Henyey-Greenstein cosine, in a form that needs no special case at g = 0."""
    even = 2 * chance - (1 - 2**-24)  # strictly between -1 and 1
    t = (even + g) / (1 + g * even)
    return t + g * (1 - t * t) / 2


def turn(ux, uy, uz, cosine, azimuth):
    """The new direction. The basis is that of Duff et al. (2017), which has no pole to branch on."""
    sine = np.sqrt(max(0, 1 - cosine * cosine))
    a, b = sine * np.cos(azimuth), sine * np.sin(azimuth)
    sign, across = np.copysign(f32(1), uz), a * ux + b * uy
    along = cosine - across / (1 + abs(uz))
    ux, uy, uz = a + along * ux, b + along * uy, cosine * uz - sign * across
    scale = 1.5 - (ux * ux + uy * uy + uz * uz) / 2  # keeps rounding from changing the length
    return ux * scale, uy * scale, uz * scale


def bin_of(place, bins):
    """The last bin also takes all that lies beyond it."""
    return min(np.uint32(max(0, min(place, 1e9))), np.uint32(bins - 1))


def optics(layers, layer):
    return tuple(layers[layer, column] for column in (TOP, THICKNESS, EXTINCTION, ABSORBED_SHARE, ANISOTROPY))


@gpuqueue.unit(fastmath=True)
def packet(
    layers: Array[f32],
    layer: np.int32,
    weight: f32,
    per_dr: f32,
    per_dz: f32,
    absorption: Tally[float],  # [r, z]
    escapes: Tally[float],  # [REFLECTED or TRANSMITTED, r, angle]
    by_layer: Tally[float],
    squares: Tally[float],  # of each packet's share in each fate, for the standard errors
) -> None:
    x = y = z = ux = uy = absorbed = f32(0)  # z counts from the top of the layer
    uz, entered, bounces = f32(1), weight, np.int32(0)
    top, thickness, extinction, absorbed_share, g = optics(layers, layer)
    while True:
        # Free paths have no memory, so each step draws anew, and all lanes draw together.
        depth = -np.log(1 - gpuqueue.random(f32))
        chance, spin = gpuqueue.random(f32), gpuqueue.random(f32)
        gap, steepness = thickness - z if uz > 0 else z, max(abs(uz), 1e-9)
        at_boundary = depth * steepness >= gap * extinction
        path = gap / steepness if at_boundary else depth / extinction
        x, y, z = x + path * ux, y + path * uy, z + path * uz

        if not at_boundary:
            left = weight - weight * absorbed_share
            ring = bin_of(np.sqrt(x * x + y * y) * per_dr, absorption.shape[0])
            absorption[ring, bin_of((top + z) * per_dz, absorption.shape[1])] += weight - left
            weight, bounces = left, np.int32(0)
            ux, uy, uz = turn(ux, uy, uz, deflection(g, chance), 2 * math.pi * (spin - 0.5))
            if weight >= ROULETTE_WEIGHT:
                continue

        by_layer[layer] += entered - weight
        absorbed += entered - weight
        if at_boundary:
            down = uz > 0
            ratio = layers[layer, RATIO_DOWN if down else RATIO_UP]
            reflectance, refracted = fresnel(ratio, steepness)
            if chance < reflectance or refracted == 0:
                z, uz, bounces = thickness if down else f32(0), -uz, bounces + np.int32(1)
                if bounces > MOST_BOUNCES:
                    weight = f32(0)
                    break
            else:
                ux, uy, uz = ux * ratio, uy * ratio, refracted if down else -refracted
                layer += np.int32(1 if down else -1)
                if not 0 <= layer < len(layers):
                    break
                top, thickness, extinction, absorbed_share, g = optics(layers, layer)
                z = f32(0) if down else thickness
        elif weight > 0 and gpuqueue.random(f32) < ROULETTE_CHANCE:
            weight /= ROULETTE_CHANCE
        else:
            weight = f32(0)
            break
        entered = weight

    squares[ABSORBED] += absorbed * absorbed
    if weight > 0:
        side = TRANSMITTED if uz > 0 else REFLECTED
        _, rings, angles = escapes.shape
        ring = bin_of(np.sqrt(x * x + y * y) * per_dr, rings)
        angle = bin_of(np.arccos(min(abs(uz), 1)) * (2 / math.pi) * f32(angles), angles)
        escapes[side, ring, angle] += weight
        squares[side] += weight * weight


def launch(run: Run) -> tuple[float, int]:
    """The specular reflectance, and the layer where packets start: below a glass cover, if there is one."""
    first, *others = run.layers
    outer = float(fresnel(run.n_above / first.n, 1.0)[0])
    if first.mua or first.mus or not others:
        return outer, 0
    inner = float(fresnel(first.n / others[0].n, 1.0)[0])
    return outer + (1 - outer) ** 2 * inner / (1 - outer * inner), 1


def layer_table(run: Run) -> np.ndarray:
    indices = [run.n_above, *(layer.n for layer in run.layers), run.n_below]
    tops = itertools.accumulate((layer.thickness for layer in run.layers), initial=0)
    rows = [
        (top, thickness, mua + mus, mua and mua / (mua + mus), g, n / above, n / below)
        for (n, mua, mus, g, thickness), top, above, below in zip(
            run.layers, tops, indices, indices[2:], strict=False
        )
    ]
    return np.array(rows, f32)


def simulate(
    run: Run, consume: Callable[..., gpuqueue.Result], seed: int = 0
) -> tuple[dict[str, Any], gpuqueue.Stats]:
    """The run's figures, as shares of the light sent in. `consume` is like `WorkQueue.consume`."""
    specular, layer = launch(run)
    constants = {
        "layers": layer_table(run),
        "layer": layer,
        "weight": f32(1 - specular),
        "per_dr": f32(1 / run.dr),
        "per_dz": f32(1 / run.dz),
        "absorption": np.zeros((run.nr, run.nz)),
        "escapes": np.zeros((2, run.nr, run.na)),
        "by_layer": np.zeros(len(run.layers)),
        "squares": np.zeros(3),
    }
    result = consume(packet, run.photons, constants=constants, seed=seed)
    absorption, escapes, by_layer, squares = (
        result[name] / run.photons for name in ("absorption", "escapes", "by_layer", "squares")
    )
    figures: dict[str, Any] = {
        "photons": run.photons,
        "seed": seed,
        "specular": specular,
        "specular_error": 0.0,
    }
    for name, mean, fate in (
        ("diffuse_reflectance", escapes[REFLECTED].sum(), REFLECTED),
        ("absorbed", absorption.sum(), ABSORBED),
        ("transmittance", escapes[TRANSMITTED].sum(), TRANSMITTED),
    ):
        figures[name] = mean
        figures[f"{name}_error"] = math.sqrt(max(0, squares[fate] - mean * mean) / max(run.photons - 1, 1))
    figures |= {"absorbed_by_layer": by_layer, "grids": densities(run, absorption, escapes)}
    return figures, result.stats


def densities(run: Run, absorption: np.ndarray, escapes: np.ndarray) -> dict[str, Any]:
    """Each bin's share over its volume, area or solid angle, under the names of MCML's output."""
    da = math.pi / 2 / run.na
    areas = 2 * math.pi * (np.arange(run.nr) + 0.5) * run.dr**2
    angles = (np.arange(run.na) + 0.5) * da
    solid_angles = 4 * math.pi * np.sin(angles) * math.sin(da / 2)
    grids = {"dz": run.dz, "dr": run.dr, "da": da}
    grids |= {"A_rz": absorption / (areas[:, None] * run.dz), "A_z": absorption.sum(0) / run.dz}
    for name, shares in zip(("Rd", "Tt"), escapes, strict=True):
        grids[f"{name}_ra"] = shares / np.outer(areas, solid_angles * np.cos(angles))
        grids[f"{name}_r"] = shares.sum(1) / areas
        grids[f"{name}_a"] = shares.sum(0) / solid_angles
    return grids
