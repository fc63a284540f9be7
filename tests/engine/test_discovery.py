"""What is made of NVML's answers, CUDA's statuses and CuPy's allocators. None of it needs a GPU."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest

from gpuqueue import DeviceMemoryError, WorkQueue
from gpuqueue.engine.gpu import discovery, requirements

GIB = 2**30
UUIDS = [f"GPU-a{n}c0ffee" for n in range(4)]


@pytest.fixture
def driver(monkeypatch):
    """A CUDA 13 driver with four boards. A handle is a board's index."""
    state = SimpleNamespace(lost=set(), capability=(9, 0))

    def asking(answer):
        def call(board):
            if board in state.lost:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
            return answer(board)

        return call

    calls = {
        "nvmlInit": lambda: None,
        "nvmlSystemGetCudaDriverVersion": lambda: 13000,
        "nvmlDeviceGetCount": lambda: len(UUIDS),
        "nvmlDeviceGetHandleByIndex": asking(int),
        "nvmlDeviceGetUUID": asking(UUIDS.__getitem__),
        "nvmlDeviceGetName": asking("Board {}".format),
        "nvmlDeviceGetMigMode": asking(lambda _: (0, 0)),
        "nvmlDeviceGetMemoryInfo": asking(lambda _: SimpleNamespace(used=0, total=GIB)),
        "nvmlDeviceGetCudaComputeCapability": asking(lambda _: state.capability),
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    caches = discovery._has_driver, discovery._boards, discovery._handles, requirements._lasting_problem
    for cache in caches:
        cache.cache_clear()
    yield state
    for cache in caches:
        cache.cache_clear()


def names():
    return [int(gpu.name[-1]) for gpu in discovery.visible_gpus()]


@pytest.mark.parametrize(
    ("visible", "boards"),
    [
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("2, 0", [2, 0]),
        ("1,-1,2", [1]),
        ("GPU-a3", [3]),
        ("GPU-a", []),
        ("4", []),
    ],
)
def test_visible_devices_are_read_as_cuda_reads_them(driver, monkeypatch, visible, boards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert names() == boards


def test_a_lost_board_is_left_out(driver):
    driver.lost = {1}
    assert names() == [0, 2, 3]
    driver.lost = {0, 1}
    assert (names(), discovery.gpu_memory()) == ([2, 3], None)


def test_with_every_board_lost_the_cpu_is_used_and_the_reason_given(driver):
    driver.lost = {0, 1, 2, 3}
    assert "cannot reach GPU 0 (GPU is lost)" in requirements.gpu_problem()
    assert WorkQueue().device == "cpu"


@pytest.mark.parametrize(("capability", "extra"), [((7, 0), "cuda12"), ((7, 5), "cuda13")])
def test_volta_is_told_to_install_cuda_12_whatever_its_driver(driver, monkeypatch, capability, extra):
    driver.capability = capability
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert f"pip install '.[{extra}]'" in requirements.gpu_problem()


def test_a_full_gpu_is_not_told_to_install_anything_and_is_tried_again(driver, monkeypatch):
    cupy = pytest.importorskip("cupy")

    def full():
        raise cupy.cuda.runtime.CUDARuntimeError(2)

    monkeypatch.setattr(cupy.cuda, "Device", full)
    assert re.match("the GPU's memory is full(?!.*install)", requirements.gpu_problem())
    monkeypatch.setattr(cupy.cuda, "Device", lambda: SimpleNamespace(compute_capability="90"))
    assert requirements.gpu_problem() is None


def test_the_fatal_statuses_are_those_of_cuda_h():
    pytest.importorskip("cupy")
    from gpuqueue.engine.gpu.errors import RUINED_BY_HARDWARE, RUINED_BY_KERNEL

    folders = getattr(find_spec("nvidia"), "submodule_search_locations", ())
    headers = [path for folder in folders for path in Path(folder).glob("*/include/cuda.h")]
    if not headers:
        pytest.skip("needs the cuda.h of NVIDIA's wheels")
    comments = re.findall(
        r"/\*\*((?:(?!\*/).)*)\*/\s*CUDA_ERROR_\w+\s*=\s*(\d+)", headers[0].read_text(), re.S
    )
    fatal = {int(status) for text, status in comments if re.search("relaunched|reconstructed", text)}
    # The header does not say so of uncorrectable ECC and NVLink errors, but no context is sound after one.
    known = {int(status) for _, status in comments}
    assert (RUINED_BY_HARDWARE | RUINED_BY_KERNEL) & known == fatal | {214, 220}


def test_memory_that_another_allocator_holds_idle_counts_as_free(monkeypatch):
    cupy = pytest.importorskip("cupy")
    from gpuqueue.engine.gpu.errors import cuda_errors
    from gpuqueue.engine.gpu.free_memory import free_bytes

    def allocate(size_bytes):
        if size_bytes > idle_bytes:
            raise MemoryError("std::bad_alloc: out_of_memory: RMM failure")

    monkeypatch.setattr(cupy.cuda, "get_allocator", lambda: allocate)
    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (GIB, 140 * GIB))
    idle_bytes = 137 * GIB
    assert 100 * GIB < free_bytes() <= idle_bytes
    idle_bytes = 0
    assert free_bytes() == GIB
    with pytest.raises(DeviceMemoryError, match="the GPU's memory"), cuda_errors("a unit"):
        allocate(1)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["MemoryPool", "MemoryAsyncPool", "bare"])
def test_a_real_allocator_s_idle_memory_counts_as_free(kind):
    import cupy

    from gpuqueue.engine.gpu.free_memory import free_bytes

    pool = getattr(cupy.cuda, kind, cupy.cuda.MemoryPool)()
    held = pool.malloc(2 * GIB)
    del held
    with cupy.cuda.using_allocator((lambda size: pool.malloc(size)) if kind == "bare" else pool.malloc):
        assert cupy.cuda.runtime.memGetInfo()[0] - GIB < free_bytes() <= cupy.cuda.runtime.memGetInfo()[1]
    pool.free_all_blocks()
