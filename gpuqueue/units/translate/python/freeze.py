"""Pickles a unit by value for the python device, with its globals as they were when it was translated.

The copy has real lists and real classes. cloudpickle cannot make it: in the process that pickled a class,
it would put our rewritten methods on the user's own class.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import dataclasses
import functools
import logging
import marshal
import pickle
import sys
from collections.abc import Callable, Mapping, Set
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpuqueue.core.errors import TranslationError
from gpuqueue.units import copies
from gpuqueue.units.prelude import is_in_prelude, vectorizing
from gpuqueue.units.signature import is_named_tuple
from gpuqueue.units.stand_ins import stand_in
from gpuqueue.units.translate.library import calls
from gpuqueue.units.translate.python.rewrite import Rewriter
from gpuqueue.units.translate.source.classes import (
    PROPERTIES,
    SPECIAL_METHODS,
    function_of,
    is_given,
    own_classes,
)
from gpuqueue.units.translate.source.definitions import FunctionSource, read_source
from gpuqueue.units.translate.source.environment import MISSING, Environment, Function, look_up, named_object
from gpuqueue.units.wrapper import is_vectorized, unwrap

# Every worker has these, so their functions and types travel by name.
_SHARED = {"builtins", "cmath", "dataclasses", "functools", "gpuqueue", "itertools", "math", "numpy"}
_SHARED |= {"numbers", "operator", "_operator"}
# An instance of a subclass, such as an enum's member, must not bring the user's module along.
_PLAIN_COPIES: dict[type, Any] = {
    bool: bool, int: int, float: float, complex: complex, str: str.__str__, bytes: bytes
}  # fmt: skip


def freeze(
    function: Function,
    environment: Environment,
    marks: Mapping[ast.AST, str],
    array_steps: Set[ast.AST],
    fastmath: bool,
) -> bytes:
    """Unpickles to the function, and the lines of each file that it came from."""
    freezer = _Freezer(environment, marks, array_steps, fastmath)
    return pickle.dumps((freezer.freeze(function.original), freezer.lines))


class _Call:
    """Unpickles to `function(*arguments)`. Its state comes afterwards, and so may lead back to it."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._recipe: tuple[Any, ...] = (function, arguments)

    def filled(self, fill: Callable[[Any, Any], None], state: Any) -> _Call:
        self._recipe += (state, None, None, fill)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


class _Freezer:
    """Turns what a unit can reach into things that unpickle without the user's modules."""

    def __init__(
        self,
        environment: Environment,
        marks: Mapping[ast.AST, str],
        array_steps: Set[ast.AST],
        fastmath: bool,
    ) -> None:
        self._environment, self._marks, self._fastmath = environment, marks, fastmath
        self._array_steps = array_steps
        # By id. Each original is held beside its copy, so that its id is not used again.
        self._frozen: dict[int, tuple[Any, Any]] = {}
        self.lines: dict[tuple[str, int], str] = {}

    def freeze(self, thing: Any) -> Any:
        if is_vectorized(thing):
            return _Call(functools.partial, copies.call_vectorized, self.freeze(unwrap(thing)))
        if type(thing) is np.vectorize and self._read_parts(thing):
            dtype = thing.otypes and np.dtype(thing.otypes[0])
            return _Call(functools.partial, self.freeze(vectorizing.apply), self.freeze(thing.pyfunc), dtype)
        thing = stand_in(unwrap(thing))
        if id(thing) in self._frozen:
            return self._frozen[id(thing)][1]
        if isinstance(thing, np.generic | np.dtype | range | None) or thing is NotImplemented:
            return thing
        for kind, plain in _PLAIN_COPIES.items():
            if isinstance(thing, kind):
                return plain(thing)
        if isinstance(thing, np.ndarray):
            return self._note(thing, np.array(thing))
        if isinstance(thing, list):
            self._note(thing, []).extend(map(self.freeze, thing))
            return self.freeze(thing)
        if isinstance(thing, tuple):
            items = tuple(map(self.freeze, thing))
            return (
                _Call(tuple.__new__, self._class(type(thing)), items) if own_classes(type(thing)) else items
            )
        if isinstance(thing, FunctionType) and thing in self._environment.functions:
            function = self._environment.functions[thing]
            return self._function(thing, function.source, function.names)
        if isinstance(thing, MethodType) and isinstance(thing.__self__, logging.Logger):
            return None  # its calls are left out
        if isinstance(thing, MethodType):
            return _Call(copies.bind, self.freeze(thing.__func__), self.freeze(thing.__self__))
        if type(thing) is functools.partial:
            make = functools.partial(functools.partial, **self._entries(thing.keywords))
            return _Call(make, self.freeze(thing.func), *map(self.freeze, thing.args))
        if is_in_prelude(thing) and isinstance(thing, type) and thing in self._environment.members:
            return self._class(thing)  # its methods count steps too
        if _is_shared(thing) or calls.knows(thing):
            return self._library(thing) if isinstance(thing, ModuleType) else thing
        if isinstance(thing, type) and self._needs_class(thing):
            return self._class(thing)
        return self._object(thing)

    def _note(self, thing: Any, frozen: Any) -> Any:
        self._frozen[id(thing)] = thing, frozen
        return frozen

    def _entries(self, entries: Mapping[Any, Any]) -> dict[Any, Any]:
        return {self.freeze(key): self.freeze(part) for key, part in entries.items() if part is not MISSING}

    def _read_parts(self, thing: Any) -> dict[Any, Any]:
        return self._environment.parts.get(id(thing), {})

    def _library(self, module: ModuleType) -> _Call:
        frozen = self._note(module, _Call(copies.Library, module.__name__))
        return frozen.filled(copies.fill_object, self._entries(self._read_parts(module)))

    def _object(self, thing: Any) -> Any:
        """Of a mapping, a module or any other object, only what the unit read goes along."""
        parts = self._read_parts(thing)
        if isinstance(thing, Set):
            return self._note(thing, (frozenset if type(thing) is frozenset else set)(self._entries(parts)))
        if isinstance(thing, Mapping):
            in_order = {key: parts[key] for key in thing if key in parts}
            self._note(thing, {}).update(self._entries(in_order | parts))
            return self.freeze(thing)
        kind = self._class(type(thing)) if self._needs_class(type(thing)) else copies.Namespace
        if id(thing) in self._frozen:  # one of the class's methods reads it
            return self.freeze(thing)
        frozen = self._note(thing, _Call(copies.make_object, kind))
        return frozen.filled(copies.fill_object, self._entries(parts))

    def _needs_class(self, kind: type) -> bool:
        return is_named_tuple(kind) or issubclass(kind, BaseException) or kind in self._environment.members

    def _function(self, original: FunctionType, source: FunctionSource, names: Mapping[str, Any]) -> _Call:
        numbers = range(source.definition.lineno, (source.definition.end_lineno or 0) + 1)
        if not is_in_prelude(original):  # a failure there is reported at the user's call
            self.lines |= {(source.path, number): source.line(number) for number in numbers}
        rewriter = Rewriter(source, self._marks, self._array_steps)
        code = marshal.dumps(rewriter.code(original.__name__))
        frozen = self._note(original, _Call(copies.make_function, code, self._fastmath))
        globals_ = self._entries(names)
        globals_ |= {
            key: self._exception(named_object(original, n)) for key, n in rewriter.exceptions.items()
        }
        if "__class__" in original.__code__.co_freevars:
            globals_["__class__"] = self._class(look_up(original, "__class__"))
        state = (globals_, self.freeze(original.__defaults__), self._entries(original.__kwdefaults__ or {}))
        return frozen.filled(copies.fill_function, state)

    def _exception(self, kind: Any) -> Any:
        if isinstance(kind, tuple):
            return tuple(map(self._exception, kind))
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            return Exception
        return kind if _is_shared(kind) else self._class(kind)

    def _class(self, kind: Any) -> Any:
        if id(kind) in self._frozen:
            return self._frozen[id(kind)][1]
        if is_named_tuple(kind) and "_fields" in vars(kind):
            defaults = self.freeze(kind.__new__.__defaults__)
            make = functools.partial(collections.namedtuple, rename=True, defaults=defaults)
            empty = _Call(make, kind.__name__, kind._fields)
        else:
            empty = _Call(type, kind.__name__, self._bases(kind), {})
        if id(kind) in self._frozen:  # a method of one of its bases names it
            return self._frozen[id(kind)][1]
        self._note(kind, empty)
        return empty.filled(copies.fill_class, (self._members(kind), *self._dataclass(kind)))

    def _bases(self, kind: type) -> tuple[Any, ...]:
        """Without those that only serve typing and the like, such as Generic."""
        bases: list[Any] = []
        for base in kind.__bases__:
            if base in own_classes(kind):
                bases.append(self._class(base))
            elif issubclass(base, BaseException | tuple):
                bases.append(next(plain for plain in base.__mro__ if _is_shared(plain)))
        return tuple(bases)

    def _members(self, kind: type) -> dict[str, Any]:
        """What the unit read, and every special method, since Python calls those unasked."""
        read = {name for names in self._environment.members.values() for name in names}
        members = {}
        for name, member in vars(kind).items():
            function = function_of(member)
            if function is not None and (function in self._environment.functions or name in SPECIAL_METHODS):
                with contextlib.suppress(TranslationError):  # Python wrote it, and will again
                    method = self._method(function)
                    wrap = copies.Computed if isinstance(member, PROPERTIES) else type(member)
                    members[name] = method if unwrap(member) is function else _Call(wrap, method)
            elif function is None and name in read and not hasattr(member, "__get__"):
                members[name] = self.freeze(member)
        return self._entries(self._read_parts(kind)) | members

    def _method(self, function: FunctionType) -> Any:
        if function in self._environment.functions or id(function) in self._frozen:
            return self.freeze(function)
        source = read_source(function)
        words = {node.id for node in ast.walk(source.definition) if isinstance(node, ast.Name)}
        found = {word: look_up(function, word) for word in sorted(words)}
        # Data and helpers that the translation never reached may be large, or unable to travel.
        light = {word: part for word, part in found.items() if _is_shared(part) or _is_light(part)}
        return self._function(function, source, light)

    def _dataclass(self, kind: Any) -> tuple[dict[str, Any], dict[str, bool] | None]:
        if "__dataclass_fields__" not in vars(kind):
            return {}, None
        fields = {
            field.name: {
                option: self.freeze(getattr(field, option))
                for option in ("default", "default_factory", "init", "compare", "kw_only")
                if is_given(getattr(field, option))
            }
            for field in dataclasses.fields(kind)
        }
        return fields, {o: getattr(kind.__dataclass_params__, o) for o in ("init", "eq", "order", "frozen")}


def _is_shared(thing: Any) -> bool:
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0] in _SHARED and thing.__name__ in sys.modules
    if isinstance(thing, np.ufunc):
        return getattr(np, thing.__name__, None) is thing
    module = sys.modules.get(str(getattr(thing, "__module__", None))) if callable(thing) else None
    return (
        module is not None
        and _is_shared(module)
        and getattr(module, getattr(thing, "__name__", ""), None) is thing
    )


def _is_light(thing: object) -> bool:
    return isinstance(thing, (type, np.generic, *_PLAIN_COPIES))
