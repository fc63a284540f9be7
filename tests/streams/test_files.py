import os
import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuqueue import CsvFile, InputError
from gpuqueue.streams import npy
from gpuqueue.streams.open import open_stream
from gpuqueue.streams.parquet import cursor as parquet
from tests.streams.reading import as_lists, ragged, read, read_kept, scalar

N = scalar("n", int)


def test_any_range_of_a_parquet_file(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 7)
    path = tmp_path / "in.parquet"
    rows = {"n": [None if n == 50 else n for n in range(100)], "s": [[n] * (n % 3) for n in range(100)]}
    pq.write_table(pa.table(rows), path, row_group_size=40)
    source = pickle.loads(pickle.dumps(open_stream(path, [N, ragged("s")], (), keep=["n"])))
    assert source.is_small and source.is_file_backed and source.boundaries == [0, 40, 80, 100]

    def check(span):
        start, stop = sorted(span)
        assert as_lists(source.read(start, stop)) == {
            name: values[start:stop] for name, values in rows.items()
        }
        assert source.kept(start, stop)["n"].to_pylist() == rows["n"][start:stop]

    spans = [(at, at + 5) for at in range(0, 100, 5)] + np.random.default_rng(0).integers(
        101, size=(60, 2)
    ).tolist()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(check, [*spans, (0, 0), (100, 100)]))


def test_a_bad_parquet_value_gives_its_row_in_the_whole_file(tmp_path):
    pq.write_table(pa.table({"n": [1.0, 2.0, 3.0, 4.5]}), tmp_path / "in.parquet", row_group_size=2)
    with pytest.raises(InputError, match=r"4\.5 in row 3"):
        open_stream(tmp_path / "in.parquet", [N], ()).read(2, 4)


@pytest.mark.parametrize("name", ["in.parquet", "in.npy"])
def test_a_changed_file_is_noticed(tmp_path, name):
    path = tmp_path / name

    def save(values):
        np.save(path, values) if name.endswith("npy") else pq.write_table(pa.table({"n": values}), path)
        return open_stream(path, [N], ())

    source = save([1, 2, 3])
    before = source.fingerprint()
    assert source.is_visible()
    assert save([1, 2, 3]).fingerprint() == before != save([1, 9, 3]).fingerprint()
    save([1, 2, 3, 4])
    assert not source.is_visible()
    with pytest.raises(InputError, match="changed or vanished"):
        source.read(0, 3)


def test_npy_shapes(tmp_path):
    def saved(array):
        np.save(tmp_path / "in.npy", array)
        return tmp_path / "in.npy"

    matrix = np.asfortranarray([[1, 2], [3, 4], [5, 6]], ">i4")
    assert read(saved(matrix[:, 0]), N, scalar("mu", default=1.0)) == {"n": [1, 3, 5]}
    assert read(saved(matrix), scalar("x"), N) == {"x": [1, 3, 5], "n": [2, 4, 6]}
    assert read(saved(matrix), ragged("row")) == {"row": matrix.tolist()}
    assert read(saved(np.empty(0)), N) == {"n": []}
    records = saved(np.array([("007", 4)], [("id", "U3"), ("N", "u1")]))
    assert read(records, N) == {"n": [4]} and read_kept(records, "id", N) == {"id": ["007"]}
    with pytest.raises(InputError, match=r"shape \(3, 2\)"):
        read(saved(matrix), N)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_an_npy_file_is_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([Touches(tmp_path / "ran")]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    for name in ("objects.npy", "pickle.npy"):
        with pytest.raises(InputError, match="plain values"):
            read(tmp_path / name, N)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kept_bytes", [0, 20, -9])
def test_truncated_files(tmp_path, kept_bytes):
    np.save(tmp_path / "in.npy", np.arange(10))
    pq.write_table(pa.table({"n": [1]}), tmp_path / "in.parquet")
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:kept_bytes])
        with pytest.raises(InputError, match="whole"):
            read(path, N)


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        ("absent.csv", "No such file"),
        ("absent.parquet", "No such file"),
        ("absent.npy", "No such file"),
        (".", "holds no Parquet files"),
        ("", "empty"),
        ("book.xlsx", "save it as CSV"),
        ("s3://bucket/in.csv", "not a local path"),
        (CsvFile("in.parquet", decimal=","), "do not apply"),
    ],
)
def test_paths_that_cannot_be_read(tmp_path, monkeypatch, stream, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=re.escape(message)):
        read(stream, N)


def edit_in_place(path):
    np.load(path, mmap_mode="r+")[:] = -1


def replace_with_the_same_time(path):
    other = path.with_name("other.npy")
    np.save(other, -np.load(path))
    shutil.copystat(path, other)
    other.replace(path)


CHANGES = [edit_in_place, replace_with_the_same_time, lambda path: np.save(path, [1]), Path.unlink]


@pytest.fixture
def old_npy(tmp_path):
    np.save(tmp_path / "in.npy", np.arange(10_000))
    os.utime(tmp_path / "in.npy", (1, 1))  # so that a change within the clock's tick still shows
    return tmp_path / "in.npy"


@pytest.mark.parametrize("change", CHANGES)
def test_rows_that_were_read_outlast_a_change_of_their_file(old_npy, change):
    source = open_stream(old_npy, [N], ())
    batch = source.read(0, 10_000)
    change(old_npy)
    assert as_lists(batch) == {"n": list(range(10_000))}
    with pytest.raises(InputError, match="changed or vanished"):
        source.read(5_000, 10_000)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_the_middle_of_a_read_is_refused(old_npy, monkeypatch, change):
    source, fill = open_stream(old_npy, [N], ()), npy.NpyTable._fill
    monkeypatch.setattr(npy.NpyTable, "_fill", lambda *arguments: (change(old_npy), fill(*arguments)))
    with pytest.raises(InputError, match="changed or vanished"):
        source.read(0, 10_000)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("free_bytes", [0, 2**30])
def test_any_range_of_an_npy_file(tmp_path, monkeypatch, order, free_bytes):
    monkeypatch.setattr(npy, "_BLOCK_BYTES", 50)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free_bytes))
    matrix = np.arange(60).reshape(30, 2).copy(order)
    np.save(tmp_path / "in.npy", matrix)
    by_column = open_stream(tmp_path / "in.npy", [scalar("x"), N], ()).read(4, 27)
    assert as_lists(by_column) == {"x": list(range(8, 54, 2)), "n": list(range(9, 54, 2))}
    by_row = open_stream(tmp_path / "in.npy", [ragged("row", int)], ()).read(4, 27)
    assert as_lists(by_row) == {"row": matrix[4:27].tolist()}
