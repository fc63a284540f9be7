"""A GPU divides, raises and checks in ways of its own. The lane emulator runs those too."""

import math

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Array
from gpuqueue.core.options import RunOptions
from gpuqueue.engine.gpu.nvrtc import compile_cubin
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.units.prepare import prepare
from tests.kernels.emulated_engine import consume_on_emulator
from tests.units.running import assert_same, causes, cell, consume, cubin_bytes, source_of
from tests.units.test_emitted import part
from tests.units.test_pass_gains import source_with
from tests.units.test_passes import lines

ODD_FLOATS = [0.0, -0.0, math.inf, -math.inf, math.nan, 5e-324, 2.0**-1022, 1.7976931348623157e308, -1.0, 1.0]


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def on_lanes(request):
    def run(unit, stream, **options):
        if request.param == "gpu":
            return consume("gpu", unit, stream, on_error="skip", **options)
        return consume_on_emulator(unit, stream, on_error="skip", **options)

    run.rows = 2**21 if request.param == "gpu" else 2**11
    return run


def same_bits(got, wanted):
    got = np.ma.getdata(got)
    return ((got.view(np.uint64) == wanted.view(np.uint64)) | (np.isnan(got) & np.isnan(wanted))).all()


def hard_divisions(rows):
    """Quotients all but halfway between two floats, divisors of all ones, and the ends of the range."""
    rng = np.random.default_rng(3)
    a, b = rng.uniform(1, 2, (2, rows))
    for row, divisor in enumerate((b[: rows // 32] * 2**52).astype(int).tolist()):
        divisor |= 1
        for miss in (1, -1, 3, -3):
            midpoint = miss * pow(divisor, -1, 2**54) % 2**54
            if midpoint > 2**53:
                a[row], b[row] = (midpoint * divisor - miss) >> 54, divisor
    b[rows // 4 : rows // 2] = 2 - rng.integers(1, 4, rows // 4) * 2.0**-52
    a[rows // 4 : rows // 3] = 1 + rng.integers(0, 4, rows // 3 - rows // 4) * 2.0**-52
    far = slice(3 * rows // 4, rows)
    with np.errstate(all="ignore"):
        a[far], b[far] = np.ldexp([a[far], -b[far]], rng.integers(-1080, 1025, (2, rows // 4)))
    a[-100:], b[-100:] = np.repeat(ODD_FLOATS, 10), np.tile(ODD_FLOATS, 10)
    return a, b


def float_quotients(a: np.float64, b: np.float64, turns: int):
    by_fixed = by_changing = reverse = by_constant = a
    x, y = b, b
    for _ in range(turns):
        x, y = a if by_fixed == 7.25 else y, y if by_fixed == 7.25 else a
        by_fixed, by_constant = y / b, y / 49.0
        by_changing, reverse = y / x, -y / x
    return by_fixed, by_changing, reverse, by_constant


def test_a_known_divisor_gives_the_quotient_s_very_bits(on_lanes):
    assert part(source_of(float_quotients, "a", "b"), "step").count("divide_by") == 4
    a, b = hard_divisions(on_lanes.rows)
    result = on_lanes(float_quotients, {"a": a, "b": b}, constants={"turns": 1})
    with np.errstate(all="ignore"):
        for name, wanted in zip(result, (a / b, a / b, -a / b, a / 49.0), strict=True):
            assert same_bits(result[name], wanted), name


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_a_known_whole_divisor_gives_numpy_s_quotient_and_remainder(on_lanes, dtype):
    unit = cell(f"""
        def f(a: np.{dtype}, b: np.{dtype}, turns: int):
            quotient = rest = a
            while turns:
                quotient, rest, turns = quotient // b, rest % b, turns - 1
            return quotient, rest
    """)["f"]
    step = part(source_of(unit, "a", "b"), "step")
    assert step.count("_by(") == 2 and "py::inverse" not in step
    rng, info = np.random.default_rng(4), np.iinfo(dtype)
    a, b = rng.integers(info.min, info.max, (2, on_lanes.rows), dtype, endpoint=True)
    b >>= rng.integers(0, info.bits, len(b)).astype(dtype)
    edges = np.array([info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1, 0, 1, 2, 3], dtype)
    a[:81], b[:81] = np.repeat(edges, 9), np.tile(edges, 9)
    with np.errstate(all="ignore"):
        a[100:600] = a[100:600] // b[100:600] * b[100:600] - rng.integers(0, 2, 500).astype(dtype)
        wanted = a // b, a % b
    result = on_lanes(unit, {"a": a, "b": b}, constants={"turns": 1})
    for name, values in zip(result, wanted, strict=True):
        np.testing.assert_array_equal(result[name], values)


def modular_walk(n: int):
    x = 3
    for _ in range(40 + n % 7):
        x = (x * x - 5) % n + x // n
    return x


def test_a_known_divisor_of_zero_fails_and_a_negative_one_floors(on_lanes):
    stream = {"n": [0, 1, -1, 97, -1009, 2**31 - 1, 2**40 + 15, -(2**63)]}
    assert "modulo_by" in source_of(modular_walk, "n")
    assert_same(on_lanes(modular_walk, stream), consume("python", modular_walk, stream, on_error="skip"))


POWERS = [0.5, -0.5, 1.5, -1.5, 0.25, 1.25, 0.75, -0.75, 1.75, -1.75, 2.5, 12.75, -15.75]
POWERS += [-1, -2, -3, 5, 6, 7, 12, -12, 16]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fixed_power_is_within_two_ulp_and_keeps_the_odd_cases(on_lanes, dtype):
    unit = cell(f"def f(x: np.{dtype}): return {', '.join(f'x ** {power}' for power in POWERS)}")["f"]
    assert source_of(unit, "x").count("fixed_power<") == len(POWERS)
    rng, info = np.random.default_rng(5), np.finfo(dtype)
    scales = np.r_[rng.integers(-8, 8, 1500), rng.integers(info.minexp - 30, info.maxexp, 500)]
    with np.errstate(all="ignore"):
        near_one = rng.uniform(1, 1.1, 4000)  # where the roots' errors count for most
        x = np.r_[np.ldexp(rng.uniform(-0.3, 1, 2000), scales), near_one, ODD_FLOATS].astype(dtype)
        result = on_lanes(unit, {"x": x})
        for name, power in zip(result, POWERS, strict=True):
            got = np.ma.getdata(result[name])
            wanted = np.array([value ** np.longdouble(power) for value in x.astype(np.longdouble)], dtype)
            usual = np.isfinite(wanted) & (wanted != 0)
            assert repr(got[~usual].tolist()) == repr(wanted[~usual].tolist()), power
            assert (abs(got - wanted)[usual] <= 2 * np.spacing(abs(wanted[usual]))).all(), power


def exact_powers(x: float):
    return x**0.5, x**1.5, x**-2, x**5, x**0.25, math.pow(x, -0.5)


def test_a_fixed_power_is_exact_where_python_s_is_and_fails_where_it_does(on_lanes):
    stream = {"x": [16.0, 0.0625, 256.0, 0.0, -4.0, 1e300, math.inf]}
    result = on_lanes(exact_powers, stream)
    assert_same(result, consume("python", exact_powers, stream, on_error="skip"))
    assert len(result.failures) == 3


def sized_by_a_power(x: float):
    cells = np.zeros(int(x**1.5))
    for k in range(len(cells)):
        cells[k] = k + 1
    return cells[-1] == int(x**1.5)


def test_a_length_is_measured_with_the_power_that_the_item_uses(on_lanes):
    """By `pow` this is just under 214, and by a root it is 214."""
    result = on_lanes(sized_by_a_power, {"x": [35.777433423322435]})
    assert not result.failures and result["sized_by_a_power"][0]


def many_checks(x: float, y: float, turns: int):
    while turns:
        square = x**2
        x = y / (x - 3.0)
        y = math.sqrt(y) + math.log(square) + y**2
        turns -= 1
    return x + y


def test_checks_share_a_branch_and_still_fail_in_their_order(on_lanes):
    step = part(source_of(many_checks, "x", "y"), "step")
    assert step.count("is_huge") == 2 and step.index("py::log") < step.index("item.fail")
    x, y = (
        [1e200, 3.0, 2.0, 0.0, 2.0, math.inf, math.nan, 1e154],
        [-1.0, -1.0, -1.0, 1e200, 1e200, 4.0, 4.0, 1.0],
    )
    stream, constants = {"x": x, "y": y}, {"turns": 1}
    result = on_lanes(many_checks, stream, constants=constants)
    expected = consume("python", many_checks, stream, constants=constants, on_error="skip")
    assert_same(result, expected, rtol=1e-15)
    assert [*causes(result).values()] == [
        "OverflowError",
        "ZeroDivisionError",
        *["ValueError"] * 2,
        "OverflowError",
    ]
    assert lines(result) == lines(expected)


@pytest.mark.parametrize(("dtype", "columns"), [("float32", 4), ("int32", 6), ("float64", 4), ("uint32", 8)])
def test_a_row_is_read_in_groups(on_lanes, dtype, columns):
    unit = cell(f"""
        def f(node: int, rows: Array[np.{dtype}]):
            total = 0.0
            while rows[node, 0] > 1:
                if rows[node, 3] > 20:
                    for column in range(1, rows.shape[1]):
                        total += float(rows[node, column]) * column
                node = int(rows[node, -1]) - 20
            return total + float(rows[2, 1])
    """)["f"]
    rows = np.random.default_rng(6).integers(0, 99, (75, columns)).astype(dtype)
    stream, options = {"node": range(-80, 80)}, {"constants": {"rows": rows}, "max_steps": 300}
    assert "wide_load" in source_with(unit, "node", rows=rows)
    assert_same(
        on_lanes(unit, stream, **options), consume("python", unit, stream, on_error="skip", **options)
    )


def weighed(row: int, rows: Array[np.float32]):
    total = np.float32(0)
    while row:
        for k in range(len(rows)):
            total += rows[k, 0] * rows[k, 2]
        row -= 1
    return total


def test_a_short_table_needs_no_check_and_no_group_passes_its_end():
    whole, ragged = (source_with(weighed, "row", rows=np.ones((rows, 3), np.float32)) for rows in (8, 7))
    assert "shape[" not in whole + ragged and "kStraightSteps = 8" in whole
    assert "wide_load<4>" in whole and "wide_load" not in ragged


def test_nvrtc_takes_them_all():
    assert all(
        cubin_bytes(unit, *columns)
        for unit, *columns in [(float_quotients, "a", "b"), (modular_walk, "n"), (exact_powers, "x")]
    )
    program = prepare(
        weighed, frozenset(["row"]), {"rows": np.ones((8, 3), np.float32)}, RunOptions()
    ).program
    assert compile_cubin(kernel_source(program, "threads")).stat().st_size


ZERO_CHOICES = """
    def f(x: np.{0}, n: int):
        zero = np.{0}(0)
        least, most, cells = zero, -zero, np.zeros(2, np.{0})
        for turn in range(1):
            if x < least:
                least = x
            most, by_turn = max(most, x), min(np.{0}(turn), x)
        return (
            min(0, x), min(zero, x), min(x, zero), max(-zero, x), max(x, zero), x if x < 0 else zero,
            zero if x >= 0 else x, min(cells[0], x), min(np.{0}(n), x), least, most, by_turn,
        )
"""


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tie_between_two_zeros_goes_to_the_first(compiled_device, dtype):
    unit = cell(ZERO_CHOICES.format(dtype))["f"]
    x = np.array([0.0, -0.0, 2.0, -2.0, math.nan], dtype)
    result = consume(compiled_device, unit, {"x": x, "n": [0] * 5})
    for row, value in enumerate(x):
        assert [repr(float(result[name][row])) for name in result] == [
            repr(float(part)) for part in unit(value, 0)
        ]


@gpuqueue.unit(fastmath=True)
def fast_sine(x: np.float32):
    return np.sin(x)


def test_the_fast_sine_of_a_small_angle_keeps_its_digits(compiled_device):
    x = np.geomspace(1e-9, 1.5, 3000, dtype=np.float32) * np.float32([1, -1] * 1500)
    np.testing.assert_allclose(
        consume(compiled_device, fast_sine, {"x": x})["fast_sine"], np.sin(x), rtol=1e-4
    )
