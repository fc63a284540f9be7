"""Finds the tests that each iteration of a loop must pass."""

from __future__ import annotations

from collections.abc import Set

from gpuqueue.units.translate.ir import statements as ir


def spine(body: list[ir.Statement]) -> set[ir.Statement]:
    """The body's own statements that every iteration runs, unless it leaves the loop first."""
    leaving = set(ir.exits(body))
    awaited: set[ir.Label] = set()
    found = set()
    for statement in body:
        if not awaited:
            found.add(statement)
        for part in ir.walk([statement]):
            if isinstance(part, ir.Jump) and part not in leaving:
                awaited.add(part.label)
            elif isinstance(part, ir.Label):
                awaited.discard(part)
    return found


def way_out(choice: ir.If, leaving: Set[ir.Jump]) -> bool:
    """Whether its one branch always fails the item, or takes one of the jumps that leave the loop."""
    if choice.otherwise or not choice.then:
        return False
    last = choice.then[-1]
    if not (ir.always_fails(last) or last in leaving):
        return False
    parts = list(ir.walk(choice.then))
    targets = {part.label for part in parts if isinstance(part, ir.Jump)}
    is_entered = any(isinstance(part, ir.Label) and part not in targets for part in parts)
    return not is_entered and all(jump in leaving for jump in ir.exits(choice.then))
