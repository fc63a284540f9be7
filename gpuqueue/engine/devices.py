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
from gpuqueue.engine.cpu.compiler import compiler_identity, host_compiler
from gpuqueue.engine.gpu.discovery import visible_gpus
from gpuqueue.engine.gpu.requirements import gpu_problem
from gpuqueue.units.work import Work

_opening = threading.Lock()


class Engine(Protocol):
    """What every device offers: one way to run a batch."""

    device: str
    name: str

    def run(self, work: Work, batch: Batch, options: QueueOptions, stop: StopSignal | None = None) -> Outcome:
        """Run every item of `batch`. Threads may call it at once.

        Under on_error="raise", the ItemError is that of the lowest failing index.
        """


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
        from gpuqueue.engine.python.engine import PythonEngine

        return PythonEngine()
    if device == "cpu":
        from gpuqueue.engine.cpu.engine import CpuEngine

        return CpuEngine()
    from gpuqueue.engine.gpu.engine import GpuEngine

    return GpuEngine()
