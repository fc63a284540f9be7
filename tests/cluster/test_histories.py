"""Seeded histories of kills, freezes, restarts and failing GPUs."""

from collections import Counter

from gpuqueue import DeviceError, DeviceFaultError
from tests.cluster.simulation import History


def test_while_one_gpu_is_sound_every_item_is_saved_once():
    seen = Counter()
    for seed in range(1000):
        history = History(seed)
        assert history.run() is None, seed
        spans = sorted(history.saved_spans)
        assert [0, *(span.stop for span in spans)] == [*(span.start for span in spans), history.count], seed
        seen += history.seen
    kinds = "kill", "freeze", "new driver", "dismissed", "straggler", "lost", "memory", "fault", "device"
    assert min(seen[kind] for kind in kinds) > 20, seen


def test_a_job_with_no_sound_gpu_fails_and_never_hangs():
    for seed in range(100):
        history = History(seed, all_ill=True)
        assert isinstance(history.run(), DeviceError), seed
        assert history.saved_spans == []


def test_an_item_that_ruins_every_gpu_fails_its_job():
    for seed in range(100):
        history = History(seed, guilty_item=True)
        error = history.run()
        assert isinstance(error, DeviceError), seed
        if not any(worker.illness for worker in history.workers):
            assert isinstance(error, DeviceFaultError), seed
