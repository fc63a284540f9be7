"""How chunks are sized and shared out, with no Dask and no clock."""

import itertools

import pytest

from benchmarks.cluster_simulation import simulate
from gpuqueue import DeviceError
from gpuqueue.cluster.policy.chunks import ChunkPolicy
from gpuqueue.cluster.policy.ledger import Ledger
from gpuqueue.cluster.policy.sizing import GPU_LANES, TARGET_S, ChunkRules
from gpuqueue.cluster.policy.workers import (
    AWAY,
    BROKEN,
    OPENING,
    READY,
    WorkerRow,
    choose_device,
    usable_workers,
)


def policy_for(count, workers, lanes=1, **rules):
    policy = ChunkPolicy(Ledger(count), ChunkRules(**rules))
    for worker in workers:
        policy.add_worker(worker, lanes)
    return policy


def issue(policy, now_s=0.0):
    return list(iter(lambda: policy.next_chunk(now_s), None))


def rounds(policy, items_per_s):
    while chunks := issue(policy):
        yield chunks
        for chunk in chunks:
            policy.finished(chunk, chunk.span.items / items_per_s[chunk.worker])


def test_chunks_reach_a_quarter_second_of_each_worker_within_a_few_rounds():
    speeds = {"fast": 4e9, "slow": 1e9}
    *_, chunks = itertools.islice(rounds(policy_for(10**13, speeds, GPU_LANES), speeds), 4)
    assert sorted(chunk.worker for chunk in chunks) == ["fast", "fast", "slow", "slow"]
    for chunk in chunks:
        assert chunk.span.items == pytest.approx(speeds[chunk.worker] * TARGET_S)


def test_the_tail_shrinks():
    speeds = {"a": 1e6, "b": 1e6}
    sizes = [chunk.span.items for chunks in rounds(policy_for(10**7, speeds), speeds) for chunk in chunks]
    assert sum(sizes) == 10**7
    assert max(sizes[-4:]) < max(sizes) / 4


def test_a_gpu_is_not_starved_when_each_item_outlasts_a_chunk():
    policy = policy_for(10**8, ["gpu"], GPU_LANES)
    for _ in range(5):
        for chunk in issue(policy):
            assert chunk.span.items == GPU_LANES
            policy.finished(chunk, 10.0)


def test_a_spare_chunk_waits_on_a_gpu_but_not_at_the_tail():
    policy = policy_for(10**11, ["gpu"], GPU_LANES)
    policy.keeps_spare = True
    loads = [len(chunks) for chunks in rounds(policy, {"gpu": 1e10})]
    assert max(loads) == 3
    assert loads[-1] <= 2


def test_chunks_end_at_row_groups_and_stay_within_memory():
    policy = policy_for(10**5, ["a"], max_items=2500, edges=range(0, 10**5, 1000))
    spans = [chunk.span for chunks in rounds(policy, {"a": 1e9}) for chunk in chunks]
    assert max(span.items for span in spans) == 2000
    assert all(span.stop % 1000 == 0 for span in spans[3:])


def test_more_chunks_are_in_flight_when_moving_rows_is_the_cost():
    for items_per_s, depth in ((1e3, 2), (1e9, 4)):
        policy = policy_for(10**4, ["a"], max_items=1000)
        assert max(map(len, rounds(policy, {"a": items_per_s}))) == depth


def test_a_straggler_is_backed_up_once_and_the_first_result_wins():
    policy = policy_for(2, ["stuck", "quick"])
    stuck, quick = issue(policy)
    policy.finished(quick, 0.1)
    policy.add_worker("spare")
    assert issue(policy, 0.1) == []
    [backup] = issue(policy, 60.0)
    assert (backup.span, backup.backs_up) == (stuck.span, "stuck")
    assert policy.finished(backup, 0.1) == [stuck]
    assert policy.finished(stuck, 60.0) is None
    assert policy.ledger.is_complete


def test_an_atomic_job_is_one_chunk_and_is_never_doubled():
    policy = policy_for(10**9, ["a", "b"], whole=True)
    [chunk] = issue(policy)
    assert chunk.span == (0, 10**9)
    assert issue(policy, 1e6) == []
    assert not policy.can_cut(chunk)


@pytest.mark.parametrize(("gpus", "ideal_s", "least"), [(1, 10, 0.95), (8, 20, 1 / 1.06), (1000, 600, 0.9)])
def test_simulated_efficiency(gpus, ideal_s, least):
    efficiency, _ = simulate(gpus, task_s=0.01, round_trip_s=0.013, ideal_s=ideal_s)
    assert least <= efficiency <= 1.01


def table(**workers):
    return {
        name: WorkerRow(state, device, 1, "it has no driver") for name, (state, device) in workers.items()
    }


def test_only_gpu_workers_get_chunks_when_there_is_one():
    mixed = table(cpu=(READY, "cpu"), gpu=(READY, "gpu"))
    assert choose_device("auto", "", mixed, True) == "gpu"
    assert list(usable_workers("auto", "gpu", mixed)) == ["gpu"]
    assert list(usable_workers("cpu", "cpu", mixed)) == ["cpu", "gpu"]


def test_a_job_waits_for_a_gpu_that_opens_or_restarts():
    assert choose_device("auto", "", table(cpu=(READY, "cpu"), gpu=(OPENING, "")), False) == ""
    assert choose_device("auto", "gpu", table(cpu=(READY, "cpu")), True) == "gpu"
    assert choose_device("gpu", "gpu", table(cpu=(READY, "cpu")), True) == "gpu"
    assert choose_device("auto", "", table(cpu=(READY, "cpu"), paused=(AWAY, "cpu")), False) == "cpu"


def test_a_job_that_no_worker_can_run_fails_with_a_worker_s_reason():
    with pytest.raises(DeviceError, match="no worker has a GPU; on a: it has no driver"):
        choose_device("gpu", "", table(a=(READY, "cpu")), False)
    with pytest.raises(DeviceError, match="the worker a it has no driver"):
        choose_device("auto", "", table(a=(BROKEN, "")), False)
