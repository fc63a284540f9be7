"""Writes gpuqueue/units/prelude/coefficients.py, from the functions' definitions. It needs mpmath.

python tools/fit_special.py > gpuqueue/units/prelude/coefficients.py
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import mpmath as mp

Function = Callable[[Any], Any]

TOLERANCE = 2.0**-55  # relative; a quarter of a float's last place
HEAD = '''"""The polynomials of special.py, highest power first. tools/fit_special.py writes this file."""

from typing import NamedTuple


class Fit(NamedTuple):
    """A polynomial in the distance from `centre`."""

    centre: float
    coefficients: tuple[float, ...]


# fmt: off'''


def fit(function: Function, low: Any, high: Any) -> str:
    """The Chebyshev interpolant of the lowest degree that meets the tolerance."""
    centre = float((low + high) / 2)
    cached = mp.memoize(lambda t: function(t + centre))
    checked = [low + (high - low) * (mp.mpf(k) + 0.01) / 60.02 - centre for k in range(61)]
    wanted = [cached(t) for t in checked]
    for terms in range(8, 40):
        nodes = [(high - low) / 2 * mp.cospi((k + mp.mpf(0.5)) / terms) for k in range(terms)]
        powers = mp.matrix([[t**n for n in reversed(range(terms))] for t in nodes])
        found = list(mp.lu_solve(powers, [cached(t) for t in nodes]))
        errors = (
            sum(c * t**n for n, c in enumerate(found[::-1])) / y - 1
            for t, y in zip(checked, wanted, strict=True)
        )
        if max(map(abs, errors)) < TOLERANCE:
            return f"Fit({centre!r}, {listed(found)})"
    raise ValueError(f"no polynomial fits from {low} to {high}; split the range")


def listed(numbers: Iterable[Any]) -> str:
    text = " ".join(f"{float(number)!r}," for number in numbers)
    return f"(\n{textwrap.fill(text, 110, initial_indent='    ', subsequent_indent='    ')}\n)"


def erfinv_ratio(w: Any) -> Any:
    y = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log1p(y)
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) - log_tail, mp.sqrt(w)) / y


def hankel(order: int, inverse: Any) -> Any:
    """The complex amplitude A, where J(x) is the real part of A exp(i phase) / sqrt(x)."""
    x = 1 / inverse
    return mp.hankel1(order, x) * mp.sqrt(x) * mp.expj((2 * order + 1) * mp.pi / 4 - x)


def bessel(order: int) -> dict[str, str]:
    zero = mp.besseljzero(order, 1)
    near = fit(lambda z: mp.besselj(order, mp.sqrt(z)) / mp.sqrt(z) ** order / (z - zero**2), 0, 25)
    return {
        f"J{order}_ZERO": repr((float(zero), float(zero - float(zero)))),
        f"J{order}_NEAR": near,
        f"J{order}_EVEN": fit(lambda inverse: hankel(order, inverse).real, 0, mp.mpf(0.2)),
        f"J{order}_ODD": fit(lambda inverse: hankel(order, inverse).imag / inverse, 0, mp.mpf(0.2)),
    }


def log_gamma_ratio(log_x: Any) -> Any:
    x = mp.exp(log_x)
    return mp.loggamma(x) / ((x - 1) * (x - 2))


def main() -> None:
    mp.mp.dps = 90
    tables = {
        "ERFINV_CENTRE": fit(erfinv_ratio, 0, 6.25),
        "ERFINV_SHOULDER": fit(lambda root: erfinv_ratio(root**2), 2.5, 4),
        "ERFINV_TAIL": fit(lambda log: erfinv_ratio(mp.exp(2 * log)) / mp.exp(log), mp.log(4), mp.log(27.3)),
        "LOG_GAMMA": fit(log_gamma_ratio, mp.log(0.5), mp.log(3)),
        **bessel(0),
        **bessel(1),
        "I0_SERIES": listed(1 / mp.factorial(k) ** 2 for k in reversed(range(22))),
        "I0_FAR": fit(lambda u: mp.besseli(0, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u), 0, 0.125),
    }
    print(HEAD, *(f"{name} = {text}" for name, text in tables.items()), sep="\n")


if __name__ == "__main__":
    main()
