"""Each operator and function, on awkward values of each type, against what CPython and NumPy really do."""

import itertools
import math

import numpy as np
import pytest

import gpuqueue
from gpuqueue.units.unit import as_unit
from tests.units.running import cell, consume

TYPES = {
    "i": int, "j": int, "x": float, "y": float, "p": bool, "q": np.bool_, "c": np.int8, "b": np.uint8,
    "m": np.int32, "n": np.int32, "u": np.uint32, "s": np.int64, "w": np.uint64,
    "f": np.float32, "g": np.float32, "d": np.float64,
}  # fmt: skip
WHOLE = [0, 1, -1, 2, 3, -3, 7, 31, 32, 63, 64, 127, -128, 255, 2**31 - 1, -(2**31), 2**32 - 1, 3037000500]
WHOLE += [2**53 + 1, -(2**53) - 3, 2**62 + 12345, 2**63 - 1, -(2**63), 2**64 - 1]
REAL = [
    0.0,
    -0.0,
    0.1,
    0.5,
    -0.5,
    1.0,
    -1.0,
    1.5,
    2.5,
    -2.5,
    2.675,
    0.125,
    3.0,
    -7.25,
    100.0,
    800.0,
    1e-30,
    1e30,
]
REAL += [2.0**53, 2.0**63, -(2.0**63), math.inf, -math.inf, math.nan]
SAMPLES = 150
ANY_ZERO = ("np.minimum", "np.maximum", "np.fmin", "np.clip")  # NumPy leaves the sign of a zero open


def combinations(pairs, symbols):
    return [f"{a} {symbol} {b}" for a, b in map(str.split, pairs.split(",")) for symbol in symbols.split()]


def calls(prefix, names, arguments):
    return [f"{prefix}{name}({given})" for name in names.split() for given in arguments]


EXACT = {
    "python": [
        *combinations(
            "i j, i 3, i -1, i 8, -5 j, p j, p p, (i&255) (j%40)", "+ - * / // % & | ^ << >> < == >="
        ),
        *combinations("x y, i y, x j, x 0.1, 3 y", "+ - * / // % < == >="),
        *[
            "-i",
            "~i",
            "-p",
            "not x",
            "i**2",
            "i**3",
            "(i % 9 - 4) ** (j % 70)",
            "2 ** (j & 127)",
            "i * -7",
            "5 - i",
        ],
        *calls("", "abs int float bool round", "ixp"),
        *calls("", "min max", ["i, j", "x, y", "i, j, 3"]),
        *calls("math.", "floor ceil trunc sqrt fabs isnan isinf isfinite degrees", "xi"),
        *calls("math.", "copysign fmod remainder nextafter", ["x, y"]),
        *["round(x, 2)", "round(x, 0)", "round(i, 1)", "divmod(i, j)[1]", "math.gcd(i, j)", "math.isqrt(i)"],
        *[
            "i.bit_length()",
            "i.bit_count()",
            "math.modf(x)[0]",
            "math.ldexp(x, i % 2000)",
            "i or j",
            "x and y",
        ],
        *["sum((x, y, 0.1, 1e30, -1e30))", "i < j < 5", "i in (1, j)", "(i, 1) == (j, 1)", "x / 2**64"],
    ],
    "numpy": [
        *combinations(
            "m n, c c, b c, u m, w w, s m, m i, b 3, w 8, m -4, p u", "+ - * / // % & ^ << >> < =="
        ),
        *combinations("f g, f x, i f, f m, c f, d y, f 0.1, w s", "+ - * / // % < =="),
        *combinations("q q, q p", "+ * & ^ =="),
        *[
            "q + i",
            "-m",
            "-u",
            "~b",
            "~q",
            "abs(m)",
            "abs(f)",
            "m**2",
            "u ** b",
            "w < i",
            "i >= w",
            "b == 300",
        ],
        *[
            "w * 0x9E3779B97F4A7C15",
            "w & (2**64 - 2)",
            "min(m, n)",
            "max(f, g)",
            "int(w)",
            "round(f)",
            "w.bit_count()",
        ],
        *calls("np.", "int8 uint8 int32 uint32 int64 uint64 float32 bool_", "imw"),
        *calls("np.", "int32 uint8 uint64 float32", "x"),
        *calls("np.", "sqrt floor rint abs sign square isnan isfinite signbit", "fxm"),
        *calls("np.", "minimum maximum fmin", ["f, g", "m, n", "x, y", "f, 0.5"]),
        *["np.clip(f, -1, 1)", "np.clip(x, 0.0, y)", "np.logical_and(i, x)", "np.mod(i, j)"],
    ],
}
CLOSE = [
    *calls("math.", "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh", "x"),
    *calls("math.", "asinh acosh atanh erf erfc gamma cbrt", "x"),
    "math.lgamma(abs(x) + 3)",
    *calls("math.", "atan2 hypot pow log", ["x, y"]),
    *calls("np.", "exp log sin cos arccos tanh log1p", "fd"),
    *[
        "x**y",
        "x**2",
        "x**3",
        "x**0.5",
        "x**-1",
        "x**7",
        "i**-2",
        "f**g",
        "f**2",
        "np.arctan2(f, g)",
        "math.log(f)",
    ],
]


def samples(kind, rng):
    if kind in (bool, np.bool_):
        return rng.random(SAMPLES) < 0.5
    if np.dtype(kind).kind == "f":
        return rng.choice(np.array(REAL, kind), SAMPLES)
    limits = np.iinfo(kind)
    return rng.choice(
        np.array([value for value in WHOLE if limits.min <= value <= limits.max], kind), SAMPLES
    )


def python_answer(code, names):
    """The value, or the name of the error that the item must fail with."""
    try:
        with np.errstate(all="ignore"):
            value = eval(code, {"math": math, "np": np}, names)
    except (ArithmeticError, ValueError, MemoryError) as error:
        return "OverflowError" if isinstance(error, MemoryError) else type(error).__name__
    if isinstance(value, complex):
        return "ValueError"
    return "OverflowError" if type(value) is int and not -(2**63) <= value < 2**63 else value


def signature():
    return ", ".join(
        f"{name}: {'np.' * issubclass(kind, np.generic)}{kind.__name__}" for name, kind in TYPES.items()
    )


def check(device, texts, ulps=0):
    rng = np.random.default_rng(0)
    columns = {name: samples(kind, rng) for name, kind in TYPES.items()}
    rows = [{name: TYPES[name](column[row]) for name, column in columns.items()} for row in range(SAMPLES)]
    lines, expected = [f"def unit(which: int, {signature()}):"], []
    for number, text in enumerate(texts):
        # Python would try to fill memory with a huge shift, where 200 places overflow just as well.
        code = compile(text.replace("<< j", "<< min(j, 200)"), text, "eval")
        expected.append([python_answer(code, row) for row in rows])
        dtype = next(
            (np.asarray(value).dtype for value in expected[-1] if not isinstance(value, str)), np.dtype(int)
        )
        alone = cell(f"def alone({signature()}): return {text}")["alone"]
        assert as_unit(alone).program(frozenset(TYPES)).outputs[0].dtype == dtype, text
        result = f"0, np.float64({text})" if dtype.kind == "f" else f"np.int64({text}), 0.0"
        lines.append(f"    if which == {number}: return {result}")
    stream = {name: np.tile(column, len(texts)) for name, column in columns.items()}
    stream["which"] = np.repeat(np.arange(len(texts)), SAMPLES)
    result = consume(device, cell("\n".join(lines))["unit"], stream, on_error="skip")
    causes = {failure.index: failure.message.partition(":")[0] for failure in result.failures}
    wholes, reals, wrong = result["unit_0"].data.tolist(), result["unit_1"].data.tolist(), {}
    for index, (number, row) in enumerate(itertools.product(range(len(texts)), range(SAMPLES))):
        wanted = expected[number][row]
        if isinstance(wanted, str) or not result.valid[index]:
            got = "no failure" if result.valid[index] else causes.get(index, "a failure")
            right = isinstance(wanted, str) and got in (wanted, "a failure")
        elif isinstance(wanted, float | np.floating):
            got = reals[index]
            right = same_float(got, wanted, ulps, signed=not texts[number].startswith(ANY_ZERO))
        else:
            got = wholes[index]
            right = (got - int(wanted)) % 2**64 == 0
        if not right:
            used = {
                name: rows[row][name] for name in compile(texts[number], "", "eval").co_names if name in TYPES
            }
            wrong.setdefault(texts[number], (used, got, wanted))
    assert not wrong, "\n".join(f"{text}: {case}" for text, case in wrong.items())


def same_float(got, wanted, ulps, signed):
    if ulps and math.isfinite(wanted):
        return abs(got - float(wanted)) <= ulps * float(np.spacing(abs(wanted)))
    return repr(got) == repr(float(wanted)) or (not signed and got == wanted)


@pytest.mark.parametrize("group", EXACT)
def test_exact_operations_match_bit_for_bit(compiled_device, group):
    check(compiled_device, EXACT[group])


def test_other_functions_match_to_a_few_ulp(compiled_device):
    check(compiled_device, CLOSE, ulps=16)


def test_a_variable_has_the_join_of_its_assignments(compiled_device):
    def total(a: np.float32):
        x = 0.0
        x += a
        return x * 5.0

    result = consume(compiled_device, total, {"a": np.array([1, 2, 3], np.float32)})["total"]
    assert result.dtype == np.float32
    assert result.tolist() == [5, 10, 15]


def test_fastmath_wraps_but_survives_division_by_zero(device):
    @gpuqueue.unit(fastmath=True)
    def fast(a: int, b: int, x: np.float32):
        return a * 6364136223846793005 // b, x**5, np.exp(x), math.cos(x), max(x, 0.0)

    stream = {"a": [3, 3], "b": [7, 0], "x": np.array([-1.5, 1], np.float32)}
    result = consume(device, fast, stream, on_error="skip")
    assert result["fast_0"][0] == (3 * 6364136223846793005 - 2**64) // 7
    rest = [result[f"fast_{place}"][0] for place in range(1, 5)]
    assert rest == pytest.approx([-7.59375, math.exp(-1.5), math.cos(-1.5), 0], rel=1e-4)
    assert result.failures[0].message.startswith("ZeroDivisionError")
