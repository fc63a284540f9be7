"""Spreads, averages and order statistics."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuqueue.units.prelude.primitives import refuse


def _floating(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind in ("f", "c") else a.astype(np.float64)


def _squared(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag


def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    centre = np.mean(a) if axis is None else np.mean(a, axis, keepdims=True)
    if a.dtype.kind == "c":
        squares = np.sum(_squared(a - centre), axis, keepdims=keepdims)
    else:
        squares = np.sum(np.square(a - centre), axis, keepdims=keepdims)
    return (squares / np.float64(max(np.size(a, axis) - ddof, 0))).astype(squares.dtype)


def std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


def nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    return np.sum(np.where(np.isnan(a), False, a), axis, keepdims=keepdims)


def nanprod(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    return np.prod(np.where(np.isnan(a), True, a), axis, keepdims=keepdims)


def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = _floating(a)
    total = nansum(a, axis, keepdims=keepdims)
    return (total / np.sum(a == a, axis, keepdims=keepdims)).astype(a.dtype)


def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = _floating(a)
    centre = nanmean(a) if axis is None else nanmean(a, axis, keepdims=True)
    squares = np.sum(np.square(np.abs(np.where(np.isnan(a), False, a - centre))), axis, keepdims=keepdims)
    freedom = np.sum(a == a, axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, squares / freedom, np.nan).astype(squares.dtype)


def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def nanargmin(a: Any, axis: Any = None) -> Any:
    a = _with_a_number(a, axis)
    return np.argmin(np.where(np.isnan(a), np.inf, a) if a.dtype.kind == "f" else a, axis)


def nanargmax(a: Any, axis: Any = None) -> Any:
    a = _with_a_number(a, axis)
    return np.argmax(np.where(np.isnan(a), -np.inf, a) if a.dtype.kind == "f" else a, axis)


def _with_a_number(a: Any, axis: Any) -> Any:
    a = np.asarray(a)
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return a


def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    a, weights = np.asarray(a), np.asarray(weights)
    if a.ndim != weights.ndim:
        if axis is None or weights.ndim > 1:
            refuse("weights need the array's shape, or one axis and an axis= to go along")
        a, axis = np.moveaxis(a, axis, -1), -1
        if len(weights) != a.shape[-1]:
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis")
    elif a.shape != weights.shape:
        raise TypeError("Axis must be specified when shapes of a and weights differ")
    kind = (
        np.result_type(a, weights) if a.dtype.kind in ("f", "c") else np.result_type(a, weights, np.float64)
    )
    scale = np.sum(weights, axis, dtype=kind)
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(a.astype(kind) * weights, axis) / scale


def median(a: Any, axis: Any = None) -> Any:
    ordered = _ordered(a, axis)
    n = len(ordered)
    middle = np.mean(ordered[(n - 1) // 2 : n // 2 + 1], 0)
    return middle if n == 0 else np.where(np.isnan(ordered[-1]), np.nan, middle)


def nanmedian(a: Any) -> Any:
    a = np.ravel(np.array(a))
    return median(a[a == a])


def _ordered(a: Any, axis: Any) -> Any:
    """Sorted along its first axis."""
    return np.sort(a, None) if axis is None else np.sort(np.moveaxis(np.asarray(a), axis, 0), 0)


def quantile(a: Any, q: Any) -> Any:
    ordered = _floating(np.sort(a, None))
    if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    if np.ndim(q) == 0:
        return _between(ordered, q)
    shares = np.asarray(q)
    found = np.empty(len(shares))
    for i, share in enumerate(shares):
        found[i] = _between(ordered, share)
    return found


def percentile(a: Any, q: Any) -> Any:
    return quantile(a, q / 100 if np.ndim(q) == 0 else np.asarray(q) / 100)


def _between(ordered: Any, share: Any) -> Any:
    place = (len(ordered) - 1) * share
    below = int(place)
    low, high, part = ordered[below], ordered[min(below + 1, len(ordered) - 1)], place - below
    found = high - (high - low) * (1 - part) if part >= 0.5 else low + (high - low) * part
    return np.where(np.isnan(ordered[-1]), np.nan, found)


def cov(m: Any, y: Any = None, *, ddof: int = 1) -> Any:
    """Of two vectors, or of the rows of a matrix."""
    if y is None and np.ndim(m) == 1:
        return var(np.asarray(m, np.result_type(np.asarray(m), np.float64)), ddof=ddof)
    given = np.asarray(m) if y is None else np.vstack((m, y))
    if len(given) == 1:  # NumPy gives a number, where all other lengths give a matrix
        raise TypeError("give the one variable as a vector, not as a matrix")
    rows = given.astype(np.result_type(given, np.float64))
    rows -= rows.mean(1, keepdims=True)
    return (rows @ np.conj(rows.T)) * (1 / np.float64(max(rows.shape[1] - ddof, 0)))


def corrcoef(x: Any, y: Any = None) -> Any:
    spreads = cov(x, y)
    if np.ndim(spreads) == 0:
        return spreads / spreads
    sizes = np.sqrt(np.diagonal(spreads))
    return np.clip(spreads / sizes[:, None] / sizes, -1, 1)


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x = np.asarray(x)
    if minlength < 0 or np.any(x < 0) or (weights is not None and len(weights) != len(x)):
        raise ValueError("bincount takes no negative number, and one weight for each element")
    length = max(minlength, int(x.max()) + 1 if len(x) else 0)
    counts = np.zeros(length, np.int64 if weights is None else np.float64)
    for i, number in enumerate(x):
        counts[number] += 1 if weights is None else weights[i]
    return counts


def histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    a = np.asarray(a).flatten()
    edges = np.array(bins) if np.ndim(bins) else _even_edges(a, bins, range)
    if np.any(edges[1:] < edges[:-1]):
        raise ValueError("bins must increase monotonically")
    counts = np.zeros(len(edges) - 1, np.int64)
    for number in a:
        if edges[0] <= number <= edges[-1]:
            counts[min(np.searchsorted(edges, number, "right"), len(counts)) - 1] += 1
    return counts, edges


def _even_edges(a: Any, bins: int, ends: Any) -> Any:
    low, high = ends if ends is not None else (a.min(), a.max()) if len(a) else (0, 1)
    if bins < 1 or not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError("a histogram needs at least one bin, and a finite range")
    margin = 0.5 if low == high else 0.0
    kind = a.dtype if a.dtype.kind == "f" else np.float64
    return np.linspace(low - margin, high + margin, bins + 1).astype(kind)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.asarray(a) != 0, axis, keepdims=keepdims)


def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any) -> bool:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    return a1.shape == a2.shape and bool(np.all(a1 == a2))
