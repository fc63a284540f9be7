import json
import re
import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import gpuqueue
from tests.cluster import units
from tests.deploy.slurm import NODES, started_slurm
from tests.deploy.support import ROOT, WAIT_S, activated, need, run, wait_until

SCRIPT = ROOT / "deploy" / "slurm" / "gpuqueue.sbatch"
COUNT = 200_000
VISITS = {"visits": np.zeros(16, int)}
DRAWS = f"--count {COUNT} --set visits=zeros:16 --device cpu -o out.parquet".split()


@pytest.fixture(scope="module")
def _slurm(tmp_path_factory):
    with started_slurm(tmp_path_factory.mktemp("slurm")) as slurm:
        yield slurm


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "my jobs").mkdir()
    yield folder
    for log in folder.glob("*.log"):
        print(log.read_text())  # pytest shows it if the test fails


@pytest.fixture
def slurm(_slurm, folder):
    yield _slurm
    _slurm.cancel_all()


def submit_held(slurm, folder, nodes, **variables):
    (folder / "hold").touch()
    variables["DASK_DISTRIBUTED__WORKER__PRELOAD"] = repr([str(Path(__file__).with_name("hold.py"))])
    options = ["--parsable", f"--nodes={nodes}"]
    return slurm("sbatch", *options, SCRIPT, f"{units.__file__}:draw", *DRAWS, cwd=folder, **variables)


def saved_items(folder):
    spans = [map(int, part.stem.split("-")) for part in folder.glob("*.checkpoint/*.npz")]
    return {item for span in spans for item in range(*span)}


def items_run(folder, attempt):
    spans = [map(int, line.split()) for line in (folder / f"chunks.{attempt}").read_text().splitlines()]
    return {item for span in spans for item in range(*span)}


def listeners(job):
    """The addresses on which that job's processes listen."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if all(process.environ().get(name) == value for name, value in job.items()):
                found |= {one.laddr for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
    return found


def is_greeted(address, certificate=None):
    """Dask speaks first to a peer that it accepts."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate is not None:
        context.load_cert_chain(certificate / "cert.pem", certificate / "key.pem")
    url = urlsplit(address)
    with (
        socket.create_connection((url.hostname, url.port), WAIT_S) as plain,
        suppress(ssl.SSLError, ConnectionError),
        context.wrap_socket(plain) as connection,
    ):
        return connection.recv(1) != b""
    return False


def whole_cluster(secrets):
    """The addresses of the scheduler and its workers, once every node has joined."""
    tls = ["--tls-ca-file=cert.pem", "--tls-cert=cert.pem", "--tls-key=key.pem"]
    command = ["gpuqueue", "status", "--json", "--scheduler-file=scheduler.json", *tls]
    workers = [one["worker"] for one in json.loads(run(*command, cwd=secrets, env=activated()))["workers"]]
    scheduler = json.loads((secrets / "scheduler.json").read_text())["address"]
    return (scheduler, workers) if len(workers) == len(NODES) else None


def test_a_job_is_private_and_survives_a_time_limit_and_a_preemption(slurm, folder, tmp_path):
    job = submit_held(slurm, folder, len(NODES))
    secrets = folder / f"gpuqueue-{job}.tls"
    wait_until(lambda: saved_items(folder))
    scheduler, workers = wait_until(lambda: whole_cluster(secrets))

    assert [path.stat().st_mode & 0o777 for path in (secrets, secrets / "key.pem")] == [0o700, 0o600]
    stranger = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=stranger -keyout key.pem -out cert.pem"
    run(*stranger.split(), cwd=tmp_path)
    for address in (scheduler, *workers):
        assert [is_greeted(address, one) for one in (secrets, None, tmp_path)] == [True, False, False]
    bound = listeners({"SLURM_JOB_ID": job, "SLURM_CONF": slurm.environment["SLURM_CONF"]})
    assert len(bound) > 3 and all(address.ip.startswith("127.") for address in bound)
    first_key = (secrets / "key.pem").read_text()

    slurm("scancel", "--batch", "--signal=USR1", job)  # as Slurm does before the time limit
    slurm.hasten(job)
    first = saved_items(folder)
    wait_until(lambda: saved_items(folder) > first)
    assert (secrets / "key.pem").read_text() != first_key

    slurm("scontrol", "requeue", job)  # as on a preemption: SIGTERM, to every process at once
    slurm.hasten(job)
    second = saved_items(folder)
    assert not (folder / "out.parquet").exists()
    (folder / "hold").unlink()

    assert (slurm.wait_for_end(job), slurm.field(job, "Restarts")) == (0, "2")
    assert items_run(folder, 1).isdisjoint(first)
    assert items_run(folder, 2) == set(range(COUNT)) - second
    expected = gpuqueue.WorkQueue(device="cpu").consume(units.draw, COUNT, constants=VISITS)
    np.testing.assert_array_equal(pq.read_table(folder / "out.parquet")["draw"], expected["draw"])
    np.testing.assert_array_equal(np.load(folder / "out.parquet.visits.npy"), expected["visits"])
    assert [path.name for path in folder.glob("*gpuqueue*")] == [f"gpuqueue-{job}.log"]


def test_requeueing_has_an_end_and_keeps_the_checkpoint(slurm, folder):
    job = submit_held(slurm, folder, 1, GPUQUEUE_MAX_REQUEUES="0", GPUQUEUE_INTERFACE="lo")
    wait_until(lambda: saved_items(folder))
    slurm("scancel", "--batch", "--signal=USR1", job)
    assert slurm.wait_for_end(job) == 75
    assert f"--checkpoint {folder}/gpuqueue-{job}.checkpoint" in (folder / f"gpuqueue-{job}.log").read_text()
    assert saved_items(folder) and not list(folder.glob("*.tls"))


def test_bad_input_ends_the_job_with_its_message(slurm, folder):
    job = slurm(
        "sbatch", "--parsable", "--gpus=1", SCRIPT, f"{units.__file__}:square", "no such.csv", cwd=folder
    )
    assert slurm.wait_for_end(job) == 2
    assert "no such.csv" in (folder / f"gpuqueue-{job}.log").read_text()
    assert [path.name for path in folder.iterdir()] == [f"gpuqueue-{job}.log"]


# A job with no work: each worker notes how many GPUs it sees, and the run ends once all have.
STAND_INS = {
    "dask": "exec sleep 60",
    "gpuqueue": """
        if [ "$1" = worker ]; then echo "$CUDA_VISIBLE_DEVICES" >>gpus; exec sleep 60; fi
        until [ "$(cat gpus | wc -l)" = "$SLURM_JOB_NUM_NODES" ]; do sleep 0.1; done""",
}


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ("--nodes=2 --gpus-per-node=3", [3, 3]),
        ("--gres=gpu:4", [4]),
        ("--nodes=2 --exclusive", [4, 4]),
        ("--nodes=2 --gpus=7", [3, 4]),
        ("--gpus-per-task=4", [4]),
        ("--nodes=2", [1, 1]),
    ],
)
def test_the_workers_see_every_gpu_however_it_was_asked_for(slurm, folder, tmp_path, options, counts):
    for name, text in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}:{slurm.environment['PATH']}"
    job = slurm("sbatch", "--parsable", *options.split(), SCRIPT, "units.py:f", cwd=folder, PATH=path)
    assert slurm.wait_for_end(job) == 0
    assert sorted(len(re.findall("[0-9]+", line)) for line in (folder / "gpus").read_text().split()) == counts


def test_the_manuals_slurmcluster_runs_a_job(slurm, folder):
    pytest.importorskip("dask_jobqueue")
    page = (ROOT / "docs" / "batch-jobs.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (folder / "example.py").write_text(example)
    printed = slurm(sys.executable, "example.py", cwd=folder, DASK_GPUQUEUE__DEVICE="cpu")
    assert printed.splitlines()[-1] == "524"  # the longest Collatz sequence below a million
    wait_until(lambda: not slurm("squeue", "--noheader"))


def test_the_script_says_when_gpuqueue_is_not_on_the_path(tmp_path):
    need("bash")
    command = f"PATH=/nowhere SLURM_JOB_ID=1 $BASH '{SCRIPT}' 2>&1; echo $?"
    message, status = run("bash", "-c", command, cwd=tmp_path).splitlines()
    assert "gpuqueue is not on PATH" in message and status == "2"
