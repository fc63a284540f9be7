"""One draw from each of NumPy's distributions, with NumPy's errors and types."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuqueue.units import intrinsics
from gpuqueue.units.prelude import python_random, samplers

_LARGEST_POISSON_MEAN = 2.0**63 - 10 * 2.0**31.5


def _is_negative(x: float) -> bool:
    """NumPy counts -0.0, but no NaN."""
    return math.copysign(1.0, x) < 0.0 and not math.isnan(x)


def _scale(scale: float) -> float:
    if _is_negative(scale):
        raise ValueError("scale < 0")
    return float(scale)


def uniform(low: float, high: float) -> float:
    width = float(high) - float(low)
    if not math.isfinite(width):
        raise OverflowError("Range exceeds valid bounds")
    return float(low) + width * intrinsics.random()


def ordered_uniform(low: float, high: float) -> float:
    value = uniform(low, high)
    if _is_negative(float(high) - float(low)):
        raise ValueError("high - low < 0")
    return value


def integer(kind: Any, endpoint: bool, low: Any, high: Any) -> Any:
    if kind is np.uint64:
        if low < 0:
            raise ValueError("low is out of bounds for the dtype")
        if high < 0 or (high == 0 and not endpoint):
            raise ValueError("low >= high")
        start, stop = np.uint64(low), np.uint64(high) if endpoint else np.uint64(high - 1)
        if stop < start:
            raise ValueError("low >= high")
        return start + samplers.up_to(stop - start)
    first, last = int(low), int(high) if endpoint else int(high) - 1
    is_bool = kind is bool or kind is np.bool_
    if first < (0 if is_bool else np.iinfo(kind).min):
        raise ValueError("low is out of bounds for the dtype")
    if last > (1 if is_bool else np.iinfo(kind).max):
        raise ValueError("high is out of bounds for the dtype")
    if last < first:
        raise ValueError("low >= high")
    return kind(samplers.between(first, last))


def normal(loc: float, scale: float) -> float:
    return float(loc) + _scale(scale) * intrinsics.normal()


def lognormal(mean: float, sigma: float) -> float:
    if _is_negative(sigma):
        raise ValueError("sigma < 0")
    return float(np.exp(float(mean) + float(sigma) * intrinsics.normal()))


def exponential(scale: float) -> float:
    return _scale(scale) * samplers.exponential()


def gamma(shape: float, scale: float) -> float:
    if _is_negative(shape):
        raise ValueError("shape < 0")
    return _scale(scale) * samplers.gamma(float(shape))


def beta(a: float, b: float) -> float:
    if a <= 0:
        raise ValueError("a <= 0")
    if b <= 0:
        raise ValueError("b <= 0")
    return samplers.beta(float(a), float(b))


def poisson(lam: float) -> int:
    if not lam >= 0:
        raise ValueError("lam < 0 or lam is NaN")
    if float(lam) > _LARGEST_POISSON_MEAN:
        raise ValueError("lam value too large")
    return samplers.poisson(float(lam))


def binomial(n: int, p: float) -> int:
    trials = int(n)
    if not 0 <= p <= 1:
        raise ValueError("p < 0, p > 1 or p is NaN")
    if trials < 0:
        raise ValueError("n < 0")
    return samplers.binomial(trials, float(p))


def geometric(p: float) -> int:
    if not 0 < p <= 1:
        raise ValueError("p <= 0, p > 1 or p contains NaNs")
    failures = samplers.exponential() / -np.log1p(-float(p))
    return int(failures) + 1 if failures < 2.0**63 else 2**63 - 1


def chisquare(df: float) -> float:
    if df <= 0:
        raise ValueError("df <= 0")
    return 2.0 * samplers.gamma(0.5 * float(df))


def standard_t(df: float) -> float:
    return float(intrinsics.normal() * np.sqrt(np.float64(df) / chisquare(df)))


def standard_cauchy() -> float:
    return math.tan(math.pi * (samplers.open_uniform() - 0.5))


def rayleigh(scale: float) -> float:
    return _scale(scale) * math.sqrt(2.0 * samplers.exponential())


def weibull(a: float) -> float:
    if _is_negative(a):
        raise ValueError("a < 0")
    return 0.0 if a == 0 else float(np.power(samplers.exponential(), 1.0 / float(a)))


def pareto(a: float) -> float:
    if a <= 0:
        raise ValueError("a <= 0")
    return float(np.expm1(samplers.exponential() / float(a)))


def laplace(loc: float, scale: float) -> float:
    u = samplers.open_uniform() - 0.5
    return float(loc) + _scale(scale) * math.copysign(math.log1p(-2.0 * abs(u)), u)


def logistic(loc: float, scale: float) -> float:
    u = samplers.open_uniform()
    return float(loc) + _scale(scale) * math.log(u / (1.0 - u))


def gumbel(loc: float, scale: float) -> float:
    return float(loc) - _scale(scale) * math.log(-math.log(samplers.open_uniform()))


def triangular(left: float, mode: float, right: float) -> float:
    if left > mode:
        raise ValueError("left > mode")
    if mode > right:
        raise ValueError("mode > right")
    if left == right:
        raise ValueError("left == right")
    return python_random.triangular(float(left), float(right), float(mode))
