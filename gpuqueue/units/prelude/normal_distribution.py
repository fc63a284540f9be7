"""The methods of `scipy.stats.norm`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuqueue.units.prelude.special import ndtr, ndtri

_ROOT_OF_TWO_PI = math.sqrt(2 * math.pi)


def pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.exp(-(_standard(x, loc, scale) ** 2) / 2.0) / _ROOT_OF_TWO_PI / scale


def logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return -(_standard(x, loc, scale) ** 2) / 2.0 - math.log(_ROOT_OF_TWO_PI) - np.log(scale)


def cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return ndtr(_standard(x, loc, scale))


def sf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return ndtr(-_standard(x, loc, scale))


def ppf(q: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.asarray(ndtri(q) * _positive(scale) + np.asarray(loc), np.float64)[()]


def isf(q: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.asarray(-ndtri(q) * _positive(scale) + np.asarray(loc), np.float64)[()]


def _positive(scale: Any) -> Any:
    return np.where(np.asarray(scale) > 0, np.asarray(scale), np.float64(math.nan))


def _standard(x: Any, loc: Any, scale: Any) -> Any:
    return (np.asarray(x) - np.asarray(loc)) / _positive(scale)
