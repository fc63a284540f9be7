"""A result's arrays as the objects of Arrow, pandas and xarray, each imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import InputError
from gpuqueue.core.layout import Layout

# On the host. A column is a masked array if items were allowed to fail.
Arrays = Mapping[str, NDArray[Any]]


def arrow_table(rows: Arrays) -> Any:
    import pyarrow as pa

    return pa.table({name: pa.array(column) for name, column in rows.items()})


def pandas_frame(rows: Arrays, index: Any) -> Any:
    pd = _optional("pandas")
    frame = pd.DataFrame({name: _pandas_column(pd, column) for name, column in rows.items()})
    return frame if index is None else frame.set_axis(index)


def pandas_index(layout: Layout, first_index: int) -> Any:
    """The labels of the items: their coordinates where the axes have names, and else their indices."""
    pd = _optional("pandas")
    if not layout.dims:
        return pd.RangeIndex(first_index, first_index + layout.count)
    labels = [
        pd.Index(np.asarray(layout.coords[dim]) if dim in layout.coords else range(length), name=dim)
        for dim, length in zip(layout.dims, layout.shape, strict=True)
    ]
    return labels[0] if len(labels) == 1 else pd.MultiIndex.from_product(labels)


def _pandas_column(pd: Any, column: NDArray[Any]) -> Any:
    values = np.ma.getdata(column)
    if column.ndim > 1:
        failed = np.ma.getmaskarray(column).any(axis=tuple(range(1, column.ndim)))
        cells = (None if has_failed else row for row, has_failed in zip(values, failed, strict=True))
        return np.fromiter(cells, object, len(values))
    if not np.ma.isMaskedArray(column):
        return values
    if column.dtype.kind == "f":
        return np.ma.filled(column, np.nan)
    # pandas would make floats of masked integers, and round the large ones.
    nullable = pd.arrays.BooleanArray if column.dtype.kind == "b" else pd.arrays.IntegerArray
    return nullable(values, np.ma.getmaskarray(column))


def xarray_dataset(columns: Mapping[str, Any], shared: Arrays, layout: Layout, first_index: int) -> Any:
    """`columns` begin with the stream's axes. `shared` are the tallies and atomics, which have their own."""
    xr = _optional("xarray")
    dims, coords = layout.dims, layout.coords
    if dims is None and len(layout.shape) == 1:
        dims, coords = ("index",), {"index": range(first_index, first_index + layout.count)}
    elif dims is None:
        dims = tuple(f"dim_{axis}" for axis in range(len(layout.shape)))
    variables = {}
    for name, array in {**columns, **shared}.items():
        if name in dims or name in coords:
            raise InputError(
                f"the result's {name!r} has the name of a dimension or coordinate of its stream, so one "
                "xarray Dataset cannot hold both; rename one"
            )
        leading = dims if name in columns else ()
        own = (f"{name}_dim_{axis}" for axis in range(array.ndim - len(leading)))
        variables[name] = ((*leading, *own), array)
    return xr.Dataset(variables, coords)


def _optional(library: str) -> Any:
    try:
        return import_module(library)
    except ImportError as error:
        raise ImportError(f"this needs {library} ({error}); run: pip install {library}") from None
