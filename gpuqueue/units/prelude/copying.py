"""What compiled code runs for `copy.deepcopy`. The python device calls the real one."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuqueue.units.prelude.primitives import refuse

_TOO_DEEP = (
    "a unit's deepcopy takes an array, or a list of numbers or of lists of numbers; write the copy out"
)


def deepcopy(x: Any, /) -> Any:
    if not isinstance(x, list):
        if isinstance(x, np.ndarray):
            return np.array(x)
        return _number(x)
    made = list(x)
    for at in range(len(x)):
        row = x[at]
        if not isinstance(row, list):
            _number(row)
            continue
        first = 0
        while x[first] is not row:  # rows that are one list stay so
            first += 1
        made[at] = made[first] if first < at else [_number(item) for item in row]
    return made


def _number(x: Any) -> Any:
    if not (x is None or isinstance(x, (int, float, complex, np.generic))):
        refuse(_TOO_DEEP)
    return x
