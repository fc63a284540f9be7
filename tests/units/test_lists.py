"""Lists behave as CPython's do: they change, share, grow and are collected, alike on every device."""

import bisect
import functools
import heapq
from typing import NamedTuple

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Ragged
from gpuqueue.units.unit import as_unit
from tests.units.running import agree, assert_same, causes, consume, consume_restlessly


class Point(NamedTuple):
    x: float
    steps: int


def digest(items):
    total = len(items)
    for item in items:
        total = (total * 31 + item) % 1_000_003
    return total


def methods(n):
    items = list(range(n))
    same, copy = items, items[:]
    items.append(7)
    items.insert(-2, 9)
    items.insert(99, 4)
    items += [1, 2]
    items.extend(k * k for k in range(n) if k % 2)
    same.reverse()
    items.remove(7)
    del items[0], items[1:3]
    items[1:2] = copy
    items[::2] = [5] * len(items[::2])
    items *= 2
    found = items.pop() + items.pop(0) + items.count(5) + items.index(5) + (n in items)
    flags = (items is same) + 2 * (copy == list(range(n))) + 4 * (copy == tuple([0])) + 8 * bool(copy)  # noqa: C409
    flags += 16 * (copy < items) + 32 * (copy[:2] >= [0, 1])
    head, *middle, last = items
    flags += head + last * digest(middle)
    copy.clear()
    return digest([*same, found, flags, *copy] + items[n:2:-2] + items[-n:])  # noqa: RUF005


def mixed_types(n):
    """An int stays an int beside floats, so its remainder is exact."""
    values = [2**60 + 1] * (n + 1)
    for at in range(0, n, 2):
        values[at] /= 2
    return sum(value % 10 for value in values)


def table(n):
    shared = [[0] * 3] * 2
    shared[0][1] = n
    rows = [[i * j for j in range(i + 1)] for i in range(n)]
    for i in range(1, n):
        rows[i][0] += rows[i - 1][-1]
        rows[i - 1].append(i)
    return digest([digest(row) for row in rows] + sum(([k] for k in range(n)), [])) + shared[1][1]  # noqa: RUF017


def stack_of_records(n):
    stack, total = [Point(1.0, n)], 0.0
    while stack:
        x, steps = stack.pop()
        if steps > 1:
            stack += [Point(x / 2, steps - 2), Point(x / 3, steps - 3)]
        total += x
    return total


def growing_while_looped_over(n):
    queue, total = [n], sum([][n:])
    for place, k in enumerate(queue):
        total += place * k
        if k > 1:
            queue.append(k // 2)
    for k in reversed(queue):
        total += k + queue.pop()
        if queue:
            queue.pop()
    return total


def slope(y):
    change = [0.0] * 2
    change[0], change[1] = y[1], -y[0]
    return change


def small(n):
    y = [1.0, 0.0]
    for _ in range(n):
        old, y = y, slope(y)
        y[0] += old[0]
    return y[0]


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    merged = []
    while left and right:
        merged.append((left if left[0] <= right[0] else right).pop(0))
    return merged + left + right


def subsets(n, chosen):
    return digest(chosen) if n == 0 else subsets(n - 1, chosen) + subsets(n - 1, [*chosen, n])


def ordered(row):
    heap, in_order = [(k % 3, k) for k in row], []
    heapq.heapify(heap)
    for k in row:
        heapq.heappush(heap, (k % 5, -k))
        bisect.insort(in_order, heapq.heappop(heap)[1])
    by_key = list(row)
    by_key.sort(key=lambda k: k % 4, reverse=True)
    found = bisect.bisect_left(in_order, 3)
    return digest([k for _, k in heap] + in_order + by_key + sorted(row) + merge_sort(list(row)) + [found])


def garbage(n):
    """Makes far more than fits, while older lists are kept only by other lists."""
    kept = [[k] for k in range(3)]
    for turn in range(40 * n):
        kept[turn % 3] = [digest(kept[(turn + 1) % 3]), *range(turn % 90)]
    return digest([digest(row) for row in kept])


def first_kinds(n: int):
    return methods(n), mixed_types(n), table(n), stack_of_records(n), growing_while_looped_over(n), small(n)


def second_kinds(n: int, row: Ragged[int]):
    return subsets(n % 9, []), ordered(row), garbage(n)


@pytest.mark.parametrize("unit", [first_kinds, second_kinds])
def test_lists_give_pythons_answers(compiled_device, unit):
    rng = np.random.default_rng(0)
    stream = {"n": list(range(1, 21)), "row": [rng.integers(0, 30, 2 * n).tolist() for n in range(20)]}
    stream = {part.name: stream[part.name] for part in as_unit(unit).parameters}
    run = consume_restlessly if compiled_device == "cpu" else functools.partial(consume, compiled_device)
    result = run(unit, stream)
    assert_same(result, consume("python", unit, stream))
    assert result.valid.all()
    assert list(zip(*result.values(), strict=True)) == list(map(unit, *stream.values()))


def test_a_small_list_of_fixed_length_needs_no_memory():
    def unit(n: int):
        return small(n)

    program = as_unit(unit).program(frozenset("n"))
    assert not program.pools and not program.locals_bytes


def grown(way: int, n: int):
    items = [0]
    if way == 0:
        while len(items) < n:
            items.append(1)
    elif way == 1:
        items = [0] * n
    elif way == 2:
        items = [k for k in range(n)]  # noqa: C416
    elif way == 3:
        items.extend(range(n - 1))
    elif way == 4:
        items = items + list(range(n - 1))
    else:
        items[:0] = range(n - 1)
    return len(items) + sum([1 for _ in range(5000)]) - 5000


@pytest.mark.parametrize("limit", [None, 50_000])
def test_the_length_has_a_limit_that_can_be_moved(device, limit):
    unit, limit = gpuqueue.unit(grown, max_list_length=limit) if limit else grown, limit or 4096
    stream = {"way": np.repeat(range(6), 3), "n": [limit, limit + 1, 2**62] * 6}
    result = consume(device, unit, stream, on_error="skip")
    assert result["grown"].tolist() == [limit, None, None] * 6
    assert {failure.message.partition(", at ")[0] for failure in result.failures} == {
        f"MemoryError: the list grows past max_list_length={limit}; raise it with "
        "gpuqueue.unit(function, max_list_length=N), or --max-list-length N"
    }


def test_lists_that_outgrow_their_room_together_fail_the_item(compiled_device):
    def square(n: int):
        return len([[k] * n for k in range(n)])

    result = consume(compiled_device, square, {"n": [200, 2000]}, on_error="skip")
    assert result["square"].tolist() == [200, None]
    assert "lists outgrow the room of max_list_length=4096; raise it" in result.failures[0].message


def test_failures_are_pythons(compiled_device):
    def faulty(way: int):
        items = list(range(way))
        if way == 0:
            return items.pop()
        if way == 1:
            items[way] = 0
        elif way == 2:
            items.remove(9)
        elif way == 3:
            first, second = items
            return first + second
        elif way == 4:
            items[::2] = [1]
        return sorted([float("nan")] * (way - 4))[0]

    assert list(causes(agree(compiled_device, faulty, {"way": range(6)})).values()) == [
        *["IndexError"] * 2,
        *["ValueError"] * 3,
        "NotImplementedError",
    ]
