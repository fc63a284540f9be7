"""Checks that the driver, the GPU and CuPy are fit for the `gpu` device."""

from __future__ import annotations

import functools

from gpuqueue.engine.gpu.discovery import driver_cuda_version, visible_gpus

_OLDEST_ARCH = 70


@functools.cache
def gpu_problem() -> str | None:
    """Why the `gpu` device cannot run here, with the remedy, or None if it can."""
    version = driver_cuda_version()
    if version is None:
        return "no NVIDIA driver was found; run on a machine with an NVIDIA GPU"
    if not visible_gpus():
        return "no GPU is visible; check CUDA_VISIBLE_DEVICES, or ask the batch system for a GPU"
    if version < (12, 0):
        return f"the driver supports only CUDA {version[0]}.{version[1]}; install one for CUDA 12 or later"
    remedy = f"in gpuqueue's folder, run: pip install '.[cuda{min(version[0], 13)}]'"
    try:
        import cupy

        arch = int(cupy.cuda.Device().compute_capability)
        supported = cupy.cuda.nvrtc.getSupportedArchs()
    except Exception as error:  # a broken CUDA installation raises errors of many kinds
        return f"CuPy cannot use the GPU ({type(error).__name__}: {str(error).strip()[:200]}); {remedy}"
    if arch < _OLDEST_ARCH:
        return f"the GPU has compute capability {arch / 10}; use one of {_OLDEST_ARCH / 10} (Volta) or later"
    if arch not in supported:
        extra = "cuda12" if arch < min(supported) else "cuda13"
        return (
            f"this NVRTC cannot compile for compute capability {arch / 10}; install gpuqueue's {extra} extra"
        )
    return None
