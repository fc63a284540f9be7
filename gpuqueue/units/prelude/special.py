"""Functions of `scipy.special`. They compute in np.float64, whose arithmetic never fails an item."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from gpuqueue.units.prelude import coefficients as fits
from gpuqueue.units.prelude.primitives import polynomial, ufunc

_NAN, _INFINITY = np.float64(math.nan), np.float64(math.inf)
_SQRT_HALF, _SQRT_2 = math.sqrt(0.5), math.sqrt(2.0)
_LARGEST_GAMMA = 171.6243769563027  # the last argument whose result is finite
_LEAST_LOG_GAMMA, _LARGEST_LOG_GAMMA = 2.0**-1024, 2.556348e305  # outside these, SciPy gives infinity


class _Narrows:
    """Says for each function whether a small integer gives float32, which differs among SciPy's releases.

    Only the translator asks, for a unit that has imported SciPy.
    """

    def __getattr__(self, name: str) -> bool:
        return getattr(sys.modules["scipy.special"], name)(np.int8(1)).dtype == np.float32


_NARROWS = _Narrows()


def erf(x: Any, /) -> Any:
    return ufunc(math.erf, x, _NARROWS.erf)


def erfc(x: Any, /) -> Any:
    return ufunc(math.erfc, x, _NARROWS.erfc)


def erfinv(y: Any, /) -> Any:
    return ufunc(_erfinv, y, _NARROWS.erfinv)


def ndtr(x: Any, /) -> Any:
    return ufunc(_ndtr, x, _NARROWS.ndtr)


def ndtri(p: Any, /) -> Any:
    return ufunc(_ndtri, p, _NARROWS.ndtri)


def gamma(x: Any, /) -> Any:
    return ufunc(_gamma, x, _NARROWS.gamma)


def gammaln(x: Any, /) -> Any:
    return ufunc(_gammaln, x, _NARROWS.gammaln)


def expit(x: Any, /) -> Any:
    return ufunc(_expit, x, _NARROWS.expit)


def logit(p: Any, /) -> Any:
    return ufunc(_logit, p, _NARROWS.logit)


def j0(x: Any, /) -> Any:
    return ufunc(_j0, x, _NARROWS.j0)


def j1(x: Any, /) -> Any:
    return ufunc(_j1, x, _NARROWS.j1)


def i0(x: Any, /) -> Any:
    return ufunc(_i0, x, _NARROWS.i0)


def _fitted(x: np.float64, fit: fits.Fit) -> np.float64:
    return polynomial(x - fit.centre, fit.coefficients)


def _erfinv(y: np.float64) -> np.float64:
    return y * _erfinv_ratio(-np.log((1.0 - y) * (1.0 + y)))


def _ndtri(p: np.float64) -> np.float64:
    if p < 0.0:  # under fastmath, a GPU's log takes a tiny negative number for zero
        return _NAN
    return _SQRT_2 * (2.0 * p - 1.0) * _erfinv_ratio(-np.log(4.0 * p * (1.0 - p)))


def _erfinv_ratio(w: np.float64) -> np.float64:
    """erfinv(y) / y, from w = -log(1 - y**2), which keeps its digits where y is too near 1 for a float."""
    if w < 6.25:
        return _fitted(w, fits.ERFINV_CENTRE)
    root = np.sqrt(w)
    if root < 4.0:
        return _fitted(root, fits.ERFINV_SHOULDER)
    return root * _fitted(np.log(root), fits.ERFINV_TAIL) if root < _INFINITY else root


def _ndtr(x: np.float64) -> float:
    return 0.5 * math.erfc(-x * _SQRT_HALF)


def _gamma(x: np.float64) -> np.float64:
    if abs(x) < 1e-300:
        return 1.0 / x
    if x < 0.0 and np.floor(x) == x:
        return _NAN
    return _INFINITY if x > _LARGEST_GAMMA else np.float64(math.gamma(x))


def _gammaln(x: np.float64) -> np.float64:
    if np.isinf(x):
        return x
    if (x <= 0.0 and np.floor(x) == x) or x > _LARGEST_LOG_GAMMA or abs(x) < _LEAST_LOG_GAMMA:
        return _INFINITY
    if 0.5 <= x <= 3.0:  # CPython's lgamma loses digits near the zeros at 1 and 2
        return (x - 1.0) * (x - 2.0) * _fitted(np.log(x), fits.LOG_GAMMA) + 0.0  # never -0.0
    return np.float64(math.lgamma(x))


def _expit(x: np.float64) -> np.float64:
    return 1.0 / (1.0 + np.exp(-x))


def _logit(p: np.float64) -> np.float64:
    if 0.25 < p < 0.75:
        return 2.0 * np.arctanh(2.0 * p - 1.0)
    return _NAN if p < 0.0 else np.log(p / (1.0 - p))


def _j0(x: np.float64) -> np.float64:
    size = abs(x)
    if size <= 5.0:
        return _near_zero(size, fits.J0_ZERO, fits.J0_NEAR) if size > 1e-8 else np.float64(1.0)
    cosine, sine = np.cos(size), np.sin(size)
    return _wave(size, cosine + sine, sine - cosine, fits.J0_EVEN, fits.J0_ODD)


def _j1(x: np.float64) -> np.float64:
    size = abs(x)
    if size <= 5.0:
        return x * _near_zero(size, fits.J1_ZERO, fits.J1_NEAR)
    cosine, sine = np.cos(size), np.sin(size)
    return np.sign(x) * _wave(size, sine - cosine, -(sine + cosine), fits.J1_EVEN, fits.J1_ODD)


def _near_zero(x: np.float64, zero: tuple[float, float], fit: fits.Fit) -> np.float64:
    """The first zero is a factor, given as a float and what rounding took from it."""
    return (x - zero[0] - zero[1]) * (x + zero[0]) * _fitted(x * x, fit)


def _wave(x: np.float64, cosine: np.float64, sine: np.float64, even: fits.Fit, odd: fits.Fit) -> np.float64:
    """Hankel's form, from the phase's cosine and sine times sqrt(2). The phase itself would lose digits."""
    inverse = 1.0 / x
    cosine_part, sine_part = _fitted(inverse, even), inverse * _fitted(inverse, odd)
    return (cosine_part * cosine - sine_part * sine) * _SQRT_HALF / np.sqrt(x)


def _i0(x: np.float64) -> np.float64:
    size = abs(x)
    if size <= 8.0:
        return polynomial(0.25 * size * size, fits.I0_SERIES)
    return np.exp(size) * _fitted(1.0 / size, fits.I0_FAR) / np.sqrt(size)
