"""scipy.special's functions, and the rarer ones of math and NumPy, against the real ones."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import gpuqueue
from tests.units.running import causes, cell, consume

NAMES = ("erf", "erfc", "erfinv", "ndtr", "ndtri", "gamma", "gammaln", "expit", "logit", "j0", "j1", "i0")
FUNCTIONS = tuple(getattr(special, name) for name in NAMES)
EDGES = [0.0, 5e-324, 1e-310, 1e-300, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 171.0, 171.7, 200.5, 710.0, 1e308, np.inf]
ULPS = 12  # ours and SciPy's errors together


def arguments():
    rng = np.random.default_rng(0)
    sizes = [EDGES, rng.uniform(0, 1, 300), rng.uniform(0, 12, 400), 10 ** rng.uniform(-20, 4, 300)]
    sizes += [10 ** rng.uniform(-300, 0, 100), 1 - 10 ** rng.uniform(-16, 0, 100)]
    positive = np.concatenate(sizes)
    return np.concatenate([positive, -positive, [np.nan]])


def all_of_double(x: float):
    return tuple(function(x) for function in FUNCTIONS)


def erf_and_erfc(x: float):
    return special.erf(x), special.erfc(x)


def all_of_others(x: np.float32, small: np.int8, whole: int):
    return (*[f(x) for f in FUNCTIONS], special.erf(small), special.ndtri(small), special.gamma(whole))


def scale_of_error(name, x, answer):
    """What an ulp is measured against. SciPy itself has only an absolute error near a zero."""
    size = abs(answer)
    if name in ("j0", "j1"):
        return np.where(abs(x) > 2, abs(x) ** -0.5, size)
    if name == "gammaln":
        return np.where(x < 0, np.maximum(size, 4), np.maximum(size, 0.5))
    if name in ("erfc", "ndtr"):  # SciPy rounds x * x before it takes exp
        return size * np.clip(x * x / 8, 1, 200)
    return size


@pytest.mark.parametrize("fastmath", [False, True])
def test_doubles_are_scipy_s(device, fastmath):
    x = arguments()
    result = consume(device, gpuqueue.unit(all_of_double, fastmath=fastmath), {"x": x})
    for name, function, got in zip(NAMES, FUNCTIONS, result.values(), strict=True):
        wanted = function(x)
        if name in ("j0", "j1"):  # before 1.18, SciPy's own round the phase, and so lose digits far out
            wanted = np.where(abs(x) > 30, special.jv(int(name[1]), x), wanted)
            got, wanted = (np.where(abs(x) == 1e308, 0, part) for part in (got, wanted))
        ordinary = np.isfinite(wanted)
        np.testing.assert_array_equal(got[~ordinary], wanted[~ordinary], err_msg=name)
        with np.errstate(all="ignore"):
            allowed = ULPS * 2.0**-52 * scale_of_error(name, x, wanted) + 1e-307
            wrong = ordinary & ~(abs(got - wanted) <= allowed)
        assert not wrong.any(), (name, x[wrong][:3], got[wrong][:3], wanted[wrong][:3])


def test_other_types_give_scipy_s_dtypes(device):
    x = np.float32([-2.5, -1, 0, 0.3, 0.999, 1, 7.25, 40, 100, np.nan])
    stream = {"x": x, "small": np.arange(-4, 6, dtype=np.int8), "whole": np.arange(-2, 8)}
    result = consume(device, all_of_others, stream)
    for got, wanted in zip(result.values(), all_of_others(**stream), strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-37)


def test_arrays_give_arrays(device):
    def of_arrays(x: float, grid: gpuqueue.Array[np.float32]):
        return special.ndtr(grid * x), special.j1((x, 2)), special.gammaln(np.arange(1, 4))

    grid = np.float32([-1, 0.5, 3])
    result = consume(device, of_arrays, {"x": [0.7]}, constants={"grid": grid})
    for got, wanted in zip(result.values(), of_arrays(0.7, grid), strict=True):
        np.testing.assert_allclose(got[0], wanted, rtol=1e-6, strict=True)


def test_neither_gpuqueue_nor_a_worker_needs_scipy():
    code = (
        "import pickle, sys; sys.modules['scipy'] = None; import gpuqueue.units.translate.pipeline;"
        "print(pickle.load(sys.stdin.buffer)[0](0.0)[1])"
    )
    frozen = gpuqueue.unit(erf_and_erfc).program(frozenset("x")).python
    assert subprocess.check_output([sys.executable, "-c", code], input=frozen) == b"1.0\n"


OF_FLOATS = """
    *math.frexp(x), math.ulp(x), np.logaddexp(x, y), np.logaddexp2(x, y), np.heaviside(x, y), np.spacing(x),
    np.sinc(x), *np.frexp(x), np.isclose(x, y), np.isclose(x, y, rtol=0.5, equal_nan=True), np.fmod(x, y),
    *np.divmod(x, y), *np.modf(x), np.ldexp(x, 3), np.float_power(x, y), np.reciprocal(x), np.fix(x),
    np.nan_to_num(x), np.nan_to_num(x, nan=2.0, neginf=-1), np.isposinf(x), np.isneginf(x), np.negative(x),
    np.positive(x), np.less(x, y), np.not_equal(x, y), np.logical_xor(x, y), math.dist([x / 2], [y / 2]),
    math.dist((1, 2, 3), (3, 1, min(x, 9))),
"""
OF_INTEGERS = """
    np.gcd(x, y), np.lcm(x, y), np.fmod(x, y), *np.divmod(x, y), np.bitwise_and(x, y), np.bitwise_xor(x, y),
    np.invert(x), np.left_shift(x, 2), np.right_shift(x, 1), np.bitwise_count(x), np.negative(x),
    np.greater_equal(x, y), np.float_power(x, 2), np.sinc(x), np.isclose(x, y), np.logaddexp(x, y),
"""
FLOATS = [0.0, -0.0, 1e-40, 0.5, -0.75, 1.0, 1.000001, 8.0, 7.999999, -3.0, 1e30, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(
    ("kind", "text", "numbers"),
    [
        ("float", OF_FLOATS, [*FLOATS, 5e-324, 2.0**900 * (1 - 2.0**-53), sys.float_info.max]),
        ("np.float32", OF_FLOATS, FLOATS),
        ("np.int32", OF_INTEGERS, [0, 1, -1, 6, -15, 1000, 2**31 - 1]),
    ],
    ids=["float", "float32", "int32"],
)
def test_rarer_scalar_functions(compiled_device, kind, text, numbers):
    unit = cell(f"def rare(x: {kind}, y: {kind}):\n    return ({text})")["rare"]
    pairs = list(itertools.product(map(unit.__annotations__["x"], numbers), repeat=2))
    result = consume(compiled_device, unit, dict(zip("xy", map(np.array, zip(*pairs)), strict=True)))  # noqa: B905
    with np.errstate(all="ignore"):
        columns = [np.array(column) for column in zip(*itertools.starmap(unit, pairs), strict=True)]
    for name, wanted in zip(result, columns, strict=True):
        assert result[name].dtype == wanted.dtype, name
        rtol = 1e-6 if kind == "np.float32" else 1e-14
        np.testing.assert_allclose(result[name] + 0.0, wanted + 0.0, rtol=rtol, err_msg=name)


def counts(n: int, k: int, ordered: bool):
    return math.perm(n, k) if ordered else math.comb(n, k)


def test_comb_and_perm_are_exact_or_fail(device):
    cases = list(itertools.product([-1, 0, 5, 20, 21, 66, 67, 2**32], [-1, 0, 2, 20, 33, 65], [False, True]))
    stream = dict(zip(("n", "k", "ordered"), map(list, zip(*cases, strict=True)), strict=True))
    result = consume(device, counts, stream, on_error="skip")
    for row, (n, k, ordered) in enumerate(cases):
        if min(n, k) < 0 or counts(n, k, ordered) >= 2**63:
            assert causes(result)[row] == ("ValueError" if min(n, k) < 0 else "OverflowError")
        else:
            assert result["counts"][row] == counts(n, k, ordered)
