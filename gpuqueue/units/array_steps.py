"""The steps that an operation on whole arrays takes, and what the python device calls to count them.

The translator marks the operations that count. The others are too small to.
"""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class Cost(enum.Enum):
    """What an operation takes a step for."""

    RESULT = enum.auto()  # each element of the array that it gives
    ARGUMENT = enum.auto()  # each element of its first argument
    PRODUCT = enum.auto()  # each multiplication


_NAMES = {
    Cost.RESULT: (
        "abs angle append arange argwhere around array astype cholesky clip column_stack concatenate conj "
        "conjugate convolve copy cross delete diff digitize flatten gradient hstack interp inv isclose isin "
        "kron linspace logspace nan_to_num outer polyval repeat roll round searchsorted sinc solve stack "
        "take tile tril triu vstack where"
    ),
    Cost.ARGUMENT: (
        "all allclose amax amin any argmax argmin argsort array_equal average bincount corrcoef "
        "count_nonzero cov cumprod cumsum det fill flatnonzero histogram inner max mean median min "
        "nanargmax nanargmin nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar nonzero norm "
        "percentile prod ptp quantile sort std sum trapezoid unique var vdot"
    ),
    Cost.PRODUCT: "dot matmul",
}
# By the name of a function or a method. A ufunc that is not listed costs its result; all else is free.
COSTS = {name: cost for cost, names in _NAMES.items() for name in names.split()}


class ArraySteps:
    """Counts the steps of operations on whole arrays, on the python device.

    `take` counts a number of steps.
    """

    def __init__(self, take: Callable[[int], None]) -> None:
        self._take = take

    def result(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim:
            self._take(value.size)
        return value

    def matmul(self, left: Any, right: Any) -> Any:
        return self._counted(operator.matmul, "matmul", (), left, right)

    def callee(self, function: Any, otherwise: Callable[..., Any], *options: Any) -> Any:
        """What to call in place of `function`. `otherwise` gives that where no array's steps are counted."""
        inner = function.func if isinstance(function, functools.partial) else function
        given = function.args if isinstance(function, functools.partial) else ()
        owner, name = getattr(inner, "__self__", None), getattr(inner, "__name__", "")
        if isinstance(owner, np.ndarray):
            given = (owner, *given)
        elif not (inner is abs or isinstance(inner, np.ufunc) or _is_numpy(inner)):
            return otherwise(function, *options)
        if name not in COSTS and not isinstance(inner, np.ufunc):
            return otherwise(function, *options)
        return functools.partial(self._counted, otherwise(function, *options), name, given)

    def _counted(
        self, function: Any, name: str, given: tuple[Any, ...], /, *more: Any, **keywords: Any
    ) -> Any:
        if name == "argsort":  # NumPy's default orders equal keys as the processor happens to
            more, keywords = more[: 2 - len(given)], {**keywords, "kind": None, "stable": True}
        found = function(*more, **keywords)
        arguments, cost = (*given, *more, *keywords.values()), COSTS.get(name, Cost.RESULT)
        if cost is Cost.ARGUMENT:
            self._take(_size(arguments[0]))
        elif cost is Cost.PRODUCT and all(np.ndim(side) for side in arguments[:2]):
            self._take(np.size(found) * np.shape(arguments[0])[-1])
        elif not _is_free(name, arguments, keywords):
            self.result(found)
        return found

    def indexed(self, container: Any, is_target: bool) -> Any:
        return _Indexed(container, is_target, self._take) if isinstance(container, np.ndarray) else container


def _is_numpy(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).partition(".")[0] == "numpy"


def _size(value: Any) -> int:
    return int(np.size(value)) if np.ndim(value) else 0


def _is_free(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    if name == "array" and not isinstance(arguments[0], np.ndarray):
        return True
    return name in ("array", "astype") and not keywords.get("copy", True)


class _Indexed:
    """An array whose subscript counts: when it is written, or when reading it makes a copy."""

    def __init__(self, array: np.ndarray[Any, Any], is_target: bool, take: Callable[[int], None]) -> None:
        self._array, self._is_target, self._take = array, is_target, take

    def __getitem__(self, index: Any) -> Any:
        found = self._array[index]
        if not self._is_target and _arrays_in(index):
            self._take(_index_steps(index, found))
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        steps = _index_steps(index, self._array[index])  # first, since the index may be the array itself
        self._array[index] = value
        self._take(steps)


def _index_steps(index: Any, selected: Any) -> int:
    masks = [part.size for part in _arrays_in(index) if part.dtype == bool]
    return sum(masks) if masks else _size(selected)


def _arrays_in(index: Any) -> list[np.ndarray[Any, Any]]:
    parts = index if isinstance(index, tuple) else (index,)
    found = (np.asarray(part) for part in parts if isinstance(part, np.ndarray | list | tuple | range))
    return [part for part in found if part.ndim]
