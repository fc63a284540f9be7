"""`gpuqueue.map` over a Dask dataframe."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd

from gpuqueue.cluster.client.dask_input import used_frame
from gpuqueue.cluster.worker.mapped_unit import MappedUnit
from gpuqueue.core.errors import InputError
from gpuqueue.core.outcome import Outcome
from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.streams.npy import column_indices


def map_frame(collection: Any, request: ColumnRequest, bind: Callable[..., MappedUnit]) -> dd.DataFrame:
    frame, column_names = used_frame(_as_frame(collection, request), request)
    mapped = bind(column_names)
    no_rows = Outcome(0, 0, {column.name: column.allocate(0) for column in mapped.work.outputs})
    types = dict(mapped.work.result(no_rows).to_pandas().dtypes)
    # A running sum waits only for the partitions before its own, so the frame need not be in memory at once.
    ends = frame.map_partitions(_length, meta=(None, "int64"), enforce_metadata=False).cumsum()
    shared = dask.delayed(mapped, name=f"gpuqueue-unit-{mapped.token}", traverse=False)
    return frame.map_partitions(_run_partition, ends, shared, meta=types, enforce_metadata=False)


def _as_frame(collection: Any, request: ColumnRequest) -> dd.DataFrame:
    if isinstance(collection, dd.DataFrame):
        return collection
    if not isinstance(collection, Mapping):
        collection = dict.fromkeys(column_indices(pd.Series(), request), collection)
    for name, column in collection.items():
        if not isinstance(column, dd.Series):
            raise InputError(
                f"column {name!r} is a {type(column).__name__} among Dask series, so their rows cannot be "
                "matched; give one Dask dataframe, or only arrays"
            )
    return dd.concat([column.to_frame(name) for name, column in collection.items()], axis=1)


def _length(partition: Any) -> pd.Series:
    return pd.Series([len(partition)])


def _run_partition(partition: Any, end: pd.Series, mapped: MappedUnit) -> Any:
    return mapped.frame(partition, int(end.iloc[0]) - len(partition))
