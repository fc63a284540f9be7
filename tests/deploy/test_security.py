"""TLS is tested with the Slurm script, NPY files with the streams, and the compile cache with the engine."""

import os
from pathlib import Path

import numpy as np
import psutil
import pytest

import gpuqueue
from gpuqueue.cluster.storage.checkpoint import Checkpoint
from tests.cluster.units import square


def listeners(*processes):
    connections = [one for process in processes for one in process.net_connections()]
    return {one.laddr for one in connections if one.status == psutil.CONN_LISTEN}


def test_a_service_with_no_arguments_listens_only_on_loopback():
    before = listeners(psutil.Process())
    with gpuqueue.Service() as service:
        assert list(service.submit(square, {"x": [3]}).result()["square"]) == [9]
        supervisor = psutil.Process(service.client.run_on_scheduler(os.getpid))
        opened = listeners(psutil.Process(), supervisor, *supervisor.children(recursive=True)) - before
    assert len(opened) >= 5  # the scheduler, its dashboard, a Nanny, its worker and that worker's HTTP port
    assert {address.ip for address in opened} == {"127.0.0.1"}


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["facts", "failed_indices"])
def test_a_checkpoint_is_never_unpickled(tmp_path, name):
    facts = b'{"span": [0, 1], "rows_crc32": null, "columns": [], "tallies": []}'
    arrays = {"facts": np.frombuffer(facts, np.uint8), name: np.array([Touches(tmp_path / "ran")])}
    np.savez(tmp_path / "0-1.npz", **arrays)
    assert list(Checkpoint(tmp_path).read_parts()) == []
    assert not (tmp_path / "ran").exists()
