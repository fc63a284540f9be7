"""Units in which a careless pass would drop a check, or run a load or a division before its check."""

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Array
from gpuqueue.core.options import RunOptions
from gpuqueue.units.prepare import prepare
from tests.units.running import agree, causes
from tests.units.test_emitted import part

VALUES = {"a": np.arange(20.0)}


def source_with(unit, *columns):
    return prepare(unit, frozenset(columns), VALUES, RunOptions()).program.source


def strides(wide: int, narrow: np.int32, a: Array[float]):
    total, i, j = 0.0, 0, np.int32(0)
    for _ in range(9):
        total += a[i]
        i += wide
    for _ in range(9):
        total += a[j]
        j += narrow
    return total


def test_a_stride_that_wraps_round_into_range_is_still_checked(compiled_device):
    stream = {"wide": [1, 2**61, -(2**62), 2, -2], "narrow": np.array([2, 1, 1, 2**29, -1], np.int32)}
    result = agree(compiled_device, strides, stream, constants=VALUES)
    assert causes(result) == dict.fromkeys((1, 2, 3), "IndexError")


def checks_after_a_loop(n: int, k: int, a: Array[float]):
    """The inner loops keep the checks from moving out of the outer ones."""
    total = 0.0
    for _ in range(n):
        for j in range(3):
            total = total * 0.5 + j
        for j in range(3):
            total += a[k] * j
    for _ in range(n):
        for j in range(3):
            total = total * 0.5 + j
        total += 1000 // gpuqueue.index()
    return total


def test_nothing_moves_ahead_of_a_check_that_stays(compiled_device):
    stream = {"n": [2, 2, 2, 0], "k": [1, -1, 2**40, 2**40]}
    result = agree(compiled_device, checks_after_a_loop, stream, constants=VALUES)
    assert causes(result) == {0: "ZeroDivisionError", 2: "IndexError"}
    # A compiler may put off a stray load until after the check, so look for it in the source.
    assert "a_.data" not in part(source_with(checks_after_a_loop, "n", "k"), "start")


def visit(n, seen):
    seen.append(n)
    return 0 if n <= 0 else n * visit(n - 1, seen) + 1


@gpuqueue.unit(max_depth=20)
def shallow(n: int):
    seen = []
    return visit(n, seen) + len(seen)


def test_a_short_stack_beside_lists_stays_in_its_pool(compiled_device):
    assert causes(agree(compiled_device, shallow, {"n": [0, 3, 8, 30]})) == {3: "RecursionError"}


def guarded_by_the_sum(n: int, a: Array[float]):
    total, weights = 0.0, (1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 21.0, 34.0, 55.0, 89.0)
    for k in range(n):
        if total > 9:
            total -= weights[k]
        else:
            total += weights[k]
        total += np.exp(np.sin(weights[k])) * np.cos(k) * np.tanh(k) * np.log(k + 2.0)
    return total


def test_a_shared_loop_never_loads_ahead_of_the_index_check():
    assert "kShares" not in source_with(guarded_by_the_sum, "n")


def windows(first: int, narrow: np.int8, a: Array[float]):
    moving = first
    return (
        (len(a[first : first + 3]), a[first : first + 3].sum()),
        (len(a[first : first + 0]), len(a[first : first + -3]), len(a[first : first + 200])),
        len(a[narrow : narrow + np.int8(5)]),  # wraps round to a bound from the end
        len(a[moving : (moving := moving + 9) + 3]),
    )


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_slice_is_bounded_by_its_width_only_where_python_bounds_it(compiled_device):
    firsts = [-(2**62), -400, -301, -300, -299, -4, -3, -2, 0, 2, 150, 297, 298, 300, 2**62]
    stream = {"first": firsts, "narrow": np.linspace(-128, 127, len(firsts)).astype(np.int8)}
    assert not agree(compiled_device, windows, stream, constants={"a": np.arange(300.0)}).failures
