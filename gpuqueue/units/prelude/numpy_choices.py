"""The functions of `np.random` that pick from an array, or reorder one."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from gpuqueue.units.intrinsics import random
from gpuqueue.units.prelude import primitives, python_random, samplers


def shuffle(x: Any) -> None:
    if isinstance(x, np.ndarray) and x.ndim > 1:
        x[:] = x[_shuffled_places(len(x))]
    else:
        python_random.shuffle(x)


def permutation(x: Any) -> Any:
    if np.ndim(x) == 0:
        return _shuffled_places(operator.index(x))
    array = np.asarray(x)
    return array[_shuffled_places(len(array))]


def _shuffled_places(count: int) -> Any:
    places = np.arange(count)
    python_random.shuffle(places)
    return places


def choice(a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if np.ndim(a) == 0:
        return _places(operator.index(a), size, replace, p)
    array = np.asarray(a)
    return array[_places(len(array), size, replace, p)]


def _places(count: int, size: Any, replace: bool, p: Any) -> Any:
    if size is None:
        return _any_place(count) if p is None else _weighted_place(p, _checked_total(count, p))
    if p is None and replace:
        return primitives.sample(_any_place, int, size, count)
    places = np.empty(size, np.int64)
    if not replace and places.size > count:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    if p is None:
        _pick_distinct(places.reshape(-1), count)
    else:
        _pick_weighted(places.reshape(-1), np.array(p, np.float64), _checked_total(count, p), replace)
    return places


def _any_place(count: int) -> int:
    if count <= 0:
        raise ValueError("a cannot be empty unless no samples are taken")
    return samplers.between(0, count - 1)


def _pick_distinct(places: Any, count: int) -> None:
    """Each pick is from one place more than the last, and moves earlier ones up past it.

    So the population takes no memory.
    """
    for taken in range(len(places)):
        place = samplers.between(0, count - len(places) + taken)
        for earlier in range(taken):
            if places[earlier] >= place:
                places[earlier] += 1
        places[taken] = place


def _pick_weighted(places: Any, weights: Any, total: float, replace: bool) -> None:
    for taken in range(len(places)):
        if total <= 0.0:
            raise ValueError("Fewer non-zero entries in p than size")
        places[taken] = _weighted_place(weights, total)
        if not replace:
            weights[places[taken]] = 0.0
            total = float(weights.sum())


def _checked_total(count: int, p: Any) -> float:
    if len(p) != count:
        raise ValueError("a and p must have same size")
    total, tolerance = 0.0, 2.0**-26
    for chance in p:
        if not chance >= 0:
            raise ValueError("probabilities are not non-negative")
        total += float(chance)
        if isinstance(chance, np.float32):
            tolerance = 2.0**-11.5
    if abs(total - 1.0) > tolerance:
        raise ValueError("probabilities do not sum to 1")
    return total


def _weighted_place(weights: Any, total: float) -> int:
    """What rounding leaves over goes to the last place that has any weight."""
    rest, chosen = random() * total, 0
    for place in range(len(weights)):
        if weights[place] > 0:
            rest, chosen = rest - float(weights[place]), place
            if rest < 0.0:
                break
    return chosen
