"""Subscripts of arrays with no dimensions, which code that is written for any shape applies to one number."""

from __future__ import annotations

import ast
from typing import Any

from gpuqueue.units.translate.builder import values, zero_dimensional
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Tuple, Value
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import arrays
from gpuqueue.units.translate.library.arrays import NONE, Slice
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import assignments, elements, loops, shapes, views
from gpuqueue.units.translate.syntax import names

_EVERYTHING = (Tuple(()), views.ELLIPSIS)


def _is_mask(index: Value) -> bool:
    return isinstance(index, Scalar) and index.type.kind == "b"


def _selected(b: Builder, vector: values.MemoryArray, mask: Value) -> Value:
    return arrays.subscript(b, vector, Slice(NONE, convert(b, values.number(mask), INT), NONE))


@arrays.subscript.register(Scalar | Complex)
def _subscript(b: Builder, container: Value, index: Value) -> Any:
    if not arrays.is_number(container) or arrays.type_of_number(container).weak:
        return NotImplemented
    if index == Tuple(()):
        return zero_dimensional.unmarked(container)
    return _selected(b, shapes.at_least(1, b, container), index) if _is_mask(index) else NotImplemented


def store(b: Builder, target: ast.Subscript, old: Value, index: Value, value: Value) -> None:
    """`old[index] = value`, which gives the variable a new number."""
    if not (isinstance(target.value, ast.Name) and (_is_mask(index) or index in _EVERYTHING)):
        raise RefusalError("an array with no dimensions takes only a mask or (); use np.atleast_1d of it")
    if target.value.id not in b.frame.function.scope.assigned:
        raise RefusalError("this array with no dimensions belongs to another function; change a copy of it")
    if b.frame.loops:  # they do not know that the variable changes
        raise RefusalError("an array with no dimensions cannot be changed in a loop; use np.atleast_1d of it")
    zero_dimensional.require_unshared(b, target.value.id, old)
    vector, mask = shapes.at_least(1, b, old), index if _is_mask(index) else ONE
    assignments.assign(b, elements.in_memory(b, _selected(b, vector, mask)), value, None)
    if _is_mask(index) and target in b.knowledge.array_steps:  # for another call, which has a real array
        loops.charge(b, target, convert(b, values.number(mask), INT))
    new = arrays.read(b, vector, ZERO)
    names.assign(b, target.value.id, zero_dimensional.marked(b.keep_all(new), zero_dimensional.sites(old)))
