"""What Numba functions call of Numba itself."""

from __future__ import annotations

from typing import Any

import numpy as np


def local_array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    return np.zeros(shape, dtype)


def literal_unroll(container: Any) -> Any:
    return container
