import numpy as np
import pytest

from gpuqueue import DeviceError, DeviceMemoryError, InputError, PingPongQueues, SyncBlocks
from tests.kernels.modules import TIMEOUT_S, kernel

NODE = np.dtype([("depth", np.uint8), ("number", np.uint64)], align=True)


class Tree:
    """A walk of the binary tree with nodes 1 to `nodes - 1`, a level a pass."""

    def __init__(self, cupy, nodes, capacity):
        self.cupy, self.nodes = cupy, nodes
        self.visits, self.refusals = cupy.zeros(nodes, np.uint32), cupy.zeros(1, np.uint32)
        self.barrier = SyncBlocks(timeout_s=TIMEOUT_S)
        self.queues = PingPongQueues(NODE, capacity)
        self.queues.load(np.array([(0, 1)], NODE))

    def args(self):
        return self.queues.view, self.visits, np.uint64(self.nodes), self.refusals

    def one_pass(self):
        kernel(self.cupy, "sync.cu", "branch_once")((5,), (64,), self.args())

    def passes(self, most=100):
        branch = kernel(self.cupy, "sync.cu", "branch_passes")
        self.barrier.launch(branch, 3, 64, (*self.args(), self.barrier.view, np.uint32(most)))

    def input_numbers(self):
        return sorted(self.queues.input.get()["number"].tolist())

    def check_each_node_was_visited_once(self):
        assert self.visits.get().tolist() == [number.bit_length() for number in range(self.nodes)]


def test_passes_swapped_by_the_host(cupy):
    tree = Tree(cupy, nodes=700, capacity=256)
    sizes = []
    while tree.queues.input_size:
        tree.one_pass()
        pushed = tree.queues.output.get()["number"].tolist()
        assert tree.queues.output_size == len(pushed)
        sizes.append(tree.queues.swap())
        assert (tree.input_numbers(), tree.queues.output_size) == (sorted(pushed), 0)
    assert sizes == [2, 4, 8, 16, 32, 64, 128, 256, 188, 0]
    tree.check_each_node_was_visited_once()


@pytest.mark.parametrize("first_passes", range(8))
def test_the_host_and_later_kernels_go_on_where_a_kernel_stopped(cupy, first_passes):
    tree = Tree(cupy, nodes=2048, capacity=1024)
    tree.passes(first_passes)
    assert tree.input_numbers() == list(range(2**first_passes, 2 ** (first_passes + 1)))
    tree.passes(1)
    tree.one_pass()
    tree.queues.swap()
    tree.passes()
    assert tree.queues.input_size == tree.queues.output_size == 0
    tree.check_each_node_was_visited_once()


def test_many_small_passes_on_the_largest_grid(cupy):
    count_down, barrier = kernel(cupy, "sync.cu", "count_down"), SyncBlocks(timeout_s=TIMEOUT_S)
    queues, total = PingPongQueues(np.uint32, 3), cupy.zeros(1, np.uint64)
    queues.load([200, 0, 77])
    barrier.launch(count_down, barrier.max_blocks(count_down, 64), 64, (queues.view, barrier.view, total))
    assert total.get()[0] == sum(range(201)) + sum(range(78))


@pytest.mark.parametrize("in_kernel", [False, True])
def test_a_full_arena_is_an_error_that_keeps_the_input(cupy, in_kernel):
    tree = Tree(cupy, nodes=128, capacity=40)
    tree.passes(5)
    tree.passes() if in_kernel else tree.one_pass()
    assert (tree.refusals.get()[0], tree.queues.output_size) == (24, 40)
    for raises in (tree.queues.check, tree.queues.swap):
        with pytest.raises(DeviceMemoryError, match=r"pushed 64 items, and the capacity is 40.*resize\(64\)"):
            raises()
    tree.queues.resize(64)
    assert tree.input_numbers() == list(range(32, 64))
    tree.visits[32:64] = 0
    tree.passes()
    tree.queues.check()
    tree.check_each_node_was_visited_once()


def test_arenas_can_be_filled_directly_and_cleared(cupy):
    tree = Tree(cupy, nodes=8, capacity=4)
    tree.one_pass()
    tree.queues.clear_output()
    assert (tree.queues.input_size, tree.queues.output_size) == (1, 0)
    tree.one_pass()
    tree.queues.clear()
    assert (tree.queues.input_size, tree.queues.output_size) == (0, 0)

    queues = PingPongQueues(np.float32)
    queues.load([])
    assert len(queues.input) == len(queues.output_arena) == 0
    queues.resize(4)
    queues.swap()
    queues.input_arena[:] = 2.5
    queues.input_size = 3
    assert queues.input.get().tolist() == [2.5] * 3
    assert queues.output_arena.get().tolist() == [0] * 4
    queues.load(cupy.asarray(np.arange(4))[::2])
    assert queues.input.get().tolist() == [0, 2]


def test_bad_requests_change_nothing(cupy):
    with PingPongQueues(np.uint8, 3) as queues:
        queues.load([1, 2])
        for items, message in [
            ([1] * 4, r"resize\(4\)"),
            ([256], "outside the range"),
            ([[1]], "one dimension"),
        ]:
            with pytest.raises(InputError, match=message):
                queues.load(items)
        with pytest.raises(InputError, match="input_size=4"):
            queues.input_size = 4
        with pytest.raises(InputError, match="cannot hold the 2 items"):
            queues.resize(1)
        with pytest.raises(DeviceMemoryError, match="needs 2,199,023,255,552 bytes"):
            queues.resize(2**40)
        assert queues.input.get().tolist() == [1, 2]
    with pytest.raises(DeviceError, match="PingPongQueues is closed"):
        queues.swap()
    for items in ([(0, 1)], np.zeros(1, [("number", np.uint64)])):
        with pytest.raises(InputError, match="dtype"):
            PingPongQueues(NODE, 1).load(items)


def test_the_size_is_known_without_a_gpu():
    assert PingPongQueues.arena_bytes(NODE, 1000) == 32_000
    assert PingPongQueues.arena_bytes([("at", np.float32, 3), ("node", [("id", np.int32)])], 1) == 32


@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        ([("depth", "u1"), ("number", "u8")], "align=True"),
        ([("number", "u8"), ("depth", "u1")], "align=True"),
        ([("inner", [("depth", "u1"), ("number", "u2")], 2)], "align=True"),
        ([("number", ">u4")], "byte order"),
        ((np.float32, 3), "make it a field"),
        (object, "not plain data"),
        (str, "not plain data"),
        ("banana", "not a NumPy type"),
    ],
)
def test_a_type_that_no_struct_matches_is_refused(dtype, message):
    with pytest.raises(InputError, match=message):
        PingPongQueues(dtype)
