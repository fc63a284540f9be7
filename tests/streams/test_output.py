import csv
import errno
import os
import pickle
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuqueue import InputError, ItemError, OutputError, Result
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.streams.outputs.open import open_output
from gpuqueue.streams.outputs.writers import ParquetWriter
from tests.streams.reading import read, scalar

COLUMNS = (OutputColumn("x", np.dtype("f8")), OutputColumn("n", np.dtype("i4")))
ROWS = {"x": [0.1, 1.1, 2.1, 3.1, 4.1], "n": [0, 1, 2, 3, 4]}
FORMATS = ["out.csv", "out.parquet", "out.npy", "out/"]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcome(start, stop, failed=()):
    columns = {column.name: np.array(ROWS[column.name][start:stop], column.dtype) for column in COLUMNS}
    return Outcome(start, stop, columns, failed_indices=np.array(failed, np.int64))


def result(failures=(), **atomics):
    return Result(Outcome(0, 5, atomics=atomics, failures=tuple(failures)), {}, masked=False)


def write(path, failed=(), kept=None, columns=COLUMNS, count=5, **options):
    output = open_output(path, columns, count=count, kept=kept, **options)
    with output.writer() as append:
        append(output.table(outcome(0, count, failed), kept))
    return output.publish(result(ItemError(index, "=bad") for index in failed))


def read_back(path):
    return read(path, scalar("x"), scalar("n", int))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("path", FORMATS)
def test_only_accepted_parts_appear_and_only_when_whole(tmp_path, path):
    output = open_output(path, COLUMNS, count=5)
    worker = pickle.loads(pickle.dumps(output))
    for span in [(2, 5), (0, 2), (1, 4), (2, 5)]:
        worker.write_part(worker.table(outcome(*span), None), *span)
    with pytest.raises(OutputError, match="2 rows of 5"):
        output.assemble([output.part_path(0, 2)])
    output.assemble([output.part_path(0, 2), output.part_path(2, 5)])
    assert not (tmp_path / path).exists()
    assert output.publish(result()) == [tmp_path / path]
    assert names(tmp_path) == [path.rstrip("/")] and not worker.is_visible()
    assert read_back(path) == ROWS


@pytest.mark.parametrize("path", FORMATS)
def test_no_rows(path):
    write(path, count=0)
    assert read_back(path) == {"x": [], "n": []}


def test_a_folder_is_a_versioned_parquet_table():
    write("out/")
    table = pq.read_table("out")
    assert table.to_pydict() == ROWS and table.schema.metadata == {b"gpuqueue.format": b"1"}


@pytest.mark.parametrize("path", ["out.csv", "out.parquet", "out/"])
def test_failed_rows_are_null(tmp_path, path):
    *_, failures = write(path, failed=[0, 1, 4])
    assert read_back(path) == {"x": [None, None, 2.1, 3.1, None], "n": [None, None, 2, 3, None]}
    assert failures.read_text().splitlines()[:2] == ["index,message", '0,"\'=bad"']


def test_a_lone_null_in_csv_is_quoted(tmp_path):
    write("out.csv", failed=[0, 1, 4], columns=COLUMNS[1:])
    assert (tmp_path / "out.csv").read_text() == 'n\n""\n""\n2\n3\n""\n'


def test_npy_says_which_rows_are_whole():
    write("out.npy", failed=[1], columns=COLUMNS[:1])
    np.testing.assert_array_equal(np.load("out.npy"), [0.1, np.nan, 2.1, 3.1, 4.1])
    assert np.load("out.npy.valid.npy").tolist() == [True, False, True, True, True]


def test_kept_text_stays_text(tmp_path):
    kept = pa.table({"=id": ["007", "=1+1", "@a\nb", "-3.5", "-2+A1"]})
    write("out.csv", kept=kept)
    with open("out.csv", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=id", "007", "'=1+1", "'@a\nb", "-3.5", "'-2+A1"]
    write("out.parquet", kept=kept)
    assert pq.read_table("out.parquet").to_pydict() == {**kept.to_pydict(), **ROWS}


@pytest.mark.parametrize(("path", "written"), [("out.npy", "out.npy"), ("out.csv", "out.csv.hits.npy")])
def test_a_unit_that_only_tallies(tmp_path, path, written):
    open_output(path, (), ["hits"], count=5).publish(result(hits=np.eye(2)))
    assert names(tmp_path) == [written] and np.load(written).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("path", FORMATS)
def test_overwriting(tmp_path, path):
    write(path, failed=[1], count=3)
    before = names(tmp_path)
    with pytest.raises(InputError, match=r"already exists.*--overwrite"):
        write(path)
    open_output(path, COLUMNS, count=5, overwrite=True).abandon()
    assert names(tmp_path) == before and len(read_back(path)["x"]) == 3
    open_output(path, COLUMNS, count=5, overwrite=True)  # as a job that was killed leaves it
    write(path, overwrite=True)
    assert names(tmp_path) == [path.rstrip("/")] and read_back(path) == ROWS


def test_a_file_that_appears_during_the_job_is_not_replaced(tmp_path):
    output = open_output("out.csv", COLUMNS, count=0)
    output.assemble([])
    (tmp_path / "out.csv").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        output.publish(result())
    assert (tmp_path / "out.csv").read_text() == "mine"


def test_an_output_with_no_rows_written_replaces_nothing():
    write("out.csv")
    with pytest.raises(OutputError, match="0 rows of 5"):
        open_output("out.csv", COLUMNS, count=5, overwrite=True).publish(result())
    assert read_back("out.csv") == ROWS


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("out.xlsx", {}, "no known format"),
        ("", {}, "not a local path"),
        ("absent/out.csv", {}, "cannot write in"),
        ("notes/thesis.tex/", {"overwrite": True}, "is not a folder"),
        ("notes", {"overwrite": True}, "holds 'thesis.tex'"),
        ("in.csv", {"overwrite": True, "input_path": "notes/../in.csv"}, "would replace or change the input"),
        ("notes/out/", {"input_path": "notes"}, "would replace or change the input"),
        ("out.csv", {"kept": pa.table({"x": [1]})}, "has the name of one of the unit's results"),
        ("out.csv", {"kept": pa.table({"s": [[1]]})}, "cannot hold the kept column 's'"),
        ("out.npy", {"kept": pa.table({"s": ["a"]})}, "cannot hold the kept column 's'"),
    ],
)
def test_refused_at_once(tmp_path, path, options, message):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/thesis.tex").touch()
    if "input_path" in options:
        options = {**options, "input_path": tmp_path / options["input_path"]}
    with pytest.raises(InputError, match=re.escape(message)):
        open_output(path, COLUMNS, count=5, **options)
    assert names(tmp_path) == ["notes"]


def test_only_a_plain_file_is_replaced():
    os.mkfifo("pipe.csv")
    with pytest.raises(InputError, match="not a plain file"):
        open_output("pipe.csv", COLUMNS, count=5, overwrite=True)


def test_a_full_disk_is_named_and_leaves_no_part(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    output = open_output("out/", COLUMNS, count=5)
    monkeypatch.setattr(ParquetWriter, "append", full)
    with pytest.raises(OutputError, match="No space left on device; free some space"):
        output.write_part(output.table(outcome(0, 5), None), 0, 5)
    assert not output.part_path(0, 5).exists()
