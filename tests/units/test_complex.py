"""Complex values, against CPython's and NumPy's."""

import cmath
import functools
import itertools
import math
import sys

import numpy as np
import pytest

import gpuqueue
from gpuqueue import TranslationError
from tests.units.running import agree, cell, consume

PARTS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.3,
    -2.0,
    4.0,
    710.2,
    -1e4,
    1e-200,
    5e-324,
    1.7e308,
    math.inf,
    -math.inf,
    math.nan,
]
INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
FUNCTIONS = ("sqrt", "exp", "log", "log10", *INVERSES, *(f"a{name}" for name in INVERSES))

# These must agree bit for bit, and the others to rounding.
EXACT = [
    *("z + w", "z - w", "z * w", "z / w", "-z", "z.conjugate()", "w.real * z", "z / w.imag", "w.real - z"),
    *("3 / z", "z + True", "z == w", "z != w.real", "not z", "complex(z, w)", "sum((z, w, 1.5))"),
    *("z**2", "z**-3", "pow(z, 0)", "z ** (int(w.real == 1) + 99)", "cmath.isnan(z)", "cmath.isinf(z)"),
    *("cmath.isfinite(z)", "cmath.isclose(z, w, rel_tol=0.5)"),
]
ROUNDED = [
    *(f"cmath.{name}(z)" for name in FUNCTIONS),
    *("abs(z)", "cmath.phase(z)", "cmath.polar(z)[0]", "cmath.rect(z.real, z.imag)", "cmath.sqrt(z.real)"),
]
POWERS = ["z**w", "2.0**z", "z**0.5", "cmath.log(z + 1e-9, w)"]
NUMPY_OPERATORS = ["z + w", "z * w", "z / w", "1 / z", "z * 2.5", "z == w", "z**2", "z**3", "z**-5", "abs(z)"]
NUMPY_FUNCTIONS = [
    *(f"np.{name.replace('a', 'arc', name[0] == 'a')}(z)" for name in FUNCTIONS),
    *("np.angle(z, deg=True)", "np.conj(z)", "np.real(z)", "np.isnan(z)", "np.isinf(z)", "np.isreal(z)"),
]
NUMPY_RARITIES = [
    *("z**w", "np.power(z, 0.5)", "np.square(z)", "np.reciprocal(z)", "np.log2(z)", "np.exp2(z)"),
    *("np.log1p(z)", "np.expm1(z)", "np.isclose(z, w, 0.5)", "np.round(z, 1)", "np.add(z, 1)"),
    *("np.iscomplex(z)", "np.abs(z)"),
]


def numbers(parts, random_count):
    drawn = np.random.default_rng(0).normal(0, 2, (random_count, 2))
    return [complex(*pair) for pair in (*itertools.product(parts, repeat=2), *drawn)]


def pairs(parts, random_count=100):
    """Each number stands on both sides, beside several others."""
    first = numbers(parts, random_count)
    return [(z, first[(at * step + 7) % len(first)]) for step in (1, 11, 58) for at, z in enumerate(first)]


@functools.cache
def any_of(kind, *texts):
    lines = ["import cmath", f"def compute(which: int, z: {kind}, w: {kind}) -> complex:"]
    lines += [f"    if which == {which}: return {text}" for which, text in enumerate(texts)]
    return gpuqueue.unit(cell("\n".join([*lines, "    return 0"]))["compute"])


def outcome(unit, *arguments):
    try:
        with np.errstate(all="ignore"):
            return complex(unit(*arguments))
    except (ArithmeticError, ValueError) as error:
        return type(error).__name__


def is_near(got, wanted, tolerance):
    if isinstance(got, str) or isinstance(wanted, str) or not tolerance:
        return repr(got) == repr(wanted)
    size = max((abs(part) for part in (wanted.real, wanted.imag) if math.isfinite(part)), default=0)
    return all(
        repr(x) == repr(y) or (abs(x - y) <= tolerance * size + 1e-320 and (x or y))
        for x, y in ((got.real, wanted.real), (got.imag, wanted.imag))
    )


def differences(device, kind, texts, given, tolerance):
    unit, found = any_of(kind, *texts), []
    number = unit.function.__annotations__["z"]
    with np.errstate(all="ignore"):
        given = [(number(z), number(w)) for z, w in given]
    z, w = map(np.array, zip(*given, strict=True))
    for which, text in enumerate(texts):
        result = consume(device, unit, {"z": z, "w": w}, constants={"which": which}, on_error="skip")
        answers = np.ma.getdata(result["compute"]).tolist()
        for failure in result.failures:
            answers[failure.index] = failure.message.partition(":")[0]
        wrong = [
            (text, pair, got, wanted)
            for pair, got in zip(given, answers, strict=True)
            if not is_near(got, wanted := outcome(unit, which, *pair), tolerance)
        ]
        found += wrong[:3]
    return found


@pytest.mark.parametrize(
    ("kind", "texts", "parts", "tolerance"),
    [
        ("complex", EXACT, PARTS, 0),
        ("complex", ROUNDED, PARTS, 2e-15),
        ("complex", POWERS, [*PARTS[:7], math.inf, math.nan], 1e-13),
        ("np.complex128", NUMPY_OPERATORS + NUMPY_FUNCTIONS, PARTS, 2e-15),
        ("np.complex64", NUMPY_OPERATORS + NUMPY_RARITIES, [1.0, -1.0, 0.3, -2.0, 0.0], 5e-6),
    ],
    ids=["exact", "cmath", "powers", "complex128", "complex64"],
)
def test_answers_and_errors_are_python_s(compiled_device, kind, texts, parts, tolerance):
    found = differences(compiled_device, kind, texts, pairs(parts), tolerance)
    assert not found, "\n".join(map(str, found))


def test_types_are_python_s(device):
    def mixed(z: complex, single: np.complex64, x: np.float32, y: np.float64, n: np.int16):
        return (
            *(z * x, x * z, z * y, y * z, single * 2.5, single * y, single + n, 1j * n, single * z, x * 1j),
            *(abs(single), single.real, np.sqrt(z), cmath.sqrt(single), np.exp(single), np.complex64(z)),
            *(n.real, x.imag, y.conjugate(), np.angle(x), np.complex128(x, 2), complex("1+2j")),
        )

    given = (1 + 2j, np.complex64(3 - 1j), np.float32(0.5), np.float64(2), np.int16(3))
    result = consume(device, mixed, dict(zip(("z", "single", "x", "y", "n"), zip(given), strict=True)))
    for name, wanted in zip(result, mixed(*given), strict=True):
        assert result[name].dtype == np.asarray(wanted).dtype, name
        assert result[name][0] == pytest.approx(wanted, rel=1e-6)


def test_a_size_is_compared_exactly_with_a_limit(compiled_device):
    def outside(z: complex):
        size = abs(z)
        return abs(z) > 1.1, size > 1.1, abs(z) <= 1.1, size <= 1.1

    z = [*(1.1 * np.exp(1j * np.arange(300))), *numbers([0, 1, 1e-200, 1e200, math.inf, math.nan], 50)]
    first, first_plain, second, second_plain = consume(compiled_device, outside, {"z": z}).values()
    np.testing.assert_array_equal([first, second], [first_plain, second_plain])
    assert 0 < first[:300].sum() < 300


def escape(c: complex, limit: int = 50):
    z = 0j
    for steps in range(limit):
        z = z**2 + c
        if abs(z) > 2:
            return steps, z
    return limit, z


@pytest.mark.parametrize("fastmath", [False, True])
def test_a_loop_of_complex_numbers_takes_no_extra_steps(compiled_device, fastmath):
    c = np.linspace(-2, 0.5, 41) + 0.7j
    result = agree(compiled_device, gpuqueue.unit(escape, fastmath=fastmath), {"c": c}, rtol=1e-9 * fastmath)
    assert result["escape_0"].tolist() == [escape(complex(point))[0] for point in c]


def test_a_real_variable_may_become_complex(compiled_device):
    def series(c: complex, n: int, total: gpuqueue.Tally[complex]):
        z = 0
        for _ in range(n):
            z = z * z + c
        total[0] += z
        try:
            return 1 / z, sum(c**k for k in range(n)), (1, 1j, -1, -1j)[n % 4]
        except ZeroDivisionError:
            return 0.5, z.imag, z.conjugate()

    agree(compiled_device, series, {"c": [1j, 0.5j, 0, 2 - 1j], "n": [0, 3, 2, 1]}, constants={"total": [0]})


def test_arrays_and_rows_hold_complex_numbers(device):
    table = np.array([1j, 2])

    def spectrum(row: gpuqueue.Ragged[np.complex64], weights: gpuqueue.Array[complex]):
        sums = np.zeros(2, complex)
        for at, z in enumerate(row):
            sums[at % 2] += z * weights[at] * table[at % 2]
        return sums, np.abs(np.exp(1j * sums)).max(), weights[-1]

    rows, weights = [np.complex64([1j, 2, 3 - 1j]), np.complex64([])], np.array([1, 1j, 0.5 + 0.5j])
    result = consume(device, spectrum, {"row": rows}, constants={"weights": weights})
    for at, row in enumerate(rows):
        for got, wanted in zip(result.values(), spectrum(row, weights), strict=True):
            np.testing.assert_allclose(got[at], wanted, rtol=1e-14, strict=True)


def test_a_failure_names_the_user_s_line(device):
    def ratio(z: complex):
        return cmath.exp(1 / z)

    failures = consume(device, ratio, {"z": [0, 1e-3, 1j]}, on_error="skip").failures
    place = f"at test_complex.py:{ratio.__code__.co_firstlineno + 1}: return cmath.exp(1 / z)"
    zero = (
        "division by zero"
        if device == "python" and sys.version_info >= (3, 14)
        else "complex division by zero"
    )
    assert [failure.message for failure in failures] == [
        f"ZeroDivisionError: {zero}, {place}",
        f"OverflowError: math range error, {place}",
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("z < 1", "have no order"),
        ("max(z, 1)", "max takes no complex"),
        ("z // 2", r"only \+ - \* / and \*\*"),
        ("math.sqrt(z)", "use cmath.sqrt"),
        ("float(z)", "give it z.real"),
        ("np.float32(z)", "not a complex value"),
        ("cmath.exp(z, 1)", "cannot call exp like this"),
    ],
)
def test_what_has_no_complex_answer_is_refused(text, reason):
    with pytest.raises(TranslationError, match=reason):
        consume("cpu", cell(f"import cmath\ndef f(z: complex):\n    return {text}")["f"], {"z": [1j]})
