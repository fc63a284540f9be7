"""Finds out which devices work here, and opens one engine for each."""

from __future__ import annotations

import functools
import threading
import warnings
from typing import Protocol

from gpuqueue.core.batch import Batch
from gpuqueue.core.errors import DeviceError
from gpuqueue.core.options import DEVICES, QueueOptions, check_choice
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.stop import StopSignal
from gpuqueue.engine.gpus import driver_cuda_version, visible_gpus
from gpuqueue.engine.host_compiler import compiler_identity, host_compiler
from gpuqueue.units.work import Work

_OLDEST_ARCH = 70
_opening = threading.Lock()


class Engine(Protocol):
    device: str
    name: str

    def run(self, work: Work, batch: Batch, options: QueueOptions, stop: StopSignal | None = None) -> Outcome:
        """Run every item of `batch`. Threads may call it at once.

        Under on_error="raise", the ItemError is that of the lowest failing index.
        """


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


def cpu_problem() -> str | None:
    """Why the `cpu` device cannot run here, with the remedy, or None if it can."""
    try:
        compiler_identity(host_compiler())
    except DeviceError as error:
        return str(error)
    return None


def open_engine(device: str) -> Engine:
    """This process's engine for `device`. Only `auto` falls back, and it says when it must."""
    check_choice("device", device, DEVICES)
    if device == "auto":
        device = _best_device()
    elif device != "python" and (problem := gpu_problem() if device == "gpu" else cpu_problem()):
        raise DeviceError(f"device={device!r} cannot run here: {problem}")
    with _opening:
        return _engine(device)


def _best_device() -> str:
    if (problem := gpu_problem()) is None:
        return "gpu"
    if visible_gpus():
        warnings.warn(f"a GPU is present but not used: {problem}", RuntimeWarning, stacklevel=4)
    if (problem := cpu_problem()) is None:
        return "cpu"
    warnings.warn(
        f"units will run as plain Python, which is far slower: {problem}", RuntimeWarning, stacklevel=4
    )
    return "python"


@functools.cache
def _engine(device: str) -> Engine:
    if device == "python":
        from gpuqueue.engine.python_engine import PythonEngine

        return PythonEngine()
    if device == "cpu":
        from gpuqueue.engine.cpu_engine import CpuEngine

        return CpuEngine()
    from gpuqueue.engine.gpu.engine import GpuEngine

    return GpuEngine()
