"""A device's memory, as the code that both compiled devices share needs it."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
import psutil
from numpy.typing import NDArray

from gpuqueue.core.types import AnyArray


class Allocator(Protocol):
    """Where arrays can be made."""

    name: str
    arrays: Any  # numpy or cupy

    def available_bytes(self) -> int: ...


class Memory(Allocator, Protocol):
    """Where arrays can be made and copied."""

    def copy(self, target: AnyArray, source: AnyArray) -> None:
        """Copy all the bytes of `source` to the start of `target`."""

    def download(self, array: AnyArray) -> NDArray[Any]:
        """`array` on the host, once all earlier work is done."""


class HostMemory:
    """The `Memory` of the `cpu` device."""

    name = "the host's memory"
    arrays: Any = np

    def available_bytes(self) -> int:
        from distributed.system import MEMORY_LIMIT  # knows the limits of containers and batch jobs

        return int(
            min(psutil.virtual_memory().available, max(MEMORY_LIMIT - psutil.Process().memory_info().rss, 0))
        )

    def copy(self, target: AnyArray, source: AnyArray) -> None:
        target[: source.size] = source

    def download(self, array: AnyArray) -> NDArray[Any]:
        return np.asarray(array)
