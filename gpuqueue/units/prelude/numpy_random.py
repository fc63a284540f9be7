"""The functions of `np.random`, and the methods of a `RandomState`, under NumPy's names and keywords."""

from __future__ import annotations

from typing import Any

from gpuqueue.units import intrinsics
from gpuqueue.units.prelude import numpy_draws, primitives, samplers


def random(size: Any = None) -> Any:
    return primitives.sample(intrinsics.random, size)


random_sample = ranf = sample = random


def rand(*shape: int) -> Any:
    return random(shape) if len(shape) else random()


def standard_normal(size: Any = None) -> Any:
    return primitives.sample(intrinsics.normal, size)


def randn(*shape: int) -> Any:
    return standard_normal(shape) if len(shape) else standard_normal()


def standard_exponential(size: Any = None) -> Any:
    return primitives.sample(samplers.exponential, size)


def standard_gamma(shape: Any, size: Any = None) -> Any:
    return gamma(shape, 1.0, size)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    kind = primitives.scalar_type(dtype)
    if high is None:
        return primitives.sample(numpy_draws.integer, size, kind, False, 0, low)
    return primitives.sample(numpy_draws.integer, size, kind, False, low, high)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.uniform, size, low, high)


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.normal, size, loc, scale)


def lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.lognormal, size, mean, sigma)


def exponential(scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.exponential, size, scale)


def gamma(shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.gamma, size, shape, scale)


def beta(a: Any, b: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.beta, size, a, b)


def poisson(lam: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.poisson, size, lam)


def binomial(n: Any, p: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.binomial, size, n, p)


def geometric(p: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.geometric, size, p)


def chisquare(df: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.chisquare, size, df)


def standard_t(df: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.standard_t, size, df)


def standard_cauchy(size: Any = None) -> Any:
    return primitives.sample(numpy_draws.standard_cauchy, size)


def rayleigh(scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.rayleigh, size, scale)


def weibull(a: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.weibull, size, a)


def pareto(a: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.pareto, size, a)


def laplace(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.laplace, size, loc, scale)


def logistic(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.logistic, size, loc, scale)


def gumbel(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.gumbel, size, loc, scale)


def triangular(left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.triangular, size, left, mode, right)


def seed(seed: Any = None) -> None:
    primitives.refuse(
        "a unit cannot set a seed, since each item has random numbers of its own; "
        "remove the call, and give seed= to consume or submit"
    )
