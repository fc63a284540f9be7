"""What the converters of every library's columns share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.errors import InputError

Nulls = NDArray[np.bool_] | None


def library_of(value: object) -> str:
    """The top-level package of a value's type, so that no library is imported just to ask."""
    return type(value).__module__.partition(".")[0]


def range_array(values: range) -> NDArray[Any]:
    if max(abs(values.start), abs(values.stop), abs(values.step)) >= 2**62:
        return np.array(values, object)
    # arange(start, stop, step) counts in floating point, and can be one short.
    return np.arange(len(values), dtype=np.int64) * values.step + values.start


def check_takes_text(dtype: np.dtype[Any], what: str) -> None:
    if dtype.kind not in "iu":
        raise InputError(
            f"{what} is text, but its parameter is Ragged[{dtype}]; give lists of numbers, "
            "or use Ragged[np.uint8] for the text's bytes"
        )


def first_refused(values: Any, convert: Callable[[Any], object]) -> int:
    """The first value for which `convert`, which takes a slice, raises ValueError. There must be one."""
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            convert(values[low:middle])
            low = middle
        except ValueError:
            high = middle
    return low
