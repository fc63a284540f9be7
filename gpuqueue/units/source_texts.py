"""Carries the text of a unit and its helpers along when it is pickled, as for a Dask task.

cloudpickle sends only a function's bytecode, and drops its file's name.
"""

from __future__ import annotations

import functools
import linecache
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from gpuqueue.units.wrapper import unwrap

_UNNAMED = "<dynamic-code>"  # cloudpickle's name for every file
_MOST_KEPT = 1024

_received: dict[tuple[str, str], None] = {}  # paths and texts, the newest last


def path_of(function: FunctionType) -> str:
    path = function.__code__.co_filename
    return function.__globals__.get("__file__", path) if path == _UNNAMED else path


def received() -> list[tuple[str, str]]:
    """The paths and texts that units have brought, the newest first."""
    return list(_received)[::-1]


def receive(texts: Mapping[str, str]) -> None:
    for entry in texts.items():
        _received.pop(entry, None)
        _received[entry] = None
    for entry in list(_received)[:-_MOST_KEPT]:
        _received.pop(entry, None)


def gather(unit: FunctionType) -> dict[str, str]:
    """The files and notebook cells that define the unit and what it reaches in its own module or script."""
    modules = (unit.__module__, "__main__")
    texts: dict[str, str] = {}
    found: dict[int, Any] = {}
    waiting: list[Any] = [unit]
    while waiting:
        thing = unwrap(waiting.pop())
        if id(thing) in found:
            continue
        found[id(thing)] = thing
        if isinstance(thing, FunctionType) and thing.__module__ in modules:
            path = path_of(thing)
            if lines := linecache.getlines(path, thing.__globals__):
                texts[path] = "".join(lines)
        waiting += filter(_may_hold_code, _neighbours(thing, modules))
    return texts


def _may_hold_code(thing: object) -> bool:
    return not isinstance(thing, int | float | complex | str | bytes)


def _neighbours(thing: Any, modules: tuple[str, ...]) -> Iterator[Any]:
    if isinstance(thing, functools.partial):
        yield from (thing.func, thing.args, thing.keywords)
    elif isinstance(thing, MethodType | staticmethod | classmethod | property):
        yield from (getattr(thing, name, None) for name in ("__func__", "__self__", "fget"))
    elif isinstance(thing, tuple | list | dict):
        yield from (type(thing), *(thing.values() if isinstance(thing, dict) else thing))
    elif isinstance(thing, FunctionType):
        if thing.__module__ in modules:
            yield from (thing.__globals__.get(name) for name in _names(thing.__code__))
        yield from (thing.__defaults__, thing.__kwdefaults__)
        yield from (cell.cell_contents for cell in thing.__closure__ or () if cell != CellType())
    elif getattr(thing, "__module__", None) in modules:
        yield from (*getattr(thing, "__bases__", [type(thing)]), *getattr(thing, "__dict__", {}).values())


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
