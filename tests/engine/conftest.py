import pytest

from gpuqueue import WorkQueue
from gpuqueue.core.options import KINDS

QUEUES = [
    pytest.param(("python", "auto"), id="python"),
    *(pytest.param(("cpu", kind), id=f"cpu-{kind}") for kind in KINDS),
    *(pytest.param(("gpu", kind), id=f"gpu-{kind}", marks=pytest.mark.gpu) for kind in KINDS),
]


@pytest.fixture(params=QUEUES)
def queue_options(request):
    return dict(zip(("device", "kind"), request.param, strict=True))


@pytest.fixture
def queue(queue_options):
    """Every kind of queue on every device."""
    return WorkQueue(**queue_options)
