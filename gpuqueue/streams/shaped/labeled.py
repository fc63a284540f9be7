"""xarray objects as streams. Their columns broadcast by the names of their dimensions."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from gpuqueue.core.errors import InputError
from gpuqueue.core.layout import Layout
from gpuqueue.streams.columns.binding import ColumnRequest, loosely
from gpuqueue.streams.columns.values import library_of
from gpuqueue.streams.shaped.arrays import shaped_column
from gpuqueue.streams.shaped.stream import ShapedColumn, ShapedStream, common_shape, holds_numbers


def is_xarray(value: Any) -> bool:
    """Whether it is a Dataset, a DataArray or a Variable, without importing xarray."""
    return library_of(value) == "xarray" and hasattr(value, "attrs")


def labeled_stream(stream: Any, request: ColumnRequest) -> ShapedStream:
    """`stream` is a Dataset, a DataArray, or a mapping that holds a DataArray."""
    import xarray as xr

    named = _named_columns(xr, stream, request)
    binding = request.bind(list(named))
    used = {name: values for name, values in named.items() if name in binding.used_names} or named
    arrays = {name: values for name, values in used.items() if is_xarray(values)}
    try:
        xr.align(*arrays.values(), join="exact", copy=False)
    except ValueError as error:
        raise InputError(
            f"the columns {list(arrays)} do not broadcast ({error}); give each dimension one length and one "
            "set of coordinates, as xarray.align does"
        ) from None

    item_dims = {
        name: array.dims[:-1] if name in binding.ragged_names and holds_numbers(array.data) else array.dims
        for name, array in arrays.items()
    }
    _check_rows({name: array for name, array in arrays.items() if array.dims != item_dims[name]})
    sizes = {dim: arrays[name].sizes[dim] for name, dims in item_dims.items() for dim in dims}
    columns = {name: _aligned(array, item_dims[name], sizes) for name, array in arrays.items()}
    # A column with no names goes by the places of its axes, as in xarray's arithmetic.
    unnamed = {n: shaped_column(v, n, n in binding.ragged_names) for n, v in used.items() if n not in arrays}
    columns |= unnamed
    shape = common_shape({name: column.shape for name, column in columns.items()})
    if shape != tuple(sizes.values()):
        if not arrays:
            return ShapedStream(Layout(shape), columns)
        raise InputError(
            f"the columns {list(unnamed)} have no dimension names, and do not fit the dimensions {sizes}; "
            "make each a DataArray"
        )
    labels = [array.coords.to_dataset() for array in arrays.values()]
    labels = [part.drop_dims([dim for dim in part.dims if dim not in sizes]) for part in labels]
    coords = xr.merge(labels, compat="minimal", join="exact").coords
    return ShapedStream(Layout(shape, tuple(sizes), coords), columns)


def _check_rows(ragged: Mapping[str, Any]) -> None:
    """A cube of (time, y, x) beside its times would give rows along x, and an item for each time."""
    for (name, array), (other, rows) in itertools.permutations(ragged.items(), 2):
        if (dim := rows.dims[-1]) in array.dims[:-1]:
            raise InputError(
                f"the Ragged parameter {name!r} takes the last of the dimensions {array.dims}, but {other!r} "
                f"has its rows along {dim!r}; put that dimension last, with .transpose(..., {dim!r}), or "
                "rename it if the rows are meant to differ"
            )


def _named_columns(xr: Any, stream: Any, request: ColumnRequest) -> Mapping[str, Any]:
    if not is_xarray(stream):
        given = {name: xr.DataArray(v) if isinstance(v, xr.Variable) else v for name, v in stream.items()}
        # Only where no column will do, so that a coordinate never replaces a parameter's default.
        wanted = {*request.keep, *(parameter.name for parameter in request.needed_parameters)}
        wanted = {name for name in wanted if loosely(name) not in map(loosely, given)}
        labeled = filter(is_xarray, given.values())
        return given | {name: c for array in labeled for name, c in array.coords.items() if name in wanted}
    stream = xr.DataArray(stream) if isinstance(stream, xr.Variable) else stream
    # A coordinate is there to be used, but a constant of its name is no mistake.
    coords = {str(name): array for name, array in stream.coords.items() if name not in request.constant_names}
    if isinstance(stream, Mapping):
        return {str(name): array for name, array in stream.items()} | coords
    unfed = [parameter.name for parameter in request.needed_parameters if parameter.name not in coords]
    return {unfed[0] if len(unfed) == 1 else str(stream.name or "values"): stream} | coords


def _aligned(array: Any, item_dims: tuple[Any, ...], sizes: Mapping[Any, int]) -> ShapedColumn:
    row_dims = array.dims[len(item_dims) :]
    values = array.variable.transpose(*(dim for dim in sizes if dim in item_dims), *row_dims).data
    shape = tuple(length if dim in item_dims else 1 for dim, length in sizes.items())
    return ShapedColumn(values, shape, array.shape[len(item_dims) :])
