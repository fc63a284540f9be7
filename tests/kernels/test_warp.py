import numpy as np

from tests.kernels.modules import kernel


def test_lane_helpers_and_reductions(cupy):
    values = np.random.default_rng(0).integers(0, 2**64, 64, dtype=np.uint64)
    values[32:] = values[32:] % 2**34  # many lanes tie in the high word
    rows = cupy.zeros((64, 7), np.uint64)
    kernel(cupy, "sync.cu", "describe_warp")((1,), (64,), (cupy.asarray(values), rows))
    for thread, row in enumerate(rows.get().tolist()):
        warp = values[thread // 32 * 32 :][:32].tolist()
        low = [value % 2**32 for value in warp]
        lane = thread % 32
        reductions = [max(low), sum(low) % 2**32, max(warp), sum(warp) % 2**64]
        assert row == [lane, 2**lane - 1, *reductions, warp[lane] - 7]


def test_reserve_one_gives_each_place_once_from_divergent_code(cupy):
    threads = np.arange(3 * 96)
    on_second = (threads % 3 != 0) & (threads // 4 % 2 == 1)
    expected = [(threads % 4)[~on_second].sum(), (threads % 4)[on_second].sum()]
    counters, takers = cupy.zeros(2, np.uint64), cupy.zeros((2, 1000), np.uint32)
    kernel(cupy, "sync.cu", "reserve_divergently")((3,), (96,), (counters, takers, np.uint64(1000)))
    assert counters.get().tolist() == expected
    np.testing.assert_array_equal(takers.get(), np.arange(1000) < np.array(expected)[:, None])
