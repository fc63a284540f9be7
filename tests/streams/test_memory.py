import math
import pickle
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gpuqueue import InputError
from gpuqueue.core.limits import MAX_COLUMNS, MAX_ITEMS
from gpuqueue.streams.open import open_stream
from tests.streams.reading import as_lists, ragged, read, read_kept, scalar

X = scalar("x")


@pytest.mark.parametrize(
    "column",
    [
        [1, 2, 3],
        (1.0, 2, np.int8(3)),
        range(1, 4),
        np.array([3, 2, 1], ">i2")[::-1],
        np.array([1, 2, 3], np.float16),
        np.array([1, 2, 3], np.longdouble),
        np.array([1, 2, Decimal(3)], object),
        np.ma.masked_array([1, 2, 3]),
        np.array([(0, 1.0), (0, 2.0), (0, 3.0)], "u1,f8")["f1"],
        pa.array([0, 1, 2, 3])[1:],
        pa.chunked_array([[1], [], [2, 3]], pa.int32()),
        pa.array([1, 2, 3]).dictionary_encode(),
        pa.array([Decimal("1.00"), Decimal(2), Decimal(3)]),
        pd.Series([1, 2, 3], index=[2, 1, 0]),
        pd.Series([1, 2, 3], dtype="Int64"),
        pd.Series([1, 2, 3], dtype="category"),
        pd.Index([1, 2, 3]),
        pd.Series([1, 2, 3], dtype="Sparse[int]"),
    ],
    ids=lambda column: type(column).__name__,
)
def test_a_column_of_any_library(column):
    assert read({"x": column}, X) == {"x": [1.0, 2.0, 3.0]}
    assert read({"x": column}, scalar("x", np.uint8)) == {"x": [1, 2, 3]}


@pytest.mark.parametrize(
    "column",
    [
        [1, None, 3],
        [1, pd.NA, 3],
        list(np.ma.masked_array([1, 2, 3], [0, 1, 0])),
        np.ma.masked_array([1, 1e300, 3], [0, 1, 0]),
        pa.array([1, None, 3]),
        pa.array([1, None, 3]).dictionary_encode(),
        pd.Series([1, None, 3], dtype="Int32"),
        pd.Series([1, pd.NA, 3], dtype=object),
    ],
    ids=lambda column: type(column).__name__,
)
def test_nulls(column):
    assert read({"x": column}, scalar("x", np.int8)) == {"x": [1, None, 3]}


@pytest.mark.parametrize("make", [list, pa.array, pd.Series, lambda values: pd.Series(values, dtype=object)])
def test_nan_is_a_value(make):
    assert math.isnan(read({"x": make([1.0, math.nan])}, X)["x"][1])


@pytest.mark.parametrize("make", [list, np.array, pa.array, pd.Series])
def test_text_in_a_number_column_gives_its_row(make):
    with pytest.raises(InputError, match="column 'x' holds 'oops' in row 2"):
        read({"x": make(["1", "2", "oops"])}, X)


@pytest.mark.parametrize(
    "column",
    [
        [[1, 2], [], None, [3]],
        [np.array([1, 2]), np.array([]), [4, None], range(3, 4)],
        ["\1\2", b"", None, "\3"],
        pa.array([[9], [1, 2], [], None, [3]])[1:],
        pa.chunked_array([[[1, 2], []], [[5, None], [3]]], pa.large_list(pa.int16())),
        pa.array([[1, 2], [], None, [3]], pa.list_view(pa.int16())),
        pa.array(["skipped", "\1\2", "", None, "\3"])[1:],
        pa.array(["\1\2", "", None, "\3"], pa.string_view()),
        pa.array([b"\1\2", b"", None, b"\3"]).dictionary_encode(),
        pd.Series(["\1\2", "", None, "\3"]),
        pd.Series([[1, 2], [], math.nan, [3]]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_ragged_columns(column):
    source = open_stream({"s": column}, [ragged("s")], ())
    assert as_lists(source.read(0, 4)) == {"s": [[1, 2], [], None, [3]]}
    assert as_lists(source.read(2, 4)) == {"s": [None, [3]]}
    assert as_lists(source.read(4, 4)) == {"s": []}


def test_ragged_text_is_utf8_and_a_matrix_is_its_rows():
    assert read({"s": np.array(["é", "ab"])}, ragged("s")) == {"s": [[195, 169], [97, 98]]}
    assert read({"s": np.arange(4).reshape(2, 2).T}, ragged("s", float)) == {"s": [[0, 2], [1, 3]]}


@pytest.mark.parametrize("make", [list, pa.array])
def test_a_bad_ragged_value_gives_its_row(make):
    with pytest.raises(InputError, match="a value in row 2 of column 's' is 300"):
        read({"s": make([[1, 2, 3], [], [4, 300]])}, ragged("s"))


@pytest.mark.parametrize("make", [list, pa.array])
def test_text_is_not_taken_for_a_list_of_floats(make):
    with pytest.raises(InputError, match="text"):
        read({"s": make(["[1.5, 2.5]"])}, ragged("s", float))


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pa.table,
        pa.record_batch,
        lambda columns: pd.DataFrame(columns).to_records(index=False),
    ],
)
def test_tables_bind_by_name(make):
    table = make({"other": [5, 6], " X ": [1, 2], "n": [3, 4]})
    parameters = X, scalar("n", int), scalar("mu"), scalar("tolerance", default=0.1)
    assert read(table, *parameters, constants={"mu"}) == {"x": [1, 2], "n": [3, 4]}
    assert read_kept(table, "OTHER", X) == {"OTHER": [5, 6]}


def test_an_exact_name_wins():
    assert read({"X": [1], "x": [2]}, X, scalar("X")) == {"x": [2], "X": [1]}
    assert read({"X": [1]}, scalar("x", default=0.0), scalar("X")) == {"X": [1]}


def test_a_named_pandas_index_is_a_column():
    assert read_kept(pd.DataFrame({"id": ["a"], "x": [1]}).set_index("id"), ["id"], X) == {"id": ["a"]}


@pytest.mark.parametrize("stream", [[1, 2], np.array([1, 2]), pd.Series([1, 2]), pa.array([1, 2])])
def test_a_bare_column_feeds_the_only_parameter(stream):
    assert read(stream, X) == {"x": [1, 2]}


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        ({"xx": [1]}, "parameter 'x' (is 'xx' meant?)"),
        (5, "no column or constant gives the parameter 'x'"),
        ({"X": [1], " x": [2]}, "matches 2 columns"),
        ({"x": [1, 2], "y": [1]}, "column 'y' has 1 rows, but 'x' has 2"),
        ({"x": 1.5}, "in `constants`"),
        ({"x": "12"}, "not an array"),
        ({"x": {1, 2}}, "not an array"),
        ({"x": [[1, 2], [3]]}, "rows of equal length"),
        ({"x": pa.array([[1.0]])}, "Ragged"),
        ({"x": pd.Series(pd.to_datetime(["2026-01-01"]))}, "datetime64"),
        ({"x": pd.Series(pd.cut([1, 2], 2))}, "convert it first"),
        ({"x": pd.Categorical([1, "a"])}, "holds 'a' in row 1"),
        ({"x": range(2**53, 2**53 + 2)}, "in row 1"),
        ({"x": range(MAX_ITEMS + 1)}, "the limit is"),
        ({"x": range(10**30)}, "limit"),
        (dict.fromkeys(map(str, range(MAX_COLUMNS + 1)), ()), "the limit is 100,000"),
        ({1: [1]}, "not a string"),
        ({}, "no columns"),
        (-1, "count=-1"),
        (True, "count=True"),
        (MAX_ITEMS + 1, "count="),
        (1e6, "is a float"),
        (None, "is not a stream"),
        (np.array(3), "shape ()"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_streams(stream, message):
    with pytest.raises(InputError, match=re.escape(message)):
        open_stream(stream, [X], ())


def test_a_list_of_rows_is_not_taken_for_columns():
    with pytest.raises(InputError, match="a list is read as one column"):
        open_stream([(1, 2), (3, 4)], [X, scalar("y")], ())


def test_a_pandas_null_in_a_list_of_rows():
    assert read({"s": ["a", pd.NA, [1, pd.NA]]}, ragged("s")) == {"s": [[97], None, None]}


def test_a_name_is_a_column_or_a_constant():
    with pytest.raises(InputError, match="both a column and a constant"):
        open_stream({"x": [1]}, [X], {"x"})


def test_a_misspelt_column_of_a_parameter_with_a_default_is_pointed_out():
    with pytest.warns(UserWarning, match="'tolerence' is not used"):
        read({"x": [1], "tolerence": [2]}, X, scalar("tolerance", default=0.1))


def test_ranges_stay_ranges_and_arrays_are_not_copied():
    array = np.ones(3)
    assert open_stream({"x": array}, [X], ()).read(0, 3).columns["x"] is array
    source = open_stream({"n": range(5, 10**12, 2), "x": range(0, 10**12 - 5, 2)}, [scalar("n", int), X], ())
    batch = source.read(10**11, 10**11 + 2)
    assert batch.columns["n"] == range(2 * 10**11 + 5, 2 * 10**11 + 9, 2)
    assert batch.columns["x"].tolist() == [2e11, 2e11 + 2]
    assert source.is_small and len(pickle.dumps(source)) < 2000
    with pytest.raises(InputError, match="outside the range of int32"):
        open_stream({"n": range(10**10)}, [scalar("n", np.int32)], ())


def test_plain_arrays_load_no_table_library():
    script = """
import sys, numpy as np
from tests.streams.reading import ragged, read, scalar
read({"x": np.ones(2), "n": [1, None], "s": ["a", "b"]}, scalar("x"), scalar("n", int), ragged("s"))
print(sorted({"pandas", "pyarrow"} & set(sys.modules)))
"""
    root = __file__.rpartition("tests")[0]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "[]\n"


def test_a_cut_carries_only_its_rows():
    table = pa.table({"x": np.arange(10**5), "id": np.arange(10**5).astype(str)})
    pickled = pickle.dumps(open_stream(table, [X], (), keep=["id"]).cut(500, 503))
    assert len(pickled) < 3000
    cut = pickle.loads(pickled)
    assert as_lists(cut.read(501, 503)) == {"x": [501, 502]}
    assert cut.kept(502, 503).to_pydict() == {"id": ["502"]}


def test_a_partition_counts_rows_in_the_whole_stream():
    assert as_lists(open_stream({"x": [1, 2]}, [X], (), first_row=70).read(71, 72)) == {"x": [2]}
    with pytest.raises(InputError, match="row 71"):
        open_stream({"x": [1, "a"]}, [X], (), first_row=70)


def test_the_fingerprint_follows_the_values_that_are_used():
    def fingerprint(x, ids="ab", unused=(0, 0)):
        return open_stream({"x": x, "id": list(ids), "u": unused}, [X], (), keep="id").fingerprint()

    assert fingerprint([1, 0]) == fingerprint(np.array([1.0, 0.0]), unused=[7, 7])
    others = [fingerprint([1, 0]), fingerprint([0, 1]), fingerprint([1, None]), fingerprint([1, 0], "ac")]
    assert len(set(others)) == 4
    ranges = range(10**14), range(1, 10**14 + 1), range(0, 2 * 10**14, 2), range(10**14 + 1)
    assert len({open_stream({"n": n}, [scalar("n", int)], ()).fingerprint() for n in ranges}) == 4


@pytest.mark.parametrize("stream", [range(3), [0, 1, 2], np.arange(3), np.arange(3)[:, None]])
def test_unnamed_values_that_replace_a_default_warn(stream):
    with pytest.warns(UserWarning, match="replace the default of 'mu'") as caught:
        assert read(stream, scalar("mu", default=1.0)) == {"mu": [0, 1, 2]}
    assert [warning.filename.rpartition("/")[2] for warning in caught] == ["reading.py"]


def test_an_index_in_an_arrow_tables_metadata_is_a_column():
    table = pa.Table.from_pandas(pd.DataFrame({"x": [1.0, 2.0]}, pd.RangeIndex(5, 15, 5, name="n")))
    x, n = scalar("x"), scalar("n", int, default=1)
    assert table.column_names == ["x"]
    assert read(table, x, n) == {"x": [1, 2], "n": [5, 10]}
    assert read(table, x, n, constants=["n"]) == {"x": [1, 2]}
    assert read(table.slice(1), x) == {"x": [2]}
    with pytest.raises(InputError, match="index 'n' of 2"):
        read(table.slice(1), x, n)
