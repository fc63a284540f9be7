"""What each set of shapes makes its streams with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def log_uniform(
    random: np.random.Generator, lowest: float, highest: float, count: int
) -> NDArray[np.float64]:
    return np.exp(random.uniform(np.log(lowest), np.log(highest), count))


def row_starts(lengths: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths.astype(np.int64))])


def arrays_of(columns: Mapping[str, Any], constants: Mapping[str, Any]) -> list[NDArray[Any]]:
    """What a plain kernel takes. It needs no column that is a range."""
    return [part for part in (*columns.values(), *constants.values()) if isinstance(part, np.ndarray)]
