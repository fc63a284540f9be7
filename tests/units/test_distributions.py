"""The functions of `random` and `np.random`: their distributions, their errors, and their sameness."""

import functools
import itertools
import math
import random
import re

import numpy as np
import pytest
from scipy import stats

import gpuqueue
from gpuqueue import TranslationError
from tests.units.running import agree, assert_same, causes, cell, consume, consume_restlessly

DRAWS = 100_000
LEAST_P = 1e-4

# Each call, SciPy's distribution for it, and values of a and b to draw with.
REAL = {
    "random.random()": (lambda a, b: stats.uniform(), [(0, 0)]),
    "random.uniform(a, b)": (lambda a, b: stats.uniform(a, b - a), [(-3, 1e9)]),
    "random.gauss(a, sigma=b)": (stats.norm, [(1, 2)]),
    "random.normalvariate()": (lambda a, b: stats.norm(), [(0, 0)]),
    "random.lognormvariate(a, b)": (lambda a, b: stats.lognorm(b, scale=math.exp(a)), [(1, 0.5)]),
    "random.expovariate(a)": (lambda a, b: stats.expon(scale=1 / a), [(1e-5, 0), (1e5, 0)]),
    "random.gammavariate(a, b)": (lambda a, b: stats.gamma(a, scale=b), [(0.5, 3), (7, 0.1)]),
    "random.betavariate(a, b)": (stats.beta, [(2, 0.7)]),
    "random.paretovariate(a)": (lambda a, b: stats.pareto(a), [(2.5, 0)]),
    "random.weibullvariate(a, b)": (lambda a, b: stats.weibull_min(b, scale=a), [(2, 1.5)]),
    "random.triangular(a, b)": (lambda a, b: stats.triang(0.5, a, b - a), [(1, 4)]),
    "np.random.rand()": (lambda a, b: stats.uniform(), [(0, 0)]),
    "np.random.randn()": (lambda a, b: stats.norm(), [(0, 0)]),
    "np.random.uniform(high=b, low=a)": (lambda a, b: stats.uniform(a, b - a), [(0, 1e-9), (-1e9, 5)]),
    "np.random.normal(loc=a, scale=b)": (stats.norm, [(0, 1e-9), (-1e9, 1e7)]),
    "np.random.lognormal(a, b)": (lambda a, b: stats.lognorm(b, scale=math.exp(a)), [(0, 1e-3), (9, 30)]),
    "np.random.exponential(a)": (lambda a, b: stats.expon(scale=a), [(1e-9, 0), (1e9, 0)]),
    "np.random.gamma(a, b)": (
        lambda a, b: stats.gamma(a, scale=b),
        [(0.02, 1), (0.999, 2), (1, 1), (2.5, 1e-3), (1e4, 1), (1e14, 1)],
    ),
    "np.random.beta(a, b)": (stats.beta, [(0.02, 0.5), (0.5, 0.5), (1, 1), (0.1, 1e4), (3, 5), (1e7, 2e7)]),
    "np.random.chisquare(a)": (lambda a, b: stats.chi2(a), [(3, 0)]),
    "np.random.standard_t(a)": (lambda a, b: stats.t(a), [(3, 0)]),
    "np.random.standard_cauchy()": (lambda a, b: stats.cauchy(), [(0, 0)]),
    "np.random.rayleigh(a)": (lambda a, b: stats.rayleigh(scale=a), [(2, 0)]),
    "np.random.weibull(a)": (lambda a, b: stats.weibull_min(a), [(0.7, 0)]),
    "np.random.pareto(a)": (lambda a, b: stats.lomax(a), [(3, 0)]),
    "np.random.laplace(a, b)": (stats.laplace, [(1, 2)]),
    "np.random.logistic(a, b)": (stats.logistic, [(1, 2)]),
    "np.random.gumbel(a, b)": (stats.gumbel_r, [(1, 2)]),
    "np.random.triangular(a, 2, b)": (lambda a, b: stats.triang((2 - a) / (b - a), a, b - a), [(1, 5)]),
    "rng.uniform(a, b)": (lambda a, b: stats.uniform(a, b - a), [(1, 2)]),
    "rng.standard_normal(dtype=np.float64)": (lambda a, b: stats.norm(), [(0, 0)]),
    "np.random.default_rng().standard_exponential()": (lambda a, b: stats.expon(), [(0, 0)]),
}
WHOLE = {
    "random.randint(n, int(b))": (lambda a, b: stats.randint(a, b + 1), [(1, 6), (-3, -3)]),
    "random.randrange(n)": (lambda a, b: stats.randint(0, a), [(10, 0), (2**21 + 1, 0)]),
    "random.randrange(3 * n, 0, -3) // 3": (lambda a, b: stats.randint(1, a + 1), [(7, 0)]),
    "random.choice((2, 3, 4))": (lambda a, b: stats.randint(2, 5), [(0, 0)]),
    "random.getrandbits(n)": (lambda a, b: stats.randint(0, 2 ** int(a)), [(1, 0), (40, 0)]),
    "np.random.randint(n, b)": (stats.randint, [(0, 2), (-5, 1000), (-(2**61), 2**62)]),
    # The low bits of a long range, which one float's worth of bits would leave empty.
    "np.random.randint(n) % 16": (lambda a, b: stats.randint(0, 16), [(3 * 2**61, 0)]),
    "int(np.random.randint(2**64, dtype=np.uint64) >> 60)": (lambda a, b: stats.randint(0, 16), [(0, 0)]),
    "int(rng.integers(n, b, dtype=np.int8, endpoint=True))": (
        lambda a, b: stats.randint(a, b + 1),
        [(-128, 127)],
    ),
    "np.random.poisson(a)": (
        lambda a, b: stats.poisson(a),
        [(mean, 0) for mean in (0, 0.01, 1, 9.99, 10, 14.5, 1e3, 1e6)],
    ),
    # SciPy cannot give these, but they are normal to one part in a million.
    "np.random.poisson(lam=a) - n": (lambda a, b: stats.norm(0, a**0.5), [(1e13, 0), (9e18, 0)]),
    "np.random.binomial(n, 0.25) - n // 4": (lambda a, b: stats.norm(0, (a * 3 / 16) ** 0.5), [(2**62, 0)]),
    "np.random.binomial(n, b)": (
        lambda a, b: stats.binom(int(a), b),
        [(0, 0.5), (1, 0.3), (9, 1), (19, 0.5), (20, 0.5), (40, 0.97), (60, 0.2),
         (1e3, 0.9), (1e9, 0.4), (1e12, 1e-12)],
    ),
    "np.random.geometric(a)": (lambda a, b: stats.geom(a), [(0.999, 0), (0.3, 0), (1e-6, 0)]),
}  # fmt: skip
CALLS = [*REAL, *WHOLE]


@functools.cache
def any_call():
    lines = ["import random", "rng = np.random.default_rng(5)", "def draw(which: int, a: float, b: float):"]
    for which, call in enumerate(CALLS):
        answer = f"float({call}), 0" if call in REAL else f"0.0, {call}"
        number = "n = int(a); " if re.search(r"\bn\b", call) else ""
        lines.append(f"    if which == {which}: {number}return {answer}")
    return gpuqueue.unit(cell("\n".join([*lines, "    return 0.0, 0"]))["draw"])


def stream_of(cases, each):
    columns = zip(*((CALLS.index(call), float(a), float(b)) for call, a, b in cases), strict=True)
    return {name: np.repeat(column, each) for name, column in zip(("which", "a", "b"), columns, strict=True)}


CASES = [(call, a, b) for call, (_, pairs) in (REAL | WHOLE).items() for a, b in pairs]


def p_value(drawn, distribution):
    """Of a chi-squared test, over bins that reach far into both tails."""
    shares = np.concatenate([[2e-4, 1e-3], np.linspace(0.01, 0.99, 40), [0.999, 0.9998]])
    edges = np.unique(distribution.ppf(shares))
    expected = np.diff([0, *distribution.cdf(edges), 1]) * len(drawn)
    found = np.bincount(np.searchsorted(edges, drawn), minlength=len(expected))
    assert not found[expected == 0].any()
    possible = expected > 0
    return stats.chisquare(found[possible], expected[possible]).pvalue if possible.sum() > 1 else 1.0


def test_each_has_scipy_s_distribution(compiled_device):
    result = consume(compiled_device, any_call(), stream_of(CASES, DRAWS), seed=1)
    unlikely = {}
    for place, (call, a, b) in enumerate(CASES):
        drawn = result["draw_0" if call in REAL else "draw_1"][place * DRAWS :][:DRAWS]
        if not (p := p_value(drawn, (REAL | WHOLE)[call][0](a, b))) > LEAST_P:
            unlikely[call, a, b] = p
    assert unlikely == {}


def test_the_test_can_tell_a_near_miss():
    drawn = np.random.default_rng(0).poisson(14.5, DRAWS)
    assert p_value(drawn, stats.poisson(14.6)) < LEAST_P < p_value(drawn, stats.poisson(14.5))


def test_every_device_draws_the_same(compiled_device):
    agree(compiled_device, any_call(), stream_of(CASES, 40), rtol=1e-11, seed=3)


def test_a_draw_survives_a_suspension():
    def mixed(a: float):
        return np.random.beta(a, 2.0) + np.random.poisson(a), np.random.binomial(50, a / 40)

    stream = {"a": np.linspace(0.1, 30, 200)}
    assert_same(consume_restlessly(mixed, stream), consume("python", mixed, stream), 1e-12)


def test_arguments_fail_where_the_library_s_do(device):
    """It compares with the real functions, which a plain call of the unit runs."""
    # CPython's gamma and beta never return from NaN or infinity, so they get only finite numbers.
    numbers = [-1.0, -0.0, 0.0, 0.5, 3.0, 1e19, math.inf, math.nan]
    cases = [
        (call, a, b)
        for call in CALLS
        for a, b in itertools.product(numbers, repeat=2)
        if (call in REAL and call.startswith(("np", "rng"))) or "poisson(a" in call or max(a, b) < 4 > a + b
    ]
    found = []
    for start in range(0, len(cases), 100):  # a result keeps only so many failures
        part = cases[start : start + 100]
        failed = causes(consume(device, any_call(), stream_of(part, 1), on_error="skip"))
        found += [failed.get(row) for row in range(len(part))]
    different = {}
    for (call, a, b), cause in zip(cases, found, strict=True):
        try:
            any_call()(CALLS.index(call), a, b)
            wanted = None
        except (ValueError, ArithmeticError) as error:
            wanted = type(error).__name__
        if cause != wanted:
            different[call, a, b] = cause, wanted
    assert different == {}


def test_a_failure_names_the_user_s_line(device):
    def spread(scale: float):
        return np.random.gamma(2.0, scale)

    (failure,) = consume(device, spread, {"scale": [1.0, -1.0]}, on_error="skip").failures
    line = spread.__code__.co_firstlineno + 1
    place = f"test_distributions.py:{line}: return np.random.gamma(2.0, scale)"
    assert failure.message == f"ValueError: scale < 0, at {place}"


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("np.random.seed(3)", "give seed= to consume"),
        ("random.seed(x)", "give seed= to consume"),
        ("np.random.default_rng(3).random()", "give seed= to consume"),
        ("random.randint(0, x)", "must be an integer"),
        ("np.random.normal(mean=x)", "unexpected keyword argument 'mean'"),
    ],
)
def test_a_refusal_names_the_user_s_line(call, reason):
    unit = cell(f"import random\ndef draw(x: float):\n    return {call}")["draw"]
    with pytest.raises(TranslationError, match=reason) as caught:
        consume("cpu", unit, {"x": [1.0]})
    assert caught.value.line == 3 and not caught.value.callers


def test_arrays_are_drawn_in_c_order(device):
    generator = np.random.default_rng()

    def whole(n: int, shapes: gpuqueue.Array[float]):
        counts = np.random.geometric([0.5, 0.01], size=(2, 2))
        small = generator.integers(5, size=1, dtype=np.int8)
        return np.random.randn(2), np.random.gamma(shapes, 2.0), counts, small, np.random.random(n).sum()

    def single(n: int, shapes: gpuqueue.Array[float]):
        counts = np.array([np.random.geometric(p) for p in (0.5, 0.01, 0.5, 0.01)]).reshape(2, 2)
        small = np.array([generator.integers(5, dtype=np.int8)])
        normals = np.array([np.random.randn(), np.random.randn()])
        gammas = np.array([np.random.gamma(shapes[0], 2.0), np.random.gamma(shapes[1], 2.0)])
        return normals, gammas, counts, small, sum(np.random.random() for _ in range(n)) + 0.0

    job = {"stream": {"n": [0, 1, 50]}, "constants": {"shapes": [0.5, 3.0]}}
    expected = consume("python", single, **job).values()
    for got, wanted in zip(agree(device, whole, rtol=1e-12, **job).values(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-12, strict=True)


def picks(p: gpuqueue.Array[float]):
    order, rows, listed = np.arange(3), np.arange(6).reshape(3, 2), [0, 1, 2]
    np.random.shuffle(order)
    np.random.shuffle(rows)
    random.shuffle(listed)
    pairs = (
        (order[0], order[1]),
        (rows[0, 0] // 2, rows[1, 1] // 2),
        (listed[0], listed[1]),
        np.random.permutation(3)[:2],
        np.random.choice(3, 2, replace=False),
        np.random.choice((0, 1, 2), 2),
        np.random.choice(3, 2, p=p),
        np.random.choice(3, 2, False, p),
        (np.random.choice(3), np.random.choice(3, p=p)),
    )
    return np.array([3 * pair[0] + pair[1] for pair in pairs])


def test_choices_and_orders_have_their_chances(compiled_device):
    p, even, distinct = np.array([0.2, 0.3, 0.5]), np.full(3, 1 / 3), 1 - np.eye(3)
    chances = [*[distinct / 6] * 5, np.outer(even, even), np.outer(p, p)]
    chances += [np.outer(p / (1 - p), p) * distinct, np.outer(even, p)]
    drawn = consume(compiled_device, picks, 20_000, constants={"p": p})["picks"]
    for column, expected in zip(drawn.T, map(np.ravel, chances), strict=True):
        found = np.bincount(column, minlength=9)
        assert not found[expected == 0].any()
        assert stats.chisquare(found[expected > 0], expected[expected > 0] * len(column)).pvalue > LEAST_P
    agree(compiled_device, picks, 20, constants={"p": p})
    for wrong in ([0.5, 0.5], [0.5, 0.6, -0.1], [0.1, 0.1, 0.1], [1, 0, 0]):
        with pytest.raises(gpuqueue.ItemError, match="ValueError"):
            consume(compiled_device, picks, 1, constants={"p": wrong})


def test_all_draw_from_the_item_s_one_stream(device):
    generator, own, sample = np.random.default_rng(1), random.Random(2), np.random.ranf

    def theirs():
        return own.random(), np.random.randn(), generator.random(dtype=np.float32), sample(), random.random()

    def ours():
        uniform = gpuqueue.random
        return uniform(), gpuqueue.normal(), float(uniform(np.float32)), uniform(), uniform()

    unit = gpuqueue.unit(theirs)
    drawn = [list(consume(device, function, 9, seed=4).values()) for function in (unit, ours)]
    np.testing.assert_array_equal(*drawn)
    assert unit.program(frozenset()) is unit.program(frozenset())
