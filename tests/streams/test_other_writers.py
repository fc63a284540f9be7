"""What pandas, Polars, Dask and pyarrow write is read with the rows that they were given."""

import tempfile
from collections import Counter
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuqueue import InputError
from gpuqueue.streams.open import open_stream
from tests.streams.reading import ragged, read, read_kept, scalar

SCHEMA = pa.schema(
    {"i": pa.int64(), "x": pa.float64(), "n": pa.int64(), "flag": pa.bool_(), "text": pa.string()}
    | {"step": pa.float64(), "site": pa.string()}
)
PARAMETERS = [
    scalar("i", int, default=-1),
    scalar("x"),
    scalar("n", int),
    scalar("flag", bool),
    ragged("text"),
]
PARAMETERS += [scalar("step", default=-1.0), ragged("site")]
ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "x": st.floats(allow_nan=False),
            "n": st.none() | st.integers(-(2**63), 2**63 - 1),
            "flag": st.booleans(),
            "text": st.text('ab ,;"\né', max_size=4) | st.just("up\r\ndown"),
            "step": st.sampled_from([0.5, 1.0, -2.0, 1e-7]),
            "site": st.sampled_from(["007", "a b", "x=é"]),
        }
    ),
    min_size=1,
    max_size=12,
)
KEYS = st.lists(st.sampled_from(["step", "site", "flag"]), min_size=1, max_size=2, unique=True)
CODECS = st.sampled_from(["snappy", "gzip", "zstd"])


def pandas_frame(table, draw):
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    frame["text"] = frame["text"].astype(draw(st.sampled_from([object, "string", "category"])))
    index = draw(st.sampled_from([None, "range", "stored", "two levels"]))
    if index == "range":
        return frame.drop(columns="i").set_axis(pd.RangeIndex(0, 5 * len(frame), 5, name="i"))
    return frame if index is None else frame.set_index(["i"] if index == "stored" else ["i", "x"])


def polars_frame(table, draw):
    text = draw(st.sampled_from([pl.String, pl.Categorical, pl.Enum(sorted(set(table["text"].to_pylist())))]))
    return pl.from_arrow(table).cast({"text": text})


def dask_frame(table, draw):
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return dd.from_pandas(frame.set_index("i") if draw(st.booleans()) else frame, draw(st.integers(1, 12)))


def pandas_in_memory(table, draw, path):
    frame = pandas_frame(table, draw)
    return pa.Table.from_pandas(frame) if draw(st.booleans()) else frame


def pandas_file(table, draw, path):
    codec = draw(CODECS)
    path = path.with_suffix(draw(st.sampled_from([".parquet", f".parquet.{codec}", ""])))
    pandas_frame(table, draw).to_parquet(path, compression=codec, index=draw(st.sampled_from([None, True])))
    return path


def pandas_partitions(table, draw, path):
    pandas_frame(table, draw).to_parquet(path, partition_cols=draw(KEYS), index=True)


def pandas_csv(table, draw, path):
    path = path.with_suffix(draw(st.sampled_from([".csv", ".csv.gz"])))
    line_end = draw(st.sampled_from(["\n", "\r\n"]))
    separator, quoting = draw(st.sampled_from(",;|")), draw(st.integers(0, 2))
    pandas_frame(table, draw).to_csv(path, sep=separator, quoting=quoting, lineterminator=line_end)
    return path


def polars_in_memory(table, draw, path):
    return polars_frame(table, draw)


def polars_file(table, draw, path):
    polars_frame(table, draw).write_parquet(
        path, compression=draw(CODECS), row_group_size=draw(st.integers(1, 9))
    )


def polars_partitions(table, draw, path):
    polars_frame(table, draw).write_parquet(path, partition_by=draw(KEYS))


def polars_csv(table, draw, path):
    polars_frame(table, draw).write_csv(path, include_bom=draw(st.booleans()))


def dask_folder(table, draw, path):
    dask_frame(table, draw).to_parquet(
        path, write_metadata_file=draw(st.booleans()), compute_kwargs=IN_THREAD
    )


def dask_partitions(table, draw, path):
    dask_frame(table, draw).to_parquet(path, partition_on=draw(KEYS), compute_kwargs=IN_THREAD)


def arrow_file(table, draw, path):
    pq.write_table(
        table, path, draw(st.integers(1, 9)), store_schema=draw(st.booleans()), compression=draw(CODECS)
    )


def arrow_folder(table, draw, path):
    rows = draw(st.integers(1, 5))
    ds.write_dataset(
        table, path, format="parquet", max_rows_per_file=rows, max_rows_per_group=rows, use_threads=False
    )


def arrow_partitions(table, draw, path):
    pq.write_to_dataset(table, path, partition_cols=draw(KEYS))


def arrow_csv_file(table, draw, path):
    arrow_csv.write_csv(table, path)


def four_writers_in_one_folder(table, draw, path):
    path.mkdir()
    parts = [table.slice(at * 3, 3) for at in range(4)]
    pandas_frame(parts[0], draw).to_parquet(path / "0.parquet")
    polars_frame(parts[1], draw).write_parquet(path / "1.parquet")
    dask_frame(parts[2], draw).to_parquet(path / "2", compute_kwargs=IN_THREAD)
    pq.write_table(parts[3], path / "10.parquet")


IN_THREAD = {"scheduler": "sync"}
IN_ORDER = [pandas_in_memory, pandas_file, pandas_csv, polars_in_memory, polars_file, polars_csv, dask_folder]
IN_ORDER += [arrow_file, arrow_folder, arrow_csv_file, four_writers_in_one_folder]
PARTITIONED = [pandas_partitions, polars_partitions, dask_partitions, arrow_partitions]


@pytest.mark.parametrize("write", IN_ORDER + PARTITIONED)
@settings(max_examples=15)
@given(rows=ROWS, data=st.data())
def test_a_table_is_read_with_the_rows_that_were_written(write, rows, data):
    table = pa.Table.from_pylist([{"i": 5 * at, **row} for at, row in enumerate(rows)], SCHEMA)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        stream = write(table, data.draw, path)
        stream = path if stream is None else stream
        columns, kept = read(stream, *PARAMETERS), read_kept(stream, "text", *PARAMETERS)
    for name in ("text", "site"):
        columns[name] = [bytes(text).decode() for text in columns[name]]
    assert kept["text"] == columns["text"]
    got = list(zip(*(columns[name] for name in SCHEMA.names), strict=True))
    wanted = [tuple(row.values()) for row in table.to_pylist()]
    assert got == wanted if write in IN_ORDER else Counter(got) == Counter(wanted)


@pytest.mark.parametrize("name", ["t.feather", "t.arrow", "t.json", "t.pkl", "t.csv.zip", "t.csv.tar.gz"])
def test_their_other_formats_are_refused_by_name(tmp_path, name):
    writer = {".json": "to_json", ".pkl": "to_pickle", ".csv": "to_csv"}.get(
        Path(name).suffixes[0], "to_feather"
    )
    getattr(pd.DataFrame({"x": [1.0]}), writer)(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} is a .* not read"):
        read(tmp_path / name, scalar("x"))


def test_a_null_that_polars_writes_as_a_blank_line_is_not_skipped_in_silence(tmp_path):
    pl.DataFrame({"x": [1.5, None, 2.5]}).write_csv(tmp_path / "t.csv")
    with pytest.warns(UserWarning, match="line 3 is blank"):
        assert read(tmp_path / "t.csv", scalar("x")) == {"x": [1.5, 2.5]}


def test_a_polars_type_that_arrow_lacks_matters_only_where_it_is_used():
    frame = pl.DataFrame({"x": [1.0], "wide": pl.Series([1], dtype=pl.Int128)})
    assert read(frame, scalar("x")) == {"x": [1.0]}
    with pytest.raises(InputError, match="column 'wide' cannot be read"):
        read(frame, scalar("wide"))


def test_kept_polars_text_keeps_its_type_which_checkpoints_depend_on():
    source = open_stream(pl.DataFrame({"x": [1.0, 2.0], "t": ["a", "b"]}), [scalar("x")], (), keep="t")
    assert source.kept(0, 2).schema == pa.table(pl.DataFrame({"t": ["a"]})).schema
