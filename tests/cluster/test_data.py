"""Data is read and written where it lives."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import get_worker

from gpuqueue import InputError, ItemError
from gpuqueue.cluster.worker.errands import Errands
from gpuqueue.streams.outputs.output import Output
from gpuqueue.streams.source import TableSource
from tests.cluster.support import accepted_items, pace, wait_until
from tests.cluster.units import largest, share, square
from tests.streams.reading import files_held_in

X = np.arange(5000)


def frame():
    return dd.from_pandas(pd.DataFrame({"id": [f"{x:05}" for x in X], " X": X}), npartitions=4)


STREAMS = {
    "array": lambda _: da.arange(5000, chunks=1200),
    "named array": lambda _: {"x": da.arange(5000, chunks=1200), "unused": range(5000)},
    "table of one column": lambda _: da.arange(5000, chunks=1200)[:, None],
    "persisted array": lambda client: client.persist(da.arange(5000, chunks=1200)),
    "array of unknown length": lambda _: (wide := da.arange(-3000, 5000, chunks=1500))[wide >= 0],
    "dataframe": lambda _: frame(),
    "persisted dataframe": lambda client: client.persist(frame()),
    "series": lambda _: frame()[" X"],
    "future of a table": lambda client: client.submit(pa.table, {"x": X}),
    "scattered column": lambda client: {"x": client.scatter(X)},
    "delayed": lambda _: dask.delayed(np.arange)(5000),
}


@pytest.mark.parametrize("name", STREAMS)
def test_dask_streams(service, name):
    future = service.submit(square, STREAMS[name](service.client))
    np.testing.assert_array_equal(future.result()["square"], X * X)


def test_dask_columns_of_unlike_chunks_line_up_with_plain_ones(service, tmp_path):
    stream = {"x": da.arange(1, 5001, chunks=700), "whole": da.from_array(X * 9, chunks=1100), "id": list(X)}
    service.submit(share, stream, output=tmp_path / "out.parquet", keep="id").result()
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.to_pydict() == {"id": list(X), "share": list(X * 9 // (X + 1))}


def test_a_dataframe_s_kept_text_and_row_numbers(service, tmp_path):
    service.submit(square, frame(), output=tmp_path / "out", keep="id").result()
    assert pq.read_table(tmp_path / "out").to_pydict() == {
        "id": [f"{x:05}" for x in X],
        "square": list(X * X),
    }
    with pytest.raises(ItemError) as caught:
        service.submit(share, {"x": frame()[" X"] - 4321}).result()
    assert caught.value.index == 4321
    with pytest.raises(InputError, match="row 4321"):
        service.submit(square, {"x": da.from_array(np.where(X == 4321, 0.5, X), chunks=1000)}).result()


def test_a_future_that_lacks_a_column_gets_the_default(service):
    assert list(service.submit(share, service.client.submit(dict, x=[10])).result()["share"]) == [100]


def test_an_atomic_job_takes_a_dask_array_whole(service):
    future = service.submit(largest, da.arange(5000, chunks=1200), constants={"best": [0]})
    assert list(future.result()["best"]) == [4999]


def test_bad_dask_streams(service):
    with pytest.raises(InputError, match="no column or constant gives the parameter 'x'"):
        service.submit(square, frame()[["id"]])
    with pytest.raises(InputError, match="'whole' has 4 rows"):
        service.submit(share, {"x": da.ones(5), "whole": [1, 2, 3, 4]})
    with pytest.raises(InputError, match="unknown lengths"):
        service.submit(share, {"x": frame()[" X"], "whole": X})
    with pytest.raises(ZeroDivisionError):
        service.submit(square, service.client.submit(divmod, 1, 0)).result()
    with dask.config.set({"gpuqueue.gather-limit": "1kB"}), pytest.raises(InputError, match="output="):
        service.submit(square, frame()).result()


@pytest.fixture(params=["in.parquet", "in.npy", "in.csv"])
def input_file(request, tmp_path):
    path = tmp_path / request.param
    writers = {
        ".parquet": lambda: pq.write_table(pa.table({"x": X}), path, row_group_size=700),
        ".npy": lambda: np.save(path, X),
        ".csv": lambda: pd.DataFrame({"x": X}).to_csv(path, index=False),
    }
    writers[path.suffix]()
    return path


def test_workers_read_files_and_write_folders_themselves(service, input_file, monkeypatch):
    monkeypatch.setattr(Errands, "ask", None)
    result = service.submit(square, input_file, output=input_file.parent / "out", keep="x").result()
    assert list(result) == []
    assert pq.read_table(input_file.parent / "out").to_pydict() == {"x": list(X), "square": list(X * X)}
    assert sorted(os.listdir(input_file.parent)) == [input_file.name, "out"]


def on_a_worker():
    try:
        return get_worker() is not None
    except ValueError:
        return False


@pytest.fixture
def hidden_files(monkeypatch):
    """Workers do not see the input or the output, and fail if they try to use them."""

    def hide(kind, name):
        original = getattr(kind, name)

        def guarded(*arguments):
            assert not on_a_worker()
            return original(*arguments)

        monkeypatch.setattr(kind, name, guarded)

    for kind in (TableSource, Output):
        monkeypatch.setattr(kind, "is_visible", lambda _: not on_a_worker())
    hide(TableSource, "read")
    hide(Output, "assemble")
    hide(Output, "place")


@pytest.mark.parametrize("checkpoint", [False, True])
def test_the_client_streams_what_workers_do_not_see(service, input_file, hidden_files, checkpoint):
    output, folder = input_file.parent / "out.csv", input_file.parent / "saved" if checkpoint else None
    service.submit(square, input_file, output=output, keep="x", checkpoint=folder).result()
    assert pd.read_csv(output).to_dict("list") == {"x": list(X), "square": list(X * X)}


def test_no_worker_keeps_an_ended_job_s_input_open(service, tmp_path):
    pq.write_table(pa.table({"x": X}), tmp_path / "in.parquet")
    pace(service, len(X), 30.0)
    future = service.submit(square, tmp_path / "in.parquet")
    wait_until(lambda: accepted_items(future))
    service.stop(future)
    wait_until(lambda: not files_held_in(tmp_path))


def test_a_file_that_changes_under_a_job_fails_it(service, tmp_path):
    pace(service, 5000, 60.0)
    np.save(tmp_path / "in.npy", X)
    future = service.submit(square, tmp_path / "in.npy", output=tmp_path / "out.npy")
    os.utime(tmp_path / "in.npy", ns=(0, 0))
    with pytest.raises(InputError, match="changed or vanished"):
        future.result()
    wait_until(lambda: os.listdir(tmp_path) == ["in.npy"])


def test_an_empty_stream_gives_an_empty_output_and_an_existing_one_is_refused(service, tmp_path):
    service.submit(square, {"x": []}, output=tmp_path / "out").result()
    assert pq.read_table(tmp_path / "out").to_pydict() == {"square": []}
    with pytest.raises(InputError, match="already exists"):
        service.submit(square, {"x": [2]}, output=tmp_path / "out")
    service.submit(square, {"x": [2]}, output=tmp_path / "out", overwrite=True).result()
    assert pq.read_table(tmp_path / "out").to_pydict() == {"square": [4]}
