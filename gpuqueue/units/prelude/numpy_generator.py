"""The methods of an `np.random.Generator`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from gpuqueue.units import intrinsics
from gpuqueue.units.prelude import numpy_choices, numpy_draws, numpy_random, primitives, samplers


def random(size: Any = None, dtype: Any = np.float64) -> Any:
    return _floats(intrinsics.random, size, dtype)


def standard_normal(size: Any = None, dtype: Any = np.float64) -> Any:
    return _floats(intrinsics.normal, size, dtype)


def standard_exponential(size: Any = None, dtype: Any = np.float64, method: str = "zig") -> Any:
    return _floats(_exponential, size, dtype)


def standard_gamma(shape: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    return _floats(_gamma, size, dtype, shape)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return primitives.sample(numpy_draws.ordered_uniform, float, size, low, high)


def integers(
    low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
) -> Any:
    kind = primitives.scalar_type(dtype)
    if high is None:
        return primitives.sample(numpy_draws.integer, kind, size, kind, endpoint, 0, low)
    return primitives.sample(numpy_draws.integer, kind, size, kind, endpoint, low, high)


def _exponential(kind: Any) -> Any:
    return kind(samplers.exponential())


def _gamma(kind: Any, shape: float) -> Any:
    return kind(numpy_draws.gamma(shape, 1.0))


def _floats(function: Any, size: Any, dtype: Any, *parameters: Any) -> Any:
    """A single number is a Python float, whatever its dtype."""
    kind = primitives.scalar_type(dtype)
    drawn = primitives.sample(function, kind, size, kind, *parameters)
    return float(drawn) if np.ndim(drawn) == 0 else drawn


def default_rng(seed: Any = None) -> Any:
    if seed is not None:
        numpy_random.seed(seed)
    return GENERATOR


_AS_IN_NUMPY_RANDOM = (
    "normal lognormal exponential gamma beta poisson binomial geometric chisquare standard_t standard_cauchy "
    "rayleigh weibull pareto laplace logistic gumbel triangular"
)
GENERATOR = SimpleNamespace(
    choice=numpy_choices.choice,
    shuffle=numpy_choices.shuffle,
    permutation=numpy_choices.permutation,
    **{name: getattr(numpy_random, name) for name in _AS_IN_NUMPY_RANDOM.split()},
    **{
        method.__name__: method
        for method in (random, standard_normal, standard_exponential, standard_gamma, uniform, integers)
    },
)
