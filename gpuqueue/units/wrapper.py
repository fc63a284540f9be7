"""Finds the plain function behind a decorator: gpuqueue's own, one of Numba's, or a cache."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from gpuqueue.core.types import Array

_CACHED = type(functools.cache(abs))
_PYTHON_TYPES = {"bool": bool, "int64": int, "float64": float, "complex128": complex}
_DISPATCHERS = ("Dispatcher", "CUDADispatcher")  # that of the package numba-cuda does not derive from Numba's


class Wrapper:
    """The base of `Unit`, by which the translator knows a decorated function without importing its class."""

    function: Any  # a plain function, which mypy would take for a method


def unwrap(thing: Any) -> Any:
    """The function that `thing` was made from, if it is a wrapper that keeps its meaning; else `thing`."""
    if isinstance(thing, Wrapper):
        return thing.function
    if _is_numba(thing, *_DISPATCHERS, "FakeCUDAKernel"):
        return thing.py_func
    if is_cached(thing):
        return unwrap(thing.__wrapped__)
    return thing.__wrapped__ if _is_numba(thing, "DUFunc", "CFunc") else thing


def is_cached(thing: object) -> bool:
    return type(thing) is _CACHED


def is_vectorized(thing: object) -> bool:
    return _is_numba(thing, "DUFunc")


def declared_types(thing: Any) -> tuple[object, ...]:
    """The annotations that the one signature of a Numba decorator stands for.

    Where Numba would take the types from a call's arguments, each is None. Empty for a plain function.
    """
    if _is_numba(thing, "DUFunc") and thing._frozen and len(thing.types) == 1:
        return tuple(number_annotation(np.dtype(code).name) for code in thing.types[0].partition("->")[0])
    # A function that may still compile has the signatures of past calls, which promise nothing.
    if _is_numba(thing, *_DISPATCHERS) and not thing._can_compile and len(thing.signatures) == 1:
        return tuple(map(_annotation, thing.signatures[0]))
    function = unwrap(thing)
    return (
        () if function is thing or is_cached(thing) else (None,) * len(inspect.signature(function).parameters)
    )


def _annotation(numba_type: Any) -> object:
    if hasattr(numba_type, "ndim"):
        return Array[getattr(np, str(numba_type.dtype), object)]  # type: ignore[misc]
    return number_annotation(str(numba_type))


def number_annotation(name: str) -> object:
    return _PYTHON_TYPES.get(name) or getattr(np, name, object)


def _is_numba(thing: object, *class_names: str) -> bool:
    """By name, so that Numba need not be installed."""
    return any(
        kind.__name__ in class_names and kind.__module__.startswith("numba") for kind in type(thing).__mro__
    )
