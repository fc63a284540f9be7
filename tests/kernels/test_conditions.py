import numpy as np
import pytest

from gpuqueue import ConditionSet, DeviceError, DeviceMemoryError, InputError, SyncBlocks
from tests.kernels.modules import TIMEOUT_S, kernel


def test_a_chain_of_blocks_sees_each_earlier_write(cupy):
    chain, launcher = kernel(cupy, "sync.cu", "chain_backwards"), SyncBlocks()
    blocks = launcher.max_blocks(chain, 32)
    with ConditionSet(blocks, timeout_s=TIMEOUT_S) as ready:
        for _ in range(3):
            ready.fill(0)
            sums = cupy.zeros(blocks, np.uint64)
            launcher.launch(chain, blocks, 32, (ready.view, sums))
            ready.check()
            np.testing.assert_array_equal(sums.get(), np.arange(blocks)[::-1].cumsum()[::-1])
            assert ready.values.get().tolist() == [1] * blocks


def test_signal_set_test_value_and_a_wait_with_its_own_bound(cupy):
    ready, seen = ConditionSet(3, timeout_s=TIMEOUT_S), cupy.zeros(6, np.uint64)
    kernel(cupy, "sync.cu", "gather_signals")((3,), (64,), (ready.view, seen))
    assert seen.get().tolist() == [True, 384, True, False, True, False]
    assert ready.values.get().tolist() == [384, 2**40, 0]
    assert not ready.timed_out


def test_a_timeout_ends_every_wait_and_is_reported_once(cupy):
    wait = kernel(cupy, "sync.cu", "wait_in_vain")
    ready, answers = ConditionSet(1, timeout_s=0.001), cupy.zeros(9, np.uint32)
    wait((9,), (32,), (ready.view, answers))
    assert answers.get().tolist() == [1] * 9
    ready.resize(2)
    with pytest.raises(DeviceError, match=r"more than timeout_s=0\.001"):
        ready.check()
    ready.check()
    ready.fill(1)
    wait((9,), (32,), (ready.view, answers))
    assert answers.get().tolist() == [2] * 9


def test_resize_keeps_values_and_zeroes_new_counters(cupy):
    ready = ConditionSet()
    ready.fill(3)
    assert ready.size == 0
    ready.resize(2)
    ready.fill(2**64 - 1)
    ready.resize(3)
    assert ready.values.get().tolist() == [2**64 - 1, 2**64 - 1, 0]
    ready.resize(1)
    assert ready.values.get().tolist() == [2**64 - 1]
    assert not ready.timed_out


def test_bad_requests_change_nothing(cupy):
    ready = ConditionSet(2)
    ready.fill(5)
    with pytest.raises(InputError, match="size=-1"):
        ready.resize(-1)
    with pytest.raises(InputError, match="value=-1"):
        ready.fill(-1)
    with pytest.raises(DeviceMemoryError, match="more than the GPU has free"):
        ready.resize(2**40)
    assert ready.values.get().tolist() == [5, 5]
