import dask
import dask.array as da
import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpuqueue
from gpuqueue import InputError, ItemError, WorkQueue
from tests.shapes.units import assert_same, count_hits, dot, no_hits, see, trace

CUBE = np.arange(210.0).reshape(5, 6, 7)
FRAME = pd.DataFrame(
    {"x": np.arange(50.0), "y": np.arange(50) % 7, "text": "a"}, index=np.arange(50) // 3 * 2
)


def consume(unit, stream, **options):
    return WorkQueue(device="cpu").consume(unit, stream, **options)


def shifted(x: float) -> float:
    return x + gpuqueue.random()


def computed(arrays, **options):
    return dask.compute(arrays, **options)[0]


@pytest.mark.parametrize("chunks", [-1, (2, -1, -1), (2, 4, 3), (-1, 2, 7), 1])
def test_arrays_equal_one_consume_however_they_are_chunked(device, chunks):
    x, y = da.from_array(CUBE, chunks), np.arange(6)[:, None]
    lazy = gpuqueue.map(see, {"x": x, "y": y}, seed=4, first_index=9, device=device)
    assert lazy["at"].chunks == x.chunks
    assert_same(computed(lazy), consume(see, {"x": CUBE, "y": y}, seed=4, first_index=9))


def test_arrays_with_different_chunks_broadcast():
    stream = {"x": da.arange(9.0, chunks=4)[:, None], "y": da.arange(8, chunks=3)}
    assert_same(computed(gpuqueue.map(see, stream)), consume(see, computed(stream)))
    stream = {"t": da.from_array(CUBE[0, 0], 2), "row": da.from_array(CUBE, (5, 4, 2)), "scale": range(6)}
    np.testing.assert_array_equal(gpuqueue.map(dot, stream), CUBE @ CUBE[0, 0] * np.arange(6))
    assert gpuqueue.map(shifted, da.empty((0, 3))).compute().shape == (0, 3)


def test_a_bare_array_is_read_as_consume_reads_it():
    pairs = np.arange(20).reshape(10, 2)
    assert_same(computed(gpuqueue.map(see, da.from_array(pairs, 3))), consume(see, pairs))
    expected = consume(shifted, {"x": CUBE})["shifted"]
    np.testing.assert_array_equal(gpuqueue.map(shifted, da.from_array(CUBE, 4)), expected)


def test_the_graph_counts_blocks_of_unknown_length():
    x = da.arange(40.0, chunks=7)
    kept = x[(x % 3 > 0) & (abs(x - 17) > 4)]
    expected = consume(shifted, kept.compute(), seed=2)["shifted"]
    np.testing.assert_array_equal(gpuqueue.map(shifted, kept, seed=2).compute(), expected)


def test_xarray_gives_lazy_xarray():
    cube = xr.DataArray(CUBE, coords={"a": range(5), "b": list("uvwxyz"), "c": range(7)}).chunk(a=2, c=3)
    lazy = gpuqueue.map(see, {"x": cube, "y": cube.c})
    assert dask.is_dask_collection(lazy)
    xr.testing.assert_identical(lazy.compute(), consume(see, {"x": cube, "y": cube.c}).to_xarray())


@pytest.mark.parametrize("scheduler", ["sync", "threads", "processes"])
def test_a_dataframe_keeps_its_index(scheduler):
    frame = dd.from_pandas(FRAME, 6)
    frame = frame[(frame.x < 8) | (frame.x > 22)]
    lazy = gpuqueue.map(see, frame, seed=5, device="cpu")
    expected = consume(see, frame.compute(), seed=5).to_pandas().set_axis(frame.compute().index)
    assert lazy.divisions == frame.divisions
    assert dict(lazy.dtypes) == dict(expected.dtypes)
    pd.testing.assert_frame_equal(lazy.compute(scheduler=scheduler, num_workers=1), expected)


def test_a_mapped_column_joins_its_frame_row_by_row(tmp_path):
    for number in range(10):
        FRAME[5 * number :][:5].to_parquet(tmp_path / f"{number}.parquet", index=False)
    frame = dd.read_parquet(tmp_path)
    lazy, expected = gpuqueue.map(see, frame), consume(see, FRAME)
    np.testing.assert_array_equal(lazy["drawn"].compute(), expected["drawn"])
    np.testing.assert_array_equal(frame.assign(drawn=lazy["drawn"]).compute()["drawn"], expected["drawn"])
    np.testing.assert_array_equal(lazy.partitions[3].compute()["at"], range(15, 20))
    np.testing.assert_array_equal(lazy.tail(2)["at"], [48, 49])
    assert len(lazy) == 50


def test_series_give_a_dataframe():
    frame = dd.from_pandas(FRAME.rename_axis("y").drop(columns="y"), 3)
    assert gpuqueue.map(see, frame).compute()["mixed"].tolist() == list(1000 * FRAME.x + FRAME.index)
    lazy = gpuqueue.map(see, {"y": frame.x, "x": 2 * frame.x})
    assert lazy.compute()["mixed"].tolist() == list(2001 * FRAME.x)
    assert list(gpuqueue.map(shifted, frame.x).columns) == ["shifted"]


def test_nothing_runs_until_it_is_asked_for_and_failures_have_their_index_in_the_whole():
    frame = FRAME.assign(y=np.where(FRAME.x == 33, -1, 1))
    arrays = {"x": da.zeros((5, 10), chunks=3), "y": da.from_array(frame.y.to_numpy().reshape(5, 10), 3)}
    for stream in (dd.from_pandas(frame, 4), arrays):
        lazy = gpuqueue.map(see, stream)
        with pytest.raises(ItemError, match="item 33 failed"):
            dask.compute(lazy)
    skipped = gpuqueue.map(see, dd.from_pandas(frame, 4), on_error="skip")
    assert skipped["at"].compute().isna().tolist() == [at == 33 for at in range(50)]
    assert skipped["at"].dtype == skipped["at"].compute().dtype
    mask = gpuqueue.map(see, arrays, on_error="skip")["at"].compute().mask
    assert np.flatnonzero(mask).tolist() == [33]


def test_an_array_for_each_item_adds_its_axes(device):
    x, y = xr.DataArray(CUBE[0], dims=("a", "b")), xr.DataArray([1, 0, 2], dims="c")
    options = {"constants": {"n": 4}, "on_error": "skip"}
    expected = consume(trace, {"x": x, "y": y}, **options)
    lazy = gpuqueue.map(trace, {"x": x.chunk(a=4, b=3), "y": y}, device=device, **options)
    assert lazy["points"].shape == (6, 7, 3, 4, 2)
    xr.testing.assert_identical(lazy.compute(), expected.to_xarray())
    lazy = gpuqueue.map(trace, dd.from_pandas(FRAME, 3), device=device, **options).compute()
    expected = consume(trace, FRAME, **options)
    assert lazy["points"].isna().tolist() == (FRAME.y == 0).tolist()
    np.testing.assert_array_equal(np.stack(lazy["points"].dropna()), expected["points"][expected.valid])


def test_a_lazy_number_is_a_column_for_all_items():
    x = da.arange(5.0, chunks=2)
    assert gpuqueue.map(see, {"x": x, "y": x.max()})["mixed"].compute().tolist() == [
        4,
        1004,
        2004,
        3004,
        4004,
    ]


def draw() -> float:
    return gpuqueue.random()


def test_a_unit_with_no_columns_takes_an_array_s_shape():
    lazy = gpuqueue.map(draw, da.empty((4, 5), chunks=2), device="python")
    np.testing.assert_array_equal(lazy.ravel(), WorkQueue(device="python").consume(draw, 20)["draw"])


def test_a_constant_is_read_at_the_call():
    t = np.ones(7)
    lazy = gpuqueue.map(dot, {"row": da.from_array(CUBE)}, constants={"t": t}, device="python")
    t[:] = 0
    np.testing.assert_array_equal(lazy, CUBE.sum(axis=2))


def test_only_equal_calls_share_their_tasks():
    x = da.arange(4.0, chunks=2)
    calls = [{}, {}, {"seed": 1}, {"seed": None}, {"first_index": 1}, {"constants": {"y": 2}}]
    names = [gpuqueue.map(see, x, **{"constants": {"y": 1}, **call})["at"].name for call in calls]
    assert names[0] == names[1]
    assert len(set(names)) == len(calls) - 1


def spawner(x: float):
    if x > 1:
        gpuqueue.spawn(x=x - 1)


def yielder(x: float):
    yield x


@pytest.mark.parametrize(
    ("unit", "collection", "message"),
    [
        (count_hits, da.zeros(3), "has the Tally 'hits'.*Service.submit"),
        (spawner, da.zeros(3), "spawns.*Service.submit"),
        (yielder, da.zeros(3), "yields.*Service.submit"),
        (shifted, dask.bag.from_sequence([1]), "not a Bag"),
        (shifted, {"x": dask.delayed(np.ones)(3)}, "not a Delayed"),
        (shifted, np.zeros(3), "not a ndarray"),
        (shifted, {"x": [1.0]}, "holds none"),
        (see, {"x": da.zeros(3), "y": da.zeros(1)}, "equal length"),
        (see, {"x": da.zeros((2, 3)), "y": da.zeros(2)}, "does not broadcast"),
        (see, {"x": da.zeros(3)[da.ones(3, dtype=bool)], "y": [1, 2, 3]}, "compute_chunk_sizes"),
        (see, {"x": dd.from_pandas(FRAME.x, 2), "y": da.zeros(50)}, "one Dask dataframe"),
        (see, dd.from_pandas(FRAME[["x"]], 2), "parameter 'y'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_mapped_is_refused_at_once(unit, collection, message):
    with pytest.raises(InputError, match=message):
        gpuqueue.map(unit, collection, constants=no_hits() if unit is count_hits else None)


def test_a_star_import_leaves_pythons_map_alone():
    assert "map" not in gpuqueue.__all__
