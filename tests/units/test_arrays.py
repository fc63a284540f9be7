"""Array, Ragged, Tally and Atomic parameters, working memory and spawn, on every device."""

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Array, Atomic, InputError, Ragged, Tally
from gpuqueue.core.options import RunOptions
from gpuqueue.units.prepare import prepare
from tests.units.running import agree, causes, consume


@gpuqueue.unit
def lookup(
    i: int, j: np.int32, cube: Array[np.float32], line: Array[int], sums: Tally[float], hits: Tally[np.uint8]
):
    rows, columns = sums.shape
    sums[i % rows, j % columns] += cube[i, j, -1]
    hits[-1] += 200
    sums[0, 0] -= 1
    total = 0
    for value in line[i:j]:
        total += value
    return cube[i, j, 0], total, cube.shape[2] + cube.size + len(line)


CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
SHARED = {"cube": CUBE, "line": [5, 6, 7], "sums": np.ones((2, 2)), "hits": [0, 1]}


def test_indices_follow_python(device):
    i, j = np.mgrid[-3:3, -4:4].reshape(2, -1)
    result = agree(device, lookup, {"i": i, "j": j}, constants=SHARED)
    inside = (i >= -2) & (i < 2) & (j >= -3) & (j < 3)
    assert result.valid.tolist() == inside.tolist()
    assert set(causes(result).values()) == {"IndexError"}
    assert result["lookup_0"].compressed().tolist() == CUBE[i[inside], j[inside], 0].tolist()
    assert result["lookup_1"].compressed().tolist() == [
        sum([5, 6, 7][a:b]) for a, b in zip(i[inside], j[inside], strict=True)
    ]
    assert set(result["lookup_2"].compressed()) == {4 + 24 + 3}
    assert result["hits"].tolist() == [0, 1 + 200 * 24]
    assert result["sums"].sum() == 4 + CUBE[i[inside], j[inside], -1].sum() - 24


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cube": CUBE[0]}, r"'cube' has shape \(3, 4\), but the unit uses it with 3 indices"),
        ({"line": 3}, "Array takes an array"),
        ({"line": [0.5]}, "constant 'line'"),
        ({"sums": None}, "'sums' has no value; give its starting value"),
        ({"cub": 1}, "did you mean 'cube'"),
        ({"i": 1}, "both a column and a constant"),
        ({"j": 2**31}, "constant 'j'"),
    ],
)
def test_bad_constants_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        prepare(lookup, frozenset("i"), SHARED | {"j": 0} | changes, RunOptions())


@gpuqueue.unit
def edit_distance(a: Ragged[np.uint8], b: Ragged[np.uint8]):
    if len(a) < len(b):
        a, b = b, a
    above, row = np.zeros(len(b) + 1, np.int32), np.zeros(len(b) + 1, np.int32)
    for j in range(len(above)):
        above[j] = j
    for i, letter in enumerate(a, 1):
        row[0] = i
        for j in range(1, len(b) + 1):
            differs = letter != b[j - 1] and letter != ord("N") and letter not in b"?*"
            row[j] = min(above[j] + 1, row[j - 1] + 1, above[j - 1] + differs)
        above, row = row, above
    return above[-1]


def test_rows_of_text_with_working_memory(device):
    pairs = {"a": ["kitten", "", "ACGT" * 30, "N?", "é"], "b": ["sitting", "AA", "CGTA" * 30, "AC", "e"]}
    assert agree(device, edit_distance, pairs)["edit_distance"].tolist() == [3, 2, 2, 0, 2]


def test_a_row_may_be_a_constant(device):
    result = consume(device, edit_distance, {"a": [b"flaw", b"lawn"]}, constants={"b": "lawn"})
    assert result["edit_distance"].tolist() == [2, 0]


def test_working_memory_is_sized_past_loops_that_leave_early(device):
    def grid(n: int, widths: Array[int]):
        width = widths[n % 2]
        for i in range(n):
            if i == 2:
                break
        else:
            assert n < 0
        cells = np.zeros((n, width), np.int16)
        for i in range(n):
            cells[i][i % width] += i
        return cells[-1, (n - 1) % width] + cells.size

    result = agree(device, grid, {"n": [40, 1, -1, 7]}, constants={"widths": [3, 50]})
    assert result["grid"].tolist() == [39 + 120, None, None, 6 + 350]
    assert causes(result) == {1: "AssertionError", 2: "ValueError"}


def test_atomics_return_what_they_found(device):
    def update(cells: Atomic[np.int32], reals: Atomic[float], firsts: Tally[int]):
        me = gpuqueue.index()
        firsts[0] += cells.compare_and_swap(0, 0, 7) == 0
        firsts[1] += cells.add(1, 1)
        cells.min(2, me - 5)
        cells.max(3, me)
        cells[4] -= 2
        cells[-1] = 9
        reals[0, 1] += 0.5
        reals.max((0, 0), me / 4 + 0 * cells[0])

    constants = {"cells": np.zeros(6, np.int32), "reals": np.zeros((1, 2)), "firsts": [0, 0]}
    result = agree(device, update, 100, constants=constants)
    assert result["cells"].tolist() == [7, 100, -5, 99, -200, 9]
    assert result["reals"].tolist() == [[24.75, 50]]
    assert result["firsts"].tolist() == [1, 4950]
    assert not constants["cells"].any()


def split(depth):
    for _ in range(2):
        gpuqueue.spawn(depth=depth + 1)


@gpuqueue.unit
def tree(limit: int, seen: Tally[int], drawn: Tally[int], depth: int = 0, weight: np.int8 = 1):
    seen[gpuqueue.index(), depth] += weight
    drawn[0] += int(gpuqueue.random() * 2**40)
    weight = 0  # a child inherits the argument, not the variable
    if depth < limit:
        split(depth)
    elif depth == 1:
        gpuqueue.spawn(depth=2, weight=100)


def test_children_inherit_arguments_index_and_steps(device):
    constants = {"seen": np.zeros((3, 5), int), "drawn": [0]}
    result = agree(device, tree, {"limit": [3, 1, 0]}, constants=constants)
    assert result["seen"].tolist() == [[1, 2, 4, 8, 0], [1, 2, 200, 0, 0], [1, 0, 0, 0, 0]]
    assert result.stats.pass_sizes == (3, 4, 6, 8)
    assert result.stats.steps_max == 9  # at each of three levels, two iterations and the spawn


def test_failing_children_fail_their_root_once(device):
    constants = {"seen": np.zeros((3, 2), int), "drawn": [0]}
    result = consume(device, tree, {"limit": [0, 4, 0]}, constants=constants, on_error="skip")
    assert causes(result) == {1: "IndexError"}
    assert result.stats.failed == 1


def over_rows(x: float, table: Array[float], cube: Array[np.int32]):
    total = sum(row[1] for row in table) + max(row[0] * x for row in table)
    for left, right in table:
        total += left * x + right
    for at, (row, plane) in enumerate(zip(reversed(table), cube)):  # noqa: B905
        for line in plane:
            total += at * row[-1] + line[int(x)]
    return total, len([row.sum() for row in table if row[0] > x])


@pytest.mark.parametrize("shape", [(3, 2), (100, 2), (4, 3), (0, 2)])
def test_a_loop_over_a_table_gives_its_rows(compiled_device, shape):
    table = np.random.default_rng(0).integers(-4, 5, shape).astype(float)
    constants = {"table": table, "cube": np.arange(30, dtype=np.int32).reshape(5, 2, 3)}
    result = agree(compiled_device, over_rows, {"x": [0.5, 2.0, 3.0]}, constants=constants)
    if shape[0] and shape[1] == 2:
        assert result["over_rows_0"][1] == over_rows(2.0, **constants)[0]
        assert causes(result) == {2: "IndexError"}
    else:
        assert causes(result) == dict.fromkeys(range(3), "ValueError")
