"""Works out, during translation, what a function asks of the texts, sets and dicts that it is set up with.

So `method.lower() in KNOWN` is a constant, and the branches that it rules out are never translated.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from gpuqueue.units.translate.builder import branches, values
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.conversions import from_python
from gpuqueue.units.translate.builder.values import Composite, RefusalError, Scalar, Static, Tuple, Value
from gpuqueue.units.translate.library import arrays, comparisons
from gpuqueue.units.translate.source.environment import MISSING
from gpuqueue.units.translate.syntax import expressions, invocation

_TEXT_METHODS = "lower upper casefold strip lstrip rstrip startswith endswith replace".split()  # noqa: SIM905


@dataclass(frozen=True)
class TextMethod(Composite):
    """A method of a constant text, not yet called."""

    text: str
    name: str

    def leaves(self) -> list[Scalar]:
        return []

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        return self

    def describe(self) -> str:
        return f"the method {self.name} of a text"


def _constant(value: Value) -> Any:
    """The Python object, or MISSING if only running the unit can tell."""
    if isinstance(value, Tuple) and not value.sites:
        items = tuple(map(_constant, value.items))
        return MISSING if MISSING in items else items
    if isinstance(value, Scalar) and value.constant is not None:
        return value.constant
    return value.object if isinstance(value, Static) and isinstance(value.object, str | None) else MISSING


def is_constant(value: Value) -> bool:
    return _constant(value) is not MISSING


@expressions.attribute.register(Static)
def _method(b: Builder, owner: Static, name: str) -> Value:
    is_known = type(owner.object) is str and name in _TEXT_METHODS
    return TextMethod(owner.object, name) if is_known else NotImplemented


@invocation.invoke.register(TextMethod)
def _call(
    b: Builder, callee: Value, given: Sequence[Value], named: Mapping[str, Value], used: bool = True
) -> Value:
    if not isinstance(callee, TextMethod):
        return NotImplemented
    try:
        found = getattr(callee.text, callee.name)(
            *map(_constant, given), **{k: _constant(v) for k, v in named.items()}
        )
    except TypeError:
        raise RefusalError(f"{callee.describe()} takes only constant arguments; give it texts") from None
    return from_python(b, found)


def _text(value: Value) -> str | None:
    return value.object if isinstance(value, Static) and type(value.object) is str else None


def _constant_index(value: Value | None) -> int | None:
    if value is None or value == arrays.NONE:
        return None
    if (found := values.whole_number(value, "the index of a text").constant) is None:
        raise RefusalError('the index of a text must be a constant; write the text as bytes, as in b"ACGT"')
    return int(found)


@arrays.length.register(Static)
def _length(b: Builder, value: Value) -> Value:
    return NotImplemented if (text := _text(value)) is None else from_python(b, len(text))


@arrays.subscript.register(Static)
def _character(b: Builder, container: Value, index: Value) -> Value:
    if (text := _text(container)) is None or not isinstance(index, Scalar):
        return NotImplemented
    at = _constant_index(index)
    if at is None or not -len(text) <= at < len(text):
        branches.fail(b, "IndexError: string index out of range")
        raise UnreachableError
    return from_python(b, text[at])


@arrays.slice_of.register(Static)
def _part(b: Builder, container: Value, *bounds: Value | None) -> Value:
    if (text := _text(container)) is None:
        return NotImplemented
    lower, upper, step = map(_constant_index, bounds)
    if step == 0:
        raise RefusalError("the step of a slice cannot be zero; leave it out")
    return from_python(b, text[lower:upper:step])


@comparisons.compare.register(Static)
def _contains(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Value:
    if kind is not ast.In or not isinstance(right, Static):
        return NotImplemented
    wanted, container = _constant(left), right.object
    if isinstance(container, str) and isinstance(wanted, str):
        return values.constant(wanted in container)
    if isinstance(container, Set | Mapping) and wanted is not MISSING:
        return values.constant(b.environment.part(container, wanted) is not MISSING)
    if isinstance(container, Set):
        return comparisons.compare(
            b, ast.In, left, from_python(b, tuple(sorted(b.environment.entries(container), key=repr)))
        )
    return NotImplemented
