"""What the prelude needs beyond the unit language.

The python device runs these. The translator has a rule for each, in translate/syntax/prelude_calls.py.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuqueue.units.reference_errors import LimitError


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
    """`function` of each number as an np.float64, with the dtype of SciPy's result.

    `narrow` ones give float32 for the integers that it holds.
    """
    given = np.asarray(x)
    single = np.can_cast(given.dtype, np.float32) and (narrow or given.dtype.kind == "f")
    kind = np.float32 if single else np.float64
    if given.ndim:
        return np.array([function(np.float64(number)) for number in given.flat], kind).reshape(given.shape)
    return kind(function(np.float64(x)))


def sample(function: Callable[..., Any], kind: Any, size: Any, *parameters: Any) -> Any:
    """A draw by `function`. For a size, or parameters that are arrays, an array of `kind` in C order."""
    arrays = {
        at: np.asarray(p) for at, p in enumerate(parameters) if isinstance(p, np.ndarray | tuple | list)
    }
    if size is None and not arrays:
        return function(*parameters)
    drawn = np.empty(np.broadcast_shapes(*map(np.shape, arrays.values())) if size is None else size, kind)
    arrays = {at: np.broadcast_to(array, drawn.shape) for at, array in arrays.items()}
    for place in np.ndindex(drawn.shape):
        drawn[place] = function(
            *(arrays[at][place] if at in arrays else p for at, p in enumerate(parameters))
        )
    return drawn


def refuse(reason: str) -> Any:
    """A unit that can reach this call is refused, so the python device never runs it."""
    raise TypeError(reason)


def is_constant(number: Any) -> bool:
    """Whether the translator knows its value. It only guards a refusal, so the python device says yes."""
    return True


def is_checked() -> bool:
    """False under fastmath, which drops the arithmetic checks."""
    return True


def give_up(cause: str) -> Any:
    """Fails the item where the library would warn and go on. No handler sees that."""
    raise LimitError(cause)
