"""Turns CUDA's errors into gpuqueue's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import cupy

from gpuqueue.core.errors import DeviceError, DeviceFaultError, DeviceMemoryError

_OUT_OF_MEMORY = 2
# The statuses, alike in the runtime and the driver, after which every call in the process fails: an
# uncorrectable ECC error, an illegal address, a watchdog's timeout, an assertion, and a faulty instruction.
_CONTEXT_RUINED = frozenset({214, 700, 702, 710, 714, 715, 716, 717, 718, 719})


@contextmanager
def cuda_errors(what: str) -> Iterator[None]:
    remedy = "run fewer items at once, give a smaller capacity, or free the GPU's memory"
    try:
        yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise DeviceMemoryError(f"{what} does not fit in the GPU's memory ({error}); {remedy}") from None
    except MemoryError as error:
        raise DeviceMemoryError(
            f"{what} does not fit in the host's memory ({error}); give submit an output"
        ) from None
    except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
        if error.status == _OUT_OF_MEMORY:
            raise DeviceMemoryError(f"{what} does not fit in the GPU's memory; {remedy}") from None
        if error.status in _CONTEXT_RUINED:
            raise DeviceFaultError(
                f"the CUDA context was ruined while {what} ran ({error}); only a new process can use it. "
                "If the unit is a CudaUnit, run it under compute-sanitizer to find the line"
            ) from None
        raise DeviceError(f"CUDA failed while running {what}: {error}") from None
