"""Tells what the user wrote in a class from what Python wrote for it."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from types import FunctionType
from typing import Any

from gpuqueue.units.wrapper import is_cached, unwrap

_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_OTHERS = (
    "new init post_init call bool len getitem iter reversed contains getattr getattribute "
    "eq ne lt le gt ge neg pos abs invert int float complex index round floor ceil trunc"
)
# The methods that Python calls without their being named.
SPECIAL_METHODS = frozenset(
    [f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")]
    + [f"__{name}__" for name in _OTHERS.split()]
)
PROPERTIES = (property, functools.cached_property)


def own_classes(kind: type) -> list[type]:
    """The class and its bases, in the order of lookup, without those of Python and NumPy."""
    return [base for base in kind.__mro__ if not _is_standard(base)]


def _is_standard(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    found = getattr(sys.modules.get(kind.__module__), kind.__name__, None)
    return package == "numpy" or (
        package in sys.stdlib_module_names and (found is kind or package == "builtins")
    )


def function_of(member: Any) -> FunctionType | None:
    """The function of a method of any kind, or of a property."""
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, functools.cached_property):
        member = member.func
    elif isinstance(member, staticmethod | classmethod):
        member = member.__func__
    member = None if is_cached(member) else unwrap(member)
    return member if isinstance(member, FunctionType) else None


def is_generated(member: Any) -> bool:
    """Whether namedtuple or dataclass wrote this member."""
    function = function_of(member)
    if function is None:
        return inspect.isdatadescriptor(member) and type(member).__module__.endswith(
            ("builtins", "collections")
        )
    module = str(function.__globals__.get("__name__"))
    by_dataclass = function.__code__.co_qualname.startswith("__create_fn__")
    return (
        by_dataclass or module in ("collections", "dataclasses", "enum", "reprlib") or "namedtuple_" in module
    )


def is_given(option: object) -> bool:
    """Whether a dataclass's field has this default or factory. A pickled class has a copy of MISSING."""
    return not isinstance(option, type(dataclasses.MISSING))


def overridden_operator(kind: type) -> str | None:
    """The name of an operator that the user's subclass of a built-in type defines anew."""
    names = SPECIAL_METHODS - {"__new__", "__init__", "__post_init__", "__call__", "__getattr__"}
    found = (pair for base in own_classes(kind) for pair in vars(base).items())
    return next(
        (
            name
            for name, member in found
            if name in names and function_of(member) and not is_generated(member)
        ),
        None,
    )
