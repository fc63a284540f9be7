"""Checks that the driver, the GPU and CuPy are fit for the `gpu` device."""

from __future__ import annotations

import functools

from gpuqueue.core.errors import DeviceError
from gpuqueue.engine.gpu.discovery import compute_capability, driver_cuda_version, lost_boards, visible_gpus

_OLDEST_ARCH = 70
_OLDEST_FOR_CUDA_13 = (7, 5)
# CUDA statuses that tell of the GPU's state and not of the installation, and so may pass.
_PASSING = {
    2: "the GPU's memory is full; end the programs that nvidia-smi shows on it, or use another GPU",
    46: "the GPU is busy or unavailable, as when another process holds it in exclusive mode; see nvidia-smi",
    **dict.fromkeys(
        (214, 220, 226, 802, 805, 806, 807, 808, 809, 810, 911, 999),
        "the GPU or a service of its driver has failed; see nvidia-smi, and the system's log for Xid errors",
    ),
}


def gpu_problem() -> str | None:
    """Why the `gpu` device cannot run here now, with the remedy, or None if it can."""
    try:
        return _lasting_problem()
    except DeviceError as error:
        return str(error)


@functools.cache
def _lasting_problem() -> str | None:
    """Raises a problem that may pass, so that it is not remembered."""
    version = driver_cuda_version()
    if version is None:
        return "no NVIDIA driver was found; run on a machine with an NVIDIA GPU"
    if not visible_gpus():
        for index, reason in lost_boards().items():
            return (
                f"no GPU is visible, and the driver cannot reach GPU {index} ({reason}); check "
                "CUDA_VISIBLE_DEVICES, nvidia-smi, and the system's log for Xid errors"
            )
        return "no GPU is visible; check CUDA_VISIBLE_DEVICES, or ask the batch system for a GPU"
    if version < (12, 0):
        return f"the driver supports only CUDA {version[0]}.{version[1]}; install one for CUDA 12 or later"
    is_volta = (compute_capability() or _OLDEST_FOR_CUDA_13) < _OLDEST_FOR_CUDA_13
    remedy = f"in gpuqueue's folder, run: pip install '.[cuda{12 if is_volta else min(version[0], 13)}]'"
    try:
        import cupy

        arch = int(cupy.cuda.Device().compute_capability)
        supported = cupy.cuda.nvrtc.getSupportedArchs()
    except Exception as error:  # a broken CUDA installation raises errors of many kinds
        if passing := _PASSING.get(2 if isinstance(error, MemoryError) else getattr(error, "status", 0)):
            raise DeviceError(f"{passing} ({error})") from None
        return f"CuPy cannot use the GPU ({type(error).__name__}: {str(error).strip()[:200]}); {remedy}"
    if arch < _OLDEST_ARCH:
        return f"the GPU has compute capability {arch / 10}; use one of {_OLDEST_ARCH / 10} (Volta) or later"
    if arch not in supported:
        extra = "cuda12" if arch < min(supported) else "cuda13"
        return (
            f"this NVRTC cannot compile for compute capability {arch / 10}; install gpuqueue's {extra} extra"
        )
    return None
