"""Holds the lists of the python device to `max_list_length`, as those of compiled code are held."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from gpuqueue.units.intrinsics import running
from gpuqueue.units.reference_errors import LimitError


def _require(length: int) -> None:
    if length > running.limits.max_list_length:
        raise LimitError(running.limits.too_long)


def listed(elements: Iterable[Any] = (), /) -> list[Any]:
    result = list(itertools.islice(elements, running.limits.max_list_length + 1))
    _require(len(result))
    return result


def _extend(items: list[Any], elements: Iterable[Any], /) -> None:
    added = listed(elements)
    _require(len(items) + len(added))
    items += added


def _add_one(method: Callable[..., None], *arguments: Any) -> None:
    _require(len(method.__self__) + 1)  # type: ignore[attr-defined]
    method(*arguments)


def limited(function: Any) -> Any:
    """What to call in place of `function`."""
    if function is list:
        return listed
    if type(getattr(function, "__self__", None)) is not list:
        return function
    if function.__name__ == "extend":
        return functools.partial(_extend, function.__self__)
    return functools.partial(_add_one, function) if function.__name__ in ("append", "insert") else function


def check_operands(function: Callable[..., Any], left: Any, right: Any) -> None:
    """Before an operator, one of whose operands is a list."""
    if function in (operator.mul, operator.imul):
        items, times = (left, right) if type(left) is list else (right, left)
        if hasattr(times, "__index__") and not getattr(times, "ndim", 0):
            _require(len(items) * int(times))
    elif type(left) is list and (function is operator.iadd or type(right) is list):
        _require(len(left) + operator.length_hint(right))


class Sliced:
    """Stands for what a slice is assigned to."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def __setitem__(self, part: slice, elements: Any) -> None:
        if type(self._container) is list:
            elements = listed(elements)
            _require(len(self._container) - len(self._container[part]) + len(elements))
        self._container[part] = elements


def sort(our_sorted: Callable[..., list[Any]], owner: Any, /, *arguments: Any, **options: Any) -> Any:
    """`owner.sort(...)`, with the steps that compiled code takes."""
    if type(owner) is not list:
        return owner.sort(*arguments, **options)
    owner[:] = our_sorted(owner, *arguments, **options)
    return None
