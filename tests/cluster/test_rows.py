"""A job's rows bypass the scheduler, on one machine and between several, and are let go with the job."""

import asyncio
import errno
import gc
import mmap
import os
import pickle
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client
from distributed.comm import tcp

import gpuqueue
from gpuqueue import InputError
from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.client import worker_reach
from gpuqueue.cluster.client.file_server import FileServer
from gpuqueue.cluster.client.worker_reach import WorkerReach
from gpuqueue.cluster.protocol import events, keys
from gpuqueue.cluster.scheduler import row_keeper
from gpuqueue.cluster.transport import row_file
from gpuqueue.cluster.transport.row_file import HEADER_BYTES, Extent, RowFile
from gpuqueue.cluster.transport.stored_value import append_parts, split, split_for
from tests.cluster.support import WAIT_S, accepted_items, job_events, wait_until
from tests.cluster.units import look_up, share, square

COUNT = 2**17
X = np.arange(COUNT)
FEW_BYTES = X.nbytes // 3
near_and_far = pytest.mark.parametrize("machines", ["one machine", "all apart"], indirect=True)


def powers(x: int):
    out = np.empty((2, 2))
    for k in range(4):
        out[k // 2, k % 2] = x + k
    return out


def halves(x: int) -> Iterator[int]:
    for k in range(x % 3):
        yield x // 2 + k


class Traffic:
    """The bytes that the scheduler has read, and those that the clients and workers have."""

    scheduler = others = 0


@pytest.fixture
def traffic(monkeypatch):
    counts, from_frames = Traffic(), tcp.from_frames

    async def counting(frames, deserialize, **options):
        reader, size_bytes = "others" if deserialize else "scheduler", sum(map(len, frames))
        message = await from_frames(frames, deserialize=deserialize, **options)
        if not (isinstance(message, dict) and message.get("op") == "heartbeat_worker"):  # they grow with time
            setattr(counts, reader, getattr(counts, reader) + size_bytes)
        return message

    monkeypatch.setattr(tcp, "from_frames", counting)
    monkeypatch.setattr(worker_reach, "PROBE_S", WAIT_S)  # or a slow worker's rows would be relayed
    return counts


@pytest.fixture(params=["one machine", "scheduler apart", "all apart"])
def machines(request, monkeypatch):
    if request.param == "scheduler apart":
        monkeypatch.setattr(row_keeper, "may_hold_more", lambda: False)
    with dask.config.set({"gpuqueue.share-rows": request.param != "all apart"}):
        yield request.param


@pytest.fixture
def apart():
    with dask.config.set({"gpuqueue.share-rows": False}):
        yield


@pytest.fixture
def gate(hook):
    """Chunks past the middle of the stream wait until it is set."""
    opened = threading.Event()

    def wait(work, batch, stop):
        while batch.stop > COUNT // 2 and not opened.wait(0.01):
            stop.raise_if_set()

    hook(wait)
    yield opened
    opened.set()


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("gpuqueue.cluster.driver.drive.CHUNK_BYTES", X.nbytes // 2)
    monkeypatch.setattr("gpuqueue.cluster.driver.drive.MAPPED_CHUNK_FACTOR", 1)


def assert_as_consumed(result, unit, stream, **options):
    expected = gpuqueue.WorkQueue(device="cpu").consume(unit, stream, **options)
    assert list(result) == list(expected)
    for name in expected:
        assert type(result[name]) is type(expected[name])
        np.testing.assert_array_equal(
            np.ma.filled(result[name], 0), np.ma.filled(expected[name], 0), strict=True
        )
    np.testing.assert_array_equal(result.index, expected.index)
    np.testing.assert_array_equal(result.valid, expected.valid)


def replace_driver(service, cluster, key):
    def drivers():
        started = [events.decode(message) for _, message in service.client.get_events(events.TOPIC)]
        return sum(isinstance(event, events.JobStarted) and event.job == key for event in started)

    before = drivers()
    cluster.scheduler.loop.add_callback(dask_compat.recall_task, cluster.scheduler, key, keys.UNPLACED)
    wait_until(lambda: drivers() > before)


JOBS = {
    "numbers": (square, {"x": X}, {}),
    "arrays": (powers, {"x": X}, {}),
    "yielded": (halves, {"x": X}, {}),
    "skipped": (share, {"x": X % 1000}, {"on_error": "skip"}),
    "shaped": (
        share,
        {"x": (X + 1).reshape(2**9, -1).T, "whole": X[None, : 2**9] ** 2},
        {"on_error": "skip"},
    ),
    "strided": (square, {"x": np.arange(2 * COUNT)[::2]}, {}),
    "frame": (square, pd.DataFrame({"x": X}), {}),
    "arrow": (square, pa.table({"x": X}), {}),
    "until": (square, {"x": X}, {"until": lambda result: False}),
}


@pytest.mark.parametrize(
    ("machines", "name"),
    [
        *(("one machine", name) for name in JOBS),
        *(("all apart", name) for name in list(JOBS)[:4]),
        ("scheduler apart", "numbers"),
    ],
    indirect=["machines"],
)
def test_rows_bypass_the_scheduler(service, machines, traffic, name):
    unit, stream, options = JOBS[name]
    result = service.submit(unit, stream, **options).result(WAIT_S)
    assert traffic.scheduler < FEW_BYTES
    assert (traffic.others > X.nbytes) == (machines == "all apart")
    assert_as_consumed(result, unit, stream, **options)


@near_and_far
def test_large_constants_and_a_dask_input_s_results_bypass_it_too(service, machines, traffic):
    assert list(service.submit(look_up, {"x": [5, 7]}, constants={"table": -X}).result()["look_up"]) == [
        -5,
        -7,
    ]
    result = service.submit(square, {"x": da.arange(COUNT, chunks=COUNT // 2)}).result()
    np.testing.assert_array_equal(result["square"], X * X)
    assert traffic.scheduler < FEW_BYTES


def test_skipped_items_take_a_bit_each_there_and_outlive_a_driver(service, cluster, traffic, gate, tmp_path):
    x = np.tile(X % 8 == 3, 16).astype(int)
    future = service.submit(share, {"x": x}, on_error="skip", output=tmp_path / "out")
    wait_until(lambda: job_events(future, events.ChunkAccepted))
    replace_driver(service, cluster, future.key)
    gate.set()
    np.testing.assert_array_equal(future.result(WAIT_S).valid, x == 1)
    assert traffic.scheduler < x.nbytes // 2  # less than the failed items' indices


def test_a_client_that_reaches_no_worker_goes_through_the_scheduler(service, apart, traffic, monkeypatch):
    async def unreachable(*_):
        return False

    monkeypatch.setattr(WorkerReach, "reaches", unreachable)
    for unit in (square, halves):
        assert_as_consumed(service.submit(unit, {"x": X}).result(WAIT_S), unit, {"x": X})
    assert traffic.scheduler > 2 * X.nbytes


def test_a_worker_that_answers_late_is_reached_from_then_on(service, cluster, monkeypatch):
    client, reach, (busy, other) = service.client, WorkerReach(), cluster.workers.values()
    is_free = asyncio.Event()

    async def address():
        await is_free.wait()
        return busy.address

    monkeypatch.setitem(busy.handlers, "gpuqueue_address", address)
    monkeypatch.setattr(worker_reach, "PROBE_S", 0.01)
    assert not client.sync(reach.reaches, client, busy.address)
    busy.loop.add_callback(is_free.set)
    wait_until(lambda: client.sync(reach.reaches, client, other.address))


@near_and_far
def test_the_input_is_copied_at_submit_and_each_result_is_its_holder_s_own(service, machines, gate):
    x = X.copy()
    future = service.submit(square, {"x": x})
    x[:] = 0
    gate.set()
    first = future.result(WAIT_S)
    first["square"][:] = -1
    total = service.client.submit(lambda result: int(result["square"].sum()), future)
    assert total.result(WAIT_S) == (X * X).sum()
    for result in (
        future.result(),
        service.client.gather(future),
        pickle.loads(pickle.dumps(future.result())),
    ):
        np.testing.assert_array_equal(result["square"], X * X)


@pytest.mark.parametrize("unit", [square, halves])
@near_and_far
def test_a_new_driver_goes_on_from_the_stored_rows(service, cluster, machines, gate, small_chunks, unit):
    future = service.submit(unit, {"x": X})
    wait_until(lambda: accepted_items(future) > COUNT // 8)
    replace_driver(service, cluster, future.key)
    gate.set()
    assert_as_consumed(future.result(WAIT_S), unit, {"x": X})
    assert accepted_items(future) == future.result().stats.items == COUNT


def test_a_forgotten_job_outlives_its_client_and_then_its_driver(
    service, cluster, machines, gate, small_chunks
):
    with Client(cluster, set_as_default=False) as client:
        future = gpuqueue.Service(client).submit(square, {"x": X})
        wait_until(lambda: accepted_items(future) > COUNT // 8)
        key, total = future.key, client.submit(lambda r: (r.stats.items, int(r["square"].sum())), future)
        client.publish_dataset(total=total)
    try:
        replace_driver(service, cluster, key)
        gate.set()
        assert service.client.get_dataset("total").result(WAIT_S) == (COUNT, (X * X).sum())
    finally:
        service.client.unpublish_dataset("total")


LEAVING_SCRIPT = """
import sys, distributed, numpy, gpuqueue
from tests.cluster.units import square

client = distributed.Client(sys.argv[1], set_as_default=False)
x = numpy.arange(2**21)
distributed.fire_and_forget(gpuqueue.Service(client).submit(square, {"x": x}, output=sys.argv[2]))
"""


def test_a_program_may_end_right_after_fire_and_forget(service, cluster, apart, tmp_path):
    command = [sys.executable, "-c", LEAVING_SCRIPT, cluster.scheduler_address, tmp_path / "out"]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    assert "Traceback" not in ended.stderr
    wait_until((tmp_path / "out").exists)
    np.testing.assert_array_equal(pq.read_table(tmp_path / "out")["square"], np.arange(2**21) ** 2)


def test_a_client_that_is_killed_before_it_hands_over_is_named(service, cluster, apart, gate, monkeypatch):
    async def nothing(*_):
        pass

    monkeypatch.setattr("gpuqueue.cluster.client.file_server.hand_over", nothing)
    with Client(cluster, set_as_default=False) as client:
        future = gpuqueue.Service(client).submit(square, {"x": X})
        wait_until(lambda: job_events(future, events.JobStarted))
        client.publish_dataset(lost=future)
    kept = service.client.get_dataset("lost")
    service.client.unpublish_dataset("lost")
    cluster.scheduler.loop.add_callback(dask_compat.recall_task, cluster.scheduler, kept.key, keys.UNPLACED)
    with pytest.raises(InputError, match="ended before the scheduler had a copy"):
        kept.result(WAIT_S)


@pytest.fixture
def idle_collector():
    """An idle worker may not collect its cycles for hours."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("idle_collector")
@pytest.mark.parametrize(
    ("end", "machines"),
    [
        ("done", "one machine"),
        ("failed", "one machine"),
        ("failed", "all apart"),
        ("cancelled", "one machine"),
    ],
    indirect=["machines"],
)
def test_the_files_are_private_and_nameless_and_go_with_the_job(service, machines, gate, end):
    future = service.submit(share, {"x": X[::-1] + (end != "failed")})
    files = FileServer.of(service.client).rows_of(future.key).files
    facts = [os.fstat(file.address.descriptor) for file in files.values()]
    del files
    assert [(stat.S_IMODE(fact.st_mode), fact.st_nlink) for fact in facts] == [(0o600, 0)] * 2
    wait_until(lambda: job_events(future, events.JobStarted))
    if end != "cancelled":
        gate.set()
        distributed.wait(future)
    future.cancel()
    future = None
    wait_until(lambda: not row_file._open_files)
    wait_until(lambda: not any(type(value) is row_file._Mapping for value in gc.get_objects()))


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("full", [["_open_temporary"], ["_open_temporary", "_open_in_memory"]])
def test_with_no_room_in_the_temporary_folder_a_job_still_runs(service, traffic, monkeypatch, full):
    for name in full:
        monkeypatch.setattr(row_file, name, full_disk)
    monkeypatch.setattr("gpuqueue.cluster.client.row_files.RESERVED_BESIDE_BYTES", X.nbytes)
    np.testing.assert_array_equal(service.submit(square, {"x": X}).result(WAIT_S)["square"], X * X)
    assert (traffic.scheduler < FEW_BYTES) == (len(full) == 1)


@near_and_far
def test_a_journal_that_fills_up_loses_no_row(service, machines, monkeypatch):
    monkeypatch.setattr(RowFile, "append", full_disk)
    assert_as_consumed(service.submit(halves, {"x": X}).result(WAIT_S), halves, {"x": X})


@pytest.fixture
def frozen(monkeypatch):
    """While it is set, the client answers no errand."""
    is_frozen, call = threading.Event(), FileServer._call

    def held(*arguments):
        wait_until(lambda: not is_frozen.is_set())
        return call(*arguments)

    monkeypatch.setattr(FileServer, "_call", held)
    monkeypatch.setattr("gpuqueue.cluster.driver.row_store.CLIENT_PATIENCE_S", 0.2)
    is_frozen.set()
    yield is_frozen
    is_frozen.clear()


def test_a_frozen_client_holds_up_neither_a_time_limit_nor_a_job_that_needs_no_input(service, apart, frozen):
    with pytest.raises(gpuqueue.StoppedError, match="time"):
        service.submit(square, {"x": X}, timeout_s=0.3).result(WAIT_S)
    future = service.submit(square, {"x": range(COUNT)})
    distributed.wait(future, WAIT_S)
    frozen.clear()
    np.testing.assert_array_equal(future.result(WAIT_S)["square"], X * X)


def test_an_address_opens_only_its_own_file():
    file, other = RowFile.create(HEADER_BYTES), RowFile.create(HEADER_BYTES)
    address = file.address
    assert address.open().token == file.token
    assert address._replace(descriptor=other.address.descriptor).open() is None
    assert address._replace(token=other.token).open() is None
    del file
    assert address.open() is None


@pytest.mark.parametrize("offset", [5003, 3 * 4096, 10 * 4096 - 1])
def test_many_threads_write_one_array_at_any_offset(monkeypatch, offset):
    monkeypatch.setattr(row_file, "_BLOCK_BYTES", 3 * mmap.PAGESIZE)
    monkeypatch.setattr(row_file, "CPU_COUNT", 8)
    write = RowFile._write
    monkeypatch.setattr(RowFile, "_write", lambda *arguments: (time.sleep(0.01), write(*arguments)))
    file, data = (
        RowFile.create(2 * X.nbytes),
        np.random.default_rng(0).integers(1, 256, X.nbytes + 1, np.uint8),
    )
    file.write(offset, data)
    assert file.read(Extent(offset - 1, len(data) + 2)) == b"\0" + data.tobytes() + b"\0"


def test_an_array_that_lies_in_a_file_is_not_stored_twice():
    file = RowFile.create(HEADER_BYTES + 1)
    values = append_parts(file, split({"odd": np.ones(20_001, np.uint8), "x": X})).load(file)
    assert values["x"].flags.aligned
    before = file.size_bytes
    stored = append_parts(file, split_for(file, [values["x"][5:]]))
    assert file.size_bytes - before < 1000
    np.testing.assert_array_equal(stored.load(file), [X[5:]])
    assert file.read(Extent(0, 16)) == file.token
