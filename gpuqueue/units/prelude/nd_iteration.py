"""NumPy's loops over the places of an array. They stand in on every device, so that all count their steps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np


def ndindex(*shape: Any) -> Iterator[Any]:
    lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    if any(length < 0 for length in lengths):
        raise ValueError("negative dimensions are not allowed")
    whole = tuple(int(length) for length in lengths)
    for turn in range(math.prod(whole)):
        yield tuple(turn // math.prod(whole[at + 1 :]) % whole[at] for at in range(len(whole)))


def ndenumerate(arr: Any) -> Iterator[Any]:
    array = np.asarray(arr)
    for place in ndindex(array.shape):
        yield place, array[place]
