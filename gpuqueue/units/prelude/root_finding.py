"""The scalar root finders of `scipy.optimize`. They take the same steps as SciPy's, so the roots agree."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from gpuqueue.units.prelude.primitives import refuse

_XTOL, _RTOL = 2e-12, 4 * sys.float_info.epsilon
_SECANT_OFFSET = 1e-4


class RootResults(NamedTuple):
    """What `full_output` adds."""

    root: Any
    iterations: int
    function_calls: int
    converged: bool


def brentq(
    f: Any, a: Any, b: Any, args: Any = (), xtol: Any = _XTOL, rtol: Any = _RTOL, maxiter: int = 100,
    full_output: Any = False, disp: Any = True,
) -> Any:  # fmt: skip
    return _in_bracket(_brent, f, a, b, args, xtol, rtol, maxiter, full_output, disp)


def bisect(
    f: Any, a: Any, b: Any, args: Any = (), xtol: Any = _XTOL, rtol: Any = _RTOL, maxiter: int = 100,
    full_output: Any = False, disp: Any = True,
) -> Any:  # fmt: skip
    return _in_bracket(_halve, f, a, b, args, xtol, rtol, maxiter, full_output, disp)


def _in_bracket(
    method: Any, f: Any, a: Any, b: Any, args: Any, xtol: Any, rtol: Any, maxiter: int, full: Any, disp: Any
) -> Any:
    if xtol <= 0 or rtol < _RTOL or maxiter < 0:
        raise ValueError("xtol, rtol or maxiter is too small")
    others = args if isinstance(args, tuple) else (args,)

    def height(x: Any) -> Any:
        y = np.float64(f(float(x), *others))
        if y != y:
            raise ValueError("the function's value is NaN, so the solver cannot continue")
        return y

    low, high = np.float64(a), np.float64(b)
    at_low = at_high = np.float64(0.0)
    for end in (low, high):  # a loop, so that the function is inlined once
        at_low, at_high = at_high, height(end)
    if at_low == 0 or at_high == 0:
        return _reported(RootResults(float(low if at_low == 0 else high), 0, 2, True), full, disp)
    if (at_low < 0) == (at_high < 0):
        raise ValueError("f(a) and f(b) must have different signs")
    return _reported(
        method(height, low, high, at_low, at_high, float(xtol), float(rtol), maxiter), full, disp
    )


def _reported(found: RootResults, full_output: Any, disp: Any) -> Any:
    if disp and not found.converged:
        raise RuntimeError("the solver failed to converge")
    return (found.root, found) if full_output else found.root


def _halve(f: Any, x: Any, end: Any, y: Any, _: Any, xtol: float, rtol: float, maxiter: int) -> RootResults:
    width = end - x
    for turn in range(1, maxiter + 1):
        width *= 0.5
        middle = x + width
        at_middle = f(middle)
        if (math.copysign(1.0, at_middle) < 0) == (y < 0):
            x = middle
        if at_middle == 0 or abs(width) < xtol + rtol * abs(middle):
            return RootResults(float(middle), turn, turn + 2, True)
    return RootResults(float(x), maxiter, maxiter + 2, False)


def _brent(f: Any, x0: Any, x: Any, y0: Any, y: Any, xtol: float, rtol: float, maxiter: int) -> RootResults:
    """`x` is the best point, `x0` the one before it, and `far` the last one on the root's other side."""
    far = y_far = earlier_step = step = np.float64(0.0)
    for turn in range(1, maxiter + 1):
        if y0 != 0 and y != 0 and (y0 < 0) != (y < 0):
            far, y_far = x0, y0
            earlier_step = step = x - x0
        if abs(y_far) < abs(y):
            x0, x, far, y0, y, y_far = x, far, x, y, y_far, y
        least, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        if y == 0 or abs(half) < least:
            return RootResults(float(x), turn, turn + 1, True)
        guess = np.float64(math.inf)
        if abs(earlier_step) > least and abs(y) < abs(y0):
            slope, far_slope = (y0 - y) / (x0 - x), (y_far - y) / (far - x)
            if x0 == far:
                guess = -y * (x - x0) / (y - y0)
            else:
                guess = -y * (y_far * far_slope - y0 * slope) / (far_slope * slope * (y_far - y0))
        is_good = 2 * abs(guess) < min(abs(earlier_step), 3 * abs(half) - least)
        earlier_step, step = (step, guess) if is_good else (half, half)
        x0, y0 = x, y
        x += step if abs(step) > least else least if half > 0 else -least
        y = f(x)
    return RootResults(float(x), maxiter, maxiter + 2, False)


def newton(
    func: Any, x0: Any, fprime: Any = None, args: Any = (), tol: Any = 1.48e-8, maxiter: int = 50,
    fprime2: Any = None, x1: Any = None, rtol: Any = 0.0, full_output: Any = False, disp: Any = True,
) -> Any:  # fmt: skip
    if np.ndim(x0) > 0:
        refuse("a unit's newton starts from one number; call it in a loop")
    if tol <= 0 or maxiter < 1:
        raise ValueError("tol or maxiter is too small")
    start = np.asarray(x0) * 1.0
    if fprime is None:
        found = _secants(func, start, x1, args, tol, rtol, maxiter)
    else:
        found = _tangents(func, fprime, fprime2, start, args, tol, rtol, maxiter)
    return _reported(found, full_output, disp)


def _tangents(f: Any, slope: Any, bend: Any, x: Any, args: Any, tol: Any, rtol: Any, maxiter: int) -> Any:
    calls = 2 if bend is None else 3
    for turn in range(maxiter):
        y = f(x, *args)
        if y == 0:
            return RootResults(x, turn, turn * calls + 1, True)
        rise = slope(x, *args)
        if rise == 0:
            return RootResults(x, turn + 1, turn * calls + 2, False)
        step = y / rise
        if bend is not None:
            correction = step * bend(x, *args) / rise / 2
            if np.abs(correction) < 1:  # otherwise Halley's step would point the other way
                step /= 1.0 - correction
        x, before = x - step, x
        if np.isclose(x, before, rtol=rtol, atol=tol):
            return RootResults(x, turn + 1, (turn + 1) * calls, True)
    return RootResults(x, maxiter, maxiter * calls, False)


def _secants(f: Any, x0: Any, x1: Any, args: Any, tol: Any, rtol: Any, maxiter: int) -> Any:
    if x1 is None:
        x = x0 * (1 + _SECANT_OFFSET)
        x += _SECANT_OFFSET if x.real > 0 or (x.real == 0 and x.imag >= 0) else -_SECANT_OFFSET
    elif x1 == x0:
        raise ValueError("x1 and x0 must be different")
    else:
        x = x1
    y0, y = f(x0, *args), f(x, *args)
    if abs(y) < abs(y0):
        x0, x, y0, y = x, x0, y, y0
    for turn in range(1, maxiter + 1):
        if y == y0:
            return RootResults((x + x0) / 2.0, turn, turn + 1, False)
        new = (-y0 / y * x + x0) / (1 - y0 / y) if abs(y) > abs(y0) else (-y / y0 * x0 + x) / (1 - y / y0)
        if np.isclose(new, x, rtol=rtol, atol=tol):
            return RootResults(new, turn, turn + 1, True)
        x0, y0, x = x, y, new
        y = f(x, *args)
    return RootResults(x, maxiter, maxiter + 2, False)
