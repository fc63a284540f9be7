"""Works out what may hold before each statement, along every path that leads there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from gpuqueue.units.translate.ir import statements as ir

Facts = TypeVar("Facts", int, frozenset[Any])


def facts_before(
    unit: list[ir.Statement], none: Facts, after: Callable[[ir.Statement, Facts], Facts]
) -> dict[ir.Statement, Facts]:
    """Where paths meet, their facts are united. `after` gives those that a statement leaves."""
    before: dict[ir.Statement, Facts] = {}
    arriving: dict[ir.Statement, Facts] = {}  # by a jump, or from the end of a loop's body

    def sweep(block: list[ir.Statement], facts: Facts) -> Facts:
        for statement in block:
            if statement in arriving:
                facts |= arriving[statement]
            before[statement] = facts
            facts = after(statement, facts)
            if isinstance(statement, ir.If):
                facts = sweep(statement.then, facts) | sweep(statement.otherwise, facts)
            elif isinstance(statement, ir.Repetition):
                arriving[statement] = sweep(statement.body, facts)
                facts = none if isinstance(statement, ir.Loop) else arriving[statement]
            elif isinstance(statement, ir.Jump):
                arriving[statement.label] = arriving.get(statement.label, none) | facts
                facts = none
        return facts

    while True:
        known = dict(arriving)
        sweep(unit, none)
        if known == arriving:
            return before
