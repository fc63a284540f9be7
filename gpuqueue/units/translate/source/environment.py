"""Everything outside a unit's text that a translation read, kept to notice changes and to freeze a copy."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import inspect
from collections.abc import Callable, Hashable, Mapping, Set
from dataclasses import dataclass, field, replace
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from gpuqueue.units.item_limits import ItemLimits
from gpuqueue.units.translate.source.check import Scope, check
from gpuqueue.units.translate.source.classes import is_generated, is_given, own_classes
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
    """Reads globals, attributes and helpers for the translator, and remembers what it found."""

    def __init__(self, limits: ItemLimits) -> None:
        self.limits = limits
        self.functions: dict[FunctionType, Function] = {}
        self.parts: dict[int, dict[Any, Any]] = {}  # the attributes or entries that were read, by owner's id
        self.members: dict[type, dict[str, Any]] = {}  # the methods and the like that were used, by class
        self._watched: set[Hashable] = set()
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
            function.names[name] = self._watch(lambda: look_up(function.original, name))
        return function.names[name]

    def part(self, owner: Any, key: Any) -> Any:
        """An entry of a mapping, True for an element of a set, any other object's attribute, or MISSING."""
        parts = self.parts.setdefault(id(owner), {})
        if key not in parts:
            if isinstance(owner, Mapping):
                parts[key] = self._watch(lambda: owner.get(key, MISSING))
            elif isinstance(owner, Set):
                parts[key] = self._watch(lambda: key in owner or MISSING)
            else:
                parts[key] = self._watch(lambda: getattr(owner, key, MISSING))
        return parts[key]

    def entries(self, owner: Mapping[Any, Any] | Set[Any]) -> dict[Any, Any]:
        """All of a mapping or a set."""
        keys = list(owner)
        if (id(owner), None) not in self._watched:
            self._watched.add((id(owner), None))
            self._unchanged.append(lambda: list(owner) == keys)
        return {key: self.part(owner, key) for key in keys}

    def member(self, kind: type, name: str, after: type | None = None) -> Any:
        """What the user's own classes define under `name` for instances of `kind`, or MISSING.

        With `after`, the search starts past that class, as super() does.
        """
        classes = own_classes(kind)
        classes = classes[classes.index(after) + 1 :] if after in classes else classes
        key = f"{after.__name__}.super.{name}" if after else name

        def read() -> Any:
            return next((vars(owner)[name] for owner in classes if name in vars(owner)), MISSING)

        if (id(kind), key) not in self._watched:
            self._watched.add((id(kind), key))
            self._watch(read)
        if (found := read()) is not MISSING and not is_generated(found):
            self.members.setdefault(kind, {})[key] = found
            return found
        return MISSING

    def needs_class(self, kind: type) -> None:
        """Notes that the python device must have a real copy of the class, if it is the user's."""
        if kind in own_classes(kind):
            self.members.setdefault(kind, {})

    def fields(self, kind: Any) -> tuple[dataclasses.Field[Any], ...]:
        """Those of a dataclass."""
        fields = dataclasses.fields(kind)
        if "<fields>" not in self.members.setdefault(kind, {}):
            self.members[kind]["<fields>"] = tuple(
                (
                    field.name,
                    field.init,
                    field.compare,
                    *filter(is_given, (field.default, field.default_factory)),
                )
                for field in fields
            )
        return fields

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


def look_up(function: FunctionType, name: str) -> Any:
    """What a name that is not local to `function` means now, or MISSING."""
    if name in function.__code__.co_freevars:
        return cell_contents((function.__closure__ or ())[function.__code__.co_freevars.index(name)])
    return function.__globals__.get(name, getattr(builtins, name, MISSING))


def named_object(function: FunctionType, node: ast.expr) -> Any:
    """What a name or a dotted name in `function` means now, or MISSING. It stays out of the digest."""
    if isinstance(node, ast.Attribute):
        return getattr(named_object(function, node.value), node.attr, MISSING)
    return look_up(function, node.id) if isinstance(node, ast.Name) else MISSING


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _same(new: object, old: object) -> bool:
    """A number or a bound method may be a new object each time. Only its text tells 0.0 from -0.0."""
    if new is old or type(new) is not type(old):
        return new is old
    if isinstance(new, MethodType | BuiltinMethodType):
        return new == old
    return isinstance(new, int | float | complex) and repr(new) == repr(old)
