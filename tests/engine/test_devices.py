import pytest

from gpuqueue import DeviceError, DeviceMemoryError, InputError, WorkQueue
from gpuqueue.engine import devices
from gpuqueue.engine.gpu.discovery import Gpu
from tests.engine.units import collatz, last_of_zeros


@pytest.fixture
def broken_gpu(monkeypatch):
    monkeypatch.setattr(devices, "gpu_problem", lambda: "CuPy is missing; install it")
    monkeypatch.setattr(devices, "visible_gpus", lambda: [Gpu("0", "A GPU", 2**30)])


def test_auto_warns_of_a_gpu_that_it_cannot_use(broken_gpu):
    with pytest.warns(RuntimeWarning, match="GPU is present but not used: CuPy is missing; install it"):
        assert WorkQueue().device == "cpu"


def test_auto_warns_when_it_reaches_python(broken_gpu, monkeypatch):
    monkeypatch.setattr(devices, "visible_gpus", list)
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.warns(RuntimeWarning, match=r"plain Python.*install g\+\+"):
        queue = WorkQueue()
    assert queue.device == "python"
    assert queue.consume(collatz, {"start": [27]})["collatz"].tolist() == [111]


@pytest.mark.parametrize(("name", "cause"), [("gpu", "CuPy is missing"), ("cpu", "no-such-compiler")])
def test_an_explicit_device_never_falls_back(broken_gpu, monkeypatch, name, cause):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(DeviceError, match=cause):
        WorkQueue(device=name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "thread"}, "kind='thread' is not known; use one of auto, inplace"),
        ({"device": "cuda"}, "device='cuda' is not known"),
        ({"capacity": 0}, "capacity=0 is not allowed"),
        ({"min_utilization": 75}, "min_utilization=75 .* from 0 to 1"),
    ],
)
def test_bad_queue_options(options, message):
    with pytest.raises(InputError, match=message):
        WorkQueue(**options)


@pytest.mark.parametrize("option", [{"seed": -1}, {"seed": 1.5}, {"max_steps": -1}, {"on_error": "ignore"}])
def test_bad_run_options(option):
    with pytest.raises(InputError, match=f"{next(iter(option))}="):
        WorkQueue(device="cpu").consume(collatz, {"start": [1]}, **option)


def test_working_memory_past_the_hosts_is_refused():
    with pytest.raises(DeviceMemoryError, match=r"np\.zeros for 74,505\.8 GiB"):
        WorkQueue(device="cpu").consume(last_of_zeros, {"length": [10**13]})


def test_constants_must_be_a_mapping():
    with pytest.raises(InputError, match="constants is a list; give a mapping"):
        WorkQueue(device="cpu").consume(collatz, {"start": [1]}, constants=[[5]])
