"""Columns that are written as NAME=VALUE in the names of a table's subfolders."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from gpuqueue.core.casts import cast_scalar, parse_number
from gpuqueue.core.complex_parts import part_dtype
from gpuqueue.core.errors import InputError
from gpuqueue.streams.parquet.parts import Part, reading

_FOLDER = re.compile(r"([^/=]+)=([^/]*)/")


def partition_texts(parts: Sequence[Part]) -> dict[str, pa.Array]:
    """For each such column, its text in each part. Arrow would guess a type, and make 7 of an id 007."""
    names = dict.fromkeys(unquote(name) for p in parts for name, _ in _FOLDER.findall(p.subpath))
    if not names:
        return {}
    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    keys = []
    for part in parts:
        with reading(part.location):
            keys.append(ds.get_partition_keys(partitioning.parse(f"/{part.subpath}")))
    return {name: pa.array([key.get(name) for key in keys], pa.string()) for name in names}


def check_given_once(name: str, parts: Sequence[Part]) -> None:
    """Readers disagree on which of two nested folders of one name gives the value."""
    for part in parts:
        values = {value for key, value in _FOLDER.findall(part.subpath) if unquote(key) == name}
        if len(values) > 1:
            raise InputError(
                f"the folders above {part.location} give {name!r} {len(values)} values; rename all but one"
            )


def partition_numbers(texts: pa.Array, dtype: np.dtype[Any], name: str, parts: Sequence[Part]) -> pa.Array:
    """The column for a parameter of `dtype`. Floats stay 64 bits wide, since it may also be kept."""
    stored = np.dtype(np.float64) if dtype.kind in "fc" else dtype
    numbers: dict[str | None, Any] = {None: None}
    for text, part in zip(words := texts.to_pylist(), parts, strict=True):
        if text not in numbers:
            what, number = f"column {name!r} of {part.location}", parse_number(text, dtype)
            cast_scalar(number, part_dtype(dtype), what)
            numbers[text] = cast_scalar(number, stored, what).item()
    return pa.array([numbers[text] for text in words], pa.from_numpy_dtype(stored))


def kept_partition(texts: pa.Array, numbers: pa.Array | None) -> pa.Array:
    """Numbers where they spell the same words, or where the unit reads `numbers` with no zero to lose."""
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            if texts.cast(kind).cast(pa.string()).equals(texts):
                return texts.cast(kind)
    if numbers is None or any(re.match(r"0[0-9]", text or "") for text in texts.to_pylist()):
        return texts
    return numbers
