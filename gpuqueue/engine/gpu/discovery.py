"""The GPUs that this process may use, by NVML, which makes no CUDA context."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from typing import Any

import pynvml


@dataclass(frozen=True)
class Gpu:
    id: str  # an entry for CUDA_VISIBLE_DEVICES
    name: str
    memory_bytes: int


@functools.cache
def _has_driver() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True


def driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None without a driver."""
    if not _has_driver():
        return None
    major, rest = divmod(pynvml.nvmlSystemGetCudaDriverVersion(), 1000)
    return major, rest // 10


def visible_gpus() -> list[Gpu]:
    return [
        Gpu(entry, pynvml.nvmlDeviceGetName(handle), (_memory(handle) or (0, 0))[1])
        for entry, handle in _handles(os.environ.get("CUDA_VISIBLE_DEVICES"))
    ]


def gpu_memory() -> tuple[int, int] | None:
    """The used and the total bytes of the first visible GPU."""
    handles = _handles(os.environ.get("CUDA_VISIBLE_DEVICES"))
    return _memory(handles[0][1]) if handles else None


def _memory(handle: Any) -> tuple[int, int] | None:
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError:  # a GPU that shares the host's memory has no figure
        return None
    return int(memory.used), int(memory.total)


@functools.cache
def _handles(visible: str | None) -> list[tuple[str, Any]]:
    if not _has_driver():
        return []
    boards = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    by_uuid = {
        pynvml.nvmlDeviceGetUUID(part): part for board in boards for part in _instances(board) or [board]
    }
    if visible is None:
        return list(by_uuid.items())
    handles = []
    for entry in (entry.strip() for entry in visible.split(",")):
        if entry.isdigit():
            matches = boards[int(entry) : int(entry) + 1]
        else:
            matches = [handle for uuid, handle in by_uuid.items() if entry and uuid.startswith(entry)]
        if len(matches) != 1:
            break  # as CUDA does, ignore everything from the first entry that names no one GPU
        handles.append((entry, matches[0]))
    return handles


def _instances(board: Any) -> list[Any]:
    """The MIG instances of a board that is split into some."""
    try:
        if pynvml.nvmlDeviceGetMigMode(board)[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
            return []
    except pynvml.NVMLError:
        return []
    instances = []
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(board)):
        try:
            instances.append(pynvml.nvmlDeviceGetMigDeviceHandleByIndex(board, index))
        except pynvml.NVMLError:  # the indices have gaps
            continue
    return instances
