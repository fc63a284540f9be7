"""Run plain Python functions on persistent GPU threads, across a Dask cluster."""

from gpuqueue.core.errors import (
    CompileError,
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    GpuQueueError,
    InputError,
    ItemError,
    StoppedError,
    TranslationError,
)
from gpuqueue.core.result import Result
from gpuqueue.core.stats import Stats
from gpuqueue.core.types import Array, Atomic, Ragged, Tally

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Atomic",
    "CompileError",
    "DeviceError",
    "DeviceFaultError",
    "DeviceMemoryError",
    "GpuQueueError",
    "InputError",
    "ItemError",
    "Ragged",
    "Result",
    "Stats",
    "StoppedError",
    "Tally",
    "TranslationError",
]
