"""Run plain Python functions on persistent GPU threads, across a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
from gpuqueue.engine.native.headers import include_dir
from gpuqueue.engine.sync.blocks import SyncBlocks
from gpuqueue.engine.sync.conditions import ConditionSet
from gpuqueue.engine.sync.ping_pong import PingPongQueues
from gpuqueue.engine.work_queue import WorkQueue
from gpuqueue.streams.csv.options import CsvFile
from gpuqueue.streams.shaped.grid import grid
from gpuqueue.units.cuda_unit import CudaUnit
from gpuqueue.units.intrinsics import index, normal, prange, random, spawn
from gpuqueue.units.unit import unit

if TYPE_CHECKING:
    from gpuqueue.cluster.client.lazy_map import map as map
    from gpuqueue.monitor.page.report import write_report
    from gpuqueue.monitor.terminal.progress import progress
    from gpuqueue.service import Service

# These load Dask or Bokeh, so each is imported when it is first used.
_LAZY = {
    "Service": "gpuqueue.service",
    "map": "gpuqueue.cluster.client.lazy_map",
    "progress": "gpuqueue.monitor.terminal.progress",
    "write_report": "gpuqueue.monitor.page.report",
}

__version__ = "0.2.0"

# Without `map`, since `from gpuqueue import *` would then hide Python's own.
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
    "Service",
    "Stats",
    "StoppedError",
    "SyncBlocks",
    "Tally",
    "TranslationError",
    "WorkQueue",
    "grid",
    "include_dir",
    "index",
    "normal",
    "prange",
    "progress",
    "random",
    "spawn",
    "unit",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'gpuqueue' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
