"""Everyday Python gives the answer of the plain function, and the same steps on every device."""

import itertools
import textwrap

import numpy as np
import pytest

from tests.units.running import agree, assert_same, causes, cell, consume, consume_restlessly, cubin_bytes

ROWS = list(
    itertools.product([0, 1, -7, 12, 97, 2**53 + 1], [0.0, -2.5, 0.3], [b"", b"GATTACA", b"\xe9" * 40])
)
COLUMNS = dict(zip(("n", "x", "s"), map(list, zip(*ROWS, strict=True)), strict=True))

BODIES = {
    "inner functions": """
        def slope(y: "Missing", rate=2, *, shift=0.5) -> float:
            return lambda_(y) * rate + shift + total
        def twice(f, y):
            def again():
                return f(f(y))
            return again()
        lambda_ = lambda y: y * x
        total = 0.0
        for k in range(n % 5):
            total += slope(k) + twice(lambda y: y + k, x)
        counts = np.zeros(3, int)
        def count(at):
            for _ in range(n % 4):
                counts[at] += 1
        count(1)
        return total, slope(1, shift=x), counts[1], sum(slope(total) for total in (1.0, 2.0))
    """,
    "a starred rest": """
        first, *rest = n, n % 3, n % 5
        return rest
    """,
    "lists": """
        total = 0
        for dx, dy in [(0, 1), (1, n % 3)]:
            total += dx * dy
        [a, b] = [x * k for k in range(2)]
        return [total, a, b, n in [1, 12], n not in {0, 97}, n in range(1, 97),
                max([x, 0.1]), any([n > 1, x > 0]), *[1] * 2]
    """,
    "arrays": """
        weights = np.array([0.25, x, n % 3])
        grid = np.array([[1, 2], [3, n % 7]], dtype=np.int32)
        copy = np.array(weights)
        weights[n % 3] += 1
        best = np.full(len(s) + 1, np.inf)
        sieve = np.ones((40, 2), bool)
        like = np.zeros_like(s)
        return *weights, *copy, grid[1, n % 2], grid.ndim, best[-1], sieve[39, 1], len(like), np.ones(2)[1]
    """,
    "reductions": """
        def total(values):
            return sum(values)
        k = 0
        while k + 65 in s:
            k += 2
        return (
            k,
            sum(c == 65 for c in s),
            sum([int(c) * n % 5 for c in s if c > 66 if n < 99]),
            sum(x / k for k in range(1, n % 30)),
            sum(i * j for i in range(n % 6) for j in range(i)),
            total(s), total((1, 2, n % 3)),
            any(c == 84 for c in s), all(s), 67 not in s,
            sum(sum(c == letter for c in s) for letter in b"GC"),
            sum(k for k in range(1000)),
        )
    """,
    "extremes": "return max(s), min(x * int(c) for c in s if c != 65)",
    "modular powers": """
        big = 2**63 - 25
        return (
            pow(n, 5, 7), pow(3, abs(n), big), pow(n, abs(n), -big), pow(n, 0, 1), pow(-n, 3, mod=-(2**63)),
            pow(n + 9, -3, big), pow(n + 9, -1, 1), pow(n + 9, -1, 10),
        )
    """,
    "more functions": """
        return (
            math.lcm(n % 100, -6, len(s)), math.factorial(n % 21), math.prod((x, 3, 2)), x.is_integer(),
            math.isclose(x, 0.1 + 0.2), math.isclose(x, 0, abs_tol=1), np.round(x * 1.2345, 2), np.round(x),
            np.clip(x, a_min=0, a_max=None), np.finfo(np.float32).eps, np.iinfo(np.int32).max,
        )
    """,
    "an int that becomes a float later": """
        if n == 0:
            n = 3
        digit, letter = n % 10, b"ACGT"[n % 4]
        n = n / 2
        return digit, letter, n
    """,
    "an int that NumPy refuses": "return np.uint64(5) + n",
}


def define(body):
    head = "def everyday(n: int, x: float, s: Ragged[np.uint8]):\n"
    return cell(head + textwrap.indent(textwrap.dedent(body), "    "))["everyday"]


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize("name", BODIES)
def test_the_answer_is_the_plain_functions(compiled_device, name):
    function = define(BODIES[name])
    result = agree(compiled_device, function, COLUMNS)
    for row, (n, x, s) in enumerate(ROWS):
        try:
            expected = function(n, x, np.frombuffer(s, np.uint8))
        except (ValueError, OverflowError) as error:
            assert causes(result)[row] == type(error).__name__
        else:
            expected = list(expected) if isinstance(expected, tuple | list) else [expected]
            assert [result[column][row] for column in result] == expected, ROWS[row]
    assert result.valid.any()


def test_an_item_can_be_suspended_and_stopped_in_a_reduction():
    function, options = define(BODIES["reductions"]), {"on_error": "skip", "max_steps": 1100}
    expected = consume("python", function, COLUMNS, **options)
    assert 0 < expected.stats.failed < len(ROWS)
    assert_same(consume_restlessly(function, COLUMNS, **options), expected)


@pytest.mark.parametrize("name", ["arrays", "modular powers", "more functions"])
def test_nvrtc_compiles_it(name):
    assert cubin_bytes(define(BODIES[name]), *COLUMNS, kind="inplace") > 0
