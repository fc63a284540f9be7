"""Linear algebra for small matrices. As in NumPy, float32 is worked on in float64."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from gpuqueue.units.prelude.primitives import is_constant, refuse


def _kind(a: Any) -> Any:
    return a.dtype if a.dtype.kind in ("f", "c") else np.float64


def _square(a: Any, kind: Any) -> Any:
    """A copy to work on."""
    if a.ndim != 2:
        refuse("this takes one matrix; loop over the first axis of a stack of them")
    if a.shape[0] != a.shape[1]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a.astype(np.result_type(kind, np.float64))


def _swap(rows: Any, i: int, k: int) -> None:
    for j in range(rows.shape[1]):
        rows[i, j], rows[k, j] = rows[k, j], rows[i, j]


def _eliminate(a: Any, b: Any) -> int:
    """Makes `a` upper triangular, with partial pivoting, and does the same to `b` unless it is None.

    Gives the sign of the permutation, or 0 if `a` is singular.
    """
    n, sign = len(a), 1
    for k in range(n):
        pivot, largest = k, abs(a[k, k])
        for i in range(k + 1, n):
            if abs(a[i, k]) > largest:
                pivot, largest = i, abs(a[i, k])
        if largest == 0:
            return 0
        for i in range(k + 1, n):
            if i == pivot:  # so that every index is a constant once the loops are unrolled
                sign = -sign
                _swap(a, i, k)
                if b is not None:
                    _swap(b, i, k)
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= factor * a[k, j]
            if b is not None:
                for j in range(b.shape[1]):
                    b[i, j] -= factor * b[k, j]
    return sign


def _solve_in_place(a: Any, x: Any) -> None:
    if _eliminate(a, x) == 0:
        raise LinAlgError("Singular matrix")
    for i in range(len(a) - 1, -1, -1):
        for j in range(x.shape[1]):
            rest = x[i, j]
            for k in range(len(a) - 1, i, -1):
                rest -= a[i, k] * x[k, j]
            x[i, j] = rest / a[i, i]


def solve(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    kind = np.result_type(_kind(a), _kind(b))
    work = _square(a, kind)
    if len(b) != len(a):
        raise ValueError("solve: the right side needs a row for each of the matrix's")
    x = b.astype(work.dtype)
    _solve_in_place(work, x[:, None] if x.ndim == 1 else x)
    return np.asarray(x, kind)


def inv(a: Any) -> Any:
    a = np.asarray(a)
    work = _square(a, a.dtype)
    x = np.eye(len(a), dtype=work.dtype)
    _solve_in_place(work, x)
    return np.asarray(x, _kind(a))


def det(a: Any) -> Any:
    a = np.asarray(a)
    work = _square(a, a.dtype)
    sign = _eliminate(work, None)
    return np.where(sign == 0, 0, sign * np.prod(np.diagonal(work))).astype(_kind(a))


def cholesky(a: Any, /) -> Any:
    a = np.asarray(a)
    lower = _square(a, a.dtype)
    for i in range(len(a)):
        for j in range(len(a)):
            rest = lower[i, j]
            if j > i:
                lower[i, j] = 0
                continue
            for k in range(j):
                rest -= lower[i, k] * np.conj(lower[j, k])
            if j < i:
                lower[i, j] = rest / lower[j, j]
            elif rest.real <= 0:
                raise LinAlgError("Matrix is not positive definite")
            else:
                lower[i, i] = np.sqrt(rest.real)
    return np.asarray(lower, _kind(a))


def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if _is_planar(a) or _is_planar(b):
        refuse("a unit takes the cross product of vectors of 3; for 2, write a[0] * b[1] - a[1] * b[0]")
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("a unit takes the cross product of vectors of 3 numbers")
    parts = (
        a[..., 1] * b[..., 2] - a[..., 2] * b[..., 1],
        a[..., 2] * b[..., 0] - a[..., 0] * b[..., 2],
        a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0],
    )
    return np.array(parts) if a.ndim == b.ndim == 1 else np.stack(parts, -1)


def _is_planar(a: Any) -> bool:
    return is_constant(a.shape[-1]) and a.shape[-1] == 2


def outer(a: Any, b: Any) -> Any:
    return _flat(a)[:, None] * _flat(b)


def inner(a: Any, b: Any, /) -> Any:
    return np.dot(a, np.transpose(b))


def kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if a.ndim == b.ndim == 1:
        return (a[:, None] * b).ravel()
    x, y = np.atleast_2d(a), np.atleast_2d(b)
    return (x[:, None, :, None] * y[:, None, :]).reshape(len(x) * len(y), x.shape[1] * y.shape[1])


def _flat(a: Any) -> Any:
    a = np.atleast_1d(a)
    return a if a.ndim == 1 else a.flatten()


def trace(a: Any, offset: int = 0) -> Any:
    return np.sum(np.diagonal(a, offset))


def matrix_norm(x: Any, order: Any) -> Any:
    sums = np.sum(np.abs(np.asarray(x, _kind(x))), 0 if abs(order) == 1 else 1)
    return np.max(sums) if order > 0 else np.min(sums)
