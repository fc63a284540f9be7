"""Folders of Parquet parts."""

import os
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuqueue import InputError
from gpuqueue.streams.open import open_stream
from gpuqueue.streams.stores.stamp import LocalStamp
from tests.streams.reading import as_lists, ragged, read, read_kept, scalar

N = scalar("n", int)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_a_folder_is_read_in_natural_order(tmp_path):
    for n in (10, 2, 1):
        pq.write_table(pa.table({"n": [n]}), tmp_path / f"part.{n}.parquet")
    pq.write_table(pa.table({"n": [None]}), tmp_path / "part.11.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read(tmp_path, N) == {"n": [1, 2, 10, None]}
    pq.write_table(pa.table({"m": [1]}), tmp_path / "part.12.parquet")
    with pytest.raises(InputError, match=r"part\.12\.parquet has other columns"):
        read(tmp_path, N)


def test_partition_folders_give_columns(tmp_path):
    table = pa.table({"n": [1, 2, 3], "year": [2025, 2026, 2026], "site": ["007", "007", "12"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "site"])
    assert read(tmp_path, N, scalar("year", int)) == {"n": [1, 2, 3], "year": [2025, 2026, 2026]}
    assert read_kept(tmp_path, ["site"], N) == {"site": ["007", "007", "12"]}


def test_a_part_is_told_by_its_name_or_its_bytes(tmp_path):
    for n, name in enumerate(["a.parquet", "b.parquet.gzip", "c.snappy.PARQUET", "d", "e.bin"]):
        assert read(write(tmp_path / name, n=[n]), N) == {"n": [n]}
    for name in ("README", "notes.txt", "a.parquet.md5", ".a.parquet.crc"):
        (tmp_path / name).write_text("Not a table")
    for name in ("DONE", "v2"):
        (tmp_path / name).touch()
    write(tmp_path / "_temporary" / "f.parquet", n=[9])
    assert read(tmp_path, N) == {"n": [0, 1, 2, 3, 4]}


@pytest.mark.parametrize("name", ["b.parquet", "b.parquet.gzip", "000001_0"])
@pytest.mark.parametrize("kept", [slice(0), slice(-9), slice(9, None)])
def test_a_damaged_part_is_refused(tmp_path, name, kept):
    write(tmp_path / "a.parquet", n=[1])
    part = write(tmp_path / name, n=[2])
    part.write_bytes(part.read_bytes()[kept])
    with pytest.raises(InputError, match=f"{name} as Parquet"):
        read(tmp_path, N)


@pytest.mark.parametrize(
    "name", ["a.parquet.bak", "c.parquet~", "a.parquet.tmp", "a.parquet.1", "a.parquet-2026-05-01"]
)
def test_a_leftover_copy_of_a_part_is_skipped(tmp_path, name):
    for n, part in enumerate(["a.parquet", "a.parquet.gzip", "b.parquet.1"]):
        write(tmp_path / part, n=[n])
    assert read(write(tmp_path / name, n=[9]), N) == {"n": [9]}
    with pytest.warns(UserWarning, match=f"{name} is skipped as a copy"):
        assert read(tmp_path, N) == {"n": [0, 1, 2]}


def test_a_part_that_is_still_being_written_is_refused(tmp_path):
    write(tmp_path / "a.parquet", n=[1])
    write(tmp_path / "b.parquet.tmp", n=[2])
    with pytest.raises(InputError, match=r"b\.parquet\.tmp is named as an unfinished part"):
        read(tmp_path, N)


def test_nested_folders_may_not_give_a_used_column_two_values(tmp_path):
    write(tmp_path / "k=1/k=2/p.parquet", n=[1])
    assert read(tmp_path, N) == {"n": [1]}
    with pytest.raises(InputError, match="give 'k' 2 values"):
        read(tmp_path, scalar("k"))


def test_only_a_used_partition_must_be_utf_8(tmp_path):
    write(tmp_path / "r%E9gion=a/city=Jos%E9/k=3/p.parquet", n=[1])
    assert read(tmp_path, N, scalar("k", int)) == {"n": [1], "k": [3]}
    with pytest.raises(InputError, match=r"column 'city' of .* is Jos%E9, whose % escapes are not UTF-8"):
        read_kept(tmp_path, "city", N)


def test_a_pattern_or_a_list_of_files_is_refused_with_the_remedy(tmp_path):
    part = write(tmp_path / "a.parquet", n=[1])
    for stream in (tmp_path / "*.parquet", [part], [str(part)]):
        with pytest.raises(InputError, match=r"name .*folder"):
            read(stream, N)
    assert read([str(part)], ragged("n")) == {"n": [list(bytes(part))]}


def test_links_are_followed(tmp_path):
    write(tmp_path / "table/k=1/p.parquet", n=[1])
    write(tmp_path / "archive/p.parquet", n=[5])
    (tmp_path / "table/k=2").symlink_to("../archive")
    (tmp_path / "table/k=3").symlink_to("k=1")
    with pytest.warns(UserWarning, match="k=3 repeats the rows of .*k=1") as warned:
        assert read(tmp_path / "table", N, scalar("k", int)) == {"n": [1, 5, 1], "k": [1, 2, 3]}
    assert len(warned) == 1


@pytest.mark.parametrize("link", ["k=2", "q.parquet", "may"])
def test_a_link_to_nothing_is_refused(tmp_path, link):
    write(tmp_path / "p.parquet", n=[1])
    (tmp_path / "notes.txt").symlink_to("gone")
    assert read(tmp_path, N) == {"n": [1]}
    (tmp_path / link).symlink_to("gone")
    with pytest.raises(InputError, match=f"{link} is a link to nothing"):
        read(tmp_path, N)


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("current", "k=1"),
        ("current", "k=2"),
        ("current", "k=1/may"),
        ("k=1/current", "may"),
        ("k=1/may/all", "../.."),
        ("k=1/day=1", ".."),
        ("up", ".."),
    ],
)
def test_a_link_that_would_repeat_rows_is_skipped(tmp_path, link, target):
    write(tmp_path / "table/k=1/may/p.parquet", n=[1])
    write(tmp_path / "archive/p.parquet", n=[5])
    (tmp_path / "table/k=2").symlink_to("../archive")
    (tmp_path / "table" / link).symlink_to(target)
    with pytest.warns(UserWarning, match=f"{link} is skipped"):
        assert read(tmp_path / "table", N, scalar("k", int)) == {"n": [1, 5], "k": [1, 2]}


def test_only_a_part_needs_a_name_in_utf_8(tmp_path):
    part = write(tmp_path / "p.parquet", n=[1])
    (tmp_path / os.fsdecode(b"l\xe9ame.txt")).write_text("Not a table")
    assert read(tmp_path, N) == {"n": [1]}
    part.rename(tmp_path / os.fsdecode(b"Jos\xe9.parquet"))
    with pytest.raises(InputError, match=r"Jos.*parquet' is not UTF-8"):
        read(tmp_path, N)


def test_a_partitions_text_is_read_as_its_parameters_type(tmp_path):
    write(tmp_path / "x=0.5/id=007/ok=True/city=San%20Jos%C3%A9/p.parquet", n=[1])
    write(tmp_path / "x=1.0/id=12/ok=false/city=__HIVE_DEFAULT_PARTITION__/p.parquet", n=[2])
    parameters = scalar("x"), scalar("id", np.uint8), scalar("ok", bool)
    assert read(tmp_path, *parameters) == {"x": [0.5, 1], "id": [7, 12], "ok": [True, False]}
    assert read(tmp_path, ragged("id")) == {"id": [list(b"007"), list(b"12")]}
    kept = read_kept(tmp_path, ["x", "id", "city"], *parameters)
    assert kept == {"x": [0.5, 1], "id": ["007", "12"], "city": ["San José", None]}
    with pytest.raises(InputError, match=r"column 'x' of .*x=0\.5.* not a whole number"):
        read(tmp_path, scalar("x", int))
    with pytest.raises(InputError, match=r"column 'city' of .* is text"):
        read(tmp_path, scalar("city"))


def test_only_used_columns_must_agree(tmp_path):
    write(tmp_path / "0.parquet", n=pa.array([1], pa.int8()), s=pa.array(["a"]).dictionary_encode(), note=[1])
    write(tmp_path / "1.parquet", s=pa.array(["b"], pa.large_string()), n=[2**40], note=["a"], more=[1])
    write(tmp_path / "2.parquet", n=pa.array([], pa.string()))
    assert read(tmp_path, N, ragged("s")) == {"n": [1, 2**40], "s": [[97], [98]]}
    with pytest.raises(InputError, match=r"'note' has the type string in .*1\.parquet"):
        read_kept(tmp_path, "note", N)
    with pytest.raises(InputError, match=r"0\.parquet .* lacks 'more'"):
        read(tmp_path, scalar("more", default=0.0))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([2**53 + 1], [1.0]),
        ([Decimal(2**53 + 1)], [1.0]),
        ([[Decimal(2**53 + 1)]], [[1.0]]),
        ([[2**53 + 1]], [[1.0]]),
        (np.array([2**63], np.uint64), [-1]),
    ],
)
def test_no_value_is_lost_between_parts(tmp_path, first, second):
    write(tmp_path / "0.parquet", n=first)
    write(tmp_path / "1.parquet", n=second)
    with pytest.raises(InputError, match=r"column 'n'.*give it one type"):
        read_kept(tmp_path, "n")


def test_an_index_that_is_only_metadata(tmp_path):
    x, n = scalar("x"), scalar("n", int, default=1)
    pd.DataFrame({"x": [0, 1, 2]}, pd.RangeIndex(15, 0, -5, name="n")).to_parquet(
        tmp_path / "0.parquet", row_group_size=2
    )
    assert pq.read_schema(tmp_path / "0.parquet").names == ["x"]
    assert read(tmp_path, x, n, constants=["n"]) == {"x": [0, 1, 2]}
    pd.DataFrame({"x": [3, 4, 5]}, pd.Index([7, 1, 2], name="n")).to_parquet(tmp_path / "1.parquet")
    assert as_lists(open_stream(tmp_path, [x, n], ()).read(1, 5)) == {"x": [1, 2, 3, 4], "n": [10, 5, 7, 1]}
    with pytest.raises(InputError, match="both a column and a constant"):
        read(tmp_path, x, n, constants=["n"])


def test_an_index_that_partitioning_has_outdated_is_refused(tmp_path):
    frame = pd.DataFrame({"k": [1, 2, 1], "x": 0}, pd.RangeIndex(3, name="n"))
    pq.write_to_dataset(pa.Table.from_pandas(frame), tmp_path, partition_cols=["k"])
    assert read(tmp_path, scalar("k")) == {"k": [1, 1, 2]}
    with pytest.raises(InputError, match="index 'n' of 3"):
        read(tmp_path, N)


def test_no_part_is_searched_for_among_the_others(tmp_path, monkeypatch):
    first = write(tmp_path / "k=0/p.parquet", n=[1])
    for k in range(1, 100):
        (tmp_path / f"k={k}").mkdir()
        os.link(first, tmp_path / f"k={k}/p.parquet")
    comparisons, equal = [], LocalStamp.__eq__
    monkeypatch.setattr(LocalStamp, "__eq__", lambda a, b: comparisons.append(a) or equal(a, b))
    assert read(tmp_path, N, scalar("k", int))["k"] == list(range(100))
    assert 100 <= len(comparisons) < 300
