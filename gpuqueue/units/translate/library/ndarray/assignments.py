"""Writing to many elements at once. As in NumPy, the right side is read whole before anything is written."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import truth
from gpuqueue.units.translate.builder.values import MemoryArray, RefusalError, Value, describe
from gpuqueue.units.translate.library import arrays
from gpuqueue.units.translate.library.ndarray import elements, loops, operators, selections
from gpuqueue.units.translate.library.ndarray.elements import Elements
from gpuqueue.units.translate.library.ndarray.loops import Counter, Places, Shape


def writable(b: Builder, value: Value) -> MemoryArray:
    if not (isinstance(value, MemoryArray) and value.writable and not value.locked):
        raise RefusalError(f"{describe(value)} cannot be changed; change a .copy() of it")
    return value


def assign(b: Builder, target: MemoryArray, value: Value, node: Counter) -> None:
    """`target[...] = value`."""
    new = _right_side(b, target, value, target.shape, in_step=True)
    size = arrays.product(target.shape)
    if loops.is_unrolled(target.shape):
        found = [(places, b.keep_all(new.at(places))) for places in loops.every_place(b, target.shape)]
        loops.charge(b, node, size)
        for places, number in found:
            arrays.write(b, target, arrays.offset(b, target, places), number)
    else:
        elements.write_all(b, target, new, loops.takes_steps(b, node, size))


def _right_side(b: Builder, target: MemoryArray, value: Value, shape: Shape, in_step: bool) -> Elements:
    """`in_step` says that each element goes to its own place in `target`."""
    if arrays.is_number(value):
        value = arrays.assigned_as(b, value, target.element)
    new = elements.cast(b, elements.of(b, value), target.element)
    wide = elements.fitted(b, new, shape)
    if (in_step and loops.is_unrolled(shape)) or not _may_see_writes(wide, target, in_step):
        return wide
    return elements.of(b, elements.copied(b, wide, None))


def _may_see_writes(new: Elements, target: MemoryArray, in_step: bool) -> bool:
    return any(
        _may_overlap(array, target) and not (in_step and is_aligned and _is_same_view(array, target))
        for array, is_aligned in new.reads
    )


def _may_overlap(first: MemoryArray, second: MemoryArray) -> bool:
    if not (first.writable and first.pointer.storage == second.pointer.storage):
        return False
    return bool(first.origins & second.origins or values.ANYWHERE & (first.origins | second.origins))


def _is_same_view(first: MemoryArray, second: MemoryArray) -> bool:
    return [leaf.code for leaf in first.leaves()] == [leaf.code for leaf in second.leaves()]


def into(b: Builder, target: MemoryArray, result: Value, node: Counter) -> MemoryArray:
    """Stores the result of an operator such as +=, or of a ufunc with out=."""
    new = elements.of(b, result)
    if not np.can_cast(new.element.dtype, target.element.dtype, "same_kind"):
        raise RefusalError(
            f"NumPy cannot put this result of {new.element} into an array of {target.element}; "
            "make a new array, as in a = a + b"
        )
    if len(new.shape) > len(target.shape):
        raise RefusalError(f"{describe(new)} does not fit in {describe(target)}; make a new array")
    assign(b, target, new, node)
    return target


def in_place(b: Builder, kind: type[ast.operator], old: Value, operand: Value, node: Counter) -> MemoryArray:
    target = writable(b, old)
    if kind is ast.MatMult:
        raise RefusalError("a unit cannot use @=; write a = a @ b, or a[:] = a @ b")
    right = elements.of(b, operand) if not isinstance(operand, values.Static) else operand
    if isinstance(right, Elements) and 0 < len(right.shape) <= len(target.shape):
        right = elements.fitted(b, right, target.shape)  # so that the result has the very shape of the target
    return into(b, target, operators.binary(b, kind, target, right, None), node)


def store_selected(
    b: Builder, array: MemoryArray, parts: Sequence[Value], value: Value, node: Counter
) -> None:
    """`array[parts] = value`, where the index has a mask or an array."""
    if arrays.is_number(value) and (mask := selections.whole_mask(b, array, parts)):
        number = b.keep_all(arrays.assigned_as(b, value, array.element))
        if _may_see_writes(mask, array, in_step=True):
            mask = elements.of(b, elements.copied(b, mask, None))
        chosen = mask

        def write(places: Places) -> None:
            at = arrays.offset(b, array, places)
            loops.when(b, truth(b, chosen.at(places)), lambda: arrays.write(b, array, at, number))

        loops.repeat(b, array.shape, write, loops.takes_steps(b, node, mask.size))
    else:
        _scatter(b, selections.select(b, array, _apart_from(b, array, parts)), value, node)


def update_selected(
    b: Builder,
    kind: type[ast.operator],
    array: MemoryArray,
    parts: Sequence[Value],
    operand: Callable[[], Value],
    node: Counter,
) -> None:
    """An element that is selected twice is still updated once."""
    old = selections.gathered(b, selections.select(b, array, parts))
    store_selected(b, array, parts, in_place(b, kind, old, operand(), None), node)


def _apart_from(b: Builder, array: MemoryArray, parts: Sequence[Value]) -> list[Value]:
    """An index must not change while it is in use, as that of a[a] = 0 would."""
    return [
        elements.copied(b, elements.of(b, part), None)
        if isinstance(part, MemoryArray) and _may_overlap(part, array)
        else part
        for part in parts
    ]


def _scatter(b: Builder, selection: selections.Selection, value: Value, node: Counter) -> None:
    array = selection.array
    new = _right_side(b, array, value, selection.shape, in_step=False)
    loops.repeat(b, selection.shape, lambda at: arrays.write(b, array, selection.offset(at), new.at(at)))
    loops.charge(b, node, selection.steps)
