"""Picks out the code that works out the lengths of an item's working arrays, to be run before launch."""

from __future__ import annotations

import dataclasses

from gpuqueue.units.translate import ir, liveness


def measuring_code(unit: list[ir.Statement]) -> list[ir.Statement]:
    block = [*_Slicer().block(unit), ir.End()]
    liveness.analyse(block)
    return block


class _Slicer:
    def __init__(self) -> None:
        self._unknown = 0  # the variables that only running the item can give
        self._skipped_exit = False  # so a load or a division may have lost the test that made it safe
        self._labels: dict[ir.Label, ir.Label] = {}

    def block(self, block: list[ir.Statement]) -> list[ir.Statement]:
        return [kept for statement in block if (kept := self._keep(statement)) is not None]

    def _keep(self, statement: ir.Statement) -> ir.Statement | None:
        if not statement.reads & self._unknown:
            if isinstance(statement, ir.Assign) and not (statement.guarded and self._skipped_exit):
                return None if statement.code == "child.key" else dataclasses.replace(statement)
            if isinstance(statement, ir.Allocate):
                self._unknown |= statement.target.bit
                return ir.Effect(f"lengths[{statement.pool}] = {statement.length}", reads=statement.reads)
            if isinstance(statement, ir.Fail):
                return ir.If(statement.condition or "true", [ir.End()], reads=statement.reads)
            if isinstance(statement, ir.If):
                then, otherwise = self.block(statement.then), self.block(statement.otherwise)
                return ir.If(statement.condition, then, otherwise, reads=statement.reads)
            if isinstance(statement, ir.Jump):
                return ir.Jump(self._label(statement.label))
            if isinstance(statement, ir.Label):
                return self._label(statement)
        for part in ir.walk([statement]):
            if isinstance(part, ir.Allocate):
                raise part.refusal
            self._unknown |= ir.writes(part)
            self._skipped_exit |= isinstance(part, ir.Jump | ir.Fail)
        return None

    def _label(self, original: ir.Label) -> ir.Label:
        return self._labels.setdefault(original, ir.Label(original.name))
