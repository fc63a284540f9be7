"""Digests the user's own code: a unit's syntax, and each helper and value that it reads.

Checkpoints hold the digest, so later releases must give the same. Nothing that we generate goes into it.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import json
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from gpuqueue.units.signature import is_named_tuple
from gpuqueue.units.stand_ins import replaced_name
from gpuqueue.units.translate.source.classes import PROPERTIES, function_of
from gpuqueue.units.translate.source.environment import Environment, Function
from gpuqueue.units.wrapper import unwrap

_LIBRARIES = ("builtins", "math", "cmath", "numpy", "gpuqueue")
# The annotations that count are those of the parameters and outputs, which `Program.identity` adds.
_IGNORED_FIELDS = {"annotation", "returns", "ctx", "kind", "type_comment"}


def digest_own_code(function: Function, environment: Environment) -> str:
    description = _Describer(environment).describe(function.original)
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


class _Describer:
    """Turns what a unit read into lists that JSON can hold."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._numbers: dict[int, int] = {}  # of the objects met so far, which may lead to each other

    def describe(self, thing: Any) -> object:
        thing = unwrap(thing)
        if replaced := replaced_name(thing):
            return ["library", *replaced]
        if plain := _plain(thing):
            return plain
        if isinstance(thing, tuple | list):
            return [
                "tuple",
                getattr(thing, "_fields", ()),
                *map(self.describe, thing),
                *self._class_of(thing),
            ]
        if isinstance(thing, MethodType):
            return ["method", self.describe(thing.__func__), self.describe(thing.__self__)]
        if isinstance(thing, (*PROPERTIES, staticmethod, classmethod)):
            return [type(thing).__name__, self.describe(function_of(thing))]
        if type(thing) is functools.partial:
            return ["partial", self.describe((thing.func, *thing.args)), self._entries(thing.keywords)]
        if id(thing) in self._numbers:
            return ["again", self._numbers[id(thing)]]
        self._numbers[id(thing)] = len(self._numbers)
        if is_named_tuple(thing):
            fields = ["fields", thing._fields, self._entries(thing._field_defaults)]
            members = self._members(thing)
            read = self._entries(self._environment.parts.get(id(thing), {})) if members else []
            return [*fields, *members, *read]
        if isinstance(thing, FunctionType) and thing in self._environment.functions:
            function = self._environment.functions[thing]
            defaults = self.describe(thing.__defaults__), self._entries(thing.__kwdefaults__ or {})
            return ["function", list(_syntax(function)), defaults, self._entries(function.names)]
        parts = self._entries(self._environment.parts.get(id(thing), {}))
        members = self._members(thing) if isinstance(thing, type) else self._class_of(thing)
        return ["object", _library_name(thing), parts, *members]

    def _members(self, kind: type) -> list[object]:
        """Nothing for a class none of whose methods was used, so that older digests still hold."""
        return self._entries(self._environment.members.get(kind, {}))

    def _class_of(self, thing: object) -> list[object]:
        return [self.describe(type(thing))] if self._environment.members.get(type(thing)) else []

    def _entries(self, entries: Mapping[Any, Any]) -> list[object]:
        """In an order of their own, not that in which the translator read them."""
        keys = sorted(entries, key=lambda key: json.dumps(_plain(key)))
        return [(self.describe(key), self.describe(entries[key])) for key in keys]


def _plain(thing: object) -> list[object] | None:
    if isinstance(thing, np.ndarray | np.generic):
        array = np.asarray(thing, thing.dtype.newbyteorder("<"))
        return ["array", array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
    if isinstance(thing, np.dtype):
        return ["dtype", thing.name]
    if isinstance(thing, bool | str | None):
        return ["word", thing]
    if isinstance(thing, int):
        return ["int", hex(thing)]
    if isinstance(thing, float):
        return ["float", thing.hex()]
    if isinstance(thing, complex):
        return ["complex", thing.real.hex(), thing.imag.hex()]
    if isinstance(thing, range):
        return ["range", thing.start, thing.stop, thing.step]
    return ["bytes", thing.hex()] if isinstance(thing, bytes) else None


def _library_name(thing: object) -> str:
    """Of a library's function or type. It leaves out the submodule, since libraries move things about."""
    module = "numpy" if isinstance(thing, np.ufunc) else getattr(thing, "__module__", "")
    package = str(module).partition(".")[0]
    return f"{package}.{getattr(thing, '__name__', '')}" if callable(thing) and package in _LIBRARIES else ""


def _syntax(function: Function) -> Iterator[object]:
    """Not `ast.dump`, which differs among Python's versions. Empty fields, as new ones are, are left out."""
    nodes: list[ast.AST] = [function.source.definition.args, *_without_docstrings(function.source.body)]
    yield len(nodes)
    for node in nodes:  # it grows, so that deep code needs no deep stack
        fields: dict[str, object] = {}
        # An f-string is only ever a message, and Python's versions cut it into different pieces.
        for name, value in () if isinstance(node, ast.JoinedStr) else sorted(ast.iter_fields(node)):
            parts = _without_docstrings(value) if isinstance(value, list) else [value]
            if parts and value is not None and name not in _IGNORED_FIELDS:
                nodes += [part for part in parts if isinstance(part, ast.AST)]
                fields[name] = ["node" if isinstance(part, ast.AST) else _plain(part) for part in parts]
        yield type(node).__name__, fields


def _without_docstrings(parts: list[Any]) -> list[Any]:
    return [p for p in parts if not (isinstance(p, ast.Expr) and isinstance(p.value, ast.Constant))]
