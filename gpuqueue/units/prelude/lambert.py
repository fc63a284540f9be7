"""`scipy.special.lambertw`, by Halley's method from a first guess on the right branch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_BRANCH_POINT = -1 / math.e
_MOST_TURNS = 100


def lambertw(z: Any, k: int = 0, tol: float = 1e-8) -> Any:
    if np.ndim(z) == 0:
        return _solve(np.complex128(z), k, tol)
    given = np.asarray(z).flatten()
    found = np.zeros(len(given), np.complex128)
    for at in range(len(given)):
        found[at] = _solve(np.complex128(given[at]), k, tol)
    return found.reshape(np.shape(z))


def _solve(z: Any, k: int, tol: float) -> Any:
    if np.isnan(z) or (z == 0 and k == 0):
        return z
    if z == 0:
        return np.complex128(-math.inf)
    if np.isinf(z.real):
        return np.complex128(
            complex(math.inf, (z.imag if z.real > 0 else -z.imag) + (2 * k + int(z.real < 0)) * math.pi)
        )
    w = _guess(z, k)
    is_right = w.real >= 0  # then the equation is divided by exp(w), which could overflow
    for _ in range(_MOST_TURNS):
        scale = np.exp(-w if is_right else w)
        miss, slope = (w - z * scale, w + 1) if is_right else (w * scale - z, w * scale + scale)
        w, before = w - miss / (slope - (w + 2) * miss / (2 * w + 2)), w
        if abs(w - before) <= tol * abs(w):
            return w
    return np.complex128(complex(math.nan, math.nan))


def _guess(z: Any, k: int) -> Any:
    if k == 0 and abs(z - _BRANCH_POINT) < 0.3:
        root = np.sqrt(2 * (math.e * z + 1))
        return -1 + root - root * root / 3
    if k == 0 and max(-1.0, -2.5 * abs(z.imag) - 0.2) < z.real < 1.5 and abs(z.imag) < 1:
        return z * (60 + z * (114 + 17 * z)) / (60 + z * (174 + 101 * z))  # Padé's approximant about 0
    if k == -1 and z.imag == 0 and _BRANCH_POINT <= z.real < 0:
        return np.complex128(np.log(-z.real))
    far = np.log(z) + 2j * math.pi * k
    return far - np.log(far)
