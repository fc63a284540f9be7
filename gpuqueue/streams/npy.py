"""NPY files, and the columns of an array that comes with no names."""

from __future__ import annotations

from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import InputError
from gpuqueue.core.types import Role
from gpuqueue.streams.columns.binding import ColumnRequest, warn_caller
from gpuqueue.streams.columns.table import FileStamp, Table


def map_npy(path: Path) -> NDArray[Any]:
    """The file's array, mapped read-only. Mapping never unpickles."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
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
    def __init__(self, path: Path, request: ColumnRequest) -> None:
        self.files = (FileStamp.of(path),)
        array = map_npy(path)
        self._indices = column_indices(array, request)
        self.names = list(self._indices)
        self.count = len(array)

    def read(self, names: tuple[str, ...], start: int, stop: int) -> dict[str, Any]:
        self.files[0].check()
        # Mapped anew for each range, so that the pages of finished ranges leave this process.
        rows = map_npy(self.files[0].path)[start:stop]
        return {name: rows[self._indices[name]] for name in names}
