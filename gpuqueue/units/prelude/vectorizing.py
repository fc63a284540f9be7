"""`np.vectorize`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpuqueue.units.prelude.primitives import refuse


def vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    if otypes is not None and len(otypes) != 1:
        refuse("a unit's np.vectorize takes one type in otypes; return one number, or leave otypes out")
    return functools.partial(apply, pyfunc, None if otypes is None else otypes[0])


def apply(function: Any, dtype: Any, /, *given: Any) -> Any:
    """The function gets Python's numbers. With no dtype, NumPy first calls it with its own, to see one."""
    arrays = tuple(np.asarray(part) for part in given)
    if max(part.ndim for part in arrays) == 0:
        kind = np.asarray(function(*tuple(part[()] for part in arrays))).dtype if dtype is None else dtype
        return _cast(function(*tuple(part.item() for part in arrays)), kind)
    together = np.broadcast_arrays(*arrays)
    rows = tuple(part.flatten() for part in together)
    if dtype is None and len(rows[0]) == 0:
        raise ValueError("cannot call vectorize on inputs of size 0 unless otypes is set")
    kind = np.asarray(function(*tuple(row[0] for row in rows))).dtype if dtype is None else dtype
    found = np.zeros(len(rows[0]), kind)
    for at in range(len(found)):
        found[at] = _cast(function(*tuple(row[at].item() for row in rows)), kind)
    return found.reshape(together[0].shape)


def _cast(result: Any, dtype: Any) -> Any:
    if isinstance(result, tuple) or np.ndim(result) > 0:
        refuse("a unit's np.vectorize takes a function that returns one number; call it in a loop")
    return np.array(np.asarray(result).astype(dtype))
