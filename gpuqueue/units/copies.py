"""Rebuilds a unit's functions, classes and objects where its module cannot be imported.

The pickle that translate/python/freeze.py writes calls these. Each thing is made empty and filled
afterwards, since its parts may lead back to it.
"""

from __future__ import annotations

import builtins
import dataclasses
import importlib
import marshal
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from gpuqueue.units.reference import hooks


class Namespace:
    """Stands for a module or an object of the user's, with the attributes that the unit reads."""


class Library:
    """Stands for a module that every worker has. Its own attributes are the stand-ins."""

    def __init__(self, name: str) -> None:
        self.__module = importlib.import_module(name)

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(self.__module, name))


class Computed:
    """Stands for a property. An object from the user's module has its value already, which goes first."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def __get__(self, instance: object, kind: type) -> Any:
        return self if instance is None else self._function(instance)


def bind(function: FunctionType, owner: object) -> MethodType:
    return MethodType(function, owner)


def call_vectorized(function: FunctionType, /, *given: Any, **named: Any) -> Any:
    """Stands for a function under Numba's `@vectorize`."""
    if named or not any(isinstance(part, np.ndarray) for part in given):
        return function(*given, **named)
    together = np.broadcast(*given)
    results = [
        function(*(number if np.ndim(part) else part for number, part in zip(numbers, given, strict=True)))
        for numbers in (together if len(given) > 1 else zip(np.asarray(given[0]).flat))
    ]
    return np.array(results).reshape(together.shape)


def make_object(kind: type) -> object:
    return object.__new__(kind)


def fill_object(thing: object, attributes: dict[str, Any]) -> None:
    vars(thing).update(attributes)


def make_function(code: bytes, fastmath: bool) -> FunctionType:
    # NumPy imports modules through the built-ins of the frame that calls it.
    return FunctionType(marshal.loads(code), {**hooks(fastmath), "__builtins__": builtins})


def fill_function(function: FunctionType, state: tuple[dict[str, Any], Any, dict[str, Any]]) -> None:
    names, function.__defaults__, function.__kwdefaults__ = state
    function.__globals__.update(names)


def fill_class(kind: type, state: tuple[dict[str, Any], dict[str, Any], dict[str, bool] | None]) -> None:
    """`state` holds the members and, of a dataclass, each field's options and the decorator's."""
    members, fields, options = state
    for name, member in members.items():
        setattr(kind, name, member)
    if options is not None:
        kind.__annotations__ = dict.fromkeys(fields, object)
        for name, field_options in fields.items():
            setattr(kind, name, dataclasses.field(**field_options))
        dataclasses.dataclass(**options)(kind)
