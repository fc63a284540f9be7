"""SciPy's root finders, quad, lambertw and norm give SciPy's answers."""

import math
import warnings

import numpy as np
import pytest

from gpuqueue.units.prelude import quadrature
from gpuqueue.units.reference_errors import LimitError
from tests.units.running import agree, causes, cubin_bytes

integrate, optimize, special, stats = (
    pytest.importorskip(f"scipy.{name}") for name in ("integrate", "optimize", "special", "stats")
)


def cubic(x, c):
    return x * x * x + x - c


def roots(c: float):
    root, report = optimize.brentq(cubic, 0, 3, args=c, full_output=True)
    halved = optimize.bisect(cubic, 0, 3, (c,), xtol=1e-3)
    secant = optimize.newton(cubic, 1, args=(c,), tol=1e-2)
    halley = optimize.newton(cubic, 1, lambda x, c: 3 * x * x + 1, [c], 1e-1, fprime2=lambda x, c: 6 * x)
    return root, report.function_calls, halved, secant, halley


def area(c: float):
    return integrate.quad(lambda x, p: x**p * math.exp(-x), math.inf if c > 1 else 2, 0, args=(c - 1.5,))[0]


def functions(c: float):
    w = special.lambertw(-c / 30, -1 if c > 1 else 0)
    return w.real, w.imag, stats.norm.cdf(c, scale=9), stats.norm.ppf(c / 50), stats.norm.pdf(c, 1, 20)


@pytest.mark.parametrize(
    ("unit", "failed"), [(roots, {4: "ValueError"}), (area, {0: "IntegrationWarning"}), (functions, {})]
)
def test_a_unit_gives_scipys_answers(compiled_device, unit, failed):
    given = [0.25, 0.8, 1.7, 12.0, 40.0]
    result = agree(compiled_device, unit, {"c": given}, rtol=1e-12)
    assert causes(result) == failed
    for at in set(range(len(given))) - set(failed):
        np.testing.assert_allclose([column[at] for column in result.values()], unit(given[at]), rtol=1e-12)


@pytest.mark.parametrize("unit", [roots, area, functions])
def test_nvrtc_compiles_it(unit):
    assert cubin_bytes(unit, "c") > 0


@pytest.mark.parametrize(
    ("f", "low", "high"),
    [
        (lambda x, p: x ** (p - 1.2), 0, 1),
        (lambda x, p: math.log(abs(x - p)), 0, 2),
        (lambda x, p: math.sin(40 * p * x), 0, 3),
        (lambda x, p: (1 - x) ** (-0.9 - p), -math.inf, 0),
        (lambda x, p: math.exp(-((x - p) ** 2)), -math.inf, math.inf),
    ],
)
def test_quad_splits_extrapolates_and_gives_up_where_scipy_does(f, low, high):
    for p in (0.07, 0.41, 0.93, 1.37):
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
            warnings.simplefilter("always")
            wanted = integrate.quad(f, low, high, p)
            if caught:
                with pytest.raises(LimitError):
                    quadrature.quad(f, low, high, p)
            else:
                assert quadrature.quad(f, low, high, p) == pytest.approx(wanted, rel=1e-13, abs=1e-12)
