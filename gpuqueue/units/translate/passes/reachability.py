"""Removes the statements that no path leads to."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant


def remove_unreachable(unit: list[ir.Statement]) -> None:
    """The final `End` stays in any case."""
    end = unit.pop()
    _sweep(unit, True, set())
    unit.append(end)


def _sweep(block: list[ir.Statement], reachable: bool, jumped_to: set[ir.Label]) -> bool:
    """Returns whether the block's end can be reached."""
    kept: list[ir.Statement] = []
    for statement in block:
        if isinstance(statement, ir.Label):
            if statement in jumped_to:
                kept.append(statement)
                reachable = True
        elif isinstance(statement, ir.If):
            ends = [_sweep(side, reachable, jumped_to) for side in ir.blocks(statement)]
            if reachable or statement.then or statement.otherwise:  # a jump may enter a branch
                kept.append(statement)
            reachable = any(ends)
        elif reachable:
            kept.append(statement)
            if isinstance(statement, ir.Loop):
                _sweep(statement.body, True, jumped_to)
                reachable = False
            elif isinstance(statement, ir.Repetition):
                if not (
                    reachable := _sweep(statement.body, True, jumped_to)
                ):  # it never gets to a second turn
                    step = [ir.Charge(Constant("i32", 1))] if isinstance(statement, ir.ForLoop) else []
                    kept[-1:] = [*step, *statement.body]
            elif isinstance(statement, ir.Jump):
                jumped_to.add(statement.label)
            if isinstance(statement, ir.Jump | ir.End) or ir.always_fails(statement):
                reachable = False
    block[:] = kept
    return reachable
