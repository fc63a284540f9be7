"""Finds where a warp's lanes part, and should be together again: at uneven loops, and where branches join."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.costs import block_cost
from gpuqueue.units.translate.ir.expressions import Constant, is_op
from gpuqueue.units.translate.passes.resumable import Leave, Suspend

_LEAST_TAIL_COST = 16  # less code after a join is cheaper to run twice than to meet for


class Span(NamedTuple):
    """Statements of one block. Lanes may part from the first on, and meet after the last."""

    first: ir.Statement
    last: ir.Statement


def spans(block: list[ir.Statement]) -> Iterator[Span]:
    """Those of a body and its branches, but not of its loops' bodies, in the order in which they end."""
    tail_cost = block_cost(block)
    sources: dict[ir.Statement, int] = {}  # for each label, the first statement from which a jump leads there
    for at, statement in enumerate(block):
        tail_cost -= block_cost([statement])
        for jump in ir.exits([statement]):
            sources.setdefault(jump.label, at)
        if isinstance(statement, ir.If):
            for side in ir.blocks(statement):
                yield from spans(side)
        if _is_uneven_loop(statement):
            yield Span(statement, statement)
        elif tail_cost >= _LEAST_TAIL_COST and not isinstance(block[at + 1], ir.Label | ir.Loop):
            first = _start_of_paths(block, at, sources)
            if first is not None and _has_other_way_out(block[first : at + 1]):
                yield Span(block[first], statement)


def _is_uneven_loop(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.StraightLoop):
        is_even = isinstance(statement.count, Constant) and not ir.exits(statement.body)
        return not is_even and statement.copies != statement.most
    return isinstance(statement, ir.Loop)


def _start_of_paths(block: list[ir.Statement], last: int, sources: dict[ir.Statement, int]) -> int | None:
    """Where the paths begin that join after `last`, if there are several and no loop has gathered them."""
    starts = []
    while last >= 0 and isinstance(block[last], ir.Label):
        starts += [sources[block[last]]] if block[last] in sources else []
        last -= 1
    if last < 0 or _is_uneven_loop(ending := block[last]):
        return None
    if isinstance(ending, ir.If) and not is_op(ending.condition, "unlikely"):
        starts += [last] if all(not side or _goes_on(side[-1]) for side in ir.blocks(ending)) else []
    return min(starts, default=None)


def _goes_on(statement: ir.Statement) -> bool:
    ends = isinstance(statement, ir.Jump | ir.End | Leave) or type(statement) is Suspend
    return not (ends or ir.always_fails(statement))


def _has_other_way_out(block: list[ir.Statement]) -> bool:
    ways = (ir.may_fail(part) or isinstance(part, ir.End | Leave | Suspend) for part in ir.walk(block))
    return any(ways) or bool(ir.exits(block))
