"""Recursive functions give CPython's answers, and the same steps and failures on every device."""

import math
import pickle
import re
import sys

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Array, InputError, Tally
from gpuqueue.units.unit import as_unit
from tests.units.running import agree, assert_same, causes, consume, consume_restlessly, source_of


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def male(n):
    return n - female(male(n - 1)) if n else 0


def female(n):
    return n - male(female(n - 1)) if n else 1


def queens(size, row=0, columns=0, left=0, right=0):
    if row == size:
        return 1
    found = 0
    for column in range(size):
        bit = 1 << column
        if not bit & (columns | left | right):
            found += queens(size, row + 1, columns | bit, (left | bit) << 1, (right | bit) >> 1)
    return found


def partitions(n, largest):
    return 1 if n == 0 else sum(partitions(n - part, part) for part in range(1, min(n, largest) + 1))


def cumulative(x):
    return 1 - 0.5 / (1 + x * x) if x >= 0 else 1 - cumulative(-x)


def extended_gcd(a, b):
    if b == 0:
        return a, 1, 0
    divisor, x, y = extended_gcd(b, a % b)
    return divisor, y, x - a // b * y


def integral(f, a, b, depth):
    middle = (a + b) / 2
    whole, halves = (b - a) * f(middle), (b - a) * (f((a + middle) / 2) + f((middle + b) / 2)) / 2
    if depth == 0 or abs(whole - halves) < 1e-3:
        return halves
    return integral(f, a, middle, depth - 1) + integral(f, middle, b, depth - 1)


def search(table, wanted, low, high):
    if low == high:
        return low
    middle = (low + high) // 2
    return search(table, wanted, *((middle + 1, high) if table[middle] < wanted else (low, middle)))


def branch(depth, counts):
    counts[depth] += 1
    while depth and gpuqueue.random() < 0.6:
        branch(depth - 1, counts)


def everything(n: int, x: float, table: Array[int], counts: Tally[int]):
    seen, visits = np.zeros(12, np.int64), 0

    def visit(k):
        nonlocal x, visits
        seen[k] += 1
        visits += 1
        x = x / 2 if k % 2 else k
        digits = 0
        while k >> digits:
            digits += 1
        return digits + (visit(k // 2) * n + visit(k // 3) if k > 1 else 0)

    branch(n % 4, counts)
    total = 0
    for k in range(n):
        total += fibonacci(k)
    return (
        total,
        ackermann(n % 3, n % 4),
        is_even(n),
        male(n),
        queens(n % 7),
        partitions(n, n),
        cumulative(x),
        *extended_gcd(240 + n, 46),
        integral(lambda u: integral(lambda v: cumulative(u * v + x), 0.0, u, 3), 0.0, 2.0, 4),
        search(table, n, 0, len(table)),
        visits + visit(n) + visits * x,
        seen[1],
    )


def test_recursion_of_every_form_gives_pythons_answers(compiled_device):
    stream = {"n": np.arange(24) // 2, "x": np.linspace(-2, 2, 24)}
    constants = {"table": [1, 2, 2, 7, 9], "counts": np.zeros(4, int)}
    result = agree(compiled_device, everything, stream, constants=constants)
    assert result.valid.all()
    columns = [result[name] for name in result if name != "counts"]
    for row, (n, x) in enumerate(zip(*stream.values(), strict=True)):
        assert tuple(c[row] for c in columns) == everything(int(n), float(x), constants["table"], [0] * 4)
    if compiled_device == "cpu":
        for max_steps in (None, 150):
            options = {"constants": constants, "max_steps": max_steps, "on_error": "skip"}
            expected = consume("python", everything, stream, **options)
            assert_same(consume_restlessly(everything, stream, **options), expected)


def test_each_call_is_one_step(device):
    result = consume(device, fibonacci, {"n": [10]})
    assert (result["fibonacci"][0], result.stats.steps) == (55, 177)


def triangle(n: int):
    return 0.0 if n == 0 else math.sqrt(n) + triangle(n - 1)


@pytest.mark.parametrize("max_depth", [None, 7, 20_000])
def test_the_depth_has_a_limit_that_can_be_moved(device, max_depth):
    unit = pickle.loads(pickle.dumps(gpuqueue.unit(triangle, max_depth=max_depth))) if max_depth else triangle
    limit = max_depth or 1000
    result = consume(device, unit, {"n": [limit - 1, limit, -1, 1]}, on_error="skip")
    assert result.valid.tolist() == [True, False, False, True]
    assert result["triangle"][0] == np.sqrt(np.arange(limit)).cumsum()[-1]
    assert result.failures[0].message == (
        f"RecursionError: the calls go deeper than max_depth={limit}; raise it with "
        "gpuqueue.unit(function, max_depth=N), or --max-depth N, "
        f"at test_recursion.py:{triangle.__code__.co_firstlineno}: def triangle(n: int):"
    )


def test_the_python_device_survives_the_deepest_recursion_through_c():
    def nested(n: int):
        return sum(nested(n - 1) + 1 for _ in range(n > 0))

    usual = sys.getrecursionlimit()
    result = consume("python", gpuqueue.unit(nested, max_depth=100_000), {"n": [20_000]}, on_error="skip")
    # From 3.12, Python has a limit of its own for calls that pass through C.
    assert result["nested"][0] == 20_000 if result.valid[0] else causes(result) == {0: "RecursionError"}
    assert sys.getrecursionlimit() == usual


@pytest.mark.parametrize("limit", [0, -1, 2.5, True, 10**9])
def test_a_limit_out_of_range_is_refused(limit):
    with pytest.raises(InputError, match=r"max_depth=.* give a whole number from 1 to 100,000"):
        gpuqueue.unit(triangle, max_depth=limit)


def test_a_reflection_needs_no_stack_and_no_suspension():
    def unit(x: float):
        return cumulative(x)

    assert not as_unit(unit).program(frozenset("x")).pools
    assert "Locals" not in source_of(unit, "x") and "return true" not in source_of(unit, "x")


def test_a_frame_holds_only_what_is_read_after_the_call():
    def scaled(n, factor, unused):
        return 1.0 if n == 0 else scaled(n - 1, factor, unused + 1) * factor + n

    def unit(n: int, factor: float):
        return scaled(n, factor, 0.0)

    assert re.search(r"lengths\[0\] = .*\b1001ll", source_of(unit, "n", "factor"))  # a word for each depth
