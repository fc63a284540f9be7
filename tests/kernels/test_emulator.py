import numpy as np
import pytest

from tests.kernels.modules import kernel


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("split_collective", "deadlock"),
        ("mixed_collectives", "different collectives"),
        ("outside_own_mask", "missing from the mask"),
        ("split_barrier", "different __syncthreads"),
        ("wait_for_last_block", "hang"),
    ],
)
def test_a_kernel_that_would_hang_a_gpu_is_reported(emulator, name, message):
    with pytest.raises(emulator.EmulatorError, match=message):
        kernel(emulator, "faults.cu", name)((5,), (64,), (emulator.zeros(1, np.uint32),))


def test_the_seed_fixes_the_order_and_orders_differ(emulator):
    def count(seed):
        emulator.schedule.seed = seed
        counter = emulator.zeros(1, np.uint32)
        kernel(emulator, "faults.cu", "lose_updates")((50,), (32,), (counter,))
        return counter[0]

    counts = [count(seed) for seed in range(8)]
    assert counts == [count(seed) for seed in range(8)]
    assert min(counts) < max(counts) <= 50


@pytest.mark.parametrize("waits", [False, True])
def test_shared_memory_is_a_blocks_own_and_needs_its_barrier(emulator, waits):
    seen = emulator.zeros((9, 64), np.uint32)
    kernel(emulator, "faults.cu", "share_in_block")((9,), (64,), (seen, np.uint32(waits)))
    assert (seen == np.arange(9)[:, None]).all() == waits


def test_an_argument_of_the_wrong_size_is_reported(emulator):
    with pytest.raises(emulator.EmulatorError, match="has 8 bytes, not 4"):
        kernel(emulator, "faults.cu", "share_in_block")((1,), (32,), (emulator.zeros(32, np.uint32), 1))
