"""Gives an item's lists their pool, and tells each statement that may collect them which are still needed."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var, to_word
from gpuqueue.units.translate.ir.list_statements import NEW_LIST, ClearLists, Resize
from gpuqueue.units.translate.ir.number_types import UINT64
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.recursion import Stack

_MOST_SHARES = 16
_MOST_WORDS = 2**29  # so that twice a place fits in 32 bits
_SPARE_WORDS = 256
_NO_FRAMES = (Constant("u64"), Constant("i32"), Constant("i32"))


def give_lists_memory(unit: TypedUnit, max_length: int, stack: Stack | None) -> None:
    resizes = [part for part in ir.walk(unit.body) if isinstance(part, Resize)]
    if not resizes:
        return
    first, size = resizes[0], _size(resizes, max_length)
    if size > _MOST_WORDS:
        raise first.refusal
    assert isinstance(first.array, Var)
    length, pool = Constant("i64", size), len(unit.pools)
    unit.pools.append(UINT64)
    unit.body[:0] = [
        ir.Allocate(first.array, pool, length, first.refusal.reason, first.refusal, zeroed=False),
        ClearLists(first.array, size),
        *([ir.Assign(stack.depth, Constant("i32"))] if stack else []),
    ]
    liveness.analyse(unit.body)
    for part in ir.walk(unit.body):
        if isinstance(part, Resize):
            part.size = size
            part.roots = tuple(var for var in unit.variables.among(part.live) if var.type == NEW_LIST.type)
            part.frames = _frames(stack) if stack else _NO_FRAMES


def _frames(stack: Stack) -> tuple[Expression, ...]:
    return to_word(stack.frame(Constant("i32"))), stack.depth, Constant("i32", stack.width)


def _size(resizes: list[Resize], max_length: int) -> int:
    """A list that is not the only one may have to move as it grows, and then takes its room twice."""
    widest = max(max(part.width for part in resizes), 1)
    shares = sum(part.share * max(part.width, 1) for part in resizes)
    return min(shares + widest * (shares > widest), _MOST_SHARES * widest) * max_length + _SPARE_WORDS
