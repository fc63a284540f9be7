"""xarray objects as streams, and results as the objects of xarray, pandas and Arrow."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpuqueue
from gpuqueue import InputError, WorkQueue, grid
from tests.shapes.units import count_hits, dot, echo, no_best, no_hits, see, trace

consume = gpuqueue.WorkQueue(device="python").consume
X = xr.DataArray(
    np.arange(6.0).reshape(2, 3),
    dims=("lat", "lon"),
    coords={
        "lat": ("lat", [10, 20], {"units": "degrees"}),
        "area": (("lat", "lon"), np.ones((2, 3))),
        "day": 4,
    },
)
Y = xr.DataArray(np.arange(12).reshape(4, 3), dims=("level", "lon"), coords={"level": list("abcd")})


@pytest.mark.parametrize("make", [dict, xr.Dataset])
def test_columns_broadcast_by_name_and_keep_their_coordinates(make):
    stream = make({"x": X, "y": Y, "unused": xr.DataArray([1, 2], dims="other")})
    mixed = consume(see, stream).to_xarray()["mixed"]
    xr.testing.assert_identical(mixed, (1000 * X + Y).rename("mixed"))


def test_a_coordinate_feeds_a_parameter_unless_a_constant_does():
    array = X.rename(lat="y")
    xr.testing.assert_equal(consume(see, array).to_xarray()["mixed"], 1000 * array + array.y)
    result = consume(see, xr.Dataset({"x": array}), constants={"y": 1})
    xr.testing.assert_equal(result.to_xarray()["mixed"], 1000 * array + 1)


def test_a_column_with_no_names_goes_by_position():
    xr.testing.assert_equal(consume(see, {"x": X, "y": [1, 2, 3]}).to_xarray()["mixed"], 1000 * X + [1, 2, 3])
    with pytest.raises(InputError, match="make each a DataArray"):
        consume(see, {"x": X, "y": np.ones((5, 1, 1), int)})


def test_a_ragged_parameter_takes_the_last_dimension():
    cube = (X * xr.DataArray([1.0, 2, 3, 4], coords={"t": [0.0, 1, 2, 3]})).chunk(lat=1)
    result = consume(dot, xr.Dataset({"row": cube}))
    xr.testing.assert_equal(result.to_xarray()["dot"], (cube * cube.t).sum("t"))


@pytest.mark.parametrize("y", [xr.DataArray([1, 2], coords={"lat": [10, 30]}), xr.DataArray([1], dims="lon")])
def test_dimensions_that_disagree_are_refused(y):
    with pytest.raises(InputError, match=r"do not broadcast .* xarray\.align"):
        consume(see, {"x": X, "y": y})


def test_a_grid_labels_its_result():
    result = consume(
        see, grid(y=[7, -1, 2**60 + 1], run=range(2), x=[0.5]), on_error="skip", first_index=2**40
    )
    dataset = result.to_xarray()
    assert dataset["mixed"].dims == ("y", "run", "x")
    assert dataset["mixed"].sel(y=7, run=1, x=0.5) == 507
    assert dataset["mixed"].sel(y=-1).isnull().all()
    frame = result.to_pandas()
    assert frame.index.names == ["y", "run", "x"]
    assert frame["at"].dtype == "Int64"
    assert frame.loc[(2**60 + 1, 1, 0.5), "at"] == 2**40 + 5
    assert frame.isna().all(axis=1).tolist() == [False, False, True, True, False, False]
    assert result.to_arrow()["at"].to_pylist() == [None if n in (2, 3) else 2**40 + n for n in range(6)]


def test_a_stream_with_no_labels_is_labeled_by_index():
    result = consume(see, {"x": [1.0, 2.0], "y": [3, 4]}, first_index=5)
    pd.testing.assert_frame_equal(result.to_pandas(), pd.DataFrame(dict(result), index=range(5, 7)))
    assert result.to_xarray()["mixed"].sel(index=6) == 2004
    assert consume(see, {"x": [[1.0]], "y": [3]}).to_xarray()["at"].dims == ("dim_0", "dim_1")


def test_tallies_go_to_xarray_but_are_no_rows():
    result = consume(count_hits, grid(run=range(9)), constants=no_hits())
    assert result.to_xarray()["hits"].dims == ("hits_dim_0",)
    with pytest.raises(InputError, match="no rows"):
        result.to_pandas()


def test_a_name_that_xarray_cannot_hold_twice_is_refused():
    with pytest.raises(InputError, match="rename one"):
        consume(see, grid(x=[1], y=[1], at=[1])).to_xarray()


def test_pandas_is_not_given_the_names_for_a_table():
    with pytest.raises(InputError, match=r"result\.to_pandas\(\)"):
        pd.DataFrame(consume(see, {"x": [1.0], "y": [3]}))


def test_an_array_for_each_item_has_dimensions_of_its_own(device):
    result = WorkQueue(device=device).consume(trace, grid(x=[1.0, 2.0], y=[1, 0, 4]), on_error="skip")
    points = result.to_xarray()["points"]
    assert points.dims == ("x", "y", "points_dim_0", "points_dim_1")
    assert points.sel(x=2, y=4)[:, 0].values.tolist() == [0.5, 1.5, 2.5]
    assert points.sel(y=0).isnull().all()
    assert result.to_pandas().loc[(2, 4), "points"].tolist() == result["points"][1, 2].tolist()
    assert result.to_arrow()["points"][5].as_py() == result["points"][1, 2].tolist()


def test_rows_that_a_grid_yields_are_flat(device):
    result = WorkQueue(device=device).consume(echo, grid(x=[10, 20], y=range(3)), constants=no_best())
    assert result.valid.shape == (2, 3)
    assert result.to_pandas().astype(int).values.tolist() == [
        [1, 10],
        [2, 10],
        [2, 10],
        [4, 20],
        [5, 20],
        [5, 20],
    ]
    with pytest.raises(InputError, match="to_pandas"):
        result.to_xarray()


def test_tallies_alone_get_no_labels():
    result = consume(count_hits, grid(run=range(5)), constants=no_hits())
    assert dict(result.to_xarray().sizes) == {"hits_dim_0": 2}


def test_pandas_labels_keep_their_type():
    days = pd.date_range("2026", periods=2, tz="Asia/Tokyo")
    result = consume(see, grid(day=days, x=[1.0], y=[2]))
    assert result.to_xarray().indexes["day"].equals(days)
    assert result.to_pandas().index.levels[0].equals(days)
    stacked = xr.DataArray(np.ones((2, 2)), coords={"a": [1, 2], "b": ["u", "v"]}).stack(p=("a", "b"))
    assert consume(see, stacked, constants={"y": 1}).to_pandas().index.names == ["a", "b"]


def test_variables_coordinates_and_single_values_feed_parameters():
    x = xr.DataArray([1.0, 2.0], coords={"y": [3, 5]})
    assert consume(see, {"x": x})["mixed"].tolist() == [1003, 2005]
    assert consume(see, {"x": x}, constants={"y": x.y.max()})["mixed"].tolist() == [1005, 2005]
    assert consume(see, {"x": x.values, "y": np.array(7)})["mixed"].tolist() == [1007, 2007]
    assert consume(see, {"x": x.variable, "y": xr.Variable("b", [3, 5])})["mixed"].shape == (2, 2)


def test_a_cube_whose_rows_lie_along_another_dimension_is_refused():
    cube = xr.Dataset({"row": (("t", "a"), np.ones((3, 3)))}, coords={"t": [1.0, 2.0, 3.0]})
    with pytest.raises(InputError, match=r"transpose\(\.\.\., 't'\)"):
        consume(dot, cube)
