"""Carries facts forward through structured control flow."""

from __future__ import annotations

from typing import Any

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression

Facts = dict[Any, Any]


class ForwardFlow:
    """One sweep over a block. Facts are None where no path leads, and a subclass changes them in place."""

    def __init__(self) -> None:
        self._arrivals: dict[ir.Label, Facts | None] = {}
        self._replacements: dict[ir.Statement, list[ir.Statement]] = {}

    def step(self, statement: ir.Statement, facts: Facts) -> None:
        """For a statement that holds no block."""
        raise NotImplementedError

    def loop(self, loop: ir.Repetition, facts: Facts) -> Facts | None:
        """Gives the facts where the loop ends by its own count."""
        raise NotImplementedError

    def assume(self, condition: Expression, holds: bool, facts: Facts) -> None:
        """For the start of a branch."""

    def join(self, a: Facts, b: Facts) -> Facts:
        return {key: value for key, value in a.items() if key in b and b[key] == value}

    def branch(self, choice: ir.If, facts: Facts | None) -> Facts | None:
        ends = []
        for holds, side in ((True, choice.then), (False, choice.otherwise)):
            own = None if facts is None else dict(facts)
            if own is not None:
                self.assume(choice.condition, holds, own)
            ends.append(self.block(side, own))
        return self.merged(*ends)

    def block(self, block: list[ir.Statement], facts: Facts | None) -> Facts | None:
        for statement in block:
            if isinstance(statement, ir.Label):
                facts = self.merged(facts, self._arrivals.pop(statement, None))
            elif isinstance(statement, ir.If):  # a jump may enter a branch that no other path reaches
                facts = self.branch(statement, facts)
            elif facts is None:
                continue
            elif isinstance(statement, ir.Jump):
                self._arrivals[statement.label] = self.merged(facts, self._arrivals.get(statement.label))
                facts = None
            elif isinstance(statement, ir.Repetition):
                facts = self.loop(statement, facts)
            else:
                self.step(statement, facts)
                if isinstance(statement, ir.End) or ir.always_fails(statement):
                    facts = None
        return facts

    def merged(self, a: Facts | None, b: Facts | None) -> Facts | None:
        return b if a is None else a if b is None else self.join(a, b)

    def replace(self, statement: ir.Statement, *others: ir.Statement) -> None:
        self._replacements[statement] = list(others)

    def apply_replacements(self, block: list[ir.Statement]) -> None:
        ir.rewrite(block, lambda statement: self._replacements.get(statement, [statement]))
