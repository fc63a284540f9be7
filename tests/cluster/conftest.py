import dask
import pytest
from distributed import Client

import gpuqueue
from gpuqueue.cluster.protocol.events import METRIC
from tests.cluster.support import Hooked, host_of, threaded_cluster, wait_until


@pytest.fixture(scope="module", autouse=True)
def _cpu_workers():
    with dask.config.set({"gpuqueue.device": "cpu"}):
        yield


@pytest.fixture(scope="module")
def cluster(_cpu_workers):
    with threaded_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def _shared_service(cluster):
    with Client(cluster) as client:
        service = gpuqueue.Service(client)
        # Or a first job could end before the second worker has opened its device.
        workers = list(cluster.scheduler.workers.values())
        wait_until(lambda: all(worker.metrics.get(METRIC, {}).get("device") for worker in workers))
        yield service


@pytest.fixture
def service(_shared_service, cluster):
    """Two CPU workers in this process."""
    yield _shared_service
    for worker in cluster.workers.values():
        host_of(worker).engines.clear()


@pytest.fixture
def hook(service, cluster):
    """Calls a function ahead of each chunk, on every worker."""

    def install(before=lambda *_: None):
        engine = Hooked(before)
        for worker in cluster.workers.values():
            host_of(worker).engines["cpu"] = engine
        return engine

    return install
