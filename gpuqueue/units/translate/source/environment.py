"""Everything outside a unit's text that a translation read, kept to notice changes and to freeze a copy."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import CellType, FunctionType
from typing import Any

import numpy as np

from gpuqueue.units.translate.source.check import Scope, check
from gpuqueue.units.translate.source.definitions import Definition, FunctionSource, read_source

MISSING = object()


@dataclass(eq=False)
class Function:
    """The unit's own function, or a helper."""

    original: FunctionType  # of one that is defined inside another, the outermost
    source: FunctionSource
    scope: Scope
    signature: inspect.Signature
    # The globals, built-ins and closure variables that it read.
    names: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return getattr(self.source.definition, "name", "<lambda>")

    def inner(self, definition: Definition, signature: inspect.Signature) -> Function:
        source = replace(self.source, definition=definition)
        return Function(self.original, source, check(source), signature, self.names)


class Environment:
    def __init__(self) -> None:
        self.functions: dict[FunctionType, Function] = {}
        self.parts: dict[int, dict[Any, Any]] = {}  # the attributes or entries that were read, by owner's id
        self._watched: set[int] = set()
        self._unchanged: list[Callable[[], bool]] = []

    def is_current(self) -> bool:
        return all(unchanged() for unchanged in self._unchanged)

    def function(self, original: FunctionType) -> Function:
        if original not in self.functions:
            source = read_source(original)
            signature = inspect.signature(original, follow_wrapped=False)
            self.functions[original] = Function(original, source, check(source), signature)
            code, defaults, keywords = original.__code__, original.__defaults__, original.__kwdefaults__
            self._unchanged.append(lambda: original.__code__ is code and original.__defaults__ is defaults)
            for name in keywords or ():
                self._watch(lambda name=name: (original.__kwdefaults__ or {}).get(name))
        return self.functions[original]

    def name(self, function: Function, name: str) -> Any:
        """The value of a name that is not local, or MISSING."""
        if name not in function.names:
            original = function.original
            if name in original.__code__.co_freevars:
                cell = (original.__closure__ or ())[original.__code__.co_freevars.index(name)]
                function.names[name] = self._watch(lambda: cell_contents(cell))
            else:
                module, builtin = original.__globals__, getattr(builtins, name, MISSING)
                function.names[name] = self._watch(lambda: module.get(name, builtin))
        return function.names[name]

    def part(self, owner: Any, key: Any) -> Any:
        """An entry of a mapping or an attribute of anything else, or MISSING."""
        parts = self.parts.setdefault(id(owner), {})
        if key not in parts:
            if isinstance(owner, Mapping):
                parts[key] = self._watch(lambda: owner.get(key, MISSING))
            else:
                parts[key] = self._watch(lambda: getattr(owner, key, MISSING))
        return parts[key]

    def watch_contents(self, value: list[Any] | np.ndarray[Any, Any]) -> None:
        if id(value) in self._watched:
            return
        self._watched.add(id(value))
        if isinstance(value, list):
            items = list(value)
            self._unchanged.append(lambda: len(value) == len(items) and all(map(_same, value, items)))
        else:
            contents = (value.shape, value.dtype, value.tobytes())
            self._unchanged.append(lambda: (value.shape, value.dtype, value.tobytes()) == contents)

    def _watch(self, read: Callable[..., Any]) -> Any:
        value = read()
        self._unchanged.append(lambda: _same(read(), value))
        return value


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _same(new: object, old: object) -> bool:
    """A number may be a new object each time. Its text tells 0.0 from -0.0, where == would not."""
    return new is old or (type(new) is type(old) and isinstance(new, int | float) and repr(new) == repr(old))
