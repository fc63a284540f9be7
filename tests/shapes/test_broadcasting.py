import math
import pickle
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuqueue
from gpuqueue import InputError, ItemError, WorkQueue, grid
from gpuqueue.core.broadcast import Broadcast
from gpuqueue.core.options import QueueOptions, RunOptions
from gpuqueue.engine.devices import open_engine
from gpuqueue.streams.open import open_stream
from gpuqueue.units.prepare import prepare
from gpuqueue.units.unit import as_unit
from tests.shapes.units import assert_same, dot, flat, see

X, Y = np.linspace(0, 1, 7), np.arange(5)


@given(st.lists(st.tuples(st.integers(1, 4), st.booleans()), min_size=1, max_size=6), st.data())
def test_places_are_numpys(axes, data):
    shape, own = tuple(n for n, _ in axes), tuple(n if varies else 1 for n, varies in axes)
    expected = np.broadcast_to(np.arange(math.prod(own)).reshape(own), shape).ravel()
    start = data.draw(st.integers(0, len(expected) - 1))
    stop = data.draw(st.integers(start + 1, len(expected)))
    broadcast = Broadcast(shape, own)
    assert broadcast.places(start, stop).tolist() == expected[start:stop].tolist()
    window = broadcast.window(start, stop)
    assert 0 <= window.start <= expected[start:stop].min() <= expected[start:stop].max() < window.stop
    assert window.stop <= math.prod(own)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X[None, :], Y[:, None]),
        (X, Y[:, None].tolist()),
        (np.asfortranarray(X * Y[:, None]), np.array(3)),
        (np.broadcast_to(X, (5, 7)), Y[::-1, None].astype(">i2")),
        (np.arange(24.0).reshape(2, 1, 3, 1, 4), np.arange(30).reshape(5, 1, 6, 1)),
        (X[:, None], range(9, 0, -2)),
        (np.empty((0, 1)), Y),
    ],
)
def test_columns_broadcast_as_in_numpy(device, x, y):
    queue = WorkQueue(device=device)
    result = queue.consume(see, {"x": x, "y": y, "unused": np.zeros((11, 13))}, seed=3)
    shape = np.broadcast_shapes(np.shape(x), np.shape(y))
    assert_same(result, queue.consume(see, dict(zip("xy", flat(x, y), strict=True)), seed=3), shape)
    assert result.valid.shape == shape
    np.testing.assert_array_equal(result.index, result["at"])


def test_a_grid_has_an_axis_for_each_name(device):
    result = WorkQueue(device=device).consume(see, grid(x=list(X), run=["a", "b", "c"], y=range(5)))
    np.testing.assert_array_equal(result["mixed"], (1000 * X[:, None, None] + Y).repeat(3, 1))
    assert result["at"].ravel().tolist() == list(range(105))
    assert len(np.unique(result["drawn"])) == 105


@pytest.mark.parametrize(
    "start", [0, 2**32 - 50, 99_991 * 99_989 * 13_001 - 100, 99_991 * 99_989 * 14_000 - 200]
)
def test_the_far_items_of_a_huge_grid_are_exact_and_take_no_memory(device, start):
    x = np.arange(99_991.0)
    stream = grid(run=range(14_000), x=x, y=range(99_989))
    tracemalloc.start()
    source = open_stream(stream, as_unit(see).parameters, ())
    whole, fingerprint = source.read(0, source.count), source.fingerprint()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * x.nbytes
    assert fingerprint == pickle.loads(pickle.dumps(source)).fingerprint()
    work = prepare(see, source.column_names, None, RunOptions(), source.quotients)
    outcome = open_engine(device).run(work, whole.cut(start, start + 200), QueueOptions())
    _, i, j = np.unravel_index(np.arange(start, start + 200), stream.shape)
    np.testing.assert_array_equal(outcome.columns["mixed"], 1000 * x[i] + j)


def test_a_ragged_parameter_takes_the_last_axis(device):
    cube, t = np.arange(60.0).reshape(3, 4, 5), np.array([1.0, 0, 2, 0, -1])
    consume = WorkQueue(device=device).consume
    np.testing.assert_array_equal(consume(dot, {"t": t, "row": cube})["dot"], cube @ t)
    result = consume(dot, {"t": cube[0], "row": cube, "scale": X[:, None, None]})
    np.testing.assert_array_equal(result["dot"], (cube[0] * cube).sum(-1) * X[:, None, None])
    result = consume(dot, grid(t=[[1], [2, 3], []], row=cube[0]))
    np.testing.assert_array_equal(result["dot"], [cube[0, :, 0], cube[0, :, :2] @ [2, 3], np.zeros(4)])


class HostTensor:
    """As PyTorch's on the CPU, whose dtype is not NumPy's."""

    dtype = "torch.float64"

    def __init__(self, array):
        self._array, self.shape, self.ndim = array, array.shape, array.ndim
        self.__dlpack__ = array.__dlpack__

    def __array__(self, dtype=None, copy=None):
        return self._array

    def __len__(self):
        return len(self._array)


@pytest.mark.parametrize("shape", [(4, 5), (3, 4, 5)])
def test_a_tensor_on_the_host_gives_rows(shape):
    rows = np.random.default_rng(0).integers(9, size=shape).astype(float)
    result = WorkQueue(device="python").consume(dot, {"t": HostTensor(rows), "row": HostTensor(rows)})
    np.testing.assert_array_equal(result["dot"], (rows * rows).sum(-1))


def test_failures_and_nulls_count_in_c_order(device):
    queue = WorkQueue(device=device)
    with pytest.raises(ItemError, match="y is negative") as raised:
        queue.consume(see, {"x": X, "y": [[1], [2], [-1]]})
    assert raised.value.index == 14
    x = np.ma.masked_array(X, X == 0.5)
    result = queue.consume(see, {"x": x, "y": [[1], [-1], [2]]}, on_error="skip")
    expected = (X != 0.5) & np.array([[True], [False], [True]])
    np.testing.assert_array_equal(result.valid, expected)
    np.testing.assert_array_equal(result["mixed"].mask, ~expected)
    assert [failure.index for failure in result.failures] == np.flatnonzero(~expected).tolist()


def test_a_cuda_unit_reads_a_broadcast_column_like_any_other(compiled_device):
    source = """struct Sum {
      GPUQUEUE_FN bool start(const Args& args, Item& item) {
        args.result[item.row] = args.a[item.row] + args.b[item.row];
        return false;
      }
      GPUQUEUE_FN bool step(const Args&, Item&) { return false; }
    };"""
    unit = gpuqueue.CudaUnit(source, "Sum", {"a": int, "b": int}, int)
    result = WorkQueue(device=compiled_device).consume(unit, grid(a=[10, 20], b=Y))
    assert result["Sum"].tolist() == [[10, 11, 12, 13, 14], [20, 21, 22, 23, 24]]


def branch(depth: int, weight: int, sums: gpuqueue.Tally[int], calls: gpuqueue.Atomic[int]):
    calls.add(0, 1)
    if depth:
        gpuqueue.spawn(depth=depth - 1)
        gpuqueue.spawn(depth=depth - 1)
    else:
        sums[weight] += 1


def test_a_child_inherits_its_root_s_place_on_a_grid(device):
    constants = {"sums": [0] * 4, "calls": [0]}
    result = WorkQueue(device=device).consume(
        branch, grid(depth=range(4), weight=[1, 3, 3]), constants=constants
    )
    assert result["sums"].tolist() == [0, 15, 0, 30]
    assert result["calls"].tolist() == [3 * (1 + 3 + 7 + 15)]


def test_a_chunk_carries_only_the_values_that_it_uses():
    stream = {"x": np.arange(10.0**6)[:, None], "y": Y}
    source = open_stream(stream, as_unit(see).parameters, (), keep=["y", "x"])
    assert not source.is_small
    chunk = pickle.dumps(source.cut(1_000_003, 1_000_007))
    assert len(chunk) < 4000
    kept = pickle.loads(chunk).kept(1_000_003, 1_000_007)
    assert kept.to_pydict() == {"y": [3, 4, 0, 1], "x": [200_000, 200_000, 200_001, 200_001]}


def test_a_fingerprint_tells_values_and_shapes_apart():
    streams = [grid(x=X, y=Y), grid(y=Y, x=X), grid(x=X + 1, y=Y), grid(x=X, y=Y, run=[1, 2]), grid(x=Y, y=Y)]
    streams.append(grid(y=Y, x=Y))
    assert len({open_stream(s, as_unit(see).parameters, ()).fingerprint() for s in streams}) == len(streams)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: {"x": np.ones((2, 3)), "y": [1, 2]},
            "'y' has items of the shape (2,), which does not broad",
        ),
        (lambda: {"x": [1.0], "y": [1, 2]}, "give columns of equal length"),
        (lambda: {"x": [1.0], "y": [1, 2], "z": np.ones((2, 2))}, "give columns of equal length"),
        (lambda: {"x": np.ones((2, 1)), "y": [1, 2.5]}, "holds 2.5 in row 1"),
        (lambda: np.ones((2, 2, 2)), "no column names"),
        (lambda: grid(), "no axes"),
        (lambda: grid(x=X), "no column or constant gives the parameter 'y'"),
        (lambda: grid(x=X, y=3), "put a value that all items share in `constants`"),
        (lambda: grid(x=X, y={1, 2}), "give an array, a list or a range"),
        (lambda: grid(x=np.ones((2, 2)), y=Y), "takes one number an item"),
        (lambda: grid(x=np.ones((2, 2, 2))), "give one dimension"),
        (lambda: grid(x=range(2**40), y=range(2**40)), "the limit is 140,737,488,355,327"),
        (lambda: grid(x=range(2**70)), "more than the limit"),
        (lambda: grid(**{f"a{n}": [1] for n in range(33)}), "the limit is 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_shapes(make, message):
    with pytest.raises(InputError, match=re.escape(message)):
        WorkQueue(device="python").consume(see, make())
