"""Arrays and yielded rows in each format, written as parts and joined as a cluster does."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from gpuqueue import InputError, OutputError, Result
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.streams.outputs.open import open_output

FLOAT = np.dtype(float)
ORBITS = np.arange(30.0).reshape(5, 3, 2)
FLAGS = np.arange(10).reshape(5, 2) % 3 == 0
INDEX, TIMES = np.array([0, 0, 0, 3, 4, 4]), np.arange(6) / 2


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, columns, index=None, failed=(), kept=None, expected_rows=None, **options):
    """Five items, in three parts."""
    declared = [OutputColumn.of_array(*entry) for entry in columns.items()]
    output = open_output(path, declared, count=5, kept=kept, yields=index is not None, **options)
    parts = []
    for start, stop in [(0, 1), (1, 3), (3, 5)]:
        rows = slice(start, stop) if index is None else slice(*np.searchsorted(index, [start, stop]))
        outcome = Outcome(
            start,
            stop,
            {name: values[rows] for name, values in columns.items()},
            failed_indices=np.array([item for item in failed if start <= item < stop], np.int64),
            index=None if index is None else index[rows],
        )
        parts.append(output.write_part(output.table(outcome, kept and kept[start:stop]), start, stop))
    output = output.expecting(expected_rows or (5 if index is None else len(index)))
    output.assemble(parts)
    output.publish(Result(Outcome(0, 5), {}, masked=False))


def read(path):
    if path.endswith(".npy"):
        rows = np.load(path)
        return {name: rows[name].tolist() for name in rows.dtype.names}
    return (pyarrow.csv.read_csv if path.endswith(".csv") else pq.read_table)(path).to_pydict()


@pytest.mark.parametrize("path", ["out.parquet", "out/"])
def test_parquet_holds_fixed_size_lists_whose_numbers_may_be_null(path):
    write(path, {"orbit": ORBITS}, failed=[1])
    assert pq.read_table(path).schema.types == [pa.list_(pa.list_(pa.float64(), 2), 3)]
    assert read(path)["orbit"] == [ORBITS[0].tolist(), [[None] * 2] * 3, *ORBITS[2:].tolist()]


def test_csv_has_a_column_for_each_number():
    write("out.csv", {"orbit": ORBITS, "flag": FLAGS}, failed=[1])
    found = read("out.csv")
    assert list(found) == [*(f"orbit_{i}_{j}" for i in range(3) for j in range(2)), "flag_0", "flag_1"]
    assert found["orbit_1_0"] == [2, None, 14, 20, 26] and found["flag_0"] == [True, None, False, True, False]


def test_npy_has_more_dimensions():
    write("one.npy", {"orbit": ORBITS}, failed=[1])
    valid = np.load("one.npy.valid.npy")
    assert valid.tolist() == [True, False, True, True, True]
    np.testing.assert_array_equal(np.load("one.npy"), np.where(valid[:, None, None], ORBITS, np.nan))
    write("two.npy", {"orbit": ORBITS, "flag": FLAGS})
    assert read("two.npy") == {"orbit": ORBITS.tolist(), "flag": FLAGS.tolist()}


@pytest.mark.parametrize("path", ["out.csv", "out.parquet", "out.npy", "out/"])
def test_yielded_rows_begin_with_their_index_and_repeat_kept_columns(path):
    write(path, {"t": TIMES}, INDEX, failed=[2], kept=pa.table({"id": range(10, 15)}), first_index=100)
    assert list(read(path).items()) == [
        ("index", (INDEX + 100).tolist()),
        ("id", (INDEX + 10).tolist()),
        ("t", TIMES.tolist()),
    ]


@pytest.mark.parametrize("path", ["out.csv", "out.parquet", "out.npy", "out/"])
def test_a_job_that_yields_nothing_writes_its_columns(path):
    write(path, {"t": TIMES[:0]}, INDEX[:0])
    assert read(path) == {"index": [], "t": []}


def test_missing_yielded_rows_are_noticed():
    with pytest.raises(OutputError, match="6 rows of 7"):
        write("out/", {"t": TIMES}, INDEX, expected_rows=7)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("path", "shapes", "options", "message"),
    [
        ("out.csv", {"a": (400, 400)}, {}, "160,000 columns.*write .parquet"),
        ("out.csv", {"a": (2,), "a_1": ()}, {}, "named 'a_1'.*rename"),
        ("out.parquet", {"a": (0, 3)}, {}, r"shape \(0, 3\) are empty"),
        ("out.npy", dict.fromkeys("abcd", (2**26,)), {}, "limit is 2,147,483,647; write .parquet"),
        (
            "out/",
            {"t": ()},
            {"yields": True, "kept": pa.table({"index": [1]})},
            "kept column 'index'.*rename",
        ),
    ],
)
def test_what_a_format_cannot_hold_is_refused(path, shapes, options, message):
    with pytest.raises(InputError, match=message):
        open_output(
            path, [OutputColumn(name, FLOAT, shape) for name, shape in shapes.items()], count=1, **options
        )
    assert not list(Path().iterdir())
