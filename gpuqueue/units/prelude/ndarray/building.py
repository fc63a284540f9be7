"""Arrays that are made from the parts of others."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuqueue.units.prelude.primitives import refuse


def eye(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    made = np.zeros((N, N if M is None else M), dtype)
    _set_diagonal(made, k, 1)
    return made


def identity(n: int, dtype: Any = float) -> Any:
    return eye(n, dtype=dtype)


def diag(v: Any, k: int = 0) -> Any:
    v = np.asarray(v)
    if v.ndim != 1:
        return np.diagonal(v, k)
    made = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    _set_diagonal(made, k, v)
    return made


def fill_diagonal(a: Any, val: Any) -> None:
    _set_diagonal(a, 0, val if np.ndim(val) == 0 else np.array(val))


def _set_diagonal(matrix: Any, k: int, new: Any) -> None:
    """An array of new values is repeated as often as needed."""
    for i in range(len(np.diagonal(matrix, k))):
        matrix[i + max(-k, 0), i + max(k, 0)] = new if np.ndim(new) == 0 else new[i % len(new)]


def tril(m: Any, k: int = 0) -> Any:
    m = np.asarray(m)
    return np.where(np.arange(m.shape[-1]) <= np.arange(m.shape[-2])[:, None] + k, m, False)


def triu(m: Any, k: int = 0) -> Any:
    m = np.asarray(m)
    return np.where(np.arange(m.shape[-1]) >= np.arange(m.shape[-2])[:, None] + k, m, False)


def stack(arrays: Any, axis: int = 0) -> Any:
    return np.concatenate(tuple(np.expand_dims(np.asarray(part), axis) for part in arrays), axis)


def vstack(tup: Any) -> Any:
    return np.concatenate(tuple(np.atleast_2d(part) for part in tup))


def hstack(tup: Any) -> Any:
    parts = tuple(np.atleast_1d(part) for part in tup)
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def column_stack(tup: Any) -> Any:
    return np.concatenate(tuple(np.atleast_2d(part).T if np.ndim(part) < 2 else part for part in tup), 1)


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    rows = np.moveaxis(np.asarray(a), axis, 0)
    if n < 0:
        raise ValueError("the order of diff must not be negative")
    if n == 0:
        return np.asarray(a)
    changes = _changes(rows)
    for _ in range(n - 1):
        changes[:-1] = _changes(changes)
    return np.moveaxis(changes[: max(len(rows) - n, 0)] if n > 1 else changes, 0, axis)


def _changes(rows: Any) -> Any:
    return rows[1:] != rows[:-1] if rows.dtype.kind == "b" else rows[1:] - rows[:-1]


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    y = np.asarray(y)
    return np.sum((dx if x is None else diff(x)) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def roll(a: Any, shift: int, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None and a.ndim > 1:
        return _rolled(a.flatten(), shift, 0).reshape(a.shape)
    return _rolled(a, shift, 0 if axis is None else axis)


def _rolled(a: Any, shift: int, axis: int) -> Any:
    made = np.empty_like(a)
    old, new = np.moveaxis(a, axis, 0), np.moveaxis(made, axis, 0)
    by = shift % max(len(old), 1)
    new[by:], new[:by] = old[: len(old) - by], old[len(old) - by :]
    return made


def repeat(a: Any, repeats: int) -> Any:
    flat = np.atleast_1d(a).flatten()
    made = np.empty((len(flat), repeats), flat.dtype)
    made[:] = flat[:, None]
    return made.ravel()


def tile(A: Any, reps: Any) -> Any:
    row = np.atleast_1d(A)
    if row.ndim > 1 or np.size(reps) > 2:
        refuse("a unit tiles a vector, in one or two dimensions; assign to slices of np.empty")
    rows, times = (1, reps) if np.ndim(reps) == 0 else (1, *reps)[-2:]
    made = np.empty((rows, times, len(row)), row.dtype)
    made[:] = row
    return made.reshape(rows, times * len(row)) if np.size(reps) == 2 else made.ravel()


def take(a: Any, indices: Any, axis: Any = None) -> Any:
    a, places = np.asarray(a), np.asarray(indices, np.int64)
    if axis is None or a.ndim == 1:
        return (a if a.ndim == 1 else a.flatten())[places]
    if places.ndim > 1:
        refuse("along an axis, a unit takes one index or a vector of them; use a subscript")
    found = np.moveaxis(a, axis, 0)[places]
    return np.moveaxis(found, 0, axis) if places.ndim else found.copy()


def flatnonzero(a: Any) -> Any:
    a = np.asarray(a)
    return np.nonzero(a if a.ndim == 1 else a.flatten())[0]


def argwhere(a: Any) -> Any:
    return column_stack(np.nonzero(a))


def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    rows = np.asarray(arr).flatten() if axis is None else np.moveaxis(np.asarray(arr), axis, 0)
    kept = np.ones(len(rows), np.bool_)
    kept[obj] = False
    return rows[kept] if axis is None else np.moveaxis(rows[kept], 0, axis)


def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return np.power(base, np.linspace(start, stop, num, endpoint))


def meshgrid(x: Any, y: Any, /, *, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        refuse("indexing must be 'xy' or 'ij'")
    x, y = np.asarray(x), np.asarray(y)
    if indexing == "xy":
        return np.full((len(y), len(x)), x), np.full((len(y), len(x)), y[:, None])
    return np.full((len(x), len(y)), x[:, None]), np.full((len(x), len(y)), y)


def gradient(f: Any, spacing: Any = 1.0, /) -> Any:
    f = np.asarray(f)
    if f.ndim != 1 or np.ndim(spacing) != 0:
        refuse("a unit takes the gradient of a vector with even spacing; write the differences of slices")
    if len(f) < 2:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    y = f if f.dtype.kind in ("f", "c") else f.astype(np.float64)
    slopes = np.empty_like(y)
    slopes[1:-1] = (y[2:] - y[:-2]) / (2.0 * spacing)
    slopes[0], slopes[-1] = (y[1] - y[0]) / spacing, (y[-1] - y[-2]) / spacing
    return slopes


def polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    y = (x * False).astype(np.result_type(p, x))
    for coefficient in p:
        y = y * x + coefficient
    return y


def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    if mode not in ("full", "same", "valid"):
        refuse("mode must be 'full', 'same' or 'valid'")
    a, v = np.asarray(a), np.asarray(v)
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if short == 0:
        raise ValueError("convolve needs two arrays that are not empty")
    first = 0 if mode == "full" else (short - 1) // 2 if mode == "same" else short - 1
    count = long + short - 1 if mode == "full" else long if mode == "same" else long - short + 1
    made = np.empty(count, np.result_type(a, v))
    for i in range(count):
        low, high = max(first + i - len(v) + 1, 0), min(first + i + 1, len(a))
        made[i] = a[low:high] @ v[first + i - high + 1 : first + i - low + 1][::-1]
    return made


def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    made = np.array(list(iter), dtype)
    if count > len(made):
        raise ValueError("the iterator is too short")
    return made if count < 0 else made[:count]
