"""The shape of the emitted C++, which decides its speed, and that users' text stays text in it."""

import re

import numpy as np
import pytest

import gpuqueue
from gpuqueue.engine.gpu.nvrtc import compile_cubin
from tests.units import test_arrays, test_control, test_operators, test_random
from tests.units.running import agree, cell, cubin_bytes, source_of


def members(source):
    return re.search(r"struct Unit \{\n(.*?)  static constexpr", source, re.DOTALL)[1].split()


def part(source, name):
    return re.search(rf" {name}\(const Args.*?\n  \}}", source, re.DOTALL)[0]


def test_one_loop_keeps_only_what_it_needs():
    def escape(a: np.float32, limit: np.float32):
        x, n = np.float32(0), 0
        while n < 4096 and x * x <= limit:
            square = x * x
            x = square + a
            n += 1
        return n

    source = source_of(escape, "a")
    assert members(source) == ["f32", "a_,", "x_;", "i32", "n_;"]
    assert "kUnroll = 16" in source
    assert "item." not in part(source, "step")


def test_equal_returns_share_an_ending():
    def walk(x: float):
        n = 0
        while True:
            n += 1
            if (x := x * x) > 9:
                return n
            if x < 0.1:
                return n

    assert "ending" not in source_of(walk, "x")


def test_ranges_prove_their_indices():
    source = source_of(test_arrays.edit_distance, "a", "b")
    assert "item.fail" not in re.search(r"for \(;;\).*?\n  \}", source, re.DOTALL)[0]


def test_division_by_a_constant_needs_no_check():
    def digits(n: int):
        return n // 8, n % 8, n // 10, n % -7, (n % 1000) ** 2 * 3

    assert "item.fail" not in source_of(digits, "n")


def test_a_short_constant_loop_is_paid_at_once_and_never_suspended():
    def mixed(x: np.uint32):
        for _ in range(256):
            x = x * 3 + 1
        return x

    source = source_of(mixed, "x")
    assert "charge_steps(256)" in part(source, "finish")
    assert members(source) == []


def test_a_child_holds_only_what_spawn_sets():
    assert "struct Child { i64 depth_; i8 weight_; u64 key; };" in source_of(test_arrays.tree, "limit")


HOSTILE = r'''
def Unit(item: int, args: float, register: int, M_PI: int, größe: int, __FILE__: int,
         t1: int, x_: int, X: int):
    """*/ #error \\"""
    errno, 変数, 数, pc = item, register, M_PI, größe  # \
    while pc < 9:
        pc += 1
    if errno:
        raise ValueError('"); #error \n ??/ */ %s')
    return errno + 変数 + 10 * 数 + pc + __FILE__ + t1 + x_ - X + args
'''


def test_names_paths_and_messages_stay_text(compiled_device):
    unit = cell(HOSTILE, name='/a "b"\n#error \u2028??/\\')["Unit"]
    constants = {"args": 0.5, "register": 1, "M_PI": 2, "größe": 3, "__FILE__": 4, "t1": 5, "x_": 6, "X": 7}
    result = agree(compiled_device, unit, {"item": [0, 1]}, constants=constants)
    assert result["Unit"].tolist() == [38.5, None]
    assert result.failures[0].message.startswith('ValueError: "); #error \n ??/ */ %s, at ')
    assert source_of(unit, "item").isascii()


def every_operation():
    texts = [*test_operators.EXACT["python"], *test_operators.EXACT["numpy"], *test_operators.CLOSE]
    lines = [f"def unit(sums: Tally[float], {test_operators.signature()}):"]
    return cell(
        "\n    ".join([*lines, *(f"if i == {k} + j: sums[0] += {text}" for k, text in enumerate(texts))])
    )["unit"]


@pytest.mark.parametrize("fastmath", [False, True])
def test_nvrtc_accepts_every_operation(fastmath):
    pytest.importorskip("cupy")
    source = gpuqueue.unit(fastmath=fastmath)(every_operation()).program(frozenset()).source
    check = "__device__ void call(const Args& args, Item& item) { Unit().finish(args, item); }"
    assert compile_cubin(source + check, fastmath=fastmath).stat().st_size


@pytest.mark.parametrize(
    "unit",
    [
        test_control.nested,
        test_control.with_arrays(lambda y, rate: (y[1], -rate * y[0])),
        test_arrays.lookup,
        test_arrays.edit_distance,
        test_arrays.tree,
        test_random.uneven,
        cell(HOSTILE, name='/a "b"\n#error ??/\\')["Unit"],
    ],
    ids=lambda unit: unit.__name__,
)
def test_nvrtc_compiles_a_whole_kernel(unit):
    pytest.importorskip("cupy")
    assert cubin_bytes(unit, kind="inplace")


def test_a_float_constant_too_large_for_an_int_is_never_spelt_as_one():
    def too_large(n: int):
        return int(1e300) + n

    assert not re.search(r"\d{21}", source_of(too_large, "n"))


def test_only_a_unit_that_writes_no_memory_before_its_end_may_be_run_twice():
    def pure(n: int, counts: gpuqueue.Tally[int]):
        while n > 9:
            n //= 2
        counts[n] += 1

    def tallying(n: int, counts: gpuqueue.Tally[int]):
        while n > 9:
            counts[0] += 1
            n //= 2

    def pooled(n: int):
        cells = np.zeros(n, int)
        while n > 9:
            n //= 2
            cells[n] += 1
        return cells[0]

    assert ["kRepeatable" in source_of(unit, "n") for unit in (pure, tallying, pooled)] == [
        True,
        False,
        False,
    ]
