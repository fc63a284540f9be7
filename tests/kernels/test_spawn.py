"""The passes of a unit that spawns."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.kernels.modules import kernel, large_odd, struct
from tests.kernels.queue_runs import FIRST_UNIT_FAILURE, NEVER, STEP_LIMIT, STOPPED, QueueRun, verdict

CHILD_BYTES = 24
ENDLESS = 2**40


def grow(cupy, roots, nodes, arity, *, arena=4096, stop_node=NEVER, fail_node=NEVER, **settings):
    """Runs the trees to their end as the engine does, doubling an arena whenever it is full."""
    run = QueueRun(cupy, "grow_trees", roots, **settings)
    visits = None if nodes == ENDLESS else cupy.zeros(roots * nodes + 1, np.uint32)
    args = struct(visits, run.settings["stop_flag"], nodes, arity, stop_node, fail_node)
    for side in range(2):
        run.settings[f"arena{side}"] = cupy.zeros(arena * CHILD_BYTES, np.uint8)
        run.settings[f"arena_capacity{side}"] = arena
    for growths in range(64):
        figures = run.launch(args)
        side = figures.passes % 2
        room = run.settings[f"arena_capacity{side}"]
        if figures.pushes <= room:
            visits = None if visits is None else visits.get()[:-1].reshape(roots, nodes)
            return SimpleNamespace(visits=visits, growths=growths, run=run, **figures._asdict())
        larger = cupy.zeros(2 * room * CHILD_BYTES, np.uint8)
        larger[: room * CHILD_BYTES] = run.settings[f"arena{side}"]
        run.settings.update({f"arena{side}": larger, f"arena_capacity{side}": 2 * room, "resuming": 1})
        kernel(cupy, "queues.cu", "lower_pushes")((1,), (1,), (run.settings["counters"], np.uint64(room)))
    raise AssertionError("the arena never became large enough")


def check_complete(done):
    roots, nodes = done.visits.shape
    np.testing.assert_array_equal(done.visits, 1)
    assert done.spawned == done.steps == roots * (nodes - 1)  # a step for each child, and none repeated
    assert done.verdict == 0


@pytest.mark.parametrize("roots", [0, 1, 31, 32, 33, "large"])
def test_each_node_runs_once(cupy, roots):
    roots = large_odd(cupy) if roots == "large" else roots
    done = grow(cupy, roots, nodes=7, arity=2, arena=4 * roots + 1)
    check_complete(done)
    assert done.growths == 0
    assert done.run.settings["pass_sizes"].get()[:4].tolist() == [roots, 2 * roots, 4 * roots, 0]


@pytest.mark.parametrize("capacity", [1, 5, 33, None])
@pytest.mark.parametrize(("roots", "nodes", "arity"), [(1, 400, 3), (70, 6, 5), (2, 150, 100)])
def test_a_tree_far_wider_than_the_arena_loses_and_repeats_nothing(cupy, roots, nodes, arity, capacity):
    done = grow(cupy, roots, nodes, arity, arena=1, capacity=capacity)
    check_complete(done)
    assert done.growths >= 8


def test_a_path_takes_a_pass_for_each_node(cupy):
    done = grow(cupy, 1, nodes=100, arity=1, arena=1)
    check_complete(done)
    assert (done.passes, done.growths) == (100, 0)


def test_max_steps_follows_a_line_of_descent(cupy):
    # Node n starts at 2n steps: each ancestor's one step, and one for each spawn.
    done = grow(cupy, 3, nodes=50, arity=1, max_steps=9, skip=True)
    assert done.run.failures().tolist() == [STEP_LIMIT] * 3
    assert done.visits.tolist() == [[1] * 5 + [0] * 45] * 3


@pytest.mark.parametrize("arena", [1, 4096])
def test_a_descendant_fails_its_root_and_lower_roots_run_on(cupy, arena):
    done = grow(cupy, 40, nodes=31, arity=2, arena=arena, fail_node=17 * 31 + 2, blocks=2)
    assert done.verdict == verdict(17, FIRST_UNIT_FAILURE)
    np.testing.assert_array_equal(done.visits[:17], 1)
    assert done.visits.max() == 1


def test_a_stop_ends_passes_that_never_would(cupy):
    assert grow(cupy, 100, ENDLESS, arity=1, stop_node=5, blocks=2).verdict == STOPPED
