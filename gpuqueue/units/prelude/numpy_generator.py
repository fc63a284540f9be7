"""The methods of an `np.random.Generator`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from gpuqueue.units import intrinsics
from gpuqueue.units.prelude import numpy_draws, numpy_random, primitives, samplers


def random(size: Any = None, dtype: Any = np.float64) -> Any:
    return _as_generator_gives(primitives.sample(intrinsics.random, size, dtype), size)


def standard_normal(size: Any = None, dtype: Any = np.float64) -> Any:
    return _as_generator_gives(primitives.sample(intrinsics.normal, size, dtype), size)


def standard_exponential(size: Any = None, dtype: Any = np.float64, method: str = "zig") -> Any:
    return _as_generator_gives(primitives.sample(_exponential, size, primitives.scalar_type(dtype)), size)


def standard_gamma(shape: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    return _as_generator_gives(primitives.sample(_gamma, size, primitives.scalar_type(dtype), shape), size)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.ordered_uniform, size, low, high)


def integers(
    low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
) -> Any:
    kind = primitives.scalar_type(dtype)
    if high is None:
        return primitives.sample(numpy_draws.integer, size, kind, endpoint, 0, low)
    return primitives.sample(numpy_draws.integer, size, kind, endpoint, low, high)


def _exponential(kind: Any) -> Any:
    return kind(samplers.exponential())


def _gamma(kind: Any, shape: float) -> Any:
    return kind(numpy_draws.gamma(shape, 1.0))


def _as_generator_gives(drawn: Any, size: Any) -> Any:
    """A single number is a Python float, whatever its dtype."""
    return float(drawn) if size is None else drawn


def default_rng(seed: Any = None) -> Any:
    if seed is not None:
        numpy_random.seed(seed)
    return GENERATOR


_AS_IN_NUMPY_RANDOM = (
    "normal lognormal exponential gamma beta poisson binomial geometric chisquare standard_t standard_cauchy "
    "rayleigh weibull pareto laplace logistic gumbel triangular"
)
GENERATOR = SimpleNamespace(
    **{name: getattr(numpy_random, name) for name in _AS_IN_NUMPY_RANDOM.split()},
    **{
        method.__name__: method
        for method in (random, standard_normal, standard_exponential, standard_gamma, uniform, integers)
    },
)
