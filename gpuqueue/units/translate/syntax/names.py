"""Assigns and reads a function's variables.

One that an inner function assigns, by `nonlocal`, is a box: a list of one element. So it may change in any
call, in a loop or a recursion, and nothing is assumed of it that a call could undo.
"""

from __future__ import annotations

from collections.abc import Mapping

from gpuqueue.units.translate.builder import splits, variables
from gpuqueue.units.translate.builder.builder import Builder, Frame
from gpuqueue.units.translate.builder.values import RefusalError, Value
from gpuqueue.units.translate.library import list_storage
from gpuqueue.units.translate.library.iterables import ONE, ZERO


def assign(b: Builder, name: str, value: Value) -> None:
    scope = b.frame.function.scope
    if name in scope.nonlocals:
        box = variables.read(b, variables.local(b, name, _owner(b, name)))
        splits.each(b, lambda one: list_storage.store(b, one, ZERO, value), box)
    else:
        variables.assign(b, variables.local(b, name), boxed(b, value) if name in scope.boxes else value)


def boxed_arguments(b: Builder, arguments: Mapping[str, Value]) -> dict[str, Value]:
    boxes = b.frame.function.scope.boxes
    return {name: boxed(b, value) if name in boxes else value for name, value in arguments.items()}


def boxed(b: Builder, value: Value) -> Value:
    box = list_storage.new(b, ONE, [value])
    list_storage.store(b, box, ZERO, value)
    return box


def read(b: Builder, name: str, frame: Frame) -> Value:
    scope, value = frame.function.scope, variables.read(b, variables.local(b, name, frame))
    if name in scope.boxes:
        return splits.each(b, lambda box: list_storage.load(b, box, ZERO), value)
    # The rest of this expression may assign it.
    return b.keep_all(value) if name in scope.assigned_in_expressions else value


def _owner(b: Builder, name: str) -> Frame:
    frame = b.frame.outer
    while frame is not None and name not in frame.function.scope.assigned:
        frame = frame.outer
    if frame is None:
        raise RefusalError(
            f"{name!r} was made outside the unit, so all items would share a change; "
            "return the value, or use a Tally or an Atomic"
        )
    return frame
