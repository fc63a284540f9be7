"""The functions of `np.random`, and the methods of a `RandomState`, under NumPy's names and keywords."""

from __future__ import annotations

from typing import Any

from gpuqueue.units import intrinsics
from gpuqueue.units.prelude import numpy_draws, primitives, samplers


def random(size: Any = None) -> Any:
    return primitives.sample(intrinsics.random, float, size)


random_sample = ranf = sample = random


def rand(*shape: int) -> Any:
    return random(shape) if len(shape) else random()


def standard_normal(size: Any = None) -> Any:
    return primitives.sample(intrinsics.normal, float, size)


def randn(*shape: int) -> Any:
    return standard_normal(shape) if len(shape) else standard_normal()


def standard_exponential(size: Any = None) -> Any:
    return primitives.sample(samplers.exponential, float, size)


def standard_gamma(shape: Any, size: Any = None) -> Any:
    return gamma(shape, 1.0, size)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    kind = primitives.scalar_type(dtype)
    if high is None:
        return primitives.sample(numpy_draws.integer, kind, size, kind, False, 0, low)
    return primitives.sample(numpy_draws.integer, kind, size, kind, False, low, high)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.uniform, float, size, low, high)


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.normal, float, size, loc, scale)


def lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.lognormal, float, size, mean, sigma)


def exponential(scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.exponential, float, size, scale)


def gamma(shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.gamma, float, size, shape, scale)


def beta(a: Any, b: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.beta, float, size, a, b)


def poisson(lam: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.poisson, int, size, lam)


def binomial(n: Any, p: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.binomial, int, size, n, p)


def geometric(p: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.geometric, int, size, p)


def chisquare(df: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.chisquare, float, size, df)


def standard_t(df: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.standard_t, float, size, df)


def standard_cauchy(size: Any = None) -> Any:
    return primitives.sample(numpy_draws.standard_cauchy, float, size)


def rayleigh(scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.rayleigh, float, size, scale)


def weibull(a: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.weibull, float, size, a)


def pareto(a: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.pareto, float, size, a)


def laplace(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.laplace, float, size, loc, scale)


def logistic(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.logistic, float, size, loc, scale)


def gumbel(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.gumbel, float, size, loc, scale)


def triangular(left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.triangular, float, size, left, mode, right)


def seed(seed: Any = None) -> None:
    primitives.refuse(
        "a unit cannot set a seed, since each item has random numbers of its own; "
        "remove the call, and give seed= to consume or submit"
    )
