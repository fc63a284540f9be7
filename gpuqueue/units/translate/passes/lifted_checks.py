"""Tests a straight loop's indices at both its ends, and runs a copy with no checks if they pass.

A value that is linear in the counter lies between its two ends, and so passes wherever both ends do.
"""

from __future__ import annotations

import copy

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    FALSE,
    Constant,
    Expression,
    Operation,
    Var,
    any_of,
    cast,
    is_op,
    op,
    substituted,
)
from gpuqueue.units.translate.ir.number_types import limits
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.intervals import EXACT, WRAPPING, simplify, wrapping
from gpuqueue.units.translate.passes.loop_tests import spine, way_out

_FEWEST_ITERATIONS = 8
_MOST_STATEMENTS = 300
_MOST_LINEAR_COST = 12
_SIGNED = ("i32", "i64")

# A value at the first iteration, and at the last.
Ends = tuple[Expression, Expression]


def lift_checks(unit: TypedUnit) -> None:
    def rule(loop: ir.Statement) -> list[ir.Statement]:
        if not isinstance(loop, ir.StraightLoop) or loop.most < _FEWEST_ITERATIONS or not loop.body:
            return [loop]
        parts = list(ir.walk(loop.body))
        has_long_loop = any(
            isinstance(part, ir.StraightLoop) and part.most >= _FEWEST_ITERATIONS for part in parts
        )
        return [loop] if has_long_loop or len(parts) > _MOST_STATEMENTS else _Lifter(loop).versions()

    ir.rewrite(unit.body, rule)


class _Lifter:
    """Makes one loop's unchecked copy, and the condition under which the checked one must run instead."""

    def __init__(self, loop: ir.StraightLoop) -> None:
        self._loop = loop
        self._changing = ir.written(loop.body)
        self._ends: dict[Expression, Ends] = {}
        # With each linear variable, the conditions under which its ends were not computed exactly.
        self._inexact: dict[Expression, list[Expression]] = {}
        self._hazards: dict[Expression, None] = {}  # if any holds, the checked loop must run
        self._passed: set[tuple[Ends | None, ...]] = set()  # the indices and sizes whose checks were lifted

    def versions(self) -> list[ir.Statement]:
        loop, body = self._loop, ir.duplicate(self._loop.body)
        if not (loop.body and self._find_counter()):
            return [loop]
        always, leaving = spine(body), set(ir.exits(body))
        fast: list[ir.Statement] = []
        for statement in body:
            fast += self._without_test(statement, leaving) if statement in always else [statement]
            self._follow(fast[-1:] if statement in always else [], statement)
        if not self._hazards:
            return [loop]
        unchecked = copy.copy(loop)
        unchecked.body = fast
        if loop.copies < loop.most or not ir.uses_blocks(body):
            loop.copies = 1  # it is seldom run; but an array in registers needs the same constant indices
        hazards = dict.fromkeys(simplify(hazard)[0] for hazard in self._hazards)
        return [ir.If(op("unlikely", any_of(*hazards)), [loop], [unchecked], place=loop.place)]

    def _find_counter(self) -> bool:
        """The body must end by adding a fixed step to a variable: the loop's counter, or the user's own."""
        *rest, last = self._loop.body
        if not (isinstance(last, ir.Assign) and is_op(last.value, "+", "add")):
            return False
        counter, step = last.value.operands
        if counter is not last.target or counter.reads & ir.written(rest) or not self._is_fixed(step):
            return False
        if counter.type not in _SIGNED:
            return False
        first, turns = cast(counter, "i64"), op("-", self._loop.count, 1)
        if counter is self._loop.counter:  # its last value is in range, even if the product wraps
            moved = op("multiply", step, cast(turns, counter.type))
            end, inexact = cast(op("add", counter, moved), "i64"), []
        else:  # a large step could wrap right round, and end in range again
            step = cast(wrapping(step), "i64")
            moved = op("multiply", step, turns)
            end = op("add", first, moved)
            inexact = [op("multiply_overflows", step, turns), op("add_overflows", first, moved)]
        self._ends[counter], self._inexact[counter] = (first, end), inexact
        return True

    def _is_fixed(self, value: Expression) -> bool:
        return not (value.reads & self._changing or value.guarded or value.volatile)

    def _follow(self, kept: list[ir.Statement], statement: ir.Statement) -> None:
        """Notes what `statement` does to the linear variables."""
        inexact: list[Expression] = []
        last = kept[0] if kept else None
        is_assigned = isinstance(last, ir.Assign) and last.target in statement.targets
        ends = self._linear(last.value, inexact) if isinstance(last, ir.Assign) and is_assigned else None
        changed = ir.written([statement])
        self._ends = {var: old for var, old in self._ends.items() if not var.reads & changed}
        if ends and ends[1].cost <= _MOST_LINEAR_COST:
            self._ends[statement.targets[0]], self._inexact[statement.targets[0]] = ends, inexact

    def _linear(self, value: Expression, inexact: list[Expression]) -> Ends | None:
        """The ends as i64s, if `value` is linear. They are right unless one of `inexact` holds."""
        if value.type not in _SIGNED:
            return None
        if self._is_fixed(value):
            return (cast(wrapping(value), "i64"),) * 2
        if isinstance(value, Var):
            inexact += self._inexact.get(value, [])
            return self._ends.get(value)
        if not isinstance(value, Operation) or value.name not in (*WRAPPING, *EXACT, "cast"):
            return None
        parts = [ends for operand in value.operands if (ends := self._linear(operand, inexact))]
        if len(parts) < len(value.operands):
            return None
        ends = parts[0]
        if value.name != "cast":
            name = EXACT.get(value.name, value.name)
            if name == "multiply" and all(first != last for first, last in parts):
                return None
            inexact += [op(f"{name}_overflows", *pair) for pair in zip(*parts, strict=True)]
            ends = op(name, parts[0][0], parts[1][0]), op(name, parts[0][1], parts[1][1])
        elif value.type == "i64":
            inexact += _wrapped(value.operands[0], ends)
        return ends

    def _without_test(self, statement: ir.Statement, leaving: set[ir.Jump]) -> list[ir.Statement]:
        if isinstance(statement, ir.Index) and self._rules_out(op("misses", statement.at, statement.size)):
            return [ir.Assign(statement.target, cast(statement.at, statement.target.type))]
        if isinstance(statement, ir.Check) or (isinstance(statement, ir.If) and way_out(statement, leaving)):
            is_exit = isinstance(statement, ir.If) and not ir.always_fails(statement.then[-1])
            return [] if not is_exit and self._rules_out(statement.condition) else [statement]
        if isinstance(statement, ir.Assign):
            statement.value = substituted(statement.value, self._plain_place)
        return [statement]

    def _plain_place(self, node: Expression) -> Expression | None:
        if is_op(node, "place") and tuple(self._linear(part, []) for part in node.operands) in self._passed:
            return node.operands[0]
        return None

    def _rules_out(self, condition: Expression) -> bool:
        """Whether tests at the loop's ends can show that `condition` never holds. If so, adds them."""
        while is_op(condition, "unlikely"):
            condition = condition.operands[0]
        if isinstance(condition, Constant) or not isinstance(condition, Operation):
            return False
        name, hazards = condition.name, list[Expression]()
        parts = [ends for operand in condition.operands if (ends := self._linear(operand, hazards))]
        if len(parts) < len(condition.operands):
            return False
        fixed = [first == last for first, last in parts]
        if name == "misses" and fixed[1]:
            hazards += [_outside(end, parts[1][0]) for end in parts[0]]
            self._passed.add(tuple(parts))
        elif (
            name in ("<", "<=", ">", ">=", "add_overflows", "subtract_overflows")
            or (name == "multiply_overflows" and any(fixed))
            or (name == "outside" and all(fixed[1:]))
        ):
            for operand, ends in zip(condition.operands, parts, strict=True):
                hazards += _wrapped(operand, ends)
            hazards += [op(name, *operands) for operands in zip(*parts, strict=True)]
        else:
            return False
        self._hazards |= dict.fromkeys(hazards or [FALSE])
        return True


def _wrapped(value: Expression, ends: Ends) -> list[Expression]:
    """An i32 equals its exact value only if that fits."""
    return [op("outside", end, *limits("i32")) for end in ends] if value.type == "i32" else []


def _outside(at: Expression, size: Expression) -> Expression:
    return op(">=", cast(at, "u64"), cast(size, "u64"))
