import math
import re
from decimal import Decimal
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gpuqueue import InputError
from gpuqueue.core.casts import cast_array, cast_scalar, parse_number

TARGETS = [np.dtype(code) for code in ("?", "i1", "u1", "i4", "u4", "i8", "u8", "f4", "f8")]
NUMBERS = st.one_of(
    arrays.boolean_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.floating_dtypes(),
)


def expected(value, dtype):
    """What the cast should give, by Python's exact arithmetic. None if it should be refused."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = float(dtype.type(value))
        kept = math.isinf(rounded) == math.isinf(value) if isinstance(value, float) else rounded == value
        return rounded if kept else None
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return int(value) if lowest <= value <= highest and value == int(value) else None


def check_cast(array, dtype, cast=cast_array):
    wanted = [expected(value, dtype) for value in array.tolist()]
    if None in wanted:
        with pytest.raises(InputError, match=f"in row {wanted.index(None) + 10}, which (?!None)"):
            cast(array, dtype, "x", 10)
    else:
        got = cast(array, dtype, "x", 10)
        assert got.dtype == dtype
        np.testing.assert_array_equal(got, np.array(wanted, dtype))


@settings(max_examples=250)
@given(arrays.arrays(NUMBERS, st.integers(0, 3)), st.sampled_from(TARGETS))
def test_a_value_is_kept_or_its_row_is_named(array, dtype):
    check_cast(array, dtype)
    check_cast(array.astype(object), dtype)


EDGES = [
    np.array([value], source)
    for source, values in {
        "i8": [2**63 - 1, -(2**63), 2**53 + 1, 2**53, 2**24 + 1, 2**31, -1],
        "u8": [2**64 - 1, 2**63, 255],
        "f8": [2.0**63, -(2.0**63), 2.0**64, 1e39, 0.5, math.inf, math.nan],
        "f4": [2.0**31, 2.0**32],
    }.items()
    for value in values
]


@pytest.mark.parametrize("dtype", TARGETS, ids=str)
def test_the_edges_of_each_type(dtype):
    for array in EDGES:
        check_cast(array, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_cupy_arrays_follow_the_same_rule(dtype):
    import cupy

    for array in (edge for edge in EDGES if edge.dtype.itemsize == 8):
        check_cast(array, np.dtype(dtype), lambda array, *rest: cast_array(cupy.asarray(array), *rest).get())
    ready = cupy.ones(4, dtype)
    assert cast_array(ready, dtype, "x") is ready
    assert cast_array(ready[::2], dtype, "x").flags.c_contiguous


def test_a_ready_array_is_not_copied():
    array = np.ones((2, 3), np.float32)
    assert cast_array(array, np.float32, "x") is array


def test_any_layout_becomes_plain():
    unaligned = np.zeros(33, np.uint8)[1:].view(np.int64)
    unaligned[:] = [1, 2, 3, 4]
    for array in (unaligned, np.arange(6).reshape(2, 3).T, np.arange(4, dtype=">i8"), np.broadcast_to(7, 3)):
        got = cast_array(array, np.int64, "x")
        assert got.flags.c_contiguous and got.flags.aligned and got.dtype.isnative
        assert got.tolist() == array.tolist()


def test_a_bool_is_zero_or_one():
    odd = np.array([0, 2, 255], np.uint8).view(bool)
    assert cast_array(odd, bool, "x").view(np.uint8).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, "two"], "'two' in row 1, which is text"),
        (np.array(["1", "2", "x"]), "'x' in row 2, which is text"),
        ([0.5, 2**53 + 1], "9007199254740993 in row 1"),
        ([10**400], "too large for float64"),
        ([[1, 2], [3]], "rows of equal length"),
        (np.array([1j]), "complex128"),
        (np.array([1], "m8[s]"), "timedelta64"),
        (np.ma.masked_array([1, 2], [0, 1]), "masked"),
    ],
)
def test_what_is_no_float_is_refused(values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        cast_array(values, float, "x")


def test_scalars():
    assert repr(cast_scalar(5.0, np.int32, "c")) == "np.int32(5)"
    assert cast_scalar(0.1, np.float32, "c") == np.float32(0.1)
    assert cast_scalar(Fraction(1, 4), float, "c") == 0.25
    assert cast_scalar(np.array(3), np.uint8, "c") == 3
    assert cast_scalar(Decimal("1e18"), np.int64, "c") == 10**18
    for value in (2.5, "3", None, [3], 2**63, math.nan, Decimal("1e999999999"), Decimal("sNaN"), 10**5000):
        with pytest.raises(InputError, match=r"^constant 'n' is "):
            cast_scalar(value, np.int64, "constant 'n'")


NULLS = {
    "pandas": pd.Series([4, None], dtype="Int64"),
    "pandas' own array": pd.array([4.5, None], dtype="Float64"),
    "pandas categories": pd.Series([4, None], dtype="category"),
    "pandas index": pd.Index([4, None], dtype="Int64"),
    "pandas frame": pd.DataFrame({"a": [1.0, 2.0], "b": pd.array([4, None], dtype="Int64")}),
    "Arrow": pa.array([4, None]),
    "Arrow chunks": pa.chunked_array([[4.0], [None]]),
    "Arrow table": pa.table({"a": [4, None]}),
    "Arrow dictionary": pa.array([4, None]).dictionary_encode(null_encoding="encode"),
    "Polars": pl.Series([4, None]),
    "Polars frame": pl.DataFrame({"a": [4, None]}),
    "Polars matrix": pl.Series([[4, None]], dtype=pl.Array(pl.Int64, 2)),
    "xarray": xr.DataArray(pd.array([4, None], dtype="Int64")),
    "Dask": da.from_array(np.ma.array([4, 5], mask=[0, 1])),
    "masked": np.ma.array([4, 5], mask=[0, 1]),
    "masked in a list": [4, np.ma.masked],
    "masked rows": [np.ma.array([4, 5], mask=[0, 1])],
    "rows of Arrow": [pa.array([4, None])],
    "None": [[4, None]],
}


@pytest.mark.parametrize("values", NULLS.values(), ids=NULLS)
def test_a_null_in_a_constant_is_refused(values):
    with pytest.raises(InputError, match=r"constant 'a' (holds a null|has masked)"):
        cast_array(values, float, "constant 'a'")


@pytest.mark.parametrize(
    "value", [np.ma.masked, np.ma.array(4, mask=True), pd.NA, pa.scalar(None, pa.int8())]
)
def test_a_null_for_a_number_is_refused(value):
    with pytest.raises(InputError, match="constant 'a' is"):
        cast_scalar(value, float, "constant 'a'")


@pytest.mark.parametrize("make", [list, pd.Series, pd.arrays.SparseArray, pa.array, pl.Series, da.from_array])
def test_nan_in_a_constant_is_a_value(make):
    np.testing.assert_array_equal(cast_array(make([4.0, math.nan]), float, "a"), [4, math.nan])


def test_a_whole_decimal_is_exact_or_refused():
    for value, dtype in ((f"{2**53 + 1}.00", float), (1 - 2**64, float), (2**24 + 1, np.float32)):
        with pytest.raises(InputError, match="cannot hold exactly"):
            cast_array([Decimal(value)], dtype, "a")
    values = [Decimal("0.1"), Decimal(2**64 + 1), Decimal(2**60), Decimal("inf")]
    assert cast_array(values, float, "a").tolist() == [0.1, 2**64, 2**60, math.inf]


@pytest.mark.parametrize("text", ["1e12", "16777217.0", "1.2345678901234567e+18", "0.1"])
def test_text_that_spells_a_float_is_rounded(text):
    assert cast_scalar(parse_number(text, np.dtype("f4")), "f4", "a") == np.float32(text)
