"""Sends photons through van de Hulst's slab, and prints what comes out beside the published values."""

from __future__ import annotations

import math

import numpy as np

import gpuqueue

# van de Hulst, Multiple Light Scattering (1980), as quoted by Wang, Jacques and Zheng (1995).
SLAB = {"absorption": 10.0, "scattering": 90.0, "g": 0.75, "thickness": 0.02}  # 1/cm, 1/cm, mean cosine, cm
PUBLISHED = {"diffuse reflectance": 0.09739, "total transmittance": 0.66096}
REFLECTED, TRANSMITTED, ABSORBED = range(3)


def scatter(direction: float, g: float) -> float:
    """The cosine with the depth axis after one Henyey-Greenstein deflection."""
    t = (1 - g * g) / (1 - g + 2 * g * gpuqueue.random())
    cosine = (1 + g * g - t * t) / (2 * g)
    sines = math.sqrt(max(0.0, (1 - direction * direction) * (1 - cosine * cosine)))
    return direction * cosine + sines * math.cos(2 * math.pi * gpuqueue.random())


@gpuqueue.unit
def photon(
    absorption: float, scattering: float, g: float, thickness: float, fates: gpuqueue.Tally[int]
) -> None:
    extinction = absorption + scattering
    depth, direction = 0.0, 1.0
    while True:
        depth -= direction * math.log(1 - gpuqueue.random()) / extinction
        if depth < 0 or depth > thickness:
            fates[REFLECTED if depth < 0 else TRANSMITTED] += 1
            return
        if gpuqueue.random() < absorption / extinction:
            fates[ABSORBED] += 1
            return
        direction = scatter(direction, g)


def main() -> None:
    with gpuqueue.Service() as service:
        constants = {**SLAB, "fates": np.zeros(3, int)}
        device = service.submit(photon, 1, constants=constants).result().stats.device
        photons = {"gpu": 10**10, "cpu": 10**7, "python": 10**5}[device]
        future = service.submit(photon, photons, constants=constants)
        gpuqueue.progress(future)
        result = future.result()

    print(f"\n{'':22}{'measured':>21}{'published':>12}")
    for (name, published), count in zip(PUBLISHED.items(), result["fates"], strict=False):
        share = count / photons
        print(f"{name:22}{share:10.6f} ± {math.sqrt(share * (1 - share) / photons):.6f}{published:12.5f}")
    print(f"\n{result.stats}")


if __name__ == "__main__":
    main()
