import numpy as np
import pytest

from gpuqueue import DeviceMemoryError, ItemError, WorkQueue
from tests.engine.units import search, tree


def levels_from_zero(queue, neighbours, **options):
    start = np.full(len(neighbours), -1)
    start[0] = 0
    constants = {
        "offsets": np.cumsum([0, *map(len, neighbours)]),
        "targets": [target for row in neighbours for target in row],
        "levels": start,
        "level": 0,
    }
    result = queue.consume(search, {"vertex": [0]}, constants=constants, **options)
    assert start[1:].tolist() == [-1] * (len(start) - 1)
    return result


def path(vertices):
    return [[other for other in (at - 1, at + 1) if 0 <= other < vertices] for at in range(vertices)]


def grow(queue, roots, depth, width):
    constants = {"depth": depth, "width": width, "leaves": np.zeros(roots * min(width**depth, 2**20), int)}
    return queue.consume(tree, {"node": range(roots)}, constants=constants)


def test_two_edges(device):
    assert levels_from_zero(WorkQueue(device=device), [[1, 2], [], []])["levels"].tolist() == [0, 1, 1]


def test_a_long_path_takes_a_pass_a_vertex(device):
    result = levels_from_zero(WorkQueue(device=device), path(10_000))
    assert (result["levels"].max(), result["levels"].sum()) == (9_999, 49_995_000)
    assert (result.stats.passes, result.stats.spawned) == (10_000, 9_999)
    assert sum(result.stats.steps_histogram) == 1


def test_max_steps_ends_a_chain_of_children(device):
    with pytest.raises(ItemError, match="max_steps=50"):
        levels_from_zero(WorkQueue(device=device), path(100), max_steps=50)


@pytest.mark.parametrize("capacity", [None, 77])
def test_a_tree_wider_than_the_first_arena_loses_and_repeats_nothing(compiled_device, capacity):
    result = grow(WorkQueue(device=compiled_device, capacity=capacity), roots=3, depth=3, width=70)
    np.testing.assert_array_equal(result["leaves"], 1)
    assert result.stats.pass_sizes == (3, 210, 14_700, 1_029_000)
    assert result.stats.steps == result.stats.spawned == 210 + 14_700 + 1_029_000


def test_a_tree_too_wide_for_memory_is_refused_and_the_device_lives(compiled_device, monkeypatch):
    memory = {"cpu": "native.memory.HostMemory", "gpu": "gpu.stream_slot.StreamSlot"}[compiled_device]
    monkeypatch.setattr(f"gpuqueue.engine.{memory}.available_bytes", lambda _: 64 << 20)
    queue = WorkQueue(device=compiled_device)
    with pytest.raises(DeviceMemoryError, match=r"pass 2 of tree spawns more than .* fewer"):
        grow(queue, roots=1, depth=9, width=300)
    assert grow(queue, roots=1, depth=2, width=3)["leaves"].tolist() == [1] * 9
