"""Sorting, and searching what is sorted. NaN comes last."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuqueue.units.prelude.primitives import refuse


def _is_before(x: Any, y: Any) -> Any:
    return x < y or (y != y and x == x)


def _shell_sort(keys: Any, order: Any) -> None:
    """It needs no stack. Unless `order` is None it moves with the keys and breaks ties, so that is stable."""
    n, gap = len(keys), 1
    while gap < n // 4:
        gap = gap * 9 // 4 + 1
    while gap > 0:
        for i in range(gap, n):
            key, place, j = keys[i], 0 if order is None else order[i], i
            while j >= gap:
                other = keys[j - gap]
                wins_tie = order is not None and not _is_before(other, key) and place < order[j - gap]
                if not (_is_before(key, other) or wins_tie):
                    break
                keys[j] = other
                if order is not None:
                    order[j] = order[j - gap]
                j -= gap
            keys[j] = key
            if order is not None:
                order[j] = place
        gap = 1 if gap == 2 else gap * 4 // 9


def _sort_rows(keys: Any, order: Any) -> None:
    if keys.ndim == 1:
        _shell_sort(keys, order)
    elif keys.ndim == 2:
        for i in range(len(keys)):
            _shell_sort(keys[i], None if order is None else order[i])
    elif keys.ndim == 3:
        for i in range(len(keys)):
            for j in range(keys.shape[1]):
                _shell_sort(keys[i, j], None if order is None else order[i, j])
    else:
        refuse("a unit sorts arrays of up to three dimensions; loop over the first axis")


def sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    _sort_rows(np.moveaxis(a, axis, -1), None)


def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    keys = np.asarray(a).flatten() if axis is None else np.array(a)
    sort_in_place(keys, -1 if axis is None else axis)
    return keys


def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    keys = np.asarray(a).flatten() if axis is None else np.array(a)
    order, along = np.empty(keys.shape, np.int64), -1 if axis is None else axis
    rows = np.moveaxis(order, along, -1)
    rows[...] = np.arange(keys.shape[along])
    _sort_rows(np.moveaxis(keys, along, -1), rows)
    return order


def unique(ar: Any) -> Any:
    keys, count = sort(ar, None), 0
    for key in keys:
        if count == 0 or _is_before(keys[count - 1], key):
            keys[count] = key
            count += 1
    return keys[:count]


def _place(a: Any, value: Any, is_right: bool) -> int:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        if not _is_before(value, a[middle]) if is_right else _is_before(a[middle], value):
            low = middle + 1
        else:
            high = middle
    return low


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right"):
        refuse("side must be 'left' or 'right'")
    a, v = np.asarray(a), np.asarray(v)
    if v.ndim == 0:
        return np.int64(_place(a, v, side == "right"))
    places = np.empty(v.size, np.int64)
    for i, value in enumerate(v if v.ndim == 1 else v.flatten()):
        places[i] = _place(a, value, side == "right")
    return places.reshape(v.shape)


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = np.asarray(bins), "left" if right else "right"
    if np.all(bins[1:] >= bins[:-1]):
        return searchsorted(bins, x, side)
    if not np.all(bins[1:] <= bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - searchsorted(bins[::-1], x, side)


def isin(element: Any, test_elements: Any) -> Any:
    return np.any(np.expand_dims(np.asarray(element), -1) == np.asarray(test_elements).flatten(), -1)


def _interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    last = len(xp) - 1
    if x != x and last > 0:
        return x
    if x < xp[0]:
        return np.float64(fp[0] if left is None else left)
    if x > xp[last]:
        return np.float64(fp[last] if right is None else right)
    j = max(_place(xp, x, True) - 1, 0)
    x0, y0 = np.float64(xp[j]), np.float64(fp[j])
    if j == last or x0 == x:
        return y0
    x1, y1 = np.float64(xp[j + 1]), np.float64(fp[j + 1])
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if y != y:  # an infinity at one end may still leave an answer from the other
        y = slope * (x - x1) + y1
    return y0 if y != y and y0 == y1 else y


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x), np.asarray(xp), np.asarray(fp)
    if len(xp) != len(fp) or (len(xp) == 0 and x.size > 0):
        raise ValueError("xp and fp must be of one length, and not empty")
    if x.ndim == 0:
        return _interpolated(np.float64(x), xp, fp, left, right)
    found = np.empty(x.size)
    for i, value in enumerate(x if x.ndim == 1 else x.flatten()):
        found[i] = _interpolated(np.float64(value), xp, fp, left, right)
    return found.reshape(x.shape)
