"""Units that return arrays, yield or keep extremes give CPython's answer, or are refused with a remedy."""

import pickle
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pytest
from numpy.typing import NDArray
from typing_extensions import TypeAliasType

import gpuqueue
from gpuqueue import Array, InputError, Ragged, TranslationError
from gpuqueue.core.options import RunOptions
from gpuqueue.units.prepare import prepare
from tests.units.running import agree, assert_same, cell, consume, consume_restlessly, source_of

WEIGHTS = np.arange(6.0).reshape(2, 3)


class Arrays(NamedTuple):
    filled: np.ndarray
    twice: NDArray[np.floating]
    narrowed: Array[np.int8]
    small: NDArray[np.float32]
    swapped: Array[float]
    part: np.ndarray
    chosen: np.ndarray
    shared: np.ndarray
    given: np.ndarray
    table: np.ndarray
    flags: np.ndarray
    total: float


def every_array(x: int, n: int, grid: Array[float], row: Ragged[int]) -> Arrays:
    filled, wide = np.full((n, 2), 1.5), np.zeros(n, np.int64)
    now, then = np.ones(n), np.zeros(n)
    longer, flags = np.zeros(n + 3), np.zeros(n, np.bool_)
    for i in range(n):
        line = filled[i]
        line[x % 2] += i
        wide[i], longer[i + 1], flags[i] = x * i, i, i < x
        then[i] = now[i - 1] + x
        now, then = then, now
    total = grid[0, 0] + filled[0, 0]
    chosen = now if x > 2 else then
    small = np.array((x, x / 3))
    return Arrays(filled, filled, wide, small, now, longer[:n], chosen, grid, row, WEIGHTS, flags, total)


def test_any_array_may_be_returned(compiled_device):
    constants = {"n": 40, "grid": WEIGHTS.T, "row": [7, 8]}
    result = agree(compiled_device, every_array, {"x": range(-1, 6)}, constants=constants)
    assert result.valid.tolist() == [x * 39 < 128 for x in range(-1, 6)]
    assert [result[name].dtype for name in ("narrowed", "small", "flags")] == [np.int8, np.float32, bool]
    assert result["shared"][1].tolist() == WEIGHTS.T.tolist() and result["filled"].shape == (7, 40, 2)


def test_an_annotation_may_be_an_alias_as_ndarray_is_in_newer_numpy():
    element = TypeVar("element")
    alias = TypeAliasType("alias", np.ndarray[Any, np.dtype[element]], type_params=(element,))
    namespace = {"np": np, "alias": alias, "number": TypeAliasType("number", int)}
    aliased = cell("def aliased(n: number) -> alias[np.float32]: return np.full(2, n)", namespace)["aliased"]
    assert consume("python", aliased, {"n": [1]})["aliased"].dtype == np.float32


def walk(x: float, n: int):
    path = np.zeros((n, 2))
    for i in range(1, n):
        path[i, 0] = path[i - 1, 0] + x
        if path[i, 0] > 10:
            return path
    return path


def smoothed(x: float, n: int):
    cells = np.full(n, x)
    for _ in range(n):
        for i in range(1, n):
            cells[i] += cells[i - 1] / 2
    return cells


def test_an_array_is_made_in_the_result_unless_it_is_read_often(compiled_device):
    assert "Pool<" not in source_of(walk, "x") and "Pool<" in source_of(smoothed, "x")
    agree(compiled_device, walk, {"x": np.linspace(0, 2, 70)}, constants={"n": 50})


def points(length):
    if length < 0:
        return 1
    return length if length < 4 else 2 * length


SHAPES = [
    "n // 2 + n % 3",
    "max(n - 5, 1), min(n, 3)",
    "int(n / dt) + 1",
    "round(1 / dt), math.ceil(n * dt)",
    "2**n >> 3, n.bit_length()",
    "len(range(1, n, 3)), abs(2 - n)",
    "points(n - 4)",
    "3 if n > 5 and dt < 1 else 2",
    "sizes[1], len(sizes), sizes.shape[0], len(sizes[1:])",
    "(2, 5, 7)[n % 3]",
    "math.isqrt(n), int(math.log2(n))",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_follows_from_the_constants(shape):
    namespace = cell("")
    namespace["points"] = points
    text = f"def shaped(x: int, n: int, dt: float, sizes: Array[int]): return np.zeros(({shape},))"
    shaped = cell(text, namespace)["shaped"]
    for n in (3, 6, 11):
        constants = {"n": n, "dt": 0.3, "sizes": np.array([4, n, 2])}
        work = pickle.loads(pickle.dumps(prepare(shaped, frozenset("x"), constants, RunOptions())))
        assert work.outputs[0].shape == shaped(0, **constants).shape


def note(states, state):
    states.append(state)


def appended(x: float, n: int, end: float):
    """Its lengths come from loops, beside other loops and lists that differ between items."""
    states, rare, t = [(0.0, x)], [], 0.0
    while t < end:
        t += 0.1
        while x > 1:
            x /= 2
            rare.append(x)
        for _ in range(10**9 if x > 2 else 2):
            x += t
        note(states, (t, x))
    size = 1
    for i in range(n, 0, -2):
        if i == 3:
            break
        size *= 2
    assert size <= 64
    return np.array(states), np.array([x * i for i in range(n) if i % 3]), np.ones(size), len(rare)


def test_a_shape_may_be_counted_by_loops_that_all_items_run_alike(compiled_device):
    for n, end in [(7, 1.0), (4, 0.25)]:
        result = agree(compiled_device, appended, {"x": [0.5, 30.0]}, constants={"n": n, "end": end})
        assert result.valid.all() and result["appended_0"][1].tolist() == appended(30.0, n, end)[0].tolist()


def test_loops_that_count_without_end_are_refused(monkeypatch):
    monkeypatch.setattr("gpuqueue.units.counting.MOST_INSTRUCTIONS", 1000)
    with pytest.raises(InputError, match=r"'appended_0' .* loops run too long; .* np.empty"):
        consume("python", appended, {"x": [0.5]}, constants={"n": 1, "end": np.inf})


def test_a_shape_that_cannot_be_worked_out_is_refused():
    divided = cell("def divided(n: int): return np.zeros(100 // n)")["divided"]
    with pytest.raises(InputError, match=r"shape of the result 'divided' .* by zero.* check the constants"):
        consume("python", divided, 1, constants={"n": 0})


def halves(n):
    while n:
        yield n, np.float32(0.5)
        n //= 2
    return 7


def every_yield(n: int, data: Array[int]):
    yield -1, 0
    if n == 3:
        return
    for i in range(n):
        for j in range(3):
            if j != i:
                yield i, j / 3
        yield from halves(i)
    yield from zip(data, data, strict=True)
    yield from ((True, 1), (False, 2))
    yield from ((k, k / 2) for k in range(n) if k % 2)
    assert n != 5
    yield np.int8(n), gpuqueue.random()


@pytest.mark.parametrize("max_steps", [None, 20])
def test_any_yield_gives_python_s_rows_and_steps(compiled_device, max_steps):
    options = {"constants": {"data": [4, 9]}, "max_steps": max_steps}
    result = agree(compiled_device, every_yield, {"n": range(9)}, **options)
    assert (result["every_yield_0"].dtype, result["every_yield_1"].dtype) == (np.int64, np.float64)
    expected = [row[0] for row in every_yield(2, [4, 9])]
    assert result["every_yield_0"][result.index == 2].tolist() == expected and 5 not in result.index


def test_an_item_may_be_suspended_between_any_two_rows():
    options = {"constants": {"data": [4, 9]}, "on_error": "skip"}
    found = consume_restlessly(every_yield, {"n": range(9)}, **options)
    expected = consume("python", every_yield, {"n": range(9)}, **options)
    assert_same(found, expected)
    assert found.index.tolist() == expected.index.tolist()


def collatz(n):
    while True:
        yield n
        n = 3 * n + 1 if n % 2 else n // 2


def until_one(n):
    """Loops over one generator, and is one itself."""
    for term in collatz(n):
        if term == 1:
            break
        yield term
    yield from (1, 0.5)


def through_generators(n: int):
    total, best = 0, 0
    for term in until_one(n):
        total += term
        if term <= best:
            continue
        best = term
        for half, _ in halves(int(term)):
            if half == 11:
                return
            total += half
        yield term, total
    else:
        yield sum(until_one(n)), max(term for term in until_one(n + 1) if term != 4)
    for _ in halves(n - 1):
        break
    else:
        yield -1, len([half for half, _ in halves(9)])


@pytest.mark.parametrize("max_steps", [None, 60])
def test_a_unit_may_loop_over_a_helper_that_yields(compiled_device, max_steps):
    result = agree(compiled_device, through_generators, {"n": range(1, 12)}, max_steps=max_steps)
    expected = [total for n in range(1, 12) if result.valid[n - 1] for _, total in through_generators(n)]
    assert result["through_generators_1"].tolist() == expected and result.valid.all() == (max_steps is None)


def listed_generators(n: int):
    terms = list(until_one(n))
    terms.append(0)
    for at, (term, ordered) in enumerate(zip(terms, sorted(until_one(n), reverse=True), strict=False)):
        yield at, term - ordered + len(list(halves(at)))


@pytest.mark.parametrize("max_steps", [None, 200])
def test_a_helper_that_yields_may_fill_a_list(compiled_device, max_steps):
    result = agree(compiled_device, listed_generators, {"n": range(1, 12)}, max_steps=max_steps)
    expected = [value for n in range(1, 12) if result.valid[n - 1] for _, value in listed_generators(n)]
    assert result["listed_generators_1"].tolist() == expected and result.valid.all() == (max_steps is None)


def careful(n: int) -> Iterator[np.int8]:
    try:
        yield 100 // n * 2
    except Exception:
        yield -1


def test_a_handler_catches_python_s_failures_but_not_a_column_s(compiled_device):
    result = agree(compiled_device, careful, {"n": range(3)})
    assert result["careful"].tolist() == [-1, 100] and result.valid.tolist() == [True, False, True]


class Frame(NamedTuple):
    t: np.uint8
    state: Array[np.float32]


def frames(count: int, n: int) -> Generator[Frame, None, None]:
    state = np.zeros(n)
    for t in range(count):
        state[t % n] += t
        yield Frame(t, state)


def test_a_yielded_array_is_taken_as_it_is_then(compiled_device):
    result = agree(compiled_device, frames, {"count": [3, 0, 300, 50]}, constants={"n": 2})
    assert result["state"][:3].tolist() == [[0, 0], [0, 1], [2, 1]] and len(result.index) == 53


def hits(n: int) -> Iterator[None]:
    if n % 3 == 0:
        yield


def test_a_bare_yield_gives_only_the_index(device):
    result = consume(device, hits, {"n": range(7)})
    assert result.to_arrow().to_pydict() == {"index": [0, 3, 6]} and ".index  int64[3]  0, 3, 6" in repr(
        result
    )


def test_a_unit_that_never_gets_to_yield_still_has_its_columns():
    text = "def never() -> Iterator[tuple[int, np.float32]]:\n    return\n    yield"
    result = consume("python", cell(text, {"Iterator": Iterator, "np": np})["never"], 3)
    assert [(column.dtype, len(column)) for column in result.values()] == [(np.int64, 0), (np.float32, 0)]


def test_a_short_loop_that_yields_much_can_be_suspended():
    many = cell("def many():\n    for i in range(1000): yield i")["many"]
    assert prepare(many, frozenset(), {}, RunOptions()).program.rows_per_call <= 16


# The last line of each body is the one at fault.
REFUSED = {
    "return np.zeros(n)": "shape of the array 'faulty' must be the same.* give 'n' as a constant.* or yield",
    "a = [x]\nfor k in range(c):\n    if x > k: a.append(x)\nreturn np.array(a)": "same for all items",
    "a = [x]\nfor k in range(c):\n    a.append(x)\n    if x > k: break\nreturn np.array(a)": "same for all",
    "a = b = [x]\nfor k in range(n): b.append(x)\nreturn np.array(a)": "same for all items",
    "a = [x]\na.append(x)\nif x: a.pop()\nreturn np.array(a)": "same for all items",
    "return row": "same for all items",
    "return np.zeros(gpuqueue.index() % 3)": "same for all items",
    "return np.zeros(40 if x > 0 else 50)": "same for all items",
    "yield np.zeros(c)\nyield np.zeros(c + 1)": "same for all items",
    "for k in range(3):\n    yield data[k:]": "same for all items",
    "return sums": "is in the result already",
    "return data": "how many dimensions 'data' has",
    "yield n\nreturn 1": "yields cannot return a value",
    "yield n\nyield n, n": "this row has faulty_0, faulty_1, but an earlier one has faulty",
    "yield n\nyield": "this row has nothing",
    "yield n\nyield np.uint64(n)": "no integer holds both",
    "y = yield n": "nothing is sent in",
    "yield from n": "cannot be looped over",
    "sums[0] += 1\nsums.max(0, n)": "one kind of operation",
    "sums.min(0, n)\nsums.max(0, n)": "one kind of operation",
    "sums.max(n)": r"write sums.max\(0, value\)",
    "sums.max(0, x)": r"convert it with int",
}


@pytest.mark.parametrize("body", REFUSED)
def test_a_result_is_refused_at_its_line(body):
    lines = ["def faulty(n: int, x: float, c: int, row: Ragged[int], data: Array[int], sums: Tally[int]):"]
    lines += body.splitlines()
    with pytest.raises(TranslationError, match=REFUSED[body]) as caught:
        source_of(cell("\n    ".join(lines))["faulty"], "n", "x", "row")
    assert lines[-1].strip() in str(caught.value)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("def faulty() -> int: yield 1", r"annotate it with Iterator\[int\]"),
        ("def faulty() -> Iterator[int]: return 1", "has no yield statement"),
        ("def faulty() -> Array[float]: return 1.0, 2.0", r"use np.array"),
        ("def faulty() -> Array[int]: return np.zeros(3)", "convert it with int"),
        ("def faulty() -> float: return np.zeros(3)", "a number is needed"),
        ("def faulty(n: int):\n    yield n\n    gpuqueue.spawn(n=1)", "spawns cannot yield"),
        ("class Hit(NamedTuple): index: int\ndef faulty(): yield Hit(1)", "can be named 'index'.* rename"),
        ("def rows(): yield 1\ndef faulty(): rows()", "its call must follow yield from"),
        ("def rows(): yield 1\ndef faulty(): return len(rows())", "its call must follow yield from"),
        ("def rows(): yield 1\ndef faulty():\n    for _ in zip(rows(), (1, 2)): pass", "what a loop"),
        (
            "def rows():\n    try: yield 1\n    finally: pass\ndef faulty(): return sum(rows())",
            "yields within try",
        ),
    ],
)
def test_a_function_is_refused(text, reason):
    with pytest.raises(TranslationError, match=reason):
        source_of(cell("from collections.abc import Iterator\n" + text)["faulty"])
