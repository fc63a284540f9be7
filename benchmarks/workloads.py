"""The workloads of yardsticks.cu as plain Python, with the same arithmetic.

The casts are spelt out because Numba compiles these same functions, and widens what is not cast.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32
from numpy import uint64 as u64


def mix(x: u32) -> u32:
    x = u32((x ^ (x >> u32(16))) * u32(0x7FEB352D))
    x = u32((x ^ (x >> u32(15))) * u32(0x846CA68B))
    return u32(x ^ (x >> u32(16)))


def uniform(x: u32) -> f32:
    return (f32(mix(x) >> u32(8)) + f32(0.5)) * f32(2.0**-24)


def escape(i: u32) -> u32:
    a = uniform(u32(u32(2) * i)) * f32(3) - f32(2)
    b = uniform(u32(u32(2) * i + u32(1))) * f32(3) - f32(1.5)
    x = y = f32(0)
    n = u32(0)
    while n < 4096 and x * x + y * y <= f32(4):
        x, y = x * x + (a - y * y), (x + x) * y + b
        n = u32(n + u32(1))
    return n


def collatz(i: u32) -> u32:
    value = u64(mix(i)) + u64(2)
    n = u32(0)
    while value != u64(1):
        value = u64(3) * value + u64(1) if value & u64(1) else value >> u64(1)
        n = u32(n + u32(1))
    return n


def draw(state: u32) -> tuple[u32, f32]:
    state = u32(state * u32(747796405) + u32(2891336453))
    return state, uniform(state)


def photon(i: u32) -> u32:
    """A Henyey-Greenstein walk in a half space, with albedo 0.99 and g = 0.75."""
    g, zero, one, two = f32(0.75), f32(0), f32(1), f32(2)
    state, depth, direction, n = mix(i), zero, one, u32(0)
    while True:
        n = u32(n + u32(1))
        state, u = draw(state)
        depth -= direction * np.log(u)
        if depth < zero:
            return n
        state, u = draw(state)
        if u > f32(0.99):
            return n
        state, u = draw(state)
        t = (one - g * g) / (one - g + two * g * u)
        cosine = min(one, max(-one, (one + g * g - t * t) / (two * g)))
        state, u = draw(state)
        sines = np.sqrt(max(zero, (one - direction * direction) * (one - cosine * cosine)))
        direction = direction * cosine + sines * np.cos(f32(6.2831853) * u)


def stiffness(i: u32) -> float:
    return float(f32(0.1) * np.exp(f32(6.907755) * uniform(i)))


def force(mu: float, x: float, v: float) -> float:
    return mu * (1 - x * x) * v - x


def van_der_pol(i: u32) -> u32:
    """Bogacki-Shampine 3(2) to t = 20, with mu log-uniform from 0.1 to 100."""
    mu, x, v, t, h, n = stiffness(i), 2.0, 0.0, 0.0, 1e-3, u32(0)
    while t < 20:
        n = u32(n + u32(1))
        h = min(h, 20 - t)
        a1, b1 = v, force(mu, x, v)
        a2 = v + 0.5 * h * b1
        b2 = force(mu, x + 0.5 * h * a1, a2)
        a3 = v + 0.75 * h * b2
        b3 = force(mu, x + 0.75 * h * a2, a3)
        p = x + h * (2 / 9 * a1 + 1 / 3 * a2 + 4 / 9 * a3)
        q = v + h * (2 / 9 * b1 + 1 / 3 * b2 + 4 / 9 * b3)
        error_x = h * (-5 / 72 * a1 + 1 / 12 * a2 + 1 / 9 * a3 - 0.125 * q)
        error_v = h * (-5 / 72 * b1 + 1 / 12 * b2 + 1 / 9 * b3 - 0.125 * force(mu, p, q))
        error = max(abs(f32(error_x)), abs(f32(error_v))) * f32(1e4)
        if error <= f32(1):
            x, v, t = p, q, t + h
        h *= float(min(f32(5), max(f32(0.2), f32(0.9) * (error + f32(1e-9)) ** f32(-1 / 3))))
    return n


def scaled_error(h: float, k: tuple[float, ...], before: float, after: float) -> f32:
    k1, k3, k4, k5, k6, k7 = k
    slope = (
        71 / 57600 * k1 - 71 / 16695 * k3 + 71 / 1920 * k4 - 17253 / 339200 * k5 + 22 / 525 * k6 - 0.025 * k7
    )
    return f32(h * slope) / (f32(1e-6) + f32(1e-6) * f32(max(abs(before), abs(after))))


def dopri5(i: u32) -> u32:
    """The same sweep by Dormand-Prince 5(4), with rtol = atol = 1e-6."""
    mu, x, v, t, h, n = stiffness(i), 2.0, 0.0, 0.0, 1e-3, u32(0)
    b1 = force(mu, x, v)
    while t < 20:
        n = u32(n + u32(1))
        h = min(h, 20 - t)
        a1 = v
        a2 = v + h * (b1 / 5)
        b2 = force(mu, x + h * (a1 / 5), a2)
        a3 = v + h * (3 / 40 * b1 + 9 / 40 * b2)
        b3 = force(mu, x + h * (3 / 40 * a1 + 9 / 40 * a2), a3)
        a4 = v + h * (44 / 45 * b1 - 56 / 15 * b2 + 32 / 9 * b3)
        b4 = force(mu, x + h * (44 / 45 * a1 - 56 / 15 * a2 + 32 / 9 * a3), a4)
        a5 = v + h * (19372 / 6561 * b1 - 25360 / 2187 * b2 + 64448 / 6561 * b3 - 212 / 729 * b4)
        b5 = force(
            mu, x + h * (19372 / 6561 * a1 - 25360 / 2187 * a2 + 64448 / 6561 * a3 - 212 / 729 * a4), a5
        )
        a6 = v + h * (
            9017 / 3168 * b1 - 355 / 33 * b2 + 46732 / 5247 * b3 + 49 / 176 * b4 - 5103 / 18656 * b5
        )
        x6 = x + h * (
            9017 / 3168 * a1 - 355 / 33 * a2 + 46732 / 5247 * a3 + 49 / 176 * a4 - 5103 / 18656 * a5
        )
        b6 = force(mu, x6, a6)
        p = x + h * (35 / 384 * a1 + 500 / 1113 * a3 + 125 / 192 * a4 - 2187 / 6784 * a5 + 11 / 84 * a6)
        q = v + h * (35 / 384 * b1 + 500 / 1113 * b3 + 125 / 192 * b4 - 2187 / 6784 * b5 + 11 / 84 * b6)
        b7 = force(mu, p, q)
        error_x = scaled_error(h, (a1, a3, a4, a5, a6, q), x, p)
        error_v = scaled_error(h, (b1, b3, b4, b5, b6, b7), v, q)
        error = f32(0.5) * (error_x * error_x + error_v * error_v)
        if error <= f32(1):
            x, v, b1, t = p, q, b7, t + h
        h *= float(min(f32(10), max(f32(0.2), f32(0.9) * (error + f32(1e-20)) ** f32(-0.1))))
    return n


def even(i: u32) -> u32:
    """256 steps for every item: nothing for a queue to win."""
    for _ in range(256):
        i = mix(i)
    return i


def halving(i: u32) -> u32:
    """Two steps an item on average, so all overhead."""
    n = u32(1)
    while i & u32(1):
        i = u32(i >> u32(1))
        n = u32(n + u32(1))
    return n


HELPERS = (mix, uniform, draw, stiffness, force, scaled_error)


@dataclass(frozen=True)
class Workload:
    name: str  # of its struct in yardsticks.cu
    function: Callable[[u32], u32]
    items: int
    rounds: bool = True  # whether its answers hang on how floats round


IRREGULAR = (
    Workload("Escape", escape, 2**24),
    Workload("Collatz", collatz, 2**25, rounds=False),
    Workload("Photon", photon, 2**26),
    Workload("VanDerPol", van_der_pol, 2**22),
    Workload("Dopri5", dopri5, 2**20),
)
REGULAR = (Workload("Even", even, 2**24, rounds=False), Workload("Halving", halving, 2**28, rounds=False))


def check_answers(workload: Workload, answers: np.ndarray, expected: np.ndarray) -> float:
    """The share of equal answers. Another rounding may move a few chaotic items, but not the mean."""
    share = float((answers == expected).mean())
    drift = abs(float(answers.mean(dtype=np.float64)) / float(expected.mean(dtype=np.float64)) - 1)
    if share < (0.9 if workload.rounds else 1.0) or drift > 1e-3:
        raise SystemExit(
            f"{workload.name}: {share:.2%} of the answers match, and their mean is off by {drift:.2%}"
        )
    return share
