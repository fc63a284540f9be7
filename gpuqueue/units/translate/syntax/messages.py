"""Texts that are made as the unit runs, and the calls that would show them.

Such a text can only be passed along, as to an exception, so what it says is never worked out.
"""

from __future__ import annotations

import ast
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpuqueue.units.prelude import primitives
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.values import Composite, RefusalError, Scalar, Static, Value
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import TRUE
from gpuqueue.units.translate.library import arithmetic, arrays, calls, iterables
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.source.check import FAILS, SKIPPED, message_text
from gpuqueue.units.translate.source.environment import named_object
from gpuqueue.units.translate.syntax import call_syntax, expressions

_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)
_QUIET_LOGS = (logging.debug, logging.info, logging.Logger.debug, logging.Logger.info)
_LOUD_LOGS = (logging.warning, logging.error, logging.Logger.warning, logging.Logger.error)


@dataclass(frozen=True)
class Message(Composite):
    """A text that is no constant."""

    def leaves(self) -> list[Scalar]:
        return []

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        return self

    def describe(self) -> str:
        return "a text that is put together, as by an f-string"


def _is_text(value: Value) -> bool:
    return isinstance(value, Message) or (isinstance(value, Static) and isinstance(value.object, str))


def _formatted(b: Builder, node: ast.JoinedStr) -> Value:
    b.hooks[node] = SKIPPED
    return Message()


@arithmetic.binary.register(Static | Message, first=True)
def _binary(b: Builder, kind: type[ast.operator], left: Value, right: Value) -> Value:
    is_made = _is_text(left) and (kind is ast.Mod or (kind is ast.Add and _is_text(right)))
    return Message() if is_made else NotImplemented


@calls.call_method.register(Static | Message)
def _format(b: Builder, owner: Value, name: str, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
    return Message() if _is_text(owner) and name == "format" else NotImplemented


@iterables.lazy.register(Message)
@arrays.length.register(Message)
@arrays.subscript.register(Message)
@arrays.slice_of.register(Message)
def _read(b: Builder, text: Value, *others: Value | None) -> Value:
    if not isinstance(text, Message):
        return NotImplemented
    raise RefusalError(
        "a unit cannot read a text that is put together, as by str; take a number's digits with divmod(n, 10)"
    )


def _str(b: Builder, value: Value, /) -> Value:
    return value if isinstance(value, Static) and type(value.object) is str else Message()


def _give_up(b: Builder, cause: Static) -> Value:
    b.emit(ir.Check(TRUE, b.message(cause.object)), catchable=False)
    b.flow = None
    raise UnreachableError


def _category(b: Builder, node: ast.Call) -> Any:
    given = [*node.args[1:2], *(keyword.value for keyword in node.keywords if keyword.arg == "category")]
    found = named_object(b.frame.function.original, given[0]) if given else None
    return found if isinstance(found, type) else UserWarning


@call_syntax.call_unevaluated.register(Static)
def _shown(b: Builder, callee: Value, node: ast.Call) -> Value:
    """Nothing can be shown, and a warning must not be lost, so the item that gets here fails."""
    function = callee.object if isinstance(callee, Static) else None
    function = getattr(function, "__func__", function)
    if function is warnings.warn:
        kind = _category(b, node)
        name = None if issubclass(kind, _FOR_DEVELOPERS) else kind.__name__
    elif any(function is log for log in (*_QUIET_LOGS, *_LOUD_LOGS)):
        name = "UserWarning" if function in _LOUD_LOGS else None
    elif function is print and b.frame.function.source.path != b.frame.callers[0].function.source.path:
        name = "NotImplementedError: a unit cannot print"  # in the unit's own file, the user can take it out
    else:
        return NotImplemented
    if name is None:
        b.hooks[node] = SKIPPED
        return NONE
    cause = f"{name}: {message_text(node.args[:1])}"
    b.hooks[node] = FAILS + cause
    return _give_up(b, Static(cause))


expressions.add_rules({ast.JoinedStr: _formatted})
calls.add_rules({str: _str, repr: lambda b, value, /: Message(), primitives.give_up: _give_up})
