import errno
import os
import shutil
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import gpuqueue
from gpuqueue import InputError, ItemError, OutputError, StoppedError
from gpuqueue.cluster.protocol import events, keys
from gpuqueue.cluster.storage.checkpoint import Checkpoint
from tests.cluster.support import (
    accepted_items,
    assert_same_draws,
    job_events,
    pace,
    submit_draws,
    wait_until,
)
from tests.cluster.units import largest, share, square, visits

COUNT = 20_000
FIXTURES = Path(__file__).parent / "checkpoint_v1"


def resumed_items(future):
    return job_events(future, events.JobStarted)[0].items_done


def test_a_stopped_job_resumes_and_keeps_a_second_job_out_until_then(service, tmp_path):
    pace(service, COUNT, 300.0)
    first = submit_draws(service, COUNT, checkpoint=tmp_path)
    wait_until(lambda: accepted_items(first))
    with pytest.raises(InputError, match="another job is using the checkpoint"):
        submit_draws(service, COUNT, checkpoint=tmp_path).result()
    service.stop(first)
    with pytest.raises(StoppedError, match="asked to stop"):
        first.result()
    assert job_events(first, events.JobEnded)[0].status == "stopped"
    pace(service, COUNT, 0.0)
    second = submit_draws(service, COUNT, checkpoint=tmp_path)
    assert_same_draws(second.result(), COUNT)
    assert resumed_items(second) >= accepted_items(first)
    assert resumed_items(second) + accepted_items(second) == second.result().stats.items == COUNT


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, r"seed \(0, not 1\)"),
        ({"max_steps": 9}, r"max_steps \(None, not 9\)"),
        ({"constants": {"whole": 7}}, "constant 'whole'"),
        ({"stream": {"x": [1, 2, 4]}}, "input"),
        ({"unit": square}, "unit"),
        ({"output": "out.csv"}, "kind of result"),
    ],
)
def test_another_job_s_checkpoint_is_refused_naming_the_difference(
    service, tmp_path, monkeypatch, change, named
):
    monkeypatch.chdir(tmp_path)
    job = {"unit": share, "stream": {"x": [1, 2, 3]}, "checkpoint": "saved"}
    service.submit(**job).result()
    with pytest.raises(InputError, match=f"was written for another {named}"):
        service.submit(**job | change)
    assert os.listdir() == ["saved"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def plant_a_pickle(path):
    np.savez(path, facts=np.array([{}], object))


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        (".npz", cut_short),
        (".npz", flip_a_bit),
        (".npz", plant_a_pickle),
        (".parquet", flip_a_bit),
        (".parquet", Path.unlink),
    ],
)
def test_a_damaged_part_alone_is_redone(service, tmp_path, suffix, damage):
    saved = tmp_path / "saved"
    submit_draws(service, 1000, checkpoint=saved, output=tmp_path / "first.parquet").result()
    damage(saved / f"0-64{suffix}")
    again = submit_draws(service, 1000, checkpoint=saved, output=tmp_path / "again")
    result = again.result()
    assert accepted_items(again) == 64
    assert pq.read_table(tmp_path / "again").equals(pq.read_table(tmp_path / "first.parquet"))
    assert result["visits"].sum() == visits()["visits"].sum() + sum(range(1000))


def test_overlapping_parts_count_once(service, tmp_path, hook):
    submit_draws(service, 1000, checkpoint=tmp_path / "a").result()
    for part in (tmp_path / "a").glob("*.npz"):
        part.rename(tmp_path / part.name)

    def too_large(_, batch, __):
        if len(batch) > 50:
            raise MemoryError

    hook(too_large)
    submit_draws(service, 1000, checkpoint=tmp_path / "a").result()
    for part in tmp_path.glob("*.npz"):
        part.rename(tmp_path / "a" / part.name)
    assert_same_draws(submit_draws(service, 1000, checkpoint=tmp_path / "a").result(), 1000)


def test_a_full_disk_fails_the_job_and_keeps_the_checkpoint(service, tmp_path, monkeypatch):
    save = np.savez

    def save_until_full(file, **arrays):
        if list(tmp_path.glob("*.npz")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(file, **arrays)

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", save_until_full)
        with pytest.raises(OutputError, match=r"No space left.*free some space"):
            submit_draws(service, COUNT, checkpoint=tmp_path).result()
    again = submit_draws(service, COUNT, checkpoint=tmp_path)
    assert_same_draws(again.result(), COUNT)
    assert resumed_items(again) > 0


def test_skipped_items_are_kept_and_fail_again_when_errors_are_raised(service, tmp_path):
    stream = {"x": range(-500, 500)}
    service.submit(share, stream, checkpoint=tmp_path, on_error="skip").result()
    again = service.submit(share, stream, checkpoint=tmp_path, on_error="skip")
    assert [failure.index for failure in again.result().failures] == [500]
    assert (resumed_items(again), again.result().valid.sum()) == (1000, 999)
    with pytest.raises(ItemError, match="item 500"):
        service.submit(share, stream, checkpoint=tmp_path).result()


def rows_as_saved(path):
    return pd.DataFrame({"x": np.load(path)})


@pytest.mark.parametrize("anew", [np.roll(range(1000), 100), np.arange(999), np.arange(10), np.arange(1000)])
def test_a_partition_that_dask_computes_otherwise_is_never_mixed_in(service, tmp_path, anew):
    """Dask's name for the input stays the same, as it does when a shuffle orders its rows anew."""
    rows, saved = tmp_path / "rows.npy", tmp_path / "saved"
    np.save(rows, np.arange(1000))
    frame = dd.from_map(rows_as_saved, [str(rows)])
    service.submit(square, frame, checkpoint=saved).result()
    wait_until(lambda: all(map(keys.is_job, service.client.who_has())))
    (saved / "0-64.npz").unlink()
    np.save(rows, anew)
    again = service.submit(square, frame, checkpoint=saved)
    if np.array_equal(anew, range(1000)):
        assert list(again.result()["square"]) == [x * x for x in range(1000)]
    else:
        with pytest.raises(InputError, match="its rows or their order changed"):
            again.result()


def test_what_cannot_be_a_checkpoint_is_refused(service, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"holds 'notes\.txt'"):
        service.submit(square, {"x": [1]}, checkpoint=tmp_path)
    with pytest.raises(InputError, match="is a file"):
        service.submit(square, {"x": [1]}, checkpoint=tmp_path / "notes.txt")
    with pytest.raises(InputError, match="takes no checkpoint"):
        service.submit(largest, {"x": [1]}, constants={"best": [0]}, checkpoint=tmp_path / "new")
    for manifest, message in (("{", "cannot be read"), ('{"version": 99}', "has format 99")):
        (tmp_path / "manifest.json").write_text(manifest)
        with pytest.raises(InputError, match=message):
            service.submit(square, {"x": [1]}, checkpoint=tmp_path)


@pytest.mark.parametrize("rows", ["npz", "parquet"])
def test_a_checkpoint_of_format_1_still_resumes(service, tmp_path, rows):
    """Each holds part of `share` over range(-100, 100), with the failure of item 100 among it.

    Users keep such folders: when this fails, mend the code and never the fixture.
    """
    saved = shutil.copytree(FIXTURES / rows, tmp_path / "saved")
    job = {"unit": share, "stream": {"x": range(-100, 100)}, "on_error": "skip"}
    output = tmp_path / "resumed.parquet" if rows == "parquet" else None
    held = sum(report.span.items for report in Checkpoint(saved).read_parts())

    future = service.submit(**job, output=output, checkpoint=saved)
    result = future.result()
    answers = pq.read_table(output)["share"].to_pylist() if output else result["share"].tolist()
    assert answers == [1000 // x if x else None for x in range(-100, 100)]
    assert [failure.index for failure in result.failures] == [100]
    assert 0 < held == resumed_items(future) < 200


def spread(hits: gpuqueue.Tally[int]) -> None:
    hits[gpuqueue.index() % len(hits)] += 1


def test_a_large_tally_is_on_disk_twice_however_many_chunks_there_are(service, tmp_path):
    tally = np.zeros(2**16, np.int64)
    for _ in range(2):
        future = service.submit(spread, 10**6, constants={"hits": tally}, checkpoint=tmp_path)
        np.testing.assert_array_equal(future.result()["hits"], np.bincount(np.arange(10**6) % len(tally)))
    assert resumed_items(future) == 10**6 and len(list(tmp_path.glob("[0-9]*.npz"))) > 4
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2.5 * tally.nbytes
