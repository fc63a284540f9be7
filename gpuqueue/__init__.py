"""Run plain Python functions on persistent GPU threads, across a Dask cluster."""

from gpuqueue.core.errors import (
    CompileError,
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    GpuQueueError,
    InputError,
    ItemError,
    OutputError,
    StoppedError,
    TranslationError,
)
from gpuqueue.core.result import Result
from gpuqueue.core.stats import Stats
from gpuqueue.core.types import Array, Atomic, Ragged, Tally
from gpuqueue.units.cuda_unit import CudaUnit
from gpuqueue.units.intrinsics import index, normal, random, spawn
from gpuqueue.units.unit import unit
from gpuqueue.streams.csv_file import CsvFile

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Atomic",
    "CompileError",
    "CudaUnit",
    "CsvFile",
    "DeviceError",
    "DeviceFaultError",
    "DeviceMemoryError",
    "GpuQueueError",
    "InputError",
    "ItemError",
    "OutputError",
    "Ragged",
    "Result",
    "Stats",
    "StoppedError",
    "Tally",
    "TranslationError",
    "index",
    "normal",
    "random",
    "spawn",
    "unit",
]
