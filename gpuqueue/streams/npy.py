"""NPY files, and the columns of an array that comes with no names."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import InputError
from gpuqueue.core.figures import format_bytes
from gpuqueue.core.types import Role
from gpuqueue.streams.columns.binding import ColumnRequest, warn_caller
from gpuqueue.streams.columns.table import Table
from gpuqueue.streams.stores.stamp import LocalStamp

_BLOCK_BYTES = 16 * 2**20


def load_npy(path: Path) -> NDArray[Any]:
    """The file's whole array, in memory."""
    with _reading(path), LocalStamp.of(path).checked():
        _map(path)  # refuses a header that promises more than the file holds
        return np.load(path, allow_pickle=False)


def _map(path: str | Path) -> np.memmap[Any, Any]:
    """For the array's layout alone: touching the mapped pages of a file that has shrunk kills the process."""
    return np.lib.format.open_memmap(path, mode="r")


@contextmanager
def _reading(path: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{path} is not a whole NPY file of plain values ({error}); "
            "save an array of numbers with numpy.save"
        ) from None


def column_indices(array: Any, request: ColumnRequest) -> dict[str, Any]:
    """For each column's name, the subscript that takes it out of `array`.

    Fields are columns by name. Otherwise the parameters that need a column take them in order.
    """
    if names := getattr(getattr(array, "dtype", None), "names", None):
        if array.ndim == 1:
            return {name: name for name in names}
        raise InputError(
            f"an array of records must have one dimension, not the shape {array.shape}; reshape it"
        )
    shape: tuple[Any, ...] = getattr(array, "shape", (None,))
    needed, optional = request.needed_parameters, request.open_parameters
    for parameters in (needed, optional):
        if len(parameters) == 1 and (len(shape) == 1 or (shape and parameters[0].role is Role.RAGGED)):
            return _warn_if_defaulted({parameters[0].name: slice(None)}, request)
        if len(shape) == 2 and shape[1] == len(parameters):
            indices = {parameter.name: (slice(None), at) for at, parameter in enumerate(parameters)}
            return _warn_if_defaulted(indices, request)
    wanted = [parameter.name for parameter in needed or optional]
    if not hasattr(array, "shape"):
        raise InputError(
            f"a {type(array).__name__} is read as one column, but the unit takes the columns {wanted}; "
            "give a mapping of names to columns, or turn a list of rows into a pandas DataFrame"
        )
    raise InputError(
        f"the input has the shape {shape} and no column names, but the unit takes the columns {wanted}; "
        "give one column for each, or name them with a mapping or an array of records"
    )


def _warn_if_defaulted(indices: dict[str, Any], request: ColumnRequest) -> dict[str, Any]:
    """`range(n)` is easily meant as a count of items, and would then replace a default unnoticed."""
    if indices and not request.needed_parameters:
        warn_caller(
            f"the input has no column names, so its values replace the default of "
            f"{', '.join(map(repr, indices))}; give {{{next(iter(indices))!r}: values}} if that is meant, "
            "or a count of items to keep the default"
        )
    return indices


class NpyTable(Table):
    """An NPY file. Its rows are copied out, so that nothing done to the file later can change them."""

    def __init__(self, path: Path, request: ColumnRequest) -> None:
        self._stamp = LocalStamp.of(path)
        self.files = (self._stamp,)
        with _reading(path):
            layout = _map(path)
        self._indices = column_indices(layout, request)
        self.names = list(self._indices)
        self.count = len(layout)
        self._dtype, self._row_shape, self._header_bytes = layout.dtype, layout.shape[1:], layout.offset
        self._is_by_column = not layout.flags.c_contiguous

    def read(self, names: tuple[str, ...], start: int, stop: int) -> dict[str, Any]:
        no_rows = np.empty((0, *self._row_shape), self._dtype)
        samples = {name: no_rows[self._indices[name]] for name in names}
        columns = {name: _room((stop - start, *s.shape[1:]), s.dtype) for name, s in samples.items()}
        row_bytes = self._dtype.itemsize * math.prod(self._row_shape)
        block_rows = max(_BLOCK_BYTES // max(row_bytes, 1), 1)
        with self._stamp.checked(), _reading(self._stamp.path), open(self._stamp.path, "rb") as file:
            if list(self._indices.values()) == [slice(None)] and not self._is_by_column:
                self._fill(columns[names[0]], file, start * math.prod(self._row_shape))
                return columns
            for at in range(start, stop, block_rows):
                rows = self._rows(file, at, min(block_rows, stop - at))
                for name, column in columns.items():
                    column[at - start :][: len(rows)] = rows[self._indices[name]]
        return columns

    def _rows(self, file: BufferedReader, start: int, count: int) -> NDArray[Any]:
        width = math.prod(self._row_shape)
        if not self._is_by_column:
            return self._fill(np.empty((count, *self._row_shape), self._dtype), file, start * width)
        columns = np.empty((width, count), self._dtype)
        for at, column in enumerate(columns):
            self._fill(column, file, at * self.count + start)
        return columns.T.reshape((count, *self._row_shape), order="F")

    def _fill(self, array: NDArray[Any], file: BufferedReader, first_element: int) -> NDArray[Any]:
        file.seek(self._header_bytes + first_element * self._dtype.itemsize)
        if array.nbytes and file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
            raise EOFError("it ends early")
        return array


def _room(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An empty array. One that memory could not hold is kept in a temporary file that has no name."""
    import psutil

    size_bytes = math.prod(shape) * dtype.itemsize
    if size_bytes <= _BLOCK_BYTES or size_bytes <= psutil.virtual_memory().available // 2:
        return np.empty(shape, dtype)
    try:
        with tempfile.TemporaryFile() as file:
            os.posix_fallocate(
                file.fileno(), 0, size_bytes
            )  # a full disk is an error now, not a signal later
            return np.asarray(np.memmap(file, dtype, "r+", shape=shape))
    except OSError as error:
        raise InputError(
            f"neither memory nor {tempfile.gettempdir()} has room for a column of {format_bytes(size_bytes)} "
            f"({error.strerror}); set TMPDIR to a roomier folder, or use Service.submit"
        ) from None
