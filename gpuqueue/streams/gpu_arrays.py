"""The GPU arrays of PyTorch, JAX, Numba and cuDF, as CuPy views of the same memory."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gpuqueue.core.batch import is_cupy
from gpuqueue.core.errors import DeviceError, InputError
from gpuqueue.core.types import AnyArray
from gpuqueue.streams.columns.values import library_of

_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
_HOST_TYPES = (np.ndarray, np.generic, int, float, range, list, tuple, str)
# NumPy can read their arrays, and their users get NumPy's back.
_NUMPY_LIBRARIES = ("jax", "jaxlib", "numba", "numba_cuda")


def is_foreign_gpu_array(value: Any) -> bool:
    """Whether a library other than CuPy holds `value` on a GPU. A cuDF frame counts."""
    if isinstance(value, _HOST_TYPES) or is_cupy(value):
        return False
    if library_of(value) == "cudf":
        return True
    if hasattr(type(value), "__dlpack_device__"):
        # Refused for an Arrow array with nulls, and for a JAX array that spans devices.
        with suppress(BufferError, TypeError, ValueError):
            return value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
        return False
    return library_of(value) not in ("pandas", "xarray") and hasattr(value, "__cuda_array_interface__")


def as_cupy(value: Any, name: str) -> AnyArray:
    """A view that CuPy's current stream may read: both protocols order it after the producer's stream.

    A cuDF column that is no plain array, as with nulls, text or lists, becomes an Arrow array.
    """
    try:
        import cupy
    except ImportError:
        raise DeviceError(
            f"{name!r} is on a GPU, and reading it needs CuPy; install gpuqueue's cuda12 or cuda13 extra"
        ) from None
    is_cudf = library_of(value) == "cudf"
    if is_cudf and (getattr(value.dtype, "kind", "O") not in "biuf" or value.isna().any()):
        return value.to_arrow()
    if getattr(value, "requires_grad", False):
        value = value.detach()
    try:
        return cupy.from_dlpack(value) if hasattr(value, "__dlpack__") else cupy.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"the GPU array {name!r} cannot be read ({error}); convert it to a dense array of a NumPy type"
        ) from None


class GpuInputs:
    """Swaps the foreign GPU arrays of a call for CuPy views, and notes where its results belong."""

    def __init__(self, *, runs_here: bool) -> None:
        """Unless the call `runs_here` on the GPU, arrays that NumPy can read are left for it to copy."""
        self._runs_here = runs_here
        self._has_cupy = False
        self._lent_by: set[str] = set()

    @property
    def wants_cupy(self) -> bool:
        """Whether another library's array asks for CuPy results. CuPy's own are the engine's to notice."""
        return not self._lent_by.issubset(_NUMPY_LIBRARIES)

    @property
    def wants_numpy(self) -> bool:
        return bool(self._lent_by) and not self.wants_cupy and not self._has_cupy

    def adopt(self, given: Any) -> Any:
        """`given` is a stream or the constants. It is returned as it is if it has no foreign GPU array."""
        if library_of(given) == "cudf" and hasattr(given, "columns"):
            levels = [name for name in given.index.names if name is not None and name not in given.columns]
            frame = given.reset_index(levels) if levels else given
            given = {str(name): frame[name] for name in frame.columns}
        if not isinstance(given, Mapping):
            return self._adopt_one(given, "stream")
        if library_of(given) == "xarray":
            return given
        return {name: self._adopt_one(value, name) for name, value in given.items()}

    def _adopt_one(self, value: Any, name: str) -> Any:
        self._has_cupy |= is_cupy(value)
        if not is_foreign_gpu_array(value) or (library_of(value) in _NUMPY_LIBRARIES and not self._runs_here):
            return value
        self._lent_by.add(library_of(value))
        return as_cupy(value, name)
