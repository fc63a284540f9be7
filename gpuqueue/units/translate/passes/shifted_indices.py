"""Finds the indices that are a variable plus a small constant. One that passes also bounds that variable."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var, is_op

_LARGEST_SHIFT = 2**31


def shifted_indices(body: list[ir.Statement]) -> dict[ir.Index, tuple[Var, int]]:
    found = {}
    for block in [body, *(inner for part in ir.walk(body) for inner in ir.blocks(part))]:
        for before, index in zip([None, *block], block, strict=False):
            if isinstance(index, ir.Index):
                at = index.at
                if isinstance(before, ir.Assign) and before.target is at and not before.reads & before.writes:
                    at = before.value
                if shift := _as_shift(at):
                    found[index] = shift
    return found


def _as_shift(at: Expression) -> tuple[Var, int] | None:
    if at.type == "i64" and is_op(at, "+", "add", "-", "subtract"):
        var, by = at.operands
        if isinstance(var, Var) and isinstance(by, Constant) and abs(by.value) <= _LARGEST_SHIFT:
            return var, by.value if is_op(at, "+", "add") else -by.value
    return None
