"""What the storage classes behind kernels/sync/ share: GPU memory that can be closed, and views of it."""

from __future__ import annotations

import numbers
from types import ModuleType
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuqueue.core.errors import DeviceError, DeviceMemoryError, InputError
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.gpu.requirements import gpu_problem

DEFAULT_TIMEOUT_S = 60.0
MAX_TIMEOUT_S = 10**9
MAX_ELEMENTS = 2**40


class SyncStorage:
    """Memory on the GPU that is current when it is made. Every method works on CuPy's current stream."""

    def __init__(self) -> None:
        self._cupy = _load_cupy(type(self).__name__)
        self._arrays: dict[str, AnyArray] = {}

    def close(self) -> None:
        """Give the memory back to CuPy's pool. Launch no kernel with an earlier view after this."""
        self._arrays.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _array(self, name: str) -> AnyArray:
        if name not in self._arrays:
            raise DeviceError(f"this {type(self).__name__} is closed; make a new one")
        return self._arrays[name]

    def _zeros(self, count: int, dtype: DTypeLike) -> AnyArray:
        try:
            return self._cupy.zeros(count, dtype)
        except MemoryError:  # CuPy's OutOfMemoryError is one
            raise DeviceMemoryError(
                f"{type(self).__name__} needs {count * np.dtype(dtype).itemsize:,} bytes, more than the GPU "
                "has free; ask for less, or free other arrays"
            ) from None


def pack_view(*words: int) -> NDArray[np.void]:
    """A C++ struct of 64-bit fields, in the form that CuPy passes to a kernel by value."""
    return np.array([words], dtype=[(f"word{at}", np.uint64) for at in range(len(words))])


def to_timeout_ns(timeout_s: float | None) -> int:
    """The headers' form of a bound, in which 0 is none."""
    if timeout_s is None:
        return 0
    if (
        isinstance(timeout_s, bool)
        or not isinstance(timeout_s, numbers.Real)
        or not 0 < timeout_s <= MAX_TIMEOUT_S
    ):
        raise InputError(
            f"timeout_s={timeout_s!r} is not allowed; give seconds above 0 and at most {MAX_TIMEOUT_S:,}, "
            "or None for no bound"
        )
    return max(1, round(float(timeout_s) * 1e9))


def _load_cupy(user: str) -> ModuleType:
    if problem := gpu_problem():
        raise DeviceError(f"{user} needs a GPU: {problem}")
    import cupy

    return cupy
