"""Two workers that share one GPU."""

import os

import numpy as np
import pytest

import gpuqueue
from gpuqueue import DeviceFaultError, DeviceMemoryError, StoppedError
from gpuqueue.cluster.protocol import events
from tests.cluster.support import WAIT_S, accepted_items, job_events, wait_until
from tests.cluster.units import draw, endless, square, visits

pytestmark = pytest.mark.gpu

WILD = gpuqueue.CudaUnit(
    """
    struct wild {
      GPUQUEUE_FN bool start(const Args& args, Item& item) {
        if (item.index() == 5) *reinterpret_cast<volatile int*>(args.address[item.row]) = 1;
        return false;
      }
      GPUQUEUE_FN bool step(const Args&, Item&) { return false; }
    };
    """,
    "wild",
    {"address": np.uint64},
)


def churn(rounds: int, total: gpuqueue.Tally[int]) -> None:
    x = gpuqueue.index() % 1000
    for _ in range(rounds):
        x = (x * 3 + 1) % 1_000_003
    total[0] += 1 + x // 2_000_000


def hoard(size: int) -> float:
    cells = np.zeros(size, np.float64)
    cells[size - 1] = 2.0
    return cells[size - 1] + cells[0]


@pytest.fixture(scope="module")
def service():
    with gpuqueue.Service(workers=2, device="gpu", dashboard_address="127.0.0.1:0") as service:
        yield service


def test_answers_equal_one_device_s(service):
    count = 3_000_001
    result = service.submit(draw, count, constants=visits()).result(WAIT_S)
    expected = gpuqueue.WorkQueue(device="gpu").consume(draw, count, constants=visits())
    assert result.stats.device == "gpu"
    for name in expected:
        np.testing.assert_array_equal(result[name], expected[name])


def test_rows_go_from_a_mapped_file_to_the_gpu_and_back(service):
    import cupy

    x = np.arange(2**24 + 1)
    np.testing.assert_array_equal(service.submit(square, {"x": x}).result(WAIT_S)["square"], x * x)
    cupy.testing.assert_array_equal(
        service.submit(square, {"x": cupy.asarray(x)}).result(WAIT_S)["square"], x * x
    )


def test_cupy_in_gives_cupy_out(service):
    import cupy

    squares = service.submit(square, {"x": cupy.arange(4)}).result(WAIT_S)["square"]
    assert isinstance(squares, cupy.ndarray)
    assert squares.tolist() == [0, 1, 4, 9]


def test_an_oversized_job_gives_one_error_and_harms_no_other(service):
    small = {"size": [2, 50, 1000]}
    first = service.submit(hoard, small).result(WAIT_S)
    with pytest.raises(DeviceMemoryError, match="cannot be cut smaller"):
        service.submit(hoard, {"size": [2**36] * 3}).result(WAIT_S)
    assert list(service.submit(hoard, small).result(WAIT_S)["hoard"]) == list(first["hoard"]) == [2.0] * 3


def test_a_timeout_frees_the_gpu_from_an_endless_loop(service):
    service.submit(endless, {"x": [-1]}).result(WAIT_S)
    with pytest.raises(StoppedError, match="timeout_s"):
        service.submit(endless, {"x": range(10**7)}, timeout_s=1).result(WAIT_S)
    wait_until(
        lambda: (
            not any(service.client.run(lambda dask_worker: len(dask_worker.state.all_running_tasks)).values())
        )
    )


def test_an_illegal_address_fails_its_job_while_another_finishes(service):
    before = set(service.client.run(os.getpid).values())
    service.submit(WILD, 5, constants={"address": 16}).result(WAIT_S)  # compiled, and short of item 5
    count = 2**29
    innocent = service.submit(churn, count, constants={"rounds": 4000, "total": [0]})
    wait_until(lambda: accepted_items(innocent))
    guilty = service.submit(WILD, 100, constants={"address": 16})
    with pytest.raises(DeviceFaultError, match=r"items 0 to \d+ ruined"):
        guilty.result(WAIT_S)
    assert list(innocent.result(WAIT_S)["total"]) == [count]
    assert job_events(guilty, events.WorkerRestarted)[0].at < job_events(innocent, events.JobEnded)[0].at
    wait_until(lambda: len(set(service.client.run(os.getpid, on_error="ignore").values()) - before) == 2)
    assert list(service.submit(square, {"x": [3]}).result(WAIT_S)["square"]) == [9]
