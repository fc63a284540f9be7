"""Dicts and sets give CPython's answers, and take the same steps on every device."""

import collections
import math

import numpy as np
import pytest

from gpuqueue import TranslationError
from tests.units.running import agree, causes, cell, consume, cubin_bytes, source_of

RATES = {3: 0.5, 1: 2.0, (1, 2): 7.0, 2.5: 1.0}


def settings(n: int):
    options = {"scale": n / 2, "name": "a", **dict(shift=1)} | {"scale": n / 4}  # noqa: C408
    squares = {k: k * n for k in range(3)}
    total = (lambda scale, shift, name: scale + shift)(**options) + options.get("other", 4)
    for key, rate in RATES.items():
        total = total * 2 + rate * (key in {1, 3})
    for key in {1: 5, 0: 7} if n % 2 else {0: 9}:
        total = total * 2 + key
    return total + RATES.get(n, -1.0) + (n in RATES) + squares[n % 4] + sum(squares.values())


def churn(n: int):
    table, state, total = {}, n, 0
    for turn in range(n * 20):
        state = (state * 48_271 + 11) % 65_537
        key = state % 23
        if state % 3:
            table[key] = table.get(key, 0) + turn
        else:
            total += table.pop(key, -1)
    table[2.0] = table.setdefault(-0.5, 9)  # it is the key 2, if there is one
    for key, value in table.items():
        total = (total * 31 + int(key * 2) + value + isinstance(key, int)) % 1_000_003
    try:
        del table[n]
    except KeyError:
        total += 1
    return total, len(table)


def walk(n: int):
    seen, x, y = {(0, 0)}, 0, 0
    visits, counts, sums = (
        collections.defaultdict(list),
        collections.defaultdict(int),
        collections.defaultdict(float),
    )
    for turn in range(n * 5):
        x, y = (x * 3 + turn) % 4, (y + x) % 3
        seen.add((x, y))
        visits[x].append(turn)
        counts[y] += 1
        sums[x] += turn / 2
    seen.discard((1, 1))
    return len(seen), sorted(seen)[-1][0], len(visits[2]), len(visits) + counts[1] + int(sums[0])


def algebra(n: int):
    thirds, digits = {k * 3 % 7 for k in range(n)}, collections.Counter(k * k % 5 for k in range(n))
    both = thirds & {0, 1, 6}
    return len(both), min(both), both <= {0, 6}, digits[4] + digits[2]


@pytest.mark.parametrize("unit", [settings, churn, walk, algebra])
def test_a_unit_gives_the_answers_of_a_direct_call(compiled_device, unit):
    result = agree(compiled_device, unit, {"n": range(8)})
    for n in range(8):
        try:
            wanted = np.atleast_1d(unit(n)).tolist()
        except (KeyError, ValueError) as error:
            assert causes(result)[n] == type(error).__name__
        else:
            assert [column[n] for column in result.values()] == wanted


@pytest.mark.parametrize("unit", [settings, churn, walk, algebra])
def test_nvrtc_compiles_it(unit):
    assert cubin_bytes(unit, "n") > 0


def test_a_search_that_never_repeats_takes_no_step(compiled_device):
    def unit(n: int):
        table = collections.defaultdict(lambda: n)
        return table[3] + table.get(9, 0)

    assert agree(compiled_device, unit, {"n": [5]}).stats.steps == 0


def test_a_nan_key_and_a_change_during_a_loop_fail_the_item():
    def unit(x: float):
        table = {x: 1}
        for key in table:
            if key > 1:
                table[0.0] = 2
        return len(table)

    result = consume("cpu", unit, {"x": [1.0, math.nan, 2.0]}, on_error="skip")
    assert causes(result) == {1: "NotImplementedError", 2: "RuntimeError"}


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        ("return list({n, 1})[0]", "sorted"),
        ("return len({[n]: 1})", "cannot be a key"),
        ("SHARED[n] = 1", r"change a \.copy\(\)"),
        ("given = {}; given['a'] = n; return dict(**given)", "nothing changes"),
    ],
)
def test_what_cannot_be_exact_is_refused(body, remedy):
    with pytest.raises(TranslationError, match=remedy):
        source_of(cell(f"SHARED = {{}}\ndef unit(n: int): {body}")["unit"], "n")
