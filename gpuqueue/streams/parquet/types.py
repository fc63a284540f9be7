"""The one type that a column takes when a table's parts store it in several."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.arrow import LIST_TYPES, plain_type
from gpuqueue.streams.parquet.parts import Part


def common_type(name: str, stored: Sequence[tuple[Part, pa.DataType]]) -> pa.DataType:
    """A type that holds every part's values. Where that depends on the values, the cast checks them."""
    first, common = stored[0]
    for part, kind in stored:
        if kind == common:
            continue
        kinds = plain_type(common), plain_type(kind)
        try:
            common = pa.unify_schemas([pa.schema({name: k}) for k in kinds], promote_options="permissive")[
                0
            ].type
            is_exact = not any(_rounds(k, common) for k in kinds)
        except pa.ArrowException:
            is_exact = False
        if not is_exact:
            raise InputError(
                f"column {name!r} has the type {kind} in {part.location}, but {kinds[0]} in the parts from "
                f"{first.location} on; give it one type, or keep one table's parts in a folder"
            )
    return common


def _rounds(source: pa.DataType, target: pa.DataType) -> bool:
    """Arrow's safe cast checks an integer that becomes a float, but not a decimal."""
    if isinstance(source, LIST_TYPES):
        return _rounds(source.value_type, target.value_type)
    if pa.types.is_struct(source):
        return any(_rounds(field.type, target.field(field.name).type) for field in source)
    return pa.types.is_decimal(source) and pa.types.is_floating(target)
