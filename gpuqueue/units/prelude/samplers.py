"""Draws from the item's stream, for parameters that are known to be valid.

Checkpoints rely on a seed's numbers, so a change here must keep each function's draws.
"""

from __future__ import annotations

import math

import numpy as np

from gpuqueue.units.intrinsics import normal, random

_MOST_SCALED = 2**21  # scaling 53 bits to this many values favours none by more than 2**-32
_LEAST_REJECTION_MEAN = 10.0  # Hörmann's bounds hold from here
_LOG_FACTORIAL_RESTS = tuple(math.lgamma(k + 1) - k * math.log(max(k, 1)) + k for k in range(16))


def between(first: int, last: int) -> int:
    """Uniform from `first` to `last`, both included."""
    start = np.uint64(np.int64(first))
    return int(np.int64(start + up_to(np.uint64(np.int64(last)) - start)))


def up_to(last: np.uint64) -> np.uint64:
    """Uniform from 0 to `last`, which is included. A long range is scaled by 106 bits."""
    if last < _MOST_SCALED:
        return np.uint64(random() * (float(last) + 1.0))
    first, second = np.uint64(random() * 2.0**53), np.uint64(random() * 2.0**53)
    high, low = first << 11 | second >> 42, second << 22
    count = last + 1
    if count == 0:
        return high
    fraction = high * count
    return _high_product(high, count) + np.uint64(fraction + _high_product(low, count) < fraction)


def _high_product(a: np.uint64, b: np.uint64) -> np.uint64:
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)


def open_uniform() -> float:
    """Uniform in (0, 1), and symmetric about a half."""
    return max(random(), 2.0**-53)


def exponential() -> float:
    return abs(_log(1.0 - random()))


def gamma(shape: float) -> float:
    if shape == 0.0:
        return 0.0
    value = _raised_gamma(shape)
    return value * float(np.exp(-exponential() / shape)) if shape < 1.0 else value


def beta(a: float, b: float) -> float:
    """A small shape's gamma variate underflows, so the two variates' ratio is found from logarithms."""
    first, second = _raised_gamma(a), _raised_gamma(b)
    least = min(a, b)
    if least >= 1.0:
        return first / (first + second)
    first_loss = exponential() * (least / a) if a < 1.0 else 0.0
    second_loss = exponential() * (least / b) if b < 1.0 else 0.0
    log_odds = _log(first) - _log(second) + (second_loss - first_loss) / least
    odds = float(np.exp(-abs(log_odds)))
    smaller = odds / (1.0 + odds)
    return smaller if log_odds < 0.0 else 1.0 - smaller


def _raised_gamma(shape: float) -> float:
    """Gamma of `shape`, or of `shape` + 1 if it is under 1 (Marsaglia and Tsang, 2000)."""
    d = shape + (2 / 3 if shape < 1.0 else -1 / 3)
    c = 1.0 / (3.0 * math.sqrt(d))
    value = d
    while math.isfinite(d):
        x = normal()
        u, t, square = random(), c * x, x * x
        value = d + d * (t * (3.0 + t * (3.0 + t))) if abs(t) < 0.125 else d * (1.0 + t) ** 3
        if t > -1.0 and (
            u < 1.0 - 0.0331 * square * square
            or _log(u) < 0.5 * square + d * (3.0 * (math.log1p(t) - t) - t * t * (3.0 + t))
        ):
            break
    return value


def poisson(mean: float) -> int:
    if mean < _LEAST_REJECTION_MEAN:
        return _search(math.exp(-mean), mean, 0.0)
    # Transformed rejection with a squeeze (Hörmann, 1993). Counts are kept apart from the mean's whole
    # part, so that they stay exact past 2**53.
    whole = int(mean)
    fraction = mean - whole
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = 0.02483 * b - 0.059
    while True:
        u, v = open_uniform() - 0.5, random()
        edge = 0.5 - abs(u)
        offset = float(np.floor((2.0 * a / edge + b) * u + fraction + 0.43))
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2.0):
            break
        if whole + offset >= 0.0:
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
            if _log(height) < _log_poisson(whole + offset, offset - fraction, mean):
                break
    return whole + int(offset)


def binomial(n: int, p: float) -> int:
    rare = min(p, 1.0 - p)
    if n * rare < _LEAST_REJECTION_MEAN:
        odds = rare / (1.0 - rare)
        count = min(_search(math.exp(n * math.log1p(-rare)), n * odds, odds), n)
    else:
        count = _binomial_by_rejection(n, rare)
    return n - count if p > 0.5 else count


def _search(chance: float, growth: float, decay: float) -> int:
    """Inverts a distribution with P(0) = `chance` and P(k + 1) = P(k) (`growth` - k `decay`) / (k + 1)."""
    count, rest = 0, random() - chance
    while rest >= 0.0 and chance > 2.0**-60:  # rounding may leave a rest that the tail cannot use up
        chance *= (growth - count * decay) / (count + 1)
        count += 1
        rest -= chance
    return count


def _binomial_by_rejection(n: int, p: float) -> int:
    """Transformed rejection with a squeeze (Hörmann, 1993), for p up to a half."""
    mean = n * p
    whole = int(mean)
    fraction, spread = mean - whole, math.sqrt(mean * (1.0 - p))
    b = 1.15 + 2.53 * spread
    a = 0.0248 * b + 0.01 * p - 0.0873

    def log_chance(offset: float) -> float:
        """But for a constant, that of two Poisson counts: the successes and the failures."""
        successes = _log_poisson(whole + offset, offset - fraction, mean)
        return successes + _log_poisson(n - whole - offset, fraction - offset, n - mean)

    while True:
        u, v = open_uniform() - 0.5, random()
        edge = 0.5 - abs(u)
        offset = float(np.floor((2.0 * a / edge + b) * u + fraction + 0.5))
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            break
        if -float(whole) <= offset <= float(n - whole):
            height = v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)
            if _log(height) < log_chance(offset) - log_chance(float(fraction + p >= 1.0)):
                break
    return whole + int(offset)


def _log_poisson(count: float, excess: float, mean: float) -> float:
    """The logarithm of a count's chance. `excess` is `count` - `mean`, so that no large terms cancel."""
    deviance = count * float(np.log1p(excess / mean)) - excess if count > 0.0 else mean
    if count < len(_LOG_FACTORIAL_RESTS):
        return -deviance - _LOG_FACTORIAL_RESTS[int(count)]
    inverse_square = 1.0 / (count * count)
    stirling = (1 / 12 - inverse_square * (1 / 360 - inverse_square / 1260)) / count
    return -deviance - 0.5 * _log(math.tau * count) - stirling


def _log(x: float) -> float:
    """With no check: -inf at 0."""
    return float(np.log(x))
