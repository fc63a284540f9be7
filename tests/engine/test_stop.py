import signal
import threading

import numpy as np
import pytest

from gpuqueue import StoppedError, WorkQueue
from gpuqueue.core.batch import Batch
from gpuqueue.core.options import QueueOptions, RunOptions
from gpuqueue.core.stop import StopSignal
from gpuqueue.engine.devices import open_engine
from gpuqueue.units.prepare import prepare
from tests.engine.units import countdown, spin, tree

ENDLESS = 999_999


def stop_soon(work, batch, options):
    stop = StopSignal()
    threading.Timer(0.1, stop.set).start()
    with pytest.raises(StoppedError):
        open_engine(options.device).run(work, batch, options, stop)


@pytest.mark.parametrize("unit", [countdown, spin])
def test_a_stop_ends_endless_items(queue, unit):
    queue.consume(unit, {"steps": [1]})
    work = prepare(unit, frozenset(["steps"]), None, RunOptions())
    stop_soon(work, Batch(0, 500_000, {"steps": np.full(500_000, ENDLESS)}), queue.options)
    assert queue.consume(countdown, {"steps": [1, 2]})["countdown"].tolist() == [1, 2]


def test_a_stop_ends_endless_passes(device):
    constants = {"node": 0, "depth": -1, "width": 1, "leaves": [0]}
    WorkQueue(device=device).consume(tree, 1, constants={**constants, "depth": 1})
    stop_soon(prepare(tree, frozenset(), constants, RunOptions()), Batch(0, 1), QueueOptions(device=device))


@pytest.fixture
def ctrl_c():
    """A shell's background job starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_an_endless_item(device, ctrl_c):
    queue = WorkQueue(device=device)
    queue.consume(countdown, {"steps": [1]})
    threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        queue.consume(countdown, {"steps": [ENDLESS]})
    assert queue.consume(countdown, {"steps": [3]})["countdown"].tolist() == [3]
