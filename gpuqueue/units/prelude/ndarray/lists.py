"""`tolist`, which gives Python's own numbers."""

from __future__ import annotations

from typing import Any


def to_list(array: Any) -> Any:
    if array.ndim == 1:
        return _numbers(array)
    if array.ndim == 2:
        return [_numbers(row) for row in array]
    if array.ndim == 3:
        return [[_numbers(row) for row in plane] for plane in array]
    return [[[_numbers(row) for row in plane] for plane in block] for block in array]


def _numbers(vector: Any) -> Any:
    return [vector[at : at + 1].item() for at in range(len(vector))]
