"""Wherever two types meet, the answer is that of CPython, and the usual loops pay nothing for it."""

import math
import re

import numpy as np
import pytest

from gpuqueue import TranslationError
from tests.units import mixed_functions
from tests.units.direct import check_bodies
from tests.units.running import agree, causes, cell, consume, source_of

HELPERS = """
TABLEAU = ((0,), (1 / 5, 3), (2**53 + 1, 0.5, np.float32(0.1)))
SCALES = {"coarse": 10, "fine": 0.1}

def clipped(value, top):
    if value > top:
        return top
    return value

def find(row, wanted):
    for at, value in enumerate(row):
        if value == wanted:
            return at

def scaled(value, by=None):
    if value > 2:
        by = 0.5
    return value if by is None else value * by
"""
BODIES = {
    "a cast is kept": """
        code = 0
        for letter in row:
            letter = int(letter)
            code = code * 4 + letter
        return code,
    """,
    "min gives its operand's type": "return sum(min(q, 60) for q in row), int(min(n, math.inf)) % 1000",
    "a name is used again": """
        for i in row:
            pass
        places = 0
        for i in range(60):
            places += i
        return places,
    """,
    "a loop runs no time": """
        total = 0.0
        for value in row:
            total += np.float32(value)
        return total / len(row), total * 0.1
    """,
    "a first turn in float64": """
        x = 0.1
        for _ in row:
            x = x * x * 1e-3 + f
        return x,
    """,
    "choices": "return (n if f > 1 else f) % 10, (n or f) * 0.1, (f and n) // 3, clipped(f, 1) / 3",
    "bools": "t = n > 1 if f > 1 else f > 0\nreturn t + t, (0 < n < f) + (0 < n < f), t is True, ~t",
    "tuples": "a, b = (n, f) if row[:1].size else (f, 1)\nreturn a % 7, b * 0.1, (1, f, n)[n % 3] % 10",
    "a ragged table": "r = TABLEAU[n % 3]\nreturn r[0] % 10, sum(c * 3 for c in r[1:]), 3 in r, len(r)",
    "tuples of two lengths": "t = (n,) if f > 1 else (f, 2)\nreturn len(t), t[-1] % 9, sum(x % 4 for x in t)",
    "None before a loop": """
        last, rises = None, 0
        for at, value in enumerate(row):
            if at > 0 and value > last:
                rises += 1
            last = value
        return rises, last is None, last or -1
    """,
    "None from a helper": "at = find(row, 93)\nreturn at is not None and row[at], scaled(f), scaled(n) % 5",
    "None in arithmetic": "return find(row, 93) + 1,",
    "functions and text": """
        function, mode = (math.floor, "coarse") if n else (abs, "fine")
        return function(f), mode == "fine", SCALES[mode] * 3
    """,
    "a float as an index": "at = 0 if f > 1 else 0.0\nreturn range(5)[at], (3, 4)[at]",
    "stores": """
        small, cells = np.zeros(1, np.uint8), np.zeros(2, np.float32)
        small[0] = np.int8(-1) if f > 1 else n % 300
        cells[np.int32(1) if n else 0] += n or f
        return small[0], cells[0], cells[1]
    """,
    "arrays of them": """
        x = f if n else 0.1
        pair, full = np.array((x, x * 3)), np.full(2 if n else np.int32(2), x)
        return pair[1] * 0.1, full[0] * 0.1, (np.ones(2, np.float32) * x)[0], np.array([x, n])[0]
    """,
    "complex numbers": """
        z = 0
        for _ in row:
            z = z * z * 0.5 + complex(f, 0.25)
        return z.real, z.imag
    """,
    "a start past 64 bits": """
        best = 10**30
        for value in row:
            best = min(best, int(value))
        return best, best > n
    """,
    "the floor of a large integer": "return math.floor(np.int64(n) if f > 1 else n) % 10,",
    "a clamp before a cast": """
        near, far = max(0, min(f * 1e9 - 1, 1e9)), min(f * 1e7, 2**24 + 1)
        return np.uint32(near), int(near), np.int32(far), np.uint8(max(f - 1, 0) if n else 300)
    """,
    "a cast of a constant that wraps": """
        return np.uint32(f if n else np.int32(-1)), np.int8(max(f, np.uint8(200)))
    """,
    "a slice of two axes": """
        table, at = np.arange(12.0).reshape(2, 6), np.uint64(n % 5) if f > 1 else n if f else 0.5
        table[0, at : at + 2] = -1
        return table[:, at : at + 2].sum(), len(table[1, at:])
    """,
    "the sign of a bool": "return np.sign(f if n else True),",
    "a rounded bool": "return round(2 if n > 1 else f > 1 if n else True),",
    "the sign of a hoisted zero": """
        a, total = np.int32(n % 2), 1.0
        for _ in range(n % 3 + 1):
            total *= 0.0 - a
        return total,
    """,
    "the sign of zero": "return 0.0 - np.int8(n % 2), 0.0 - abs(f), -(0 if n else f), (0 if n else f) * -1",
}
PARAMETERS = {
    "n": ("int", [0, 1, 299, 2**53 + 1]),
    "f": ("np.float32", np.float32([0, 0.3, 2.7])),
    "row": ("Ragged[np.uint8]", [np.uint8([]), np.uint8([70, 93, 80, 250, 61])]),
}


def test_types_that_meet_give_the_answer_of_a_direct_call(compiled_device):
    check_bodies(compiled_device, BODIES, PARAMETERS, HELPERS)


def test_generated_functions_give_the_answer_of_a_direct_call(compiled_device):
    counts = mixed_functions.check(compiled_device, mixed_functions.written(20, 1), 1)
    assert counts["functions"] >= 15 and counts["answered"] >= 300


COLUMNS = {
    "0.0 if n else f": np.float32,
    "x if n else f": np.float32,
    "1e300 if n else f": np.float64,
    "n if n else x": np.float64,
    "min(u, 60)": np.uint8,
    "max(u, 300) if n else u": np.int64,
    "n if n else k": np.int64,
    "max(0, k)": np.int32,
    "u if n else k": np.int32,
    "n > 0 and f > 0": np.bool_,
    "1 if n else 1j": np.complex128,
    "again": np.int32,
}


def test_a_column_has_the_promoted_type_if_that_holds_every_answer():
    unit = cell(f"""
        def f(n: int, x: float, f: np.float32, u: np.uint8, k: np.int32):
            again = k
            again = int(again) % 7
            return {", ".join(f"({text})" for text in COLUMNS)}
    """)["f"]
    stream = {"n": [0, 2**40], "x": [0.5] * 2, "f": [1.5] * 2, "u": [200] * 2, "k": [-3] * 2}
    result = agree("cpu", unit, stream)
    assert [result[name].dtype for name in result] == list(COLUMNS.values())
    expected = unit(2**40, 0.5, np.float32(1.5), np.uint8(200), np.int32(-3))
    assert tuple(result[name][1] for name in result) == expected


def test_an_item_fails_if_its_column_cannot_hold_its_answer():
    unit = cell("def f(x: float, f: np.float32): return None if x < 0 else x or f")["f"]
    result = agree("cpu", unit, {"x": [1e300, -1.0, math.inf, 0.0], "f": [2.0] * 4})
    assert causes(result) == {0: "OverflowError", 1: "TypeError"}
    assert result["f"][2:].tolist() == [math.inf, 2.0]


@pytest.mark.parametrize(
    ("zero", "typed", "loop"),
    [
        ("0.0", "np.float32(0)", "x += v"),
        ("0", "np.float32(0)", "x += v"),
        ("0", "0.0", "x += float(v)"),
        ("0", "np.float32(0)", "if v > x: x = v"),
        ("0.0", "np.float32(0)", "x = (x * x - 0.5 * x) * 2 + v"),
        ("0.0", "np.float64(0)", "x = x * x + np.float64(v)"),
    ],
)
def test_a_loop_is_the_same_whether_or_not_its_first_value_is_cast(zero, typed, loop):
    def step(first):
        text = f"def f(row: Ragged[np.float32]):\n x = {first}\n for v in row:\n  {loop}\n return x\n"
        source = source_of(cell(text)["f"], "row")
        body = source[source.index("bool step") : source.index("void finish")]
        lines = [line for line in body.splitlines() if "=" in line and not line.startswith("#")]
        # Copies from one variable to another cost nothing.
        return [
            re.sub(r"\b\w+_\d*\b", "_", line) for line in lines if not re.fullmatch(r" *\w+ = \w+_\d*;", line)
        ]

    assert step(zero) == step(typed)


def test_a_cast_of_a_clamped_float_tests_no_tag():
    def choices(low, high):
        unit = cell(f"""
            @gpuqueue.unit(fastmath=True)
            def f(x: np.float32):
                return np.uint32(max({low}, min(x, {high})))
        """)["f"]
        return source_of(unit, "x").count("?")

    assert choices("0", "1e9") == choices("np.float32(0)", "np.float32(1e9)")


def test_under_fastmath_a_cast_of_an_integer_constant_still_wraps(compiled_device):
    unit = cell("""
        @gpuqueue.unit(fastmath=True)
        def f(x: np.float32):
            return np.uint8(min(x, np.int8(-3))), np.int8(max(x, np.uint8(200)))
    """)["f"]
    result = consume(compiled_device, unit, {"x": np.float32([5])})
    assert [result[name][0] for name in result] == [253, -56]


def test_a_tuple_that_grows_in_a_loop_is_refused():
    unit = cell("def f(n: int):\n t = ()\n for _ in range(n): t = (t, 1)\n return len(t)\n")["f"]
    with pytest.raises(TranslationError, match="let no tuple grow in a loop"):
        source_of(unit, "n")


@pytest.mark.parametrize("clamped", ["max(0, 1 - x * x)", "min(1 - x * x, 1)", "(0 if x > 1 else 1 - x * x)"])
def test_under_fastmath_a_whole_constant_does_not_widen_a_float32_loop(compiled_device, clamped):
    unit = cell(f"""
        @gpuqueue.unit(fastmath=True)
        def f(x: np.float32, turns: int):
            for _ in range(turns):
                x = x * 0.9 + np.sqrt({clamped}) * 0.1
            return x
    """)["f"]
    assert "f64" not in source_of(unit, "x", "turns")
    x = np.float32([0.1, 0.5, 0.9] + [3.0] * ("min" not in clamped))
    result = consume(compiled_device, unit, {"x": x, "turns": [20] * len(x)})
    np.testing.assert_allclose(result["f"], [unit(first, 20) for first in x], rtol=1e-5)
