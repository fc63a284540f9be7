"""Streams with a shape, `until`, `seed=None` and `first_index` on a cluster."""

import os
import threading

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
import xarray as xr

from gpuqueue import InputError, StoppedError, WorkQueue, grid
from gpuqueue.cluster.protocol import events
from tests.cluster.support import accepted_items, job_events, pace, wait_until
from tests.shapes.units import assert_same, count_hits, echo, no_best, no_hits, see, trace

X, Y = np.arange(30.0), np.arange(-1, 39)
LABELED = xr.Dataset({"x": ("a", X), "y": ("b", Y)}, coords={"a": 10 * X, "b": [f"b{y}" for y in Y]})


def consume(unit, stream, **options):
    return WorkQueue(device="cpu").consume(unit, stream, **options)


def read(path):
    if path.suffix == ".npy":
        return pd.DataFrame(np.load(path))
    return pyarrow.csv.read_csv(path).to_pandas() if path.suffix else pd.read_parquet(path)


def past(items):
    return lambda result: result.stats.items > items


@pytest.mark.parametrize(
    "stream",
    [
        grid(x=X, y=Y),
        {"x": X[:, None], "y": Y},
        {"x": da.from_array(X, 7)[:, None], "y": da.from_array(Y, 11)},
        LABELED,
        LABELED.chunk(a=7),
    ],
    ids=["grid", "arrays", "Dask arrays", "xarray", "Dask-backed xarray"],
)
def test_a_job_s_result_has_its_stream_s_shape_and_labels(service, stream):
    options = {"seed": 3, "first_index": 5, "on_error": "skip"}
    result, expected = service.submit(see, stream, **options).result(), consume(see, stream, **options)
    xr.testing.assert_identical(result.to_xarray(), expected.to_xarray())
    np.testing.assert_array_equal(result.valid, expected.valid, strict=True)
    assert [failure.index for failure in result.failures] == list(range(5, 1205, 40))


def test_a_future_may_hold_a_shape(service):
    [future] = service.client.scatter([LABELED.isel(b=slice(1, None))])
    assert service.submit(see, future).result().to_xarray()["at"].sel(a=10, b="b2") == 41


def test_a_block_of_a_cube_is_computed_once(service, tmp_path):
    def logged(block):
        with (tmp_path / "log").open("a") as log:
            log.write(".")
        return block

    x = da.ones((12, 12), chunks=4).map_blocks(logged, meta=np.empty((0, 0)))
    assert service.submit(see, {"x": x, "y": range(12)}).result()["mixed"].shape == (12, 12)
    assert (tmp_path / "log").read_text() == "." * 9


@pytest.mark.parametrize("name", ["out.csv", "out.npy", "out"])
def test_files_hold_the_first_items_of_a_grid_in_c_order(service, tmp_path, name):
    stream = grid(run=range(10**9), x=X, y=Y[1:])
    job = service.submit(see, stream, output=tmp_path / name, keep=["y"], first_index=5, until=past(2000))
    count = job.result().stats.items
    at = np.arange(count)
    expected = consume(see, {"x": X[at // 39 % 30], "y": at % 39}, first_index=5).to_pandas()
    assert count > 2000
    assert read(tmp_path / name).to_dict("list") == {"y": list(at % 39), **expected.to_dict("list")}
    wait_until(lambda: os.listdir(tmp_path) == [name])


def test_arrays_and_yields_on_a_grid(service, tmp_path):
    stream = grid(x=X, y=Y[2:])
    assert_same(service.submit(trace, stream).result(), consume(trace, stream))
    options = {"constants": no_best(), "first_index": 5}
    service.submit(echo, stream, output=tmp_path / "out", keep=["x"], **options).result()
    expected, rows = consume(echo, stream, **options), read(tmp_path / "out")
    pd.testing.assert_frame_equal(rows.drop(columns="x"), expected.to_pandas())
    assert (rows["x"] == rows["echo"] // 1).all()
    stream = {"x": range(10**12), "y": range(10**12)}
    early = service.submit(echo, stream, until=lambda result: len(result.index) > 999, **options).result()
    expected = consume(echo, dict.fromkeys("xy", range(early.stats.items)), **options)
    assert_same(early, expected)
    np.testing.assert_array_equal(early.index, expected.index)


def test_until_waits_for_a_late_first_chunk(service, hook):
    later_chunks, overtaken = threading.Semaphore(0), []

    def hold_the_first(work, batch, stop):
        if batch.start:
            later_chunks.release()
        else:
            overtaken.extend(later_chunks.acquire(timeout=5) for _ in range(4))

    hook(hold_the_first)
    future = service.submit(count_hits, 10**13, constants=no_hits(), until=past(0))
    result = future.result()
    assert any(overtaken)
    assert result.stats.items == accepted_items(future) > 0
    assert_same(result, consume(count_hits, result.stats.items, constants=no_hits()))


def test_an_until_that_is_never_true_leaves_the_shape(service):
    stream = grid(x=X, y=Y[1:])
    assert_same(service.submit(see, stream, until=past(10**6)).result(), consume(see, stream))


@pytest.mark.parametrize("cells", [2, 5000], ids=["tallies in each part", "summed tallies"])
def test_a_resumed_job_takes_its_seed_and_asks_until_again(service, tmp_path, cells):
    constants = {"hits": np.zeros(cells, int)}
    job = {"constants": constants, "seed": None, "first_index": 9, "checkpoint": tmp_path}
    stream = grid(a=[1, 2], run=range(10**9))
    pace(service, 10**5, 60.0)
    stopped = service.submit(count_hits, stream, **job)
    wait_until(lambda: accepted_items(stopped) > 200)
    service.stop(stopped)
    with pytest.raises(StoppedError):
        stopped.result()
    pace(service, 10**5, 0.0)
    seeds, items = set(), 0
    for wanted in (0, 10**5, 0):
        future = service.submit(count_hits, stream, until=past(wanted), **job)
        result = future.result()
        assert job_events(future, events.JobStarted)[0].items_done >= items
        seeds, items = seeds | {result.seed}, result.stats.items
        assert_same(result, consume(count_hits, items, constants=constants, seed=result.seed, first_index=9))
    assert accepted_items(future) == 0
    assert len(seeds - {0}) == 1
    with pytest.raises(InputError, match=r"another first_index \(9, not 0\)"):
        service.submit(count_hits, stream, **job | {"first_index": 0})
    with pytest.raises(InputError, match="another input"):
        service.submit(count_hits, grid(run=range(10**9), a=[1, 2]), **job)


class NotOnWorkers:
    """Stands for a function whose module only the client has."""

    def __call__(self, result):
        return True

    def __reduce__(self):
        return __import__, ("a_module_of_the_client",)


@pytest.mark.parametrize(
    ("stream", "until", "message"),
    [
        (grid(x=X, y=Y[1:]), lambda result: 1 / 0, "until raised ZeroDivisionError"),
        (grid(x=X, y=Y[1:]), lambda result: result["at"].any(), "With an output"),
        (grid(x=X, y=Y[1:]), threading.Event().wait, "until cannot be sent"),
        (grid(x=X, y=Y[1:]), NotOnWorkers(), "until cannot be loaded on a worker"),
        ({"x": da.ones((2, 3)), "y": Y}, None, "does not broadcast"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_leaves_no_output(service, tmp_path, stream, until, message):
    with pytest.raises(InputError, match=message):
        service.submit(see, stream, output=tmp_path / "out.csv", until=until).result()
    wait_until(lambda: not os.listdir(tmp_path))
