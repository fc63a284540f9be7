"""A result's arrays as the objects of Arrow, pandas and xarray, each imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import InputError
from gpuqueue.core.layout import Layout
from gpuqueue.core.output_column import to_arrow

Arrays = Mapping[str, NDArray[Any]]


def arrow_table(columns: Arrays, failed: NDArray[np.bool_] | None) -> Any:
    import pyarrow as pa

    return pa.table({name: to_arrow(values, failed) for name, values in columns.items()})


def pandas_frame(columns: Arrays, failed: NDArray[np.bool_] | None) -> Any:
    pd = _optional("pandas")
    return pd.DataFrame({name: _pandas_column(pd, values, failed) for name, values in columns.items()})


def pandas_index(layout: Layout, first_index: int) -> Any:
    """The labels of the items: their coordinates where the axes have names, and else their indices."""
    pd = _optional("pandas")
    if not layout.dims:
        return pd.RangeIndex(first_index, first_index + layout.count)
    labels = [
        _axis_labels(pd, layout.coords.get(dim, range(length)), dim)
        for dim, length in zip(layout.dims, layout.shape, strict=True)
    ]
    if len(labels) == 1:
        return labels[0]
    return pd.MultiIndex.from_product([axis.to_flat_index() for axis in labels], names=layout.dims)


def _axis_labels(pd: Any, coordinate: Any, dim: Any) -> Any:
    if hasattr(coordinate, "to_index"):  # xarray's, which may be stacked
        return coordinate.to_index()
    return pd.Index(
        coordinate if isinstance(coordinate, range | pd.Index) else np.asarray(coordinate), name=dim
    )


def _pandas_column(pd: Any, values: NDArray[Any], failed: NDArray[np.bool_] | None) -> Any:
    if values.ndim > 1:
        cells = np.fromiter(values, object, len(values))
        return cells if failed is None else np.where(failed, np.array(None), cells)
    if failed is None:
        return values
    if values.dtype.kind in "fc":
        return np.where(failed, np.nan, values)
    # pandas would make floats of masked integers, and round the large ones.
    nullable = pd.arrays.BooleanArray if values.dtype.kind == "b" else pd.arrays.IntegerArray
    return nullable(values, failed)


def xarray_dataset(columns: Mapping[str, Any], shared: Arrays, layout: Layout, first_index: int) -> Any:
    """`columns` begin with the stream's axes. `shared` are the tallies and atomics, which have their own."""
    xr = _optional("xarray")
    dims, coords = layout.dims, layout.coords
    if not columns:  # labels would label nothing, and those of 10^10 items would not fit
        dims, coords = (), {}
    elif dims is None and len(layout.shape) == 1:
        dims, coords = ("index",), {"index": range(first_index, first_index + layout.count)}
    elif dims is None:
        dims = tuple(f"dim_{axis}" for axis in range(len(layout.shape)))
    if isinstance(coords, dict):  # xarray would read a range one Python integer at a time
        coords = {
            dim: _optional("pandas").Index(c) if isinstance(c, range) else c for dim, c in coords.items()
        }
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
