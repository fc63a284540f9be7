"""`gpuqueue.map`: a unit over a Dask collection, as another lazy collection."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from dask.base import is_dask_collection

from gpuqueue.cluster.worker.mapped_unit import MappedUnit
from gpuqueue.core.batch import to_host
from gpuqueue.core.errors import InputError
from gpuqueue.core.options import QueueOptions, RunOptions, check_constants, pick_seed
from gpuqueue.core.types import Quotients, Role
from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.streams.gpu_arrays import GpuInputs
from gpuqueue.streams.shaped.labeled import is_xarray
from gpuqueue.units.prepare import prepare
from gpuqueue.units.unit import unit_for


def map(
    unit: Any,
    collection: Any,
    *,
    constants: Mapping[str, Any] | None = None,
    seed: int | None = 0,
    max_steps: int | None = None,
    on_error: str = "raise",
    device: str = "auto",
    first_index: int = 0,
) -> Any:
    """Apply `unit` to each item of a Dask dataframe, a Dask array or a mapping of them, lazily.

    A dataframe gives a dataframe with the same index. Arrays give an array, or a dict of them for several
    columns, and xarray objects a DataArray or a Dataset. The values are those of one `consume` of the whole.
    """
    unit = unit_for(unit, collection, check_constants(constants))
    for parameter in unit.parameters:
        if parameter.role in (Role.TALLY, Role.ATOMIC):
            raise _refusal(unit.name, f"has the {parameter.role.value} {parameter.name!r}")
    given = GpuInputs(runs_here=False).adopt(check_constants(constants))
    request = ColumnRequest(unit.parameters, frozenset(given))
    options = RunOptions(pick_seed(seed), max_steps, on_error, first_index)
    queue = QueueOptions(device=device)
    # Copied, since the caller may change an array before the graph runs.
    on_host = {name: v.copy() if isinstance(v, np.ndarray) else to_host(v) for name, v in given.items()}
    bind = functools.partial(_mapped_unit, unit, on_host, options, queue)

    is_mapping = isinstance(collection, Mapping)
    columns = list(collection.values()) if is_mapping else [collection]
    for column in columns:
        if is_dask_collection(column) and not (_has_blocks(column) or is_xarray(column)):
            raise InputError(
                f"map takes Dask dataframes and Dask arrays, not a {type(column).__name__}; convert it, as "
                "with dask.array.from_delayed or Bag.to_dataframe, or use Service.submit"
            )
    lazy = [column for column in columns if _has_blocks(column) or is_xarray(column)]
    if not lazy:
        held = "mapping that holds none" if is_mapping else type(collection).__name__
        raise InputError(
            f"map takes a Dask dataframe, a Dask array or a mapping of them, not a {held}; "
            "use WorkQueue.consume or Service.submit for other streams"
        )
    if any(hasattr(column, "divisions") for column in lazy):
        from gpuqueue.cluster.client.lazy_frames import map_frame

        return map_frame(collection, request, bind)
    from gpuqueue.cluster.client.lazy_arrays import map_arrays

    return map_arrays(collection, request, bind)


def _has_blocks(column: Any) -> bool:
    """Whether it is a Dask array, series or dataframe. A Delayed has every attribute, but not on its type."""
    return hasattr(type(column), "to_delayed") and hasattr(type(column), "ndim")


def _mapped_unit(
    unit: Any,
    constants: Mapping[str, Any],
    options: RunOptions,
    queue: QueueOptions,
    column_names: frozenset[str],
    quotients: Quotients = frozenset(),
) -> MappedUnit:
    work = prepare(unit, column_names, constants, options, quotients)
    if work.program.spawns or work.program.yields:
        raise _refusal(unit.name, "spawns" if work.program.spawns else "yields")
    if not work.outputs:
        raise InputError(f"{unit.name} returns nothing, so map would have nothing to give; return a value")
    return MappedUnit(work, queue, frozenset(constants))


def _refusal(name: str, reason: str) -> InputError:
    return InputError(
        f"{name} {reason}, but map gives one row for each item and nothing else; use Service.submit"
    )
