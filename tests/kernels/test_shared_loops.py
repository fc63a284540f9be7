"""A warp shares an item's long loop, with Python's answer, failure and steps."""

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Array, Atomic, Tally, prange
from gpuqueue.core.options import RunOptions
from gpuqueue.units.prepare import prepare
from tests.kernels.emulated_engine import consume_on_emulator
from tests.units.running import agree, assert_same, cell, consume

LENGTHS = [0, 1, 5, 256, 257, 258, 300, 1000, 8193, 8194, 9000, 17000]


@pytest.fixture(params=["cpu", "emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def run(request):
    if request.param == "emulator":
        return consume_on_emulator
    return lambda unit, stream, kind="threads", **options: gpuqueue.WorkQueue(
        device=request.param, kind=kind
    ).consume(unit, stream, **options)


def job(**more):
    """The two longest items reach the one bad entry of `columns`."""
    rng = np.random.default_rng(3)
    n = rng.integers(0, 12, 200)
    n[rng.choice(200, len(LENGTHS) + 2, replace=False)] = [*LENGTHS, 19500, 19999]
    columns = rng.integers(-500, 500, 20100)
    columns[19401] = 505
    constants = {"columns": columns, "x": rng.normal(0, 9, 500).astype(np.float32), **more}
    return {"first": rng.integers(0, 50, 200), "n": n}, {"constants": constants, "on_error": "skip"}


def in_order(first: int, n: int, columns: Array[int], x: Array[np.float32]):
    total, k = np.float32(0), -1
    for k in range(first, first + n):
        total += x[columns[k]]
    return total, k


def exact_in_any_order(first: int, n: int, columns: Array[int], x: Array[np.float32], counts: Tally[int]):
    found, lowest, bits = 0, 9999, np.uint8(255)
    for turn in range(2):
        for k in range(first + n - 1, first - 1, -1 - turn):
            if k % 5 == 0:
                continue
            near = 0.0
            for offset in range(3):
                near += float(x[columns[k] - offset * (columns[k] > 0)])
            if near > 20:
                found += 1
                bits &= np.uint8(k % 256) | np.uint8(7)
                counts[k % 3] += gpuqueue.index()
            lowest = min(lowest, int(columns[k]))
    return found, lowest, bits


def overflowing(first: int, n: int, columns: Array[int], x: Array[np.float32]):
    total = 2**63 - 30_000
    for k in range(first, first + n):
        total += int(abs(x[columns[k]]) ** 0.5 * 2)
    return total


def in_parallel(first: int, n: int, columns: Array[int], x: Array[np.float32], highest: Atomic[int]):
    total, squares = np.float32(0), np.zeros(n)
    for k in prange(n):
        total += x[columns[first + k]]
        squares[k] = k * k
        highest.max(0, k)
    return total, squares[n // 2] if n else 0.0


def shares(unit, stream, options):
    return "kShares" in prepare(unit, frozenset(stream), options["constants"], RunOptions()).program.source


@pytest.mark.parametrize("limit", [{}, {"max_steps": 8500}], ids=["unlimited", "limited"])
@pytest.mark.parametrize(
    ("unit", "more"), [(in_order, {}), (exact_in_any_order, {"counts": np.zeros(3, int)}), (overflowing, {})]
)
def test_a_plain_loop_is_shared_with_pythons_answer(run, unit, more, limit):
    stream, options = job(**more)
    assert shares(unit, stream, options)
    expected = consume("python", unit, stream, **options, **limit)
    assert expected.stats.failed >= 2
    assert_same(run(unit, stream, **options, **limit), expected)


def test_a_pranges_sum_has_one_order_on_every_device_and_queue(run):
    stream, options = job(highest=np.zeros(1, int))
    assert shares(in_parallel, stream, options)
    on_cpu, plain = (consume(device, in_parallel, stream, **options) for device in ("cpu", "python"))
    assert_same(on_cpu, plain, rtol=1e-3)
    assert (on_cpu["in_parallel_0"] != plain["in_parallel_0"]).any()
    for kind in ("threads", "inplace"):
        assert_same(run(in_parallel, stream, kind, **options), on_cpu)


def test_a_shared_loop_keeps_a_warps_lanes_busy():
    stream, options = job()
    assert consume_on_emulator(in_order, stream, **options).stats.lane_utilization > 0.5


@pytest.mark.parametrize(
    "ending", ["if k == 400: break", "total += gpuqueue.random()", "total = total * 0.5"]
)
def test_a_body_that_cannot_be_shared_runs_in_order(ending):
    unit = cell(f"""
        def unit(n: int):
            total = 0.0
            for k in gpuqueue.prange(n):
                total += 1 / (k + 1)
                {ending}
            return total
    """)["unit"]
    agree("cpu", unit, {"n": [3, 300, 1000]})


def test_prange_is_range_in_plain_python():
    assert prange(2, 9, 3) == range(2, 9, 3)
