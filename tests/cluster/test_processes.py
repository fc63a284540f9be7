"""Real worker processes are killed, frozen and ruined."""

import contextlib
import os
import random
import signal
import time

import dask
import psutil
import pyarrow.parquet as pq
import pytest
from distributed import WorkerPlugin

import gpuqueue
from benchmarks.cluster_stand_ins import Cost, StandIn
from gpuqueue import DeviceFaultError
from gpuqueue.cluster.protocol import events
from gpuqueue.cluster.worker.runtime import RESTART_DELAY_S
from tests.cluster.support import (
    WAIT_S,
    Hooked,
    accepted_items,
    assert_same_draws,
    host_of,
    job_events,
    pace,
    submit_draws,
    wait_until,
)
from tests.cluster.units import draw, square, visits

COUNT = 50_000
WORKERS = 3


@pytest.fixture(scope="module")
def processes():
    with gpuqueue.Service(workers=WORKERS, device="cpu", dashboard_address="127.0.0.1:0") as service:
        yield service


@pytest.fixture
def service(processes):
    wait_until(lambda: len(process_ids(processes)) == WORKERS)
    return processes


def process_ids(service):
    return service.client.run(os.getpid, on_error="ignore")


def driver_of(future):
    return wait_until(lambda: [w for w, tasks in future.client.processing().items() if future.key in tasks])[
        0
    ]


def kill(service, workers):
    """All at once, so that no driver starts on one that is about to die."""
    for process_id in service.client.run(os.getpid, workers=workers).values():
        os.kill(process_id, signal.SIGKILL)
    wait_until(lambda: set(workers).isdisjoint(service.client.nthreads()))


def wait_for_progress(future):
    before = accepted_items(future)
    wait_until(lambda: accepted_items(future) > before)


@pytest.mark.parametrize("to_file", [False, True])
def test_workers_killed_at_random_lose_nothing(service, tmp_path, to_file):
    chance = random.Random(to_file)
    pace(service, COUNT, 600.0)
    output = tmp_path / "out" if to_file else None
    future = submit_draws(service, COUNT, output=output)
    # Dask alone would give up at the fourth death of the driver's worker.
    for victim in ["driver", "any", "all"] if to_file else ["driver", "any", *["driver"] * 4]:
        wait_for_progress(future)
        time.sleep(chance.uniform(0, 0.3))
        workers = sorted(service.client.nthreads())
        kill(
            service, {"driver": [driver_of(future)], "any": [chance.choice(workers)], "all": workers}[victim]
        )
    wait_for_progress(future)
    pace(service, COUNT, 0.0)
    result = future.result(WAIT_S)
    if to_file:
        result = {**result, "draw": pq.read_table(output)["draw"].to_numpy()}
    assert_same_draws(result, COUNT)
    assert accepted_items(future) == future.result().stats.items == COUNT
    done = [event.items_done for event in job_events(future, events.JobStarted)]
    assert done == sorted(set(done)), "a driver started from less than the one before it had"


def test_until_on_a_grid_outlives_its_driver(service, tmp_path):
    pace(service, COUNT, 600.0)
    future = service.submit(
        draw,
        gpuqueue.grid(row=range(10**5), column=range(7)),
        constants=visits(),
        output=tmp_path / "out.parquet",
        keep=["column"],
        checkpoint=tmp_path / "saved",
        until=lambda result: result.stats.items > COUNT,
    )
    wait_for_progress(future)
    kill(service, [driver_of(future)])
    wait_for_progress(future)
    pace(service, COUNT, 0.0)
    result, rows = future.result(WAIT_S), pq.read_table(tmp_path / "out.parquet")
    assert len(job_events(future, events.JobStarted)) == 2
    assert accepted_items(future) == result.stats.items > COUNT
    assert_same_draws({**result, "draw": rows["draw"].to_numpy()}, result.stats.items)
    assert rows["column"].to_pylist() == [at % 7 for at in range(len(rows))]


def test_a_finished_result_that_is_lost_is_not_computed_again(service, tmp_path):
    pace(service, COUNT, 0.0)
    future = submit_draws(service, COUNT, output=tmp_path / "out.npy")
    expected = future.result()
    (tmp_path / "out.npy").rename(tmp_path / "moved.npy")
    kill(service, list(service.client.who_has(future)[future.key]))
    wait_until(lambda: len(job_events(future, events.JobEnded)) == 2)
    again = future.result(WAIT_S)
    assert (list(again["visits"]), again.stats) == (list(expected["visits"]), expected.stats)
    assert accepted_items(future) == COUNT


def set_silence(seconds):
    dask.config.set({"gpuqueue.worker-silence": seconds})


def test_a_frozen_driver_is_replaced_and_does_no_harm_when_it_wakes(service, tmp_path):
    pace(service, COUNT, 600.0)
    future = submit_draws(service, COUNT, checkpoint=tmp_path)
    wait_for_progress(future)
    frozen = psutil.Process(process_ids(service)[driver_of(future)])
    service.client.run_on_scheduler(set_silence, 3)
    frozen.suspend()
    try:
        wait_until(lambda: len(job_events(future, events.JobStarted)) > 1)
        wait_for_progress(future)
    finally:
        service.client.run_on_scheduler(set_silence, 20)
        frozen.resume()
    wait_for_progress(future)
    pace(service, COUNT, 0.0)
    assert_same_draws(future.result(WAIT_S), COUNT)
    assert accepted_items(future) == COUNT


def test_a_stop_holds_when_every_worker_is_frozen(service):
    pace(service, COUNT, 600.0)
    future = submit_draws(service, COUNT)
    wait_for_progress(future)
    frozen = list(map(psutil.Process, process_ids(service).values()))
    service.client.run_on_scheduler(set_silence, 2)
    try:
        for process in frozen:
            process.suspend()
        service.stop(future)
        with pytest.raises(gpuqueue.StoppedError, match="asked to stop"):
            future.result(WAIT_S)
    finally:
        service.client.run_on_scheduler(set_silence, 20)
        for process in frozen:
            process.resume()


class Fragile(StandIn):
    """Item 100 of `square` ruins it for good, as an illegal address ruins a CUDA context."""

    ruined = False
    guilty_lag_s = 0.0

    def run(self, work, batch, options, stop):
        if work.program.name == "square" and batch.start <= 100 < batch.stop:
            self.ruined = True
            time.sleep(self.guilty_lag_s)
        with contextlib.suppress(gpuqueue.StoppedError):
            outcome = None if self.ruined else super().run(work, batch, options, stop)
        if self.ruined:
            raise DeviceFaultError("illegal address")
        stop.raise_if_set()
        return outcome


class MakeFragile(WorkerPlugin):
    name = "stand-ins"

    def __init__(self, guilty_lag_s=0.0):
        self.guilty_lag_s = guilty_lag_s

    def setup(self, worker):
        host_of(worker).engines["cpu"] = engine = Fragile(Cost(COUNT, 12.0), 1.0, None)
        engine.guilty_lag_s = self.guilty_lag_s


def test_a_ruined_context_restarts_two_workers_and_fails_only_its_own_job(service):
    service.client.register_plugin(MakeFragile())
    before = set(process_ids(service).values())
    innocent = submit_draws(service, COUNT)
    wait_for_progress(innocent)
    guilty = service.submit(square, {"x": range(COUNT)})
    with pytest.raises(DeviceFaultError, match=r"items \d+ to [\d,]+ ruined .* twice: illegal address"):
        guilty.result(WAIT_S)
    assert len({event.worker for event in job_events(guilty, events.WorkerRestarted)}) == 2, job_events(
        guilty
    )
    assert_same_draws(innocent.result(WAIT_S), COUNT)
    wait_until(lambda: len(set(process_ids(service).values()) - before) == 2)


def test_the_guilty_job_fails_though_a_chunk_beside_it_meets_the_fault_long_before(service):
    service.client.register_plugin(MakeFragile(guilty_lag_s=1.5 * RESTART_DELAY_S))
    innocent = submit_draws(service, COUNT)
    wait_for_progress(innocent)
    with pytest.raises(DeviceFaultError, match=r"ruined .* twice"):
        service.submit(square, {"x": range(COUNT)}).result(WAIT_S)
    assert_same_draws(innocent.result(WAIT_S), COUNT)
    wait_until(lambda: not any(service.client.run(is_ruined, on_error="ignore").values()))


def is_ruined(dask_worker):
    return bool(host_of(dask_worker).fault)


class Deadly(WorkerPlugin):
    name = "stand-ins"

    def setup(self, worker):
        host_of(worker).engines["cpu"] = Hooked(lambda *_: os.kill(os.getpid(), signal.SIGKILL))


def test_a_job_that_kills_every_worker_fails_and_the_cluster_goes_on(service):
    service.client.register_plugin(Deadly())
    with pytest.raises(gpuqueue.DeviceError, match=r"8 .*in a row.*workers' logs"):
        submit_draws(service, 1).result(WAIT_S)
    wait_until(lambda: len(process_ids(service)) == WORKERS)
    pace(service, COUNT, 0.0)
    assert_same_draws(submit_draws(service, 100).result(WAIT_S), 100)


def claim_version(version):
    gpuqueue.__version__ = version


def test_workers_of_another_version_are_named(service):
    workers = sorted(service.client.nthreads())
    try:
        service.client.run(claim_version, "0.0.1", workers=workers[:1])
        with pytest.warns(UserWarning, match=f"the worker {workers[0]} has gpuqueue 0.0.1"):
            gpuqueue.Service(service.client)
        service.client.run(claim_version, "0.0.1")
        with pytest.raises(gpuqueue.GpuQueueError, match=f"the worker {workers[-1]} has gpuqueue 0.0.1"):
            gpuqueue.Service(service.client)
    finally:
        service.client.run(claim_version, gpuqueue.__version__)


def test_dask_s_gpu_monitor_is_off_since_a_lost_board_would_stop_it(service):
    setting = dask.config.get, "distributed.diagnostics.nvml"
    assert not any([service.client.run_on_scheduler(*setting), *service.client.run(*setting).values()])


def test_every_listener_is_on_loopback(service):
    supervisor = psutil.Process(service.client.run_on_scheduler(os.getpid))
    listeners = [
        connection.laddr.ip
        for process in (supervisor, *supervisor.children(recursive=True))
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(listeners) > 2 * WORKERS
    assert set(listeners) == {"127.0.0.1"}
    assert service.dashboard_link.startswith("http://127.0.0.1:")
