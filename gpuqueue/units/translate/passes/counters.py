"""Finds the integers that only count, and so need no check for overflow."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Expression, Var, is_op
from gpuqueue.units.translate.passes.intervals import simplify

# To leave these bounds from its start, a counter would take 2^59 additions: six years at 3 GHz.
COUNTER_BOUNDS = Bounds(-(2**62), 2**62)
_LARGEST_START = 2**48
_LARGEST_STEP = 7


def counters(block: list[ir.Statement]) -> set[Var]:
    """The variables that start small, and change only by small steps."""
    sources: dict[Var, set[Var]] = {}
    others: set[Var] = set()
    for statement in ir.walk(block):
        found = _sources(statement.value) if isinstance(statement, ir.Assign) else None
        for var in statement.targets:
            if found is None or var.type != "i64":
                others.add(var)
            else:
                sources.setdefault(var, set()).update(found)
    while spoilt := {var for var in sources.keys() - others if sources[var] & others}:
        others |= spoilt
    return sources.keys() - others


def _sources(value: Expression) -> set[Var] | None:
    """The variables that `value` is a small step from. None if it is neither that nor small."""
    if _is_within(value, _LARGEST_START):
        return set()
    if isinstance(value, Var):
        return {value}
    if is_op(value, "+", "-", "add", "subtract"):
        for part, step in (value.operands, value.operands[::-1]):
            if _is_within(step, _LARGEST_STEP):
                return _sources(part)
    if is_op(value, "choose", "select", "smaller", "larger"):
        first, second = map(_sources, value.operands[-2:])
        return None if first is None or second is None else first | second
    return None


def _is_within(value: Expression, size: int) -> bool:
    interval = simplify(value)[1] if value.type == "i64" else None
    return interval is not None and -size <= interval.low and interval.high <= size
