"""`until` on one device. tests/cluster/test_shapes.py has it on a cluster."""

import sys

import numpy as np
import pytest

import gpuqueue
from gpuqueue import DeviceMemoryError, InputError, WorkQueue, grid
from gpuqueue.engine import early_stop
from gpuqueue.engine.native.memory import HostMemory
from tests.shapes.units import assert_same, count_hits, echo, no_best, no_hits, see


def is_precise(result):
    share, items = result["hits"][1] / result.stats.items, result.stats.items
    return items >= 100 and share * (1 - share) / items < 0.005**2


def test_an_estimate_equals_a_plain_job_of_its_items(device):
    consume = WorkQueue(device=device).consume
    result = consume(count_hits, 10**13, constants=no_hits(), seed=2, until=is_precise)
    assert is_precise(result)
    assert result.stats.items < 10**6
    assert_same(result, consume(count_hits, result.stats.items, constants=no_hits(), seed=2))


def test_it_is_asked_about_growing_prefixes_and_the_result_is_flat(device):
    consume, asked = WorkQueue(device=device).consume, []
    stream = grid(x=np.arange(40.0), y=range(-1, 24))
    whole = consume(see, stream, on_error="skip", first_index=7)

    def until(result):
        asked.append(result.stats.items)
        assert result["at"].tolist() == whole["at"].ravel()[: asked[-1]].tolist()
        assert result.valid.shape == (asked[-1],)
        return result.stats.failed > 9

    result = consume(see, stream, on_error="skip", first_index=7, until=until)
    assert asked == sorted(set(asked))
    assert len(asked) > 2
    assert 225 < result.stats.items == asked[-1] < 1000
    assert_same(result, {name: column.ravel()[: asked[-1]] for name, column in whole.items()})
    assert_same(consume(see, stream, on_error="skip", first_index=7, until=lambda _: False), whole)


def test_yielded_rows_stop_early_and_a_later_job_carries_on(device):
    consume, x = WorkQueue(device=device).consume, np.arange(3000.0)
    whole = consume(echo, {"x": x, "y": range(3000)}, constants=no_best(), first_index=7)
    first = consume(
        echo,
        {"x": x, "y": range(3000)},
        constants=no_best(),
        first_index=7,
        until=lambda result: len(result.index) > 100,
    )
    n = first.stats.items
    assert 100 < n < 3000
    assert first["best"] == pytest.approx((first["echo"] % 1).max())
    rest = consume(
        echo, {"x": x[n:], "y": range(n, 3000)}, constants={"best": first["best"]}, first_index=7 + n
    )
    np.testing.assert_array_equal(np.r_[first.index, rest.index], whole.index)
    np.testing.assert_array_equal(np.r_[first["echo"], rest["echo"]], whole["echo"])
    assert rest["best"] == whole["best"]


def halve(size: int, leaves: gpuqueue.Tally[int]):
    if size == 1:
        leaves[0] += 1
    else:
        gpuqueue.spawn(size=size // 2)
        gpuqueue.spawn(size=size - size // 2)


def test_children_count_with_their_root(device):
    result = WorkQueue(device=device).consume(
        halve, {"size": [5] * 1000}, constants={"leaves": [0]}, until=lambda r: r["leaves"][0] > 500
    )
    assert 500 < result["leaves"][0] == 5 * result.stats.items < 5000


def test_rows_that_outgrow_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(early_stop, "SURELY_FREE_BYTES", 0)
    monkeypatch.setattr(HostMemory, "available_bytes", lambda _: 10**6)
    with pytest.raises(DeviceMemoryError, match=r"until was still false after .* items.*Tally"):
        WorkQueue(device="cpu").consume(see, {"x": range(10**12), "y": range(10**12)}, until=lambda _: False)


@pytest.mark.gpu
def test_rows_stay_on_the_gpu_and_until_cannot_change_them():
    import cupy

    consume, x = WorkQueue(device="gpu").consume, cupy.arange(1000.0)

    def until(result):
        result["mixed"].fill(0)
        return result.stats.items > 1000

    result = consume(see, {"x": x[:, None], "y": cupy.arange(100)}, until=until)
    at = np.arange(result.stats.items)
    assert 1000 < len(at) < 100_000
    np.testing.assert_array_equal(result["mixed"].get(), at // 100 * 1000 + at % 100)


def test_an_empty_stream_gives_an_empty_result():
    result = WorkQueue(device="python").consume(count_hits, 0, constants=no_hits(), until=is_precise)
    assert result.stats.items == 0


def claim(cells: gpuqueue.Atomic[int]):
    cells.add(0, 1)


@pytest.mark.parametrize(
    ("unit", "until", "message"),
    [
        (count_hits, 0.01, "not a function"),
        (count_hits, lambda result: 1 / 0, "until raised ZeroDivisionError"),
        (count_hits, lambda result: result["hits"] > 5, "return True or False"),
        (count_hits, lambda result: result["hits"].sort(), "read-only.*change no array"),
        (count_hits, lambda result: sys.exit(3), "until raised SystemExit"),
        (claim, bool, "Atomic parameter 'cells'"),
    ],
)
def test_a_bad_until(unit, until, message):
    with pytest.raises(InputError, match=message):
        WorkQueue(device="python").consume(unit, 100, constants=no_hits(), until=until)
