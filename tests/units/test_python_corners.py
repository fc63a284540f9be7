"""Where CPython raises for a number's type, or goes by a NaN's identity, no item gets another answer."""

import itertools
import math

import numpy as np
import pytest

from gpuqueue import TranslationError
from gpuqueue.units.unit import as_unit
from tests.units.direct import check_bodies, unit_of
from tests.units.running import agree, causes, cell, consume, cubin_bytes

pytestmark = pytest.mark.filterwarnings("ignore:.*np.bool.*index:DeprecationWarning")

PREAMBLE = "ROWS = ((1, 2, 3), (4, 5))\nKEYED = {0: 5, 1: 7}\nWITH_NAN = ((1.0, math.nan), (2.0,))"
USES_OF_AN_INTEGER = [
    "(3, 4)[k]",
    "[3, 4][k]",
    "list(range(n + 1))[k]",
    "len(list(range(n + 1))[k:])",
    "ROWS[n % 2][k]",
    "len(ROWS[n % 2][:k])",
    "range(5)[k]",
    "KEYED[k]",
    "sum(range(k, 4))",
    "sum(at for at, _ in enumerate((3, 4), k))",
    "np.ones(3)[k:].sum()",
    "len(np.zeros(k))",
    "len(np.ones(1).reshape(k))",
    "len([0] * k)",
    "math.gcd(k, 6)",
    "math.lcm(k, 6)",
    "math.isqrt(k)",
    "math.factorial(k)",
    "math.comb(3, k)",
    "math.trunc(k)",
    "math.ldexp(1.5, k)",
    "math.ldexp(k, 2)",
    "k in range(3)",
    "np.square(k) * np.int8(127) * np.int8(2)",
]
KINDS = ["n", "n > 0", "np.bool_(n)", "np.int32(n)"]
NUMBERS = {"kind": ("int", range(len(KINDS))), "n": ("int", [1])}


def of_one_type(use):
    lines = [f"if kind == {at}: return (lambda k: {use})({kind})," for at, kind in enumerate(KINDS)]
    return "\n".join([*lines, "return 0,"])


def of_several_types(use):
    lines = [f"if kind == {at}: k = {kind}" for at, kind in enumerate(KINDS)]
    return "\n".join(["k = 0", *lines, f"return {use},"])


@pytest.mark.parametrize("form", [of_one_type, of_several_types])
def test_an_integer_is_taken_where_python_takes_it(compiled_device, form):
    check_bodies(compiled_device, {use: form(use) for use in USES_OF_AN_INTEGER}, NUMBERS, PREAMBLE)


def test_math_trunc_takes_the_floats_that_python_does(compiled_device):
    def whole(x: float):
        return math.trunc(np.float32(x) if x > 2 else np.float64(x) if x > 1 else x)

    result = agree(compiled_device, whole, {"x": [-1.5, 1.5, 2.5]})
    assert result["whole"][:2].tolist() == [-1, 1]
    assert causes(result) == {2: "TypeError"}
    assert "not np.float32; convert it with int(...)" in result.failures[0].message


@pytest.mark.parametrize("use", ["return a[k]", "return grid[0, k]", "a[k] = 5", "a[k] += 5"])
def test_an_index_that_may_be_a_bool_is_not_read_as_a_place(compiled_device, use):
    unit = cell(f"""
        def unit(n: int):
            a, grid = np.ones(3), np.ones((2, 3))
            k = n > 0 if n > 1 else n
            {use}
            return a.sum()
    """)["unit"]
    result = consume(compiled_device, unit, {"n": [1, 2]}, on_error="skip")
    assert result["unit"][0] == unit(1)
    assert causes(result) == {1: "TypeError"}


def test_the_square_of_booleans_is_int8(compiled_device):
    body = "flags = np.ones(2, bool) & (n > 0)\nreturn (flags**2 * 100 * 2)[0], (flags**3 * 100 * 2)[0]"
    check_bodies(compiled_device, {"square": body}, {"n": ("int", [0, 1])})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("np.ldexp(n, np.int64(n))", r"float16.*float\(...\)"),
        ("(np.ones(2, bool) ** n)[0]", r"power of booleans.*astype\(int\)"),
        ("np.ones((2, 2)).sum(axis=True)[n]", "an axis must be an integer, not bool"),
    ],
)
def test_what_numpy_answers_in_another_type_or_not_at_all_is_refused(text, message):
    with pytest.raises(TranslationError, match=message):
        as_unit(cell(f"def unit(n: int): return {text}")["unit"]).program(frozenset("n"))


SEARCHES = [
    "x in (y, z)",
    "x not in [y, 1.0]",
    "x in (1.0, 2.0)",
    "x in WITH_NAN[int(z == 1.0)]",
    "x in np.array([y, z])",
    "(x, z) == (y, 1.0)",
    "(z, x) != (1.0, y)",
    "((x, 1), 2) == ((y, 1), 2)",
    "(x, 1) < (y, 2)",
    "(z, x) <= (1.0, y)",
    "(x if z == 1.0 else None) in (y, None)",
    "(1j * x,) == (1j * y,)",
]
FLOATS = {name: ("float", [1.0, 2.0, math.nan]) for name in "xyz"}


def searching_unit():
    return unit_of({text: f"return {text}," for text in SEARCHES}, FLOATS, PREAMBLE)


def test_a_nan_in_a_tuple_fails_the_item_only_if_its_identity_decides(compiled_device):
    unit = searching_unit()
    rows = list(itertools.product(range(len(SEARCHES)), *(values for _, values in FLOATS.values())))
    stream = dict(zip(["which", *FLOATS], map(np.array, zip(*rows, strict=True)), strict=True))
    result = consume(compiled_device, unit, stream, on_error="skip")
    failed = causes(result)
    for at, (which, *numbers) in enumerate(rows):
        copies = [float(repr(number)) for number in numbers]
        answers = {unit(which, *numbers)[0], unit(which, *copies)[0]}
        case = SEARCHES[which], numbers
        if at in failed:
            assert failed[at] == "NotImplementedError", case
            assert len(answers) == 2 or "1j" in SEARCHES[which], case
        else:
            assert answers == {result["unit_0"][at]}, case
    assert failed


def test_nvrtc_compiles_the_checks():
    uses = unit_of({use: of_several_types(use) for use in USES_OF_AN_INTEGER}, NUMBERS, PREAMBLE)
    for unit, columns in ((uses, NUMBERS), (searching_unit(), FLOATS)):
        assert cubin_bytes(unit, "which", *columns) > 0


def partial_results(n: int, count: int):
    return sum(n if k < 2 else -n for k in range(count)), math.prod(n if k < 2 else 0 for k in range(count))


def test_a_sum_or_product_fails_at_its_first_partial_result_past_64_bits():
    result = agree("cpu", partial_results, {"n": [2**62, 2**40, 5], "count": [4] * 3})
    assert causes(result) == {0: "OverflowError", 1: "OverflowError"}
    assert result.stats.steps == 2 + (4 + 2) + 8
