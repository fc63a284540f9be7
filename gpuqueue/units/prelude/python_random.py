"""The functions of `random`, and the methods of a `random.Random`, with CPython's names and errors."""

from __future__ import annotations

import math
import operator
from typing import Any

from gpuqueue.units import intrinsics
from gpuqueue.units.prelude import samplers


def random() -> float:
    return intrinsics.random()


def uniform(a: float, b: float) -> float:
    return a + (b - a) * intrinsics.random()


def randint(a: int, b: int) -> int:
    first, last = operator.index(a), operator.index(b)
    if last < first:
        raise ValueError("empty range for randint()")
    return samplers.between(first, last)


def randrange(start: int, stop: int | None = None, step: int = 1) -> int:
    stride = operator.index(step)
    if stop is None:
        if stride != 1:
            raise TypeError("Missing a non-None stop argument")
        first, end = 0, operator.index(start)
    else:
        first, end = operator.index(start), operator.index(stop)
    if stride == 0:
        raise ValueError("zero step for randrange()")
    if end <= first if stride > 0 else end >= first:
        raise ValueError("empty range for randrange()")
    if stride == 1:
        return samplers.between(first, end - 1)
    return first + stride * samplers.between(0, (end - first - (1 if stride > 0 else -1)) // stride)


def getrandbits(k: int, /) -> int:
    bits = operator.index(k)
    if bits < 0:
        raise ValueError("number of bits must be non-negative")
    return samplers.between(0, ~(-1 << bits))


def choice(seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return seq[samplers.between(0, len(seq) - 1)]


def shuffle(x: Any) -> None:
    for last in range(len(x) - 1, 0, -1):
        other = samplers.between(0, last)
        x[last], x[other] = x[other], x[last]


def gauss(mu: float = 0.0, sigma: float = 1.0) -> float:
    return mu + intrinsics.normal() * sigma


normalvariate = gauss


def lognormvariate(mu: float, sigma: float) -> float:
    return math.exp(gauss(mu, sigma))


def expovariate(lambd: float = 1.0) -> float:
    return samplers.exponential() / lambd


def gammavariate(alpha: float, beta: float) -> float:
    if alpha <= 0.0 or beta <= 0.0:
        raise ValueError("gammavariate: alpha and beta must be > 0.0")
    return samplers.gamma(float(alpha)) * beta


def betavariate(alpha: float, beta: float) -> float:
    if alpha <= 0.0 or beta <= 0.0:
        raise ValueError("gammavariate: alpha and beta must be > 0.0")
    return samplers.beta(float(alpha), float(beta))


def binomialvariate(n: int = 1, p: float = 0.5) -> int:
    if n < 0:
        raise ValueError("n must be non-negative")
    if not 0.0 <= p <= 1.0:
        raise ValueError("p must be in the range 0.0 <= p <= 1.0")
    return samplers.binomial(operator.index(n), float(p))


def paretovariate(alpha: float) -> float:
    return (1.0 - intrinsics.random()) ** (-1.0 / alpha)


def weibullvariate(alpha: float, beta: float) -> float:
    return alpha * samplers.exponential() ** (1.0 / beta)


def triangular(low: float = 0.0, high: float = 1.0, mode: float | None = None) -> float:
    u, width = intrinsics.random(), float(high - low)
    if width == 0.0:
        return float(low)
    peak = 0.5 if mode is None else float(mode - low) / width
    if u > peak:
        return high - width * math.sqrt((1.0 - u) * (1.0 - peak))
    return low + width * math.sqrt(u * peak)
