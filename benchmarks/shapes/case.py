"""One piece of work, in the forms that each contender takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Size = Callable[[int], int]  # given p, the items of a stream whose full length is 2**p

_MEAN_TOLERANCE = 0.01
_CLOSE = 1e-2
_LEAST_CLOSE_SHARE = 0.98  # an iteration that is near its threshold may end a step apart


@dataclass(frozen=True)
class PlainKernel:
    """A kernel with a thread to an item. It takes the count, the answers and then `arguments`."""

    source: str
    name: str
    answer_type: type[np.generic]
    arguments: tuple[Any, ...]  # NumPy arrays and scalars
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    """A function with its input, and the plain kernel that does the same work."""

    function: Callable[..., Any]
    columns: Mapping[str, Any]
    constants: Mapping[str, Any]
    plain: PlainKernel

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def items(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def draws(self) -> bool:
        return bool({"random", "normal"} & set(self.function.__code__.co_names))

    def disagreement(self, answers: NDArray[Any], expected: NDArray[Any]) -> str | None:
        """Why `answers` are wrong, if they are. Another generator's draws can agree only in the mean."""
        mean, expected_mean = (float(part.mean(dtype=np.float64)) for part in (answers, expected))
        noise = 5 * float(expected.std(dtype=np.float64)) * (2 / len(expected)) ** 0.5 if self.draws else 0
        if not abs(mean - expected_mean) <= max(_MEAN_TOLERANCE * abs(expected_mean), noise):
            return f"the mean is {mean}, against {expected_mean}"
        share = float(np.isclose(answers, expected, rtol=_CLOSE, atol=_CLOSE * abs(expected_mean)).mean())
        if not self.draws and share < _LEAST_CLOSE_SHARE:
            return f"only {share:.1%} of the answers agree"
        return None
