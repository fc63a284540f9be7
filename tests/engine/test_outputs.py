"""Arrays, yielded rows and extremes, under every kind of queue on every device."""

import math
import tracemalloc

import numpy as np
import pytest

from gpuqueue import DeviceMemoryError, InputError, ItemError, WorkQueue
from gpuqueue.core.limits import MAX_ITEM_ROWS
from gpuqueue.engine.native import yield_arena
from tests.engine.shaped_units import (
    count_up,
    divisor_rows,
    divisor_tallies,
    divisors,
    extremes,
    multiples,
    powers,
)


@pytest.fixture
def small_arena(monkeypatch):
    monkeypatch.setattr(yield_arena, "_FIRST_BYTES", 1000)
    monkeypatch.setattr(yield_arena, "_LARGEST_BYTES", 4000)


def test_each_item_gets_its_array_and_a_failed_one_is_masked(queue):
    xs = [3, -1, *range(100)]
    found = queue.consume(powers, {"x": xs}, constants={"n": 40}, on_error="skip")["powers"]
    expected = [[*([i, (x + i) ** 2] for i in range(40)), [0, 0]] for x in xs]
    expected[1] = [[0, 0]] * 41
    assert found.data.tolist() == expected
    assert found.mask.all(axis=(1, 2)).tolist() == found.mask.any(axis=(1, 2)).tolist() == [x < 0 for x in xs]


@pytest.mark.parametrize(("count", "n"), [(0, 3), (2, 0), (2, -1)])
def test_the_shape_follows_the_constants_even_with_no_items_or_no_numbers(device, count, n):
    result = WorkQueue(device=device).consume(powers, {"x": range(count)}, constants={"n": n})
    assert result["powers"].shape == (count, n + 1, 2)


@pytest.mark.parametrize(("n", "shape"), [(-5, r"\(-4, 2\)"), (2**40, r"\(1099511627777, 2\)")])
def test_a_shape_that_cannot_be_is_refused(n, shape):
    with pytest.raises(InputError, match=f"shape {shape} for each item.*67,108,864"):
        WorkQueue(device="python").consume(powers, {"x": [1]}, constants={"n": n})


def test_an_output_that_cannot_fit_is_refused_at_once(device):
    with pytest.raises(DeviceMemoryError, match=r"results of 10,000,000 items .* GiB.*give submit an output"):
        WorkQueue(device=device).consume(powers, {"x": range(10**7)}, constants={"n": 10**6})


def test_rows_come_by_item_and_as_yielded_and_no_step_is_repeated(queue, small_arena):
    numbers = [*range(300), 28, 720]
    result = queue.consume(divisors, {"n": numbers}, constants=divisor_tallies(), on_error="skip")
    assert [array.tolist() for array in (result.index, result["divisor"], result["share"])] == divisor_rows(
        numbers
    )
    assert result["divisor"].dtype == np.int32 and not np.ma.isMaskedArray(result["share"])
    assert result.valid.tolist() == [n != 28 for n in numbers]
    assert result["tried"][0] == result.stats.steps == sum(numbers)
    assert result["largest"].tolist() == [720, 299]


@pytest.mark.parametrize("numbers", [[], [0, 0]])
def test_no_rows_are_empty_columns(device, numbers):
    result = WorkQueue(device=device).consume(count_up, {"n": np.array(numbers, int)})
    assert result["count_up"].shape == result.index.shape == (0,) and result["count_up"].dtype == np.int64


def test_a_unit_that_yields_is_still_a_generator():
    assert list(count_up(3)) == [0, 1, 2]


def test_many_rows_of_very_unequal_items(compiled_device):
    sizes = np.random.default_rng(0).choice([0, 3, 300_000], 2000, p=[0.5, 0.497, 0.003])
    result = WorkQueue(device=compiled_device).consume(count_up, {"n": sizes})
    np.testing.assert_array_equal(result.index, np.repeat(np.arange(2000), sizes))
    np.testing.assert_array_equal(result["count_up"], np.concatenate([np.arange(size) for size in sizes]))


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_memory_follows_the_rows_and_not_the_items(compiled_device, monkeypatch, on_error):
    monkeypatch.setattr("gpuqueue.engine.cpu.engine._SKIPPING_ITEMS", 2**21)
    queue, options = WorkQueue(device=compiled_device), {"constants": {"of": 2**24}, "on_error": on_error}
    queue.consume(multiples, 1, **options)
    tracemalloc.start()
    try:
        result = queue.consume(multiples, 2**27, **options)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result["multiples"].tolist() == (result.index + 1).tolist() == [k * 2**24 for k in range(1, 9)]
    assert peak_bytes < 2**25


def test_an_item_that_yields_without_end_fails_at_the_stated_row():
    result = WorkQueue(device="cpu").consume(count_up, {"n": [2, -1, 1]}, on_error="skip")
    assert result["count_up"].tolist() == [0, 1, 0] and result.stats.steps_max == MAX_ITEM_ROWS + 1
    assert "more than 16,777,216 rows; check that its loops end" in result.failures[0].message
    assert result.failures[0].message.endswith("yield at")


def test_the_python_device_has_the_same_limit(monkeypatch):
    monkeypatch.setattr("gpuqueue.engine.python.outputs.MAX_ITEM_ROWS", 5)
    with pytest.raises(ItemError, match=r"item 1 failed: the item yields more than .* yield at$"):
        WorkQueue(device="python").consume(count_up, {"n": [5, 6]})


def test_rows_that_outgrow_memory_are_refused_and_the_device_lives(compiled_device, monkeypatch):
    monkeypatch.setattr("gpuqueue.engine.native.memory.HostMemory.available_bytes", lambda _: 64 << 20)
    queue = WorkQueue(device=compiled_device)
    with pytest.raises(DeviceMemoryError, match=r"count_up has yielded .* rows .* give submit an output"):
        queue.consume(count_up, {"n": [10**4] * 10**4})
    assert queue.consume(count_up, {"n": [2]})["count_up"].tolist() == [0, 1]


def test_extremes_take_in_their_start_and_pass_over_nan(queue):
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=500), rng.integers(-15, 10, 500)
    x[::7] = math.nan
    starts = {"low": [math.inf, -9.0, 5.0], "high": [-math.inf] * 2 + [math.nan], "least": [0], "most": [0]}
    result = queue.consume(extremes, {"x": x, "n": n}, constants=starts)
    even, odd = x[n % 2 == 0], x[n % 2 == 1]
    np.testing.assert_array_equal(result["low"], [np.nanmin(even), -9, 5])
    np.testing.assert_array_equal(result["high"], [np.nanmax(even), np.nanmax(odd), math.nan])
    assert (result["least"].tolist(), result["most"].tolist()) == ([-15], [15 << 60])


@pytest.mark.parametrize("zeros", [[0.0, -0.0], [-0.0, 0.0]])
def test_the_sign_of_an_extreme_zero_does_not_depend_on_the_order(device, zeros):
    starts = {"low": [math.inf], "high": [-math.inf], "least": [0], "most": [0]}
    result = WorkQueue(device=device).consume(extremes, {"x": zeros}, constants={**starts, "n": 0})
    assert np.signbit(result["low"][0]) and not np.signbit(result["high"][0])


@pytest.mark.gpu
def test_results_of_gpu_input_stay_on_the_gpu(small_arena):
    import cupy

    queue, numbers = WorkQueue(device="gpu"), list(range(100))
    result = queue.consume(divisors, {"n": cupy.array(numbers)}, constants=divisor_tallies(), on_error="skip")
    assert [array.get().tolist() for array in (result.index, result["divisor"])] == divisor_rows(numbers)[:2]
    assert result["largest"].get().tolist() == [98, 99]
    arrays = queue.consume(powers, {"x": cupy.array([3, -1])}, constants={"n": 1}, on_error="skip")["powers"]
    assert arrays.get().tolist() == [[[0, 9], [0, 0]], [[0, 0], [0, 0]]]
