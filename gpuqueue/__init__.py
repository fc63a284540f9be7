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
from gpuqueue.engine.conditions import ConditionSet
from gpuqueue.engine.headers import include_dir
from gpuqueue.engine.ping_pong import PingPongQueues
from gpuqueue.engine.sync_blocks import SyncBlocks
from gpuqueue.engine.work_queue import WorkQueue
from gpuqueue.streams.csv_file import CsvFile
from gpuqueue.units.cuda_unit import CudaUnit
from gpuqueue.units.intrinsics import index, normal, random, spawn
from gpuqueue.units.unit import unit

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Atomic",
    "CompileError",
    "ConditionSet",
    "CsvFile",
    "CudaUnit",
    "DeviceError",
    "DeviceFaultError",
    "DeviceMemoryError",
    "GpuQueueError",
    "InputError",
    "ItemError",
    "OutputError",
    "PingPongQueues",
    "Ragged",
    "Result",
    "Stats",
    "StoppedError",
    "SyncBlocks",
    "Tally",
    "TranslationError",
    "WorkQueue",
    "include_dir",
    "index",
    "normal",
    "random",
    "spawn",
    "unit",
]
