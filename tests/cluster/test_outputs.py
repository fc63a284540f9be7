"""Arrays, yielded rows and extremes through a cluster, its outputs and its checkpoints."""

import os
import threading
from types import SimpleNamespace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from gpuqueue import DeviceMemoryError, InputError, ItemError, StoppedError, WorkQueue
from gpuqueue.cluster.protocol import events
from tests.cluster.support import accepted_items, job_events, wait_until
from tests.engine.shaped_units import count_up, divisor_rows, divisor_tallies, divisors, powers

NUMBERS = [*range(2000), 28]


def submit_divisors(service, stream=None, **options):
    stream = {"n": NUMBERS} if stream is None else stream
    return service.submit(divisors, stream, constants=divisor_tallies(), on_error="skip", **options)


def submit_powers(service, **options):
    return service.submit(powers, {"x": NUMBERS}, constants={"n": 3}, **options)


def check_divisors(result, output=None):
    if output is None:
        rows = [array.tolist() for array in (result.index, result["divisor"], result["share"])]
    else:
        rows = list(pq.read_table(output).to_pydict().values())
    assert rows == divisor_rows(NUMBERS) and result.stats.yielded == len(rows[0])
    assert (result["tried"].tolist(), result["largest"].tolist()) == ([sum(NUMBERS)], [1998, 1999])


def check_powers(result, output=None):
    found = result["powers"].tolist() if output is None else pq.read_table(output)["powers"].to_pylist()
    assert (
        found
        == WorkQueue(device="cpu").consume(powers, {"x": NUMBERS}, constants={"n": 3})["powers"].tolist()
    )


@pytest.mark.parametrize("name", [None, "rows/"])
@pytest.mark.parametrize(
    ("submit", "check"), [(submit_divisors, check_divisors), (submit_powers, check_powers)]
)
def test_a_stopped_job_resumes_with_the_same_answer(service, hook, tmp_path, submit, check, name):
    options = {"checkpoint": tmp_path / "saved", "output": name and f"{tmp_path}/{name}"}

    def hold_the_end(work, batch, stop):
        if batch.stop == len(NUMBERS):
            stopped = threading.Event()
            with stop.calling(stopped.set):
                stopped.wait()

    hook(hold_the_end)
    first = submit(service, **options)
    wait_until(lambda: accepted_items(first))
    service.stop(first)
    with pytest.raises(StoppedError):
        first.result()
    hook()
    second = submit(service, **options)
    check(second.result(), options["output"])
    assert 0 < job_events(second, events.JobStarted)[0].items_done < len(NUMBERS)


def test_a_dask_dataframe_s_kept_column_repeats(service, tmp_path):
    frame = pd.DataFrame({"n": NUMBERS[:50], "name": [f"n{n}" for n in NUMBERS[:50]]})
    submit_divisors(service, dd.from_pandas(frame, 3), output=tmp_path / "rows.csv", keep="name").result()
    found, (index, divisor, _) = pd.read_csv(tmp_path / "rows.csv"), divisor_rows(NUMBERS[:50])
    assert list(found) == ["index", "name", "divisor", "share"]
    assert found.iloc[:, :3].to_numpy().tolist() == [
        [at, f"n{at}", d] for at, d in zip(index, divisor, strict=True)
    ]


def test_chunks_are_sized_by_their_rows_and_cut_again_when_items_turn_dense(service, monkeypatch, tmp_path):
    monkeypatch.setattr("gpuqueue.cluster.driver.drive.CHUNK_BYTES", 16 * 10_000)
    monkeypatch.setattr("gpuqueue.cluster.driver.drive.YIELD_BUDGET_BYTES", 16 * 50_000)
    sizes = np.repeat([0, 1000], [100_000, 300])
    future = service.submit(count_up, {"n": sizes}, output=tmp_path / "rows.npy")
    future.result()
    rows = np.load(tmp_path / "rows.npy")
    np.testing.assert_array_equal(rows["index"], np.repeat(np.arange(len(sizes)), sizes))
    np.testing.assert_array_equal(rows["count_up"], np.tile(np.arange(1000), 300))
    assert max(event.stats.yielded for event in job_events(future, events.ChunkAccepted)) <= 50_000
    assert "memory" in {event.reason for event in job_events(future, events.ChunkReissued)}


def test_gathered_rows_are_held_to_the_limit_as_they_come(service):
    with dask.config.set({"gpuqueue.gather-limit": "1 MB"}):
        assert len(service.submit(count_up, {"n": np.zeros(10**6, int)}).result().index) == 0
        with pytest.raises(InputError, match=r"limit is .* output="):
            service.submit(count_up, {"n": [1000] * 100}).result()
        with pytest.raises(InputError, match=r"limit is .* output="):
            service.submit(powers, {"x": range(100)}, constants={"n": 1000})


def test_a_kept_column_named_index_is_refused_beside_yields(service, tmp_path):
    with pytest.raises(InputError, match="kept column 'index'"):
        service.submit(count_up, {"n": [1], "index": [7]}, keep="index", output=tmp_path / "rows.csv")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["rows.npy", "rows.csv"])
def test_a_file_that_the_disk_cannot_hold_is_refused_at_once(service, tmp_path, name):
    with pytest.raises(InputError, match=rf"{name} would take .* its disk has .* free; write elsewhere"):
        service.submit(powers, {"x": range(10**13)}, constants={"n": 1000}, output=tmp_path / name)
    assert not os.listdir(tmp_path)


def test_a_dask_stream_s_file_is_refused_once_its_items_are_counted(service, monkeypatch, tmp_path):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    frame = dd.from_pandas(pd.DataFrame({"x": NUMBERS}), 2).query("x > 5")
    with pytest.raises(InputError, match=r"rows.npy would take .* its disk has .* free; write elsewhere"):
        service.submit(powers, frame, constants={"n": 3}, output=tmp_path / "rows.npy").result()
    wait_until(lambda: not os.listdir(tmp_path))


def test_rows_that_went_to_an_output_leave_no_index(service, tmp_path):
    result = service.submit(count_up, {"n": [0, 2, 0]}, output=tmp_path / "rows.csv").result()
    assert result.stats.yielded == 2 and result.valid.tolist() == [True] * 3
    with pytest.raises(InputError, match=r"went to an output.*stats\.yielded"):
        len(result.index)


def test_an_endless_item_is_stopped_before_it_outgrows_its_worker(service, monkeypatch, tmp_path):
    monkeypatch.setattr("gpuqueue.cluster.dask_compat.memory_limit_bytes", lambda worker: 2**22)
    with pytest.raises(DeviceMemoryError, match=r"may hold 2.0 MiB; check that its loops end"):
        service.submit(count_up, {"n": [-1]}, output=tmp_path / "rows.parquet").result(20)
    wait_until(lambda: not os.listdir(tmp_path))
    assert service.submit(count_up, {"n": [2]}).result(20)["count_up"].tolist() == [0, 1]


def test_an_item_that_yields_without_end_leaves_no_output(service, tmp_path):
    with pytest.raises(ItemError, match="item 1 failed: the item yields more than"):
        service.submit(count_up, {"n": [1, -1]}, output=tmp_path / "rows.parquet").result()
    wait_until(lambda: not os.listdir(tmp_path))
