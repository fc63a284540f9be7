"""Takes the types of a Numba function's parameters from a job's arguments, as Numba itself would."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from gpuqueue.core.types import Array, Ragged
from gpuqueue.units.wrapper import number_annotation


def argument_types(function: FunctionType, stream: Any, constants: Mapping[str, Any]) -> tuple[object, ...]:
    """An annotation for each parameter, or None where the arguments do not show one, as a file does not."""
    declared = inspect.signature(function, follow_wrapped=False).parameters
    unbound = [
        name for name, entry in declared.items() if name not in constants and entry.default is entry.empty
    ]
    is_bare = isinstance(stream, np.ndarray | list | range) and not getattr(
        getattr(stream, "dtype", None), "names", None
    )
    columns = dict.fromkeys(unbound, stream) if is_bare and len(unbound) == 1 else stream
    found: list[object] = []
    for name, entry in declared.items():
        if entry.annotation is not entry.empty:
            found.append(None)
        elif name in constants:
            found.append(_of_constant(constants[name]))
        elif (column := _column(columns, name)) is not None:
            found.append(_of_column(column))
        else:
            found.append(None if entry.default is entry.empty else _of_constant(entry.default))
    return tuple(found)


def _column(stream: Any, name: str) -> Any:
    if isinstance(shaped := getattr(stream, "columns", None), Mapping):  # a grid
        return shaped[name].values if name in shaped else None
    with contextlib.suppress(LookupError, TypeError, ValueError):
        return stream[name]
    return None


def _dtype(values: Any) -> np.dtype[Any]:
    """Object, where the values have no NumPy type."""
    with contextlib.suppress(TypeError, ValueError, NotImplementedError):
        if hasattr(arrow := getattr(values, "type", None), "to_pandas_dtype"):
            return np.dtype(arrow.to_pandas_dtype())  # type: ignore[union-attr]
        if isinstance(values, range):
            return np.dtype(np.int64)
        dtype = values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype
        return np.dtype(getattr(dtype, "numpy_dtype", dtype))
    return np.dtype(object)


def _of_constant(value: Any) -> object:
    dtype = _dtype(value)
    if dtype.kind not in "biufc":
        return None
    return Array[dtype.type] if np.ndim(value) else number_annotation(dtype.name)  # type: ignore[name-defined]


def _of_column(values: Any) -> object:
    if isinstance(values, Sequence) and len(values) and np.ndim(values[0]):
        dtype = np.result_type(*{_dtype(row) for row in values if len(row)} or [float])
        return Ragged[dtype.type] if dtype.kind in "biufc" else None  # type: ignore[name-defined]
    dtype = _dtype(values)
    return number_annotation(dtype.name) if dtype.kind in "biufc" else None
