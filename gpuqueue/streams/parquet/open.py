"""Binds a Parquet table's columns to a unit. Only those that the job uses must agree between the parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa

from gpuqueue.core.errors import InputError
from gpuqueue.core.types import Role
from gpuqueue.streams.columns.binding import Binding, ColumnRequest
from gpuqueue.streams.columns.pandas_index import check_index_fits, metadata_index
from gpuqueue.streams.parquet.partitions import (
    kept_partition,
    partition_names,
    partition_numbers,
    partition_texts,
)
from gpuqueue.streams.parquet.parts import Part, find_parts
from gpuqueue.streams.parquet.table import ParquetTable, PartitionColumn, StoredColumn
from gpuqueue.streams.parquet.types import common_type
from gpuqueue.streams.stores.location import Location


def open_parquet(location: Location, request: ColumnRequest) -> tuple[ParquetTable, Binding]:
    parts = find_parts(location)
    # Writers guess the types of a part with no rows, so it has no say unless it is all there is.
    parts = [part for part in parts if part.rows] or parts[:1]
    indices = [metadata_index(part.schema) for part in parts]
    stored = dict.fromkeys(name for part in parts for name in part.schema.names)
    named = [name for name in partition_names(parts) if name not in stored]
    index_names = dict.fromkeys(n for index in indices for n in index if n not in stored and n not in named)
    binding = request.bind([*stored, *named, *index_names], index_names)
    texts = {name: partition_texts(name, parts) for name in named if name in binding.used_names}

    columns: dict[str, StoredColumn | PartitionColumn] = {
        name: PartitionColumn(texts[name]) if name in texts else _stored_column(name, parts, indices)
        for _, name in (*binding.columns, *binding.kept)
    }
    numbers = {
        name: partition_numbers(texts[name], parameter.dtype, name, parts)
        for parameter, name in binding.columns
        if name in texts and parameter.role is Role.SCALAR
    }
    columns |= {name: PartitionColumn(values) for name, values in numbers.items()}
    kept = []
    for wanted, name in binding.kept:
        if name in texts:  # the unit may read as 7 what is kept as 007
            values, name = kept_partition(texts[name], numbers.get(name)), f"{name}=kept"
            columns[name] = PartitionColumn(values)
        kept.append((wanted, name))
    return ParquetTable(parts, columns), Binding(binding.columns, tuple(kept))


def _stored_column(name: str, parts: Sequence[Part], indices: Sequence[Mapping[str, range]]) -> StoredColumn:
    kinds, ranges = [], {}
    for at, (part, index) in enumerate(zip(parts, indices, strict=True)):
        places = part.schema.get_all_field_indices(name)
        if len(places) > 1:
            raise InputError(f"{name!r} matches {len(places)} columns of {part.location}; rename all but one")
        if places:
            kinds.append((part, part.schema.field(name).type))
        elif name in index:
            check_index_fits(name, index[name], part.rows, str(part.location))
            kinds.append((part, pa.int64()))
            ranges[at] = index[name]
        else:
            raise InputError(
                f"{part.location} has other columns than the rest of its folder: it lacks {name!r}; "
                "add the column, or keep one table's parts in a folder"
            )
    return StoredColumn(common_type(name, kinds), ranges)
