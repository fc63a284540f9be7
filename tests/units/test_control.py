"""Loops, helpers, tuples, failures and step counts, on every device."""

import math
import threading
from typing import NamedTuple

import numpy as np
import pytest

import gpuqueue
from gpuqueue import ItemError, StoppedError
from gpuqueue.core.batch import Batch
from gpuqueue.core.options import QueueOptions, RunOptions
from gpuqueue.core.stop import StopSignal
from gpuqueue.engine.devices import open_engine
from gpuqueue.units.prepare import prepare
from tests.units.running import agree, causes, consume


def digits(n):
    count = 0
    while n:
        n //= 10
        count += 1
    return count


@gpuqueue.unit
def nested(n: int):
    total = digits(n)
    for i in range(n):
        for j in range(i, n, 3):
            if j == 17:
                break
            k = 0
            while k < digits(j):
                k += 1
                if (i + k) % 2:
                    continue
                total += j
        else:
            total -= 1
        if total > 20_000:
            return total, False
    for i in range(4):
        total += i
    return total, True


def test_nested_loops_give_the_function_s_answers(device):
    result = agree(device, nested, {"n": range(70)})
    assert list(zip(result["nested_0"], result["nested_1"], strict=True)) == [nested(n) for n in range(70)]


def test_max_steps_counts_iterations_at_every_depth(device):
    # One for digits(1), one for each of the two outer loops, and four for the last loop.
    assert consume(device, nested, {"n": [1]}, max_steps=7).stats.steps == 7
    with pytest.raises(ItemError, match="max_steps=6"):
        consume(device, nested, {"n": [1]}, max_steps=6)
    assert 0 < agree(device, nested, {"n": range(70)}, max_steps=300).stats.failed < 70


def spin(n):
    while n:
        n = 1 + n % 2


@gpuqueue.unit
def endless(n: int = 1):
    for _ in range(n):
        for _ in range(n):
            spin(n)


def test_a_stop_ends_the_deepest_loop(device):
    work, stop = prepare(endless, frozenset(), {}, RunOptions()), StopSignal()
    engine, options = open_engine(device), QueueOptions(kind="threads")
    engine.run(prepare(endless, frozenset(), {"n": 0}, RunOptions()), Batch(0, 1), options)  # compiles
    threading.Timer(0.05, stop.set).start()
    with pytest.raises(StoppedError):
        engine.run(work, Batch(0, 3), options, stop)


def ratio(a, b):
    return a / b


@gpuqueue.unit
def failing(case: int, n: int) -> np.int8:
    if case == 1:
        n = int(ratio(1, n))
    elif case == 2:
        n = (n + 3) * 2**62
    elif case == 3:
        n = int(math.sqrt(n - 1))
    elif case == 4:
        n = (1, 2)[n + 2]
    elif case == 5:
        raise KeyError(f'no "{n}" here')
    elif case == 6:
        n += 128
    elif case == 7:
        return None
    assert case != 8, "eight"
    if case != 9:
        late = n
    return late


def test_each_failure_names_its_cause_and_line(device):
    result = agree(device, failing, {"case": range(10)}, constants={"n": 0})
    assert list(causes(result).values()) == [
        *("ZeroDivisionError", "OverflowError", "ValueError", "IndexError", "KeyError", "OverflowError"),
        *("TypeError", "AssertionError", "UnboundLocalError"),
    ]
    line = ratio.__code__.co_firstlineno + 1
    messages = [failure.message for failure in result.failures]
    assert messages[0] == f"ZeroDivisionError: division by zero, at test_control.py:{line}: return a / b"
    assert messages[4].startswith('KeyError: no "{n}" here, at ')
    assert messages[7].startswith("AssertionError: eight, at ")


def test_the_lowest_failing_index_is_raised(device):
    with pytest.raises(ItemError) as caught:
        consume(device, failing, {"case": [0] * 40 + [3, 1]}, constants={"n": 0})
    assert caught.value.index == 40


def test_a_null_input_fails_its_item(device):
    result = agree(device, failing, {"case": [0, None, 0]}, constants={"n": 5})
    assert result["failing"].tolist() == [5, None, 5]


class Solved(NamedTuple):
    position: float
    speed: np.float32
    steps: np.int16 = 0


STAGES = ((), (0.5,), (0, 0.5), (0, 0, 1))
WEIGHTS = np.array([1, 2, 2, 1]) / 6


def with_tuples(slope):
    def solve(rate: float, end: float = 1.0) -> Solved:
        y, t, h, steps = (1.0, 0.0), 0.0, 0.01, 0
        while (left := end - t) > 1e-9:
            h = min(h, left)
            k1 = slope(y, rate=rate)
            k2 = slope(tuple(a + h / 2 * k for a, k in zip(y, k1, strict=True)), rate)
            k3 = slope(tuple(y[i] + h / 2 * k2[i] for i in range(len(y))), rate)
            k4 = slope(tuple(a + h * k3[i] for i, a in enumerate(y)), *(rate,))
            ks = (k1, k2, k3, k4)
            y = tuple(
                y[i] + h * sum(w * k[i] / 6 for w, k in zip((1, 2, 2, 1), ks, strict=True)) for i in (0, 1)
            )
            t, steps = t + h, steps + 1
        return Solved(*y)._replace(steps=steps)

    return solve


def with_arrays(slope):
    def solve(rate: float, end: float = 1.0):
        y, following, k = np.zeros(2), np.zeros(2), np.zeros((4, 2))
        y[0], count = 1, round(end * 100)
        for _ in range(count):
            for stage in range(4):
                trial = np.zeros(2)
                for i in range(2):
                    trial[i] = y[i]
                    for j in range(stage):
                        trial[i] += 0.01 * STAGES[stage][j] * k[j, i]
                k[stage, 0], k[stage, 1] = slope(trial, rate)
            for i in reversed(range(2)):
                following[i] = y[i] + 0.01 * sum(WEIGHTS[j] * k[j, i] for j in range(4))
            y, following = following, y
        return Solved(y[0], y[-1], count)

    return solve


@pytest.mark.parametrize("make_solver", [with_tuples, with_arrays])
def test_a_closure_solves_the_user_s_own_equation(device, make_solver):
    solve = make_solver(lambda y, rate: (y[1], -rate * rate * y[0]))
    rates = np.linspace(0, 3, 7)
    result = agree(device, solve, {"rate": rates})
    assert {name: result[name].dtype for name in result} == {"position": "f8", "speed": "f4", "steps": "i2"}
    np.testing.assert_allclose(result["position"].data, np.cos(rates), atol=1e-6)
    np.testing.assert_allclose(result["speed"].data, -rates * np.sin(rates), atol=1e-6)
    assert result["steps"].tolist() == [100] * 7


def test_ranges_at_the_ends_of_int_do_not_overflow(device):
    def last(start: int, stop: int, step: int):
        count = found = 0
        for value in range(start, stop, step):
            found = value
            count += 1
        return count, found

    top = 2**63 - 1
    cases = [
        (top - 5, top, 4),
        (-top + 5, -top - 1, -4),
        (-top - 1, top, top),
        (3, 3, 1),
        (5, 0, -2),
        (0, 9, 0),
    ]
    result = agree(device, last, dict(zip(("start", "stop", "step"), zip(*cases, strict=True), strict=True)))
    assert list(zip(result["last_0"], result["last_1"], strict=True))[:-1] == [
        last(*case) for case in cases[:-1]
    ]
    assert causes(result) == {5: "ValueError"}


def test_a_variable_may_be_read_above_its_first_assignment(device):
    def rises(n: int):
        count = 0
        for i in range(n):
            value = i * i % 7
            if i and value > previous:  # noqa: F821
                count += 1
            previous = value  # noqa: F841
        return count

    assert agree(device, rises, {"n": range(12)})["rises"].tolist() == [rises(n) for n in range(12)]


def test_a_helper_fills_in_an_argument_that_was_left_out(device):
    def scaled(n, factor=None):
        if factor is None:
            factor = 0.5
        return n * factor

    def both(n: int):
        return scaled(n), scaled(n, 3)

    assert [column[0] for column in agree(device, both, {"n": [5]}).values()] == [2.5, 15]
