"""Translates the statements that change lists."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpuqueue.units.prelude import sorting
from gpuqueue.units.translate.builder import splits
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Static, Tuple, Value, is_list
from gpuqueue.units.translate.library import arithmetic, arrays, calls, iterables, list_methods, lists
from gpuqueue.units.translate.library import list_storage as storage
from gpuqueue.units.translate.library.iterables import ZERO
from gpuqueue.units.translate.library.list_storage import List
from gpuqueue.units.translate.library.ndarray import elements
from gpuqueue.units.translate.source.check import SORTED_KEY
from gpuqueue.units.translate.syntax import invocation, statements


def _bounds(index: Value) -> tuple[Value | None, ...] | None:
    return (index.lower, index.upper, index.step) if isinstance(index, arrays.Slice) else None


@statements.store_item.register(Tuple | List, first=True)
def _store_item(b: Builder, container: Value, index: Value, value: Value) -> Any:
    if not is_list(container):
        return NotImplemented
    given = lists.changing(container)
    if bounds := _bounds(index):
        splits.each(b, lambda source: list_methods.set_slice(b, given, bounds, source), value)
    else:
        storage.store(b, given, lists.place(b, given, index), value)
    return None


@statements.update_item.register(Tuple | List, first=True)
def _update_item(
    b: Builder, kind: type[ast.operator], container: Value, index: Value, operand: Callable[[], Value]
) -> Any:
    if not is_list(container):
        return NotImplemented
    given = lists.changing(container)
    at = lists.place(b, given, index)
    new = statements.in_place(b, kind, storage.load(b, given, at), operand())
    # The operand may have changed the list's length.
    storage.store(b, given, lists.place(b, given, index) if storage.may_resize(b, given) else at, new)
    return None


@statements.in_place.register(Tuple | List)
def _in_place(b: Builder, kind: type[ast.operator], old: Value, operand: Value) -> Value:
    if not is_list(old) or kind not in (ast.Add, ast.Mult):
        return NotImplemented
    if elements.is_array(operand):  # Python asks the array first, which makes a new one and leaves the list
        return arithmetic.binary(b, kind, old, operand)
    given = lists.resizing(b, old)
    (list_methods.extend if kind is ast.Add else list_methods.multiply)(b, given, operand)
    return given


@statements.delete_item.register(Tuple | List)
def _delete(b: Builder, container: Value, index: Value) -> Any:
    if not is_list(container):
        return NotImplemented
    if bounds := _bounds(index):
        list_methods.delete_slice(b, lists.resizing(b, container), bounds)
    else:
        list_methods.delete(b, lists.resizing(b, container), index)
    return None


@calls.call_method.register(Tuple | List)
def _sort(
    b: Builder, owner: Value, name: str, given: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    if name != "sort" or not is_list(owner):
        return NotImplemented
    items = lists.changing(owner)
    b.hooks[b.node], b.frame.function.names[SORTED_KEY] = "sort", sorted
    in_order = invocation.invoke(b, Static(sorting.sorted), [items, *given], keywords)
    source = iterables.lazy(b, in_order)
    lists.copy_into(b, items, ZERO, source, storage.length(b, items))
    return Static(None)
