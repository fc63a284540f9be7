import numpy as np
import pytest

from gpuqueue import DeviceError, InputError, SyncBlocks
from tests.kernels.modules import TIMEOUT_S, kernel


def check_passing_along(cupy, barrier, grid, block, rounds=20):
    threads = int(np.prod(grid) * np.prod(block))
    first = np.arange(threads, dtype=np.uint32) * 1000
    cells = cupy.asarray(np.stack([first, first]))
    barrier.launch(
        kernel(cupy, "sync.cu", "pass_along"), grid, block, (barrier.view, cells, np.uint32(rounds))
    )
    np.testing.assert_array_equal(cells.get()[rounds % 2], np.roll(first, -rounds * np.prod(block)) + rounds)


def test_one_barrier_serves_grids_of_any_size_and_shape(cupy):
    with SyncBlocks(timeout_s=TIMEOUT_S) as barrier:
        most = barrier.max_blocks(kernel(cupy, "sync.cu", "pass_along"), 64)
        for grid, block, rounds in [(most, 64, 21), (1, 32, 3), (3, 33, 20), ((1, 2, 2), (4, 4, 4), 7)]:
            check_passing_along(cupy, barrier, grid, block, rounds)


def test_a_timeout_frees_every_block_and_leaves_the_gpu_usable(cupy):
    desert = kernel(cupy, "sync.cu", "desert_barrier")
    barrier = SyncBlocks(timeout_s=0.02)
    answers = cupy.zeros(3 * 32, np.uint32)
    with pytest.raises(DeviceError, match=r"more than timeout_s=0\.02.*call wait\(\) equally often"):
        barrier.launch(desert, 3, 32, (barrier.view, answers, np.uint32(200)))
    assert answers.get().tolist() == [1] * 96
    assert not barrier.timed_out
    check_passing_along(cupy, barrier, 3, 32, rounds=4)


def test_a_timeout_stands_until_it_is_cleared(cupy):
    desert = kernel(cupy, "sync.cu", "desert_barrier")
    barrier = SyncBlocks(timeout_s=0.001)
    desert((2,), (32,), (barrier.view, cupy.zeros(64, np.uint32), np.uint32(2)))
    assert barrier.timed_out
    answers = cupy.zeros(32, np.uint32)
    desert((1,), (32,), (barrier.view, answers, np.uint32(1)))
    assert not answers.get().any()
    barrier.clear()
    desert((1,), (32,), (barrier.view, answers, np.uint32(1)))
    assert answers.get().all()


def test_a_grid_that_cannot_be_resident_is_refused_before_launch(cupy):
    desert = kernel(cupy, "sync.cu", "desert_barrier")
    barrier = SyncBlocks(timeout_s=TIMEOUT_S)
    most = barrier.max_blocks(desert, 64)
    answers = cupy.zeros((most + 1) * 64, np.uint32)
    with pytest.raises(InputError, match=f"only {most:,} blocks of kernel 'desert_barrier' can be resident"):
        barrier.launch(desert, most + 1, 64, (barrier.view, answers, np.uint32(1)))
    assert not answers.get().any()
    check_passing_along(cupy, barrier, 2, 32)


@pytest.mark.parametrize(
    ("grid", "block", "message"),
    [
        (0, 32, "grid=0"),
        (1.5, 32, "grid=1.5"),
        ((1, 1, 1, 1), 32, "4 dimensions"),
        (1, 2048, "smaller block"),
    ],
)
def test_bad_shapes_are_refused(cupy, grid, block, message):
    with pytest.raises(InputError, match=message):
        SyncBlocks().launch(kernel(cupy, "sync.cu", "pass_along"), grid, block, ())


@pytest.mark.parametrize("timeout_s", [0, -1, float("nan"), float("inf"), "1", True])
def test_bad_timeouts_are_refused(timeout_s):
    with pytest.raises(InputError, match="or None for no bound"):
        SyncBlocks(timeout_s=timeout_s)


def test_a_closed_barrier_launches_nothing(cupy):
    with SyncBlocks() as barrier:
        args = (barrier.view, cupy.zeros(64, np.uint32), np.uint32(1))
    barrier.close()
    with pytest.raises(DeviceError, match="SyncBlocks is closed"):
        barrier.launch(kernel(cupy, "sync.cu", "pass_along"), 1, 32, args)


def test_without_a_gpu_the_error_gives_the_reason(monkeypatch):
    monkeypatch.setattr("gpuqueue.engine.sync.storage.gpu_problem", lambda: "no driver was found")
    with pytest.raises(DeviceError, match="SyncBlocks needs a GPU: no driver was found"):
        SyncBlocks()
