import sys

import pytest

from tests.kernels.emulator import cupy as emulated_cupy


@pytest.fixture
def emulator(monkeypatch):
    """Puts the emulator in CuPy's place, with the same schedule for each run of a test."""
    monkeypatch.setitem(sys.modules, "cupy", emulated_cupy)
    monkeypatch.setattr("gpuqueue.engine.sync.storage._load_cupy", lambda user: emulated_cupy)
    emulated_cupy.schedule.seed = 0
    return emulated_cupy


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def cupy(request):
    if request.param == "emulator":
        return request.getfixturevalue("emulator")
    import cupy

    return cupy
