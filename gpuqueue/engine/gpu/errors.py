"""Turns CUDA's errors into gpuqueue's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import cupy

from gpuqueue.core.errors import DeviceError, DeviceFaultError, DeviceMemoryError, HardwareFaultError

_OUT_OF_MEMORY = 2
# Statuses are alike in the runtime and the driver. After any below, every call in the process fails.
# A kernel causes these: an illegal address, a watchdog's timeout, an assertion, a faulty instruction or
# stack, and tensor memory that was not freed.
RUINED_BY_KERNEL = frozenset({700, 702, 710, 714, 715, 716, 717, 718, 719, 721})
# No unit causes these: an uncorrectable ECC or NVLink error, an error that the GPU contained, an MPS server
# that ended its client, and a fault in a device outside the GPU.
RUINED_BY_HARDWARE = frozenset({214, 220, 226, 810, 911})


@contextmanager
def cuda_errors(what: str) -> Iterator[None]:
    remedy = "run fewer items at once, give a smaller capacity, or free the GPU's memory"
    try:
        yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise DeviceMemoryError(f"{what} does not fit in the GPU's memory ({error}); {remedy}") from None
    except MemoryError as error:
        if "RMM" in str(error) or "cudaErrorMemoryAllocation" in str(error):  # from another allocator
            raise DeviceMemoryError(f"{what} does not fit in the GPU's memory ({error}); {remedy}") from None
        raise DeviceMemoryError(
            f"{what} does not fit in the host's memory ({error}); give submit an output"
        ) from None
    except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
        if error.status == _OUT_OF_MEMORY:
            raise DeviceMemoryError(f"{what} does not fit in the GPU's memory; {remedy}") from None
        if error.status in RUINED_BY_HARDWARE:
            raise HardwareFaultError(
                f"the GPU failed while {what} ran ({error}); only a new process can use it. "
                "Check the GPU with nvidia-smi, and the system's log for Xid errors"
            ) from None
        if error.status in RUINED_BY_KERNEL:
            raise DeviceFaultError(
                f"the CUDA context was ruined while {what} ran ({error}); only a new process can use it. "
                "If the unit is a CudaUnit, run it under compute-sanitizer to find the line"
            ) from None
        raise DeviceError(f"CUDA failed while running {what}: {error}") from None
