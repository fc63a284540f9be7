from pathlib import Path

import dask
import pytest
from hypothesis import settings

from gpuqueue.units.translate.ir.verify import verify
from gpuqueue.units.translate.passes import optimize

optimize.AFTER_EACH.append(verify)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from gpuqueue.engine.devices import gpu_problem

        if problem := gpu_problem():
            pytest.skip(f"needs a GPU: {problem}")


@pytest.fixture(scope="module", autouse=True)
def _no_default_scheduler():
    """Clients that close out of order leave Dask asking for one in every later `compute`."""
    with dask.config.set(scheduler=None):
        yield


@pytest.fixture(params=["python", "cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def compiled_device(request):
    return request.param


@pytest.fixture(scope="session")
def real_data():
    """The folder of real inputs and their answers, which the project may not redistribute."""
    if not REAL_DATA.is_dir():
        pytest.skip("the real inputs are not in ../shared/data")
    return REAL_DATA
