"""Finds the variables that each statement still needs, and removes the assignments that nothing needs."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.passes.reachability import remove_unreachable

# Live wherever the item may yet be suspended, or do what another item waits for. The rest is for `finish`.
UNFINISHED = 1


def analyse(block: list[ir.Statement]) -> None:
    """Sets each statement's `live`."""
    remove_unreachable(block)
    for statement in ir.walk(block):
        statement.live = 0
    analysis = _Analysis()
    while analysis.unsettled:
        analysis.unsettled = False
        analysis.block(block, 0)
    _prune(block, analysis.needed)


class _Analysis:
    """One backward sweep after another, until no loop's head changes."""

    def __init__(self) -> None:
        self.unsettled = True
        self.needed: set[ir.Statement] = set()

    def block(self, block: list[ir.Statement], live: int) -> int:
        for statement in reversed(block):
            live = statement.live = self._before(statement, live)
        return live

    def _before(self, statement: ir.Statement, live: int) -> int:
        if isinstance(statement, ir.Assign):
            if not live & statement.target.bit:
                return live
            self.needed.add(statement)
        elif isinstance(statement, ir.If):
            sides = self.block(statement.then, live) | self.block(statement.otherwise, live)
            if all(
                part not in self.needed and isinstance(part, ir.Assign | ir.If)
                for part in (*statement.then, *statement.otherwise)
            ):
                return live
            self.needed.add(statement)
            return sides | statement.reads
        elif isinstance(statement, ir.Repetition):
            always = UNFINISHED if isinstance(statement, ir.Loop) else statement.reads
            after = 0 if isinstance(statement, ir.Loop) else live
            head = self.block(statement.body, statement.live | always | after) | always
            self.unsettled |= head != statement.live
            return head
        elif isinstance(statement, ir.Jump):
            return statement.label.live
        elif isinstance(statement, ir.End) or ir.always_fails(statement):
            return 0
        elif isinstance(statement, ir.Spawn | ir.AtomicUpdate):
            live |= UNFINISHED
        return live & ~statement.writes | statement.reads


def _prune(block: list[ir.Statement], needed: set[ir.Statement]) -> None:
    block[:] = [part for part in block if part in needed or not isinstance(part, ir.Assign | ir.If)]
    for statement in block:
        for inner in ir.blocks(statement):
            _prune(inner, needed)
    block[:] = [part for part in block if not isinstance(part, ir.StraightLoop) or part.body]
