"""The GPUs that this process may use, by NVML, which makes no CUDA context."""

from __future__ import annotations

import functools
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pynvml


@dataclass(frozen=True)
class Gpu:
    """A whole board, or a MIG instance."""

    id: str  # an entry for CUDA_VISIBLE_DEVICES
    name: str
    memory_bytes: int


class _Board(NamedTuple):
    """A card's NVML handle, and by UUID those of its MIG instances, or else its own."""

    handle: Any
    parts: dict[str, Any]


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
    """Without any that the driver has lost."""
    gpus = []
    for entry, handle in _handles(os.environ.get("CUDA_VISIBLE_DEVICES")):
        with suppress(pynvml.NVMLError):
            gpus.append(Gpu(entry, pynvml.nvmlDeviceGetName(handle), (_memory(handle) or (0, 0))[1]))
    return gpus


def lost_boards() -> dict[int, str]:
    """By index, why the driver cannot reach each board that it knows of."""
    return {index: board for index, board in enumerate(_boards()) if isinstance(board, str)}


def compute_capability() -> tuple[int, int] | None:
    """Of the first visible GPU."""
    for _, handle in _handles(os.environ.get("CUDA_VISIBLE_DEVICES"))[:1]:
        with suppress(pynvml.NVMLError):
            return pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    return None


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
def _boards() -> list[_Board | str]:
    """In NVML's order. A board that is lost, or that this process may not open, gives its error."""
    boards: list[_Board | str] = []
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetCount() if _has_driver() else 0):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                parts = _instances(handle) or [handle]
                boards.append(_Board(handle, {pynvml.nvmlDeviceGetUUID(part): part for part in parts}))
            except pynvml.NVMLError as error:
                boards.append(str(error))
    return boards


@functools.cache
def _handles(visible: str | None) -> list[tuple[str, Any]]:
    boards = _boards()
    sound = [board for board in boards if isinstance(board, _Board)]
    by_uuid = {uuid: part for board in sound for uuid, part in board.parts.items()}
    if visible is None:
        return list(by_uuid.items())
    handles = []
    for entry in (entry.strip() for entry in visible.split(",")):
        if entry.isdecimal():
            # CUDA numbers only the boards that it can open.
            matches = [board.handle for board in sound[int(entry) : int(entry) + 1]]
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
