"""What the prelude needs beyond the unit language.

The python device runs these. The translator has a rule for each, in translate/syntax/prelude_calls.py.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The highest power comes first. It takes no steps."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def scalar_type(dtype: Any) -> Any:
    """The class of the numbers that a `dtype` argument asks for."""
    return dtype if dtype is int or dtype is bool else np.dtype(dtype).type


def ufunc(function: Callable[[Any], Any], x: Any, narrow: bool) -> Any:
    """`function` of an np.float64, with the dtype of SciPy's result.

    `narrow` ones give float32 for the integers that it holds.
    """
    given = np.asarray(x)
    single = np.can_cast(given.dtype, np.float32) and (narrow or given.dtype.kind == "f")
    return (np.float32 if single else np.float64)(function(np.float64(x)))


def sample(function: Callable[..., Any], size: Any, *parameters: Any) -> Any:
    """One draw by `function`."""
    return function(*parameters)


def refuse(reason: str) -> Any:
    """A unit that can reach this call is refused, so the python device never runs it."""
    raise TypeError(reason)


def is_checked() -> bool:
    """False under fastmath, which drops the arithmetic checks."""
    return True
