"""What published functions do around their arithmetic: they check arguments, warn, cache and map."""

import collections
import copy
import functools
import itertools
import logging
import math
import operator
import warnings

import numpy as np
import pytest

from gpuqueue import Ragged, TranslationError
from tests.units.running import agree, causes, cell, source_of

root = None


class Gas:
    def __init__(self, heat):
        self.heat = heat
        self.heat += 1


@functools.lru_cache
def weights(n):
    made = np.arange(n) + 0.5
    made.setflags(write=False)
    return made


@np.vectorize
def ramp(x):
    return 0 if x < 2 else x / 2  # an int, if the first element gives one


def checks(row: Ragged[float]):
    global root
    if root is None:
        from math import sqrt as root
    gas, x = Gas(row[0]), row[0]
    if hasattr(x, "__len__") or callable(x) or not np.iterable(row) or np.iscomplexobj(row) or x == "auto":
        open("never")  # noqa: SIM115
    if x > 4 or not np.issubdtype(row.dtype, np.floating):
        text = f"{x} is " + "over %d" % 4 + "{}".format(str(x))  # noqa: UP031, UP032
        raise ValueError(text)
    return root(getattr(gas, "heat", 0) + getattr(gas, "mass", 7)) + weights(len(row))[-1]


def folds(row: Ragged[float]):
    exact = math.fsum(x * scale for x in row for scale in (1e30, 0.1, -1e30))
    stops_early = any(map(lambda x: 1 / x > 0, (row[0], 0.0)))  # noqa: C417
    nested = functools.reduce(lambda a, b: a * 2 + b, map(max, row, range(9)), 0)
    return exact, stops_early, nested, sum(filter(lambda x: x > 2, row))


def tuples(row: Ragged[float]):
    total = sum(a * b for a, b in itertools.combinations(row, 2))
    for a, k in itertools.product(row, (1, 2)):
        total = total / 2 + a * k
    for k in itertools.count(3):
        if k > row[0]:
            break
    return total, k, max(itertools.accumulate(row)), sum(b / a for a, b in itertools.pairwise(row))


def orders(row: Ragged[float]):
    total = 0.0
    for a, b in itertools.permutations(row, 2):
        total = total / 2 + a - 3 * b
    for a, b, c in itertools.permutations((1, 2, len(row))):
        total = total / 2 + a - 3 * b + 7 * c
    for a, b in itertools.combinations_with_replacement(row, 2):
        total = total / 2 + a - 3 * b
    return total, sum(itertools.chain(row, [0.5], range(3)))


def operators(row: Ragged[float]):
    pairs = [(at % 2, x) for at, x in enumerate(row)]
    by_both, by_last = max(pairs, key=operator.itemgetter(0, 1)), min(pairs, key=operator.itemgetter(1))
    product = functools.reduce(operator.mul, row)
    return by_both[1], by_last[0], product, operator.neg(row)[0], operator.floordiv(operator.abs(-9), row[0])


def places(row: Ragged[float]):
    column, line = np.atleast_2d(row[:, None], row[:2])
    table, total = column * line, 0.0
    for (i, j), x in np.ndenumerate(table):
        total = total / 2 + x * i - j
    for i, j, k in np.ndindex(2, len(row) - 1, 3):
        total = total / 2 + i - 3 * j + 7 * k
    return total


def firsts(row: Ragged[float]):
    found = next((x for x in row if x > 5), None)
    return -1.0 if found is None else found, next(k for k in itertools.count() if k > row[0])


def spacing(row, series="R20"):
    if series[0] == "r" or series[::-1][:2] != "02":
        open("never")  # noqa: SIM115
    return row[0] * len(series) + (series[-1] == "0")


def texts(row: Ragged[float]):
    return spacing(row)


def products(row: Ragged[float]):
    above = math.prod((x for x in row if x > 2), start=0.5)
    return math.prod(row), above, math.prod(range(1, len(row))), math.prod((row[0], 3), start=2)


def views(row: Ragged[float]):
    windows = np.lib.stride_tricks.sliding_window_view(np.fromiter((x * x for x in row), float), 2)
    wide, _ = np.broadcast_arrays(np.array(row, order="C")[:1], windows)
    inverse = np.divide(1, row, out=np.zeros(len(row)), where=row > 2)
    return windows[-1, 0], wide[-1, 1], inverse[0], float(ramp(row)[-1]), float(ramp(row[0]))


def any_shape(row: Ragged[float]):
    x, limit = np.broadcast_arrays(row[0], 2)
    y, is_small = np.full_like(x, np.nan), x < limit
    y[is_small] = x[is_small] ** 2
    y[~is_small] = -1
    return y.item(), np.isscalar(y), np.isscalar(y[()]), isinstance(x, np.ndarray)


def changes(row: Ragged[float]):
    gases = [Gas(0), Gas(1)]
    same, table = gases[0], copy.deepcopy([[0.0]] * 2)
    for at, x in enumerate(row):
        gases[at % 2].heat += x
    table[0][0] = same.heat
    return table[1][0], gases[1].heat


def queue(row: Ragged[float]):
    last, total = collections.deque([0.5], maxlen=2), 0.0
    for x in row:
        last.append(x)
        total = total * 3 + (last.popleft() if x > 3 else last[0])
    return total, sum(last)


@pytest.mark.parametrize(
    "unit",
    [
        checks,
        folds,
        tuples,
        orders,
        operators,
        places,
        firsts,
        texts,
        products,
        views,
        any_shape,
        changes,
        queue,
    ],
)
def test_a_unit_gives_the_answers_of_a_direct_call(compiled_device, unit):
    rows = [[1.5, 2.5, 7.0], [3.0, 1.0, 4.0, 5.0], [5.0]]
    result = agree(compiled_device, unit, {"row": rows})
    for at, row in enumerate(rows):
        try:
            wanted = np.atleast_1d(unit(np.array(row))).tolist()
        except ValueError:
            assert causes(result)[at] == "ValueError"
        else:
            assert [column[at] for column in result.values()] == wanted


def test_next_of_nothing_fails_the_item():
    def unit(n: int):
        return next(k for k in range(n) if k > 1)

    def catching(n: int):
        try:
            return unit(n)
        except StopIteration:
            return -1

    assert causes(agree("cpu", unit, {"n": [1, 5]})) == {0: "StopIteration"}
    with pytest.raises(TranslationError, match="next needs a default"):
        source_of(catching, "n")


def test_a_warning_or_a_librarys_print_fails_the_item_and_no_handler_sees_it():
    log = logging.getLogger(__name__)
    report = cell("def report(n): print('stuck at', n)")["report"]

    def unit(n: int):
        warnings.warn("old", DeprecationWarning, stacklevel=2)
        log.debug("at %d", n)
        try:
            if n == 1:
                warnings.warn(f"{n} is slow", RuntimeWarning, stacklevel=2)
            if n == 2:
                report(n)
        except Exception:
            return -1
        return n

    assert causes(
        agree(
            "cpu",
            unit,
            {"n": range(3)},
        )
    ) == {1: "RuntimeWarning", 2: "NotImplementedError"}


@pytest.mark.parametrize(
    ("cached", "use", "remedy"),
    [
        ("n and f(n - 1)", "return f(n)", "keep its results in a dict"),
        ("np.zeros(3)", "f(n)[0] = 1", r"a \.copy\(\) of it"),
        ("[n]", "return f(n)[0]", "return a tuple"),
    ],
)
def test_a_cache_whose_loss_would_show_is_refused(cached, use, remedy):
    text = f"import functools\n@functools.cache\ndef f(n): return {cached}\ndef unit(n: int): {use}"
    with pytest.raises(TranslationError, match=remedy):
        source_of(cell(text)["unit"], "n")
