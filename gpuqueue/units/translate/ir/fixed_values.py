"""Finds the values that are the same for all of a job's items, as formulas of its constants."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from gpuqueue.units import formula
from gpuqueue.units.formula import Formula, literal
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Argument,
    Constant,
    Expression,
    Operation,
    Part,
    Table,
    Var,
)

_MOST_NODES = 200
_PARTS = {
    Part.CONSTANT: "constant",
    Part.DATA: "numbers",
    Part.SIZE: "size",
    Part.ROW_DATA: "numbers",
    Part.ROW_SIZE: "size",
}


@dataclass
class Fixed:
    """What is known at one place of a unit."""

    column_names: frozenset[str]
    values: dict[Hashable, Formula] = field(default_factory=dict)
    # How the choices on the way here came out, of those that the constants decide.
    choices: tuple[tuple[Formula, bool], ...] = ()

    def of(self, expression: Expression) -> Formula | None:
        """None if it may differ between items, or only running the unit can tell."""
        if isinstance(expression, Var):
            return self.values.get(expression)
        if isinstance(expression, Constant) and isinstance(expression.type, str):
            return literal(expression.value)
        if isinstance(expression, Table):
            return literal(expression.numbers)
        if isinstance(expression, Argument) and expression.parameter not in self.column_names:
            if expression.part is Part.EXTENT:
                return Formula("extent", details=(expression.parameter, expression.axis))
            if expression.member:
                return Formula("member", details=(expression.parameter, expression.member))
            if expression.part in _PARTS:
                return Formula(_PARTS[expression.part], details=(expression.parameter,))
        return self._of_operation(expression) if isinstance(expression, Operation) else None

    def _of_operation(self, node: Operation) -> Formula | None:
        if node.volatile or not isinstance(node.type, str):
            return None
        if node.name == "cast" and {node.type, node.operands[0].type} == {"i32", "i64"}:
            return self.of(node.operands[0])  # so that how a number is held does not tell two apart
        operands = tuple(filter(None, map(self.of, node.operands)))
        is_known = node.name in formula.FUNCTIONS or node.name in formula.CHOICES
        if not is_known or len(operands) < len(node.operands):
            return None
        found = Formula(node.name, operands, type="int" if node.type[0] in "iu" else node.type)
        return found if found.nodes <= _MOST_NODES else None

    def with_values(self, values: dict[Hashable, Formula]) -> Fixed:
        return Fixed(self.column_names, values, self.choices)

    def given(self, condition: Formula | None, outcome: bool) -> Fixed:
        choices = self.choices if condition is None else (*self.choices, (condition, outcome))
        return Fixed(self.column_names, dict(self.values), choices)


def allocation(statement: ir.Allocate) -> Formula:
    """Stands for the address that `statement` gave. It is only for comparing."""
    return Formula("allocation", details=(statement,))


def merge(paths: Sequence[Fixed | None]) -> Fixed | None:
    """Where paths meet. The last ones part latest, so they are joined first."""
    reached = [path for path in reversed(paths) if path is not None]
    return functools.reduce(_merge_two, reached) if reached else None


def _merge_two(a: Fixed, b: Fixed) -> Fixed:
    parting = next(((test, way) for test, way in a.choices if (test, not way) in b.choices), None)
    values = {}
    for key, mine in a.values.items():
        theirs = b.values.get(key)
        if mine is theirs or mine == theirs:
            values[key] = mine
        elif parting and theirs:
            chosen = Formula("choose", (parting[0], *((mine, theirs) if parting[1] else (theirs, mine))))
            if chosen.nodes <= _MOST_NODES:
                values[key] = chosen
    return Fixed(a.column_names, values, tuple(choice for choice in a.choices if choice in b.choices))


def fixed_before(
    body: list[ir.Statement], column_names: frozenset[str], wanted: Callable[[ir.Statement], bool]
) -> dict[ir.Statement, Fixed]:
    """What is known before each `wanted` statement that can be reached."""
    walker = _Walker(wanted)
    walker.block(body, Fixed(column_names))
    return walker.found


class _Walker:
    """Runs a unit on formulas. None stands for a place that no path reaches."""

    def __init__(self, wanted: Callable[[ir.Statement], bool]) -> None:
        self.found: dict[ir.Statement, Fixed] = {}
        self._wanted = wanted
        self._jumps: defaultdict[ir.Label, dict[ir.Jump, Fixed]] = defaultdict(dict)

    def block(self, block: list[ir.Statement], known: Fixed | None) -> Fixed | None:
        for statement in block:
            if isinstance(statement, ir.Label):
                known = merge([*self._jumps.pop(statement, {}).values(), known])
            elif isinstance(statement, ir.If):  # a jump may enter it, so it is walked in any case
                test = known.of(statement.condition) if known else None
                sides = zip((True, False), ir.blocks(statement), strict=True)
                known = merge([self.block(side, known and known.given(test, way)) for way, side in sides])
            elif known is not None:
                known = self._statement(statement, known)
        return known

    def _statement(self, statement: ir.Statement, known: Fixed) -> Fixed | None:
        if self._wanted(statement):
            self.found[statement] = known.with_values(dict(known.values))
        if isinstance(statement, ir.Jump):
            self._jumps[statement.label][statement] = known
        if isinstance(statement, ir.Jump | ir.End) or ir.always_fails(statement):
            return None
        value = known.of(statement.value) if isinstance(statement, ir.Assign) else None
        for target in statement.targets:
            known.values.pop(target, None)
        if isinstance(statement, ir.Assign) and value:
            known.values[statement.target] = value
        elif isinstance(statement, ir.Allocate):
            known.values[statement.target] = allocation(statement)
        return self._loop(statement, known) if isinstance(statement, ir.Repetition) else known

    def _loop(self, loop: ir.Repetition, head: Fixed) -> Fixed | None:
        """Forgets what an iteration changes, until one changes nothing."""
        while end := self.block(loop.body, head.with_values(dict(head.values))):
            kept = {key: value for key, value in head.values.items() if end.values.get(key) == value}
            if len(kept) == len(head.values):
                break
            head = head.with_values(kept)
        return None if isinstance(loop, ir.Loop) else end
