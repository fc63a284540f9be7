"""try, raise and the statements that compute nothing, against CPython."""

import math

import numpy as np

import gpuqueue
from gpuqueue import Array, Tally
from tests.units.running import agree, causes, consume


class NoRootError(ArithmeticError):
    pass


EXPECTED = (NoRootError, IndexError)


def root(x):
    if x > 50:
        raise NoRootError(f"{x} is too large")
    return math.sqrt(x)


def fallbacks(n, x, table):
    stage = 0
    try:
        y = 1 / x
        stage = 1
        y += root(x * 10)
        stage = 2
        y += table[n] + int(math.exp(n * 200.0) * 1e300 * (n == 3) if n < 5 else 0) + math.pow(n - 1, 0.5)
    except ZeroDivisionError:
        y = -1.0
    except EXPECTED:
        y = -2.0
    except (ValueError, OverflowError) as error:
        if n == 0:
            raise NoRootError from error
        y = -3.0
    else:
        stage = 3
    return y + 100 * stage


def every_way_out(n, counts):
    total = 0
    for k in range(5):
        try:
            try:
                if k == n:
                    break
                if k == n - 6:
                    return -total
                if k % 2:
                    continue
                total += 12 // (k - 2)
            finally:
                counts[k] += 1
                total += 100
        except ArithmeticError:
            total += 7
    return total


def descend(n, stop):
    """Each level catches only what is meant for it."""
    if n == 0:
        assert stop % 2, "even"
        return 6 // (stop - 3)
    try:
        return 10 * descend(n - 1, stop)
    except AssertionError:
        if n < stop:
            raise
        return n


def handled(n: int, x: float, table: Array[float], counts: Tally[int]):
    import cmath as unused  # noqa: F401
    from math import floor

    global EXPECTED
    with np.errstate(divide="ignore"):
        whole = floor(x)
    try:
        deep = descend(5, n)
    except Exception:
        deep = -1
    return fallbacks(n, x, table), every_way_out(n, counts), deep, whole


def test_handlers_catch_what_pythons_do(compiled_device):
    n, x = (part.ravel() for part in np.meshgrid(np.arange(-4, 10), [0.0, -1.0, 0.5, 9.0]))
    constants = {"table": [1.0, 2.0, 3.0, 4.0], "counts": np.zeros(5, int)}
    result = agree(compiled_device, handled, {"n": n, "x": x}, constants=constants, rtol=1e-14)
    assert set(causes(result).values()) == {"NoRootError"}
    for row in np.flatnonzero(result.valid):
        expected = handled(int(n[row]), float(x[row]), constants["table"], [0] * 5)
        np.testing.assert_allclose([result[f"handled_{k}"][row] for k in range(4)], expected, rtol=1e-14)


def endless(n):
    return endless(n + 1)


def past_limits(n: int, x: float, counts: Tally[int]):
    try:
        if n == 1:
            return n * 2**62 * 4 % 7
        if n == 2:
            return int(x**0.5 != 0)
        while n == 3:
            pass
        return endless(0) if n == 4 else 1 // n
    except BaseException:
        return -1
    finally:
        counts[0] += 1


def test_no_handler_sees_a_limit_that_python_lacks(device):
    options = {"constants": {"x": -1.0, "counts": [0]}, "max_steps": 2000, "on_error": "skip"}
    result = consume(device, past_limits, {"n": range(5)}, **options)
    assert result.valid.tolist() == [True, False, False, False, False]
    assert (result["past_limits"][0], result["counts"][0]) == (-1, 1)


def test_fastmath_keeps_the_checks_that_a_handler_waits_for(compiled_device):
    @gpuqueue.unit(fastmath=True)
    def inverse(x: float):
        try:
            return 1 / x
        except ZeroDivisionError:
            return 0.0

    assert agree(compiled_device, inverse, {"x": [0.0, 2.0]})["inverse"].tolist() == [0.0, 0.5]
