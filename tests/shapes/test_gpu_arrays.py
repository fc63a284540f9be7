"""The GPU arrays of other libraries."""

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client

import gpuqueue
from gpuqueue import InputError, WorkQueue, grid
from gpuqueue.core.batch import is_cupy
from gpuqueue.streams import gpu_arrays
from tests.cluster.support import threaded_cluster
from tests.shapes.units import count_hits, dot, see

pytestmark = pytest.mark.gpu
X, Y = np.linspace(0, 1, 1000), np.arange(1000)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def consume():
    return WorkQueue(device="gpu").consume


@pytest.fixture
def uploads(monkeypatch):
    """The sizes of the host arrays that went to the GPU."""
    from gpuqueue.engine.gpu.staging import Staging

    sizes, upload = [], Staging.upload
    monkeypatch.setattr(Staging, "upload", lambda *given: sizes.append(given[3]) or upload(*given))
    return sizes


def test_a_tensor_is_read_in_place(torch, consume, uploads):
    x, y = torch.tensor(X, device="cuda", requires_grad=True), torch.tensor(Y, device="cuda")
    assert gpu_arrays.as_cupy(x, "x").data.ptr == x.data_ptr()
    result = consume(see, {"x": x, "y": y})
    np.testing.assert_array_equal(result["mixed"].get(), 1000 * X + Y)
    result = consume(see, {"x": x[::2, None], "y": y})
    np.testing.assert_array_equal(result["mixed"].get(), 1000 * X[::2, None] + Y)
    assert uploads == []
    assert result.to_xarray()["mixed"].shape == (500, 1000)


def test_a_tensor_is_read_after_its_producers_stream(torch, consume):
    x = torch.zeros(1000, dtype=torch.float64, device="cuda")
    consume(see, {"x": x, "y": Y})  # compiling would give the producer time
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        x += 1
        result = consume(see, {"x": x, "y": Y})
    np.testing.assert_array_equal(result["mixed"].get(), 1000 + Y)


def test_tensors_serve_as_rows_constants_and_axes(torch, consume, uploads):
    cube = torch.arange(24_000.0, dtype=torch.float64, device="cuda").reshape(4, 6, 1000)
    result = consume(dot, {"t": cube[0, 0], "row": cube})
    np.testing.assert_array_equal(result["dot"].get(), (cube @ cube[0, 0]).cpu().numpy())
    assert max(uploads) < 1000
    hits = consume(count_hits, 100, constants={"hits": torch.ones(2, dtype=torch.int64, device="cuda")})[
        "hits"
    ]
    assert is_cupy(hits)
    assert hits.sum() == 102
    assert consume(see, grid(x=cube[0, 0, :2], y=[1]))["mixed"].tolist() == [[1], [1001]]


def test_a_tensor_works_on_every_device(torch, device):
    result = WorkQueue(device=device).consume(see, torch.tensor(np.c_[X, Y], device="cuda"))
    np.testing.assert_array_equal(result["mixed"].get(), 1000 * X + Y)


def test_a_job_takes_tensors_and_map_takes_cupy_blocks(torch):
    import cupy

    x, y = torch.tensor(X, device="cuda")[:, None], torch.tensor(Y[:3], device="cuda")
    with (
        dask.config.set({"gpuqueue.device": "cpu"}),
        threaded_cluster(1) as cluster,
        Client(cluster) as client,
    ):
        result = gpuqueue.Service(client).submit(see, {"x": x, "y": y}).result()
    np.testing.assert_array_equal(result["mixed"].get(), 1000 * X[:, None] + Y[:3])
    np.testing.assert_array_equal(result.to_xarray()["mixed"], 1000 * X[:, None] + Y[:3])
    blocks = da.from_array(cupy.asarray(X), 300, asarray=False)
    lazy = gpuqueue.map(see, {"x": blocks[:, None], "y": Y[:3]}, device="gpu")
    np.testing.assert_array_equal(lazy["mixed"].compute().get(), 1000 * X[:, None] + Y[:3])


def test_a_type_that_numpy_lacks_is_refused(torch, consume):
    with pytest.raises(InputError, match="'x'"):
        consume(see, {"x": torch.zeros(1000, dtype=torch.bfloat16, device="cuda"), "y": Y})


@pytest.mark.parametrize(("module", "maker"), [("jax.numpy", "asarray"), ("numba.cuda", "to_device")])
def test_jax_and_numba_are_read_in_place_and_give_numpy(consume, uploads, monkeypatch, module, maker):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    on_gpu = getattr(pytest.importorskip(module), maker)
    result = consume(see, {"x": on_gpu(Y.astype(np.float32)), "y": on_gpu(Y.astype(np.int32))})
    assert type(result["mixed"]) is np.ndarray
    np.testing.assert_array_equal(result["mixed"], 1001 * Y)
    assert uploads == []


def test_cupy_columns_broadcast(consume):
    import cupy

    result = consume(see, {"x": cupy.asarray(X)[:, None], "y": cupy.asarray([1, -1])}, on_error="skip")
    np.testing.assert_array_equal(result["mixed"].get()[:, 0], 1000 * X + 1)
    assert result.to_pandas()["mixed"].isna().sum() == 1000
