"""Columns that are written as NAME=VALUE in the names of a table's subfolders."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from gpuqueue.core.casts import cast_scalar, parse_number
from gpuqueue.core.complex_parts import part_dtype
from gpuqueue.core.errors import InputError
from gpuqueue.streams.parquet.parts import Part

_FOLDER = re.compile(r"([^/=]+)=([^/]*)/")
_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_names(parts: Sequence[Part]) -> list[str]:
    return list(dict.fromkeys(unquote(name) for part in parts for name, _ in _FOLDER.findall(part.subpath)))


def partition_texts(name: str, parts: Sequence[Part]) -> pa.Array:
    """The column's text in each part. Arrow's parser would refuse a part over a column that is not used."""
    return pa.array([_text_of(name, part) for part in parts], pa.string())


def _text_of(name: str, part: Part) -> str | None:
    values = {value for key, value in _FOLDER.findall(part.subpath) if unquote(key) == name}
    if len(values) > 1:  # readers disagree on whether the outer or the inner folder wins
        raise InputError(
            f"the folders above {part.location} give {name!r} {len(values)} values; rename all but one"
        )
    value = next(iter(values), _NULL)
    try:
        return None if value == _NULL else unquote(value, errors="strict")
    except UnicodeError:
        raise InputError(
            f"column {name!r} of {part.location} is {value}, whose % escapes are not UTF-8; "
            "rename the folder, and write a plain % as %25"
        ) from None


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
