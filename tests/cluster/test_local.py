"""Local clusters and workers, from their start to their end."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

import gpuqueue
from gpuqueue import InputError
from gpuqueue.cluster.processes import launcher
from gpuqueue.cluster.protocol import events
from gpuqueue.engine.gpu.discovery import Gpu
from tests.cluster.support import (
    WAIT_S,
    assert_same_draws,
    job_events,
    submit_draws,
    threaded_cluster,
    wait_until,
)
from tests.cluster.units import square

ROOT = Path(__file__).parents[2]
COUNT = 20_000

UNGUARDED_SCRIPT = f"""
import sys
import gpuqueue
from tests.cluster.support import pace, submit_draws

service = gpuqueue.Service(workers=1, device="cpu", dashboard_address="127.0.0.1:0")
pace(service, {COUNT}, 600.0)
submit_draws(service, {COUNT}, checkpoint=sys.argv[1]).result()
"""


def python(script, *arguments, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    return subprocess.Popen([sys.executable, script, *arguments], env=environment)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_kill_9_leaves_no_process_and_the_checkpoint_resumes_on_another_cluster(service, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    saved, scratch = tmp_path / "saved", tmp_path / ("long" * 30)
    scratch.mkdir()
    with python(tmp_path / "script.py", saved, TMPDIR=str(scratch)) as script:
        try:
            wait_until(lambda: len(list(saved.glob("*.npz"))) >= 3)
            family = psutil.Process(script.pid).children(recursive=True)
        finally:
            script.kill()
    assert len(family) >= 2
    wait_until(lambda: all(map(is_gone, family)))
    assert not list(scratch.glob("gpuqueue-*"))
    future = submit_draws(service, COUNT, checkpoint=saved)
    assert_same_draws(future.result(), COUNT)
    assert job_events(future, events.JobStarted)[0].items_done > 0


def test_a_tls_cluster_runs_a_unit_that_workers_cannot_import_and_closes_whole(tmp_path, monkeypatch):
    security = Security.temporary()
    with gpuqueue.Service(
        workers=2, device="cpu", security=security, dashboard_address="127.0.0.1:0"
    ) as service:
        address = service.client.scheduler.address
        supervisor = psutil.Process(service.client.run_on_scheduler(os.getpid))
        family = [supervisor, *supervisor.children(recursive=True)]
        (tmp_path / "private_units.py").write_text("def double(x: int) -> int:\n    return 2 * x\n")
        monkeypatch.syspath_prepend(tmp_path)
        from private_units import double

        for device in ("cpu", "python"):
            result = service.submit(double, {"x": list(range(3000))}, device=device).result()
            assert (list(result["double"]), result.stats.device) == (list(range(0, 6000, 2)), device)
        unfinished = service.submit(double, {"x": range(10**10)}, output=tmp_path / "out" / "")
    assert address.startswith("tls://127.0.0.1:")
    assert all(map(is_gone, family))
    assert not list(tmp_path.glob("*out*"))
    assert unfinished.status != "finished"
    with pytest.raises(gpuqueue.GpuQueueError, match="closed"):
        service.submit(square, {"x": [1]})


WORKER_SCRIPT = """
import sys
from gpuqueue.cluster.processes.launcher import run_workers

if __name__ == "__main__":
    run_workers(scheduler_file=sys.argv[1], device="cpu", silence_logs=50)
"""

OTHER_VERSION_SCRIPT = """
import asyncio, json, sys
import gpuqueue
from distributed import Worker

async def main():
    address = json.load(open(sys.argv[1]))["address"]
    async with Worker(address, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50) as worker:
        await worker.finished()

gpuqueue.__version__ = "0.0.1"
asyncio.run(main())
"""


@pytest.fixture
def empty_cluster(tmp_path):
    with threaded_cluster(0) as cluster, Client(cluster) as client:
        (tmp_path / "scheduler.json").write_text(json.dumps({"address": cluster.scheduler_address}))
        yield gpuqueue.Service(client)


def test_launched_workers_take_a_waiting_job_and_end_on_sigterm(empty_cluster, tmp_path):
    future = submit_draws(empty_cluster, 1000)
    (tmp_path / "worker.py").write_text(WORKER_SCRIPT)
    with python(tmp_path / "worker.py", tmp_path / "scheduler.json") as workers:
        try:
            result = future.result(WAIT_S)
        finally:
            workers.send_signal(signal.SIGTERM)
    assert workers.returncode == 0
    assert_same_draws(result, 1000)
    assert [worker.rpartition(":")[0] for worker in result.stats.workers] == ["tcp://127.0.0.1"]


@pytest.mark.filterwarnings("ignore:gpuqueue. the worker")
def test_a_late_worker_of_another_version_is_named(empty_cluster, tmp_path):
    future = submit_draws(empty_cluster, 1000)
    (tmp_path / "worker.py").write_text(OTHER_VERSION_SCRIPT)
    with python(tmp_path / "worker.py", tmp_path / "scheduler.json") as worker:
        try:
            with pytest.raises(gpuqueue.DeviceError, match=r"the worker tcp://\S+ has gpuqueue 0\.0\.1"):
                future.result(WAIT_S)
        finally:
            worker.kill()


def test_workers_take_the_visible_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(
        launcher, "visible_gpus", lambda: [Gpu(name, "H100", 1) for name in ("GPU-a", "MIG-b")]
    )
    assert launcher.plan_workers(None, "auto") == ["GPU-a", "MIG-b"]
    assert launcher.plan_workers(3, "gpu") == ["GPU-a", "MIG-b", "GPU-a"]
    assert launcher.plan_workers(None, "cpu") == [""]
    monkeypatch.setattr(launcher, "visible_gpus", list)
    assert launcher.plan_workers(None, "auto") == [""]
    with pytest.raises(gpuqueue.DeviceError, match="no GPU is visible"):
        gpuqueue.Service(device="gpu")


def test_bad_arguments_start_nothing(service):
    with pytest.raises(InputError, match="workers=0"):
        gpuqueue.Service(workers=0)
    with pytest.raises(InputError, match="is not a Dask client"):
        gpuqueue.Service(service.client.scheduler.address)
    with pytest.raises(InputError, match="leave them out"):
        gpuqueue.Service(service.client, workers=2)
    with pytest.raises(InputError, match="either the scheduler's address or"):
        launcher.run_workers()
