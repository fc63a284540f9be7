"""When the fault rules convict a chunk of ruining CUDA contexts, and when they doubt the GPU instead."""

import pytest

from gpuqueue import DeviceFaultError
from gpuqueue.cluster.policy.faults import FaultRecord, FaultRules, SetAside
from gpuqueue.cluster.policy.ledger import Ledger
from gpuqueue.cluster.policy.sizing import ChunkRules
from gpuqueue.cluster.policy.workers import READY, WorkerRow
from gpuqueue.core.options import QueueOptions


def table(*names):
    return {name: WorkerRow(READY, "gpu", 1, "", name) for name in names}


def ruin(rules, chunk):
    rules.failed(chunk, DeviceFaultError("illegal address"), "ruined", 0)


def after_restarts(ruined_count):
    """Two workers, of which the first few were ruined, have both left, and the first is back."""
    rules = FaultRules(Ledger(10**6, []), ChunkRules(), QueueOptions(), FaultRecord())
    rules.follow(table("a", "b"), True, 0)
    for chunk in [rules.next_chunk(0) for _ in range(ruined_count)]:
        ruin(rules, chunk)
    rules.follow(table(), True, 0)
    rules.follow(table("a"), True, 0)
    rules.take_decisions()
    return rules


def test_a_chunk_is_guilty_though_another_ruined_worker_is_still_restarting():
    rules = after_restarts(2)
    with pytest.raises(DeviceFaultError, match="twice"):
        ruin(rules, rules.next_chunk(0))


def test_the_gpu_is_doubted_while_a_sound_worker_may_return():
    rules = after_restarts(1)
    ruin(rules, rules.next_chunk(0))
    assert [one.worker for one in rules.take_decisions() if isinstance(one, SetAside)] == ["a"]
