"""Moves what does not change in a loop to before it. C++ compilers cannot, across a suspension or a check."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    TRUE,
    Constant,
    Expression,
    Operation,
    Var,
    is_op,
    is_whole,
    nodes,
    op,
    substituted,
    with_operands,
)
from gpuqueue.units.translate.ir.number_types import RANDOM_STATE, Block, registers
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.flow import Facts, ForwardFlow
from gpuqueue.units.translate.passes.intervals import wrapping
from gpuqueue.units.translate.passes.known_values import is_known
from gpuqueue.units.translate.passes.loop_tests import spine, way_out

_LEAST_COST = 2
# From this cost on, a value is worth a register even if they are short, or if the loop may not need it.
_HIGH_COST = 10
_SPARE_REGISTERS = 16
_MOST_COPIED_STATEMENTS = 600  # for the tests of one loop


def hoist_invariants(unit: TypedUnit) -> None:
    def rule(statement: ir.Statement) -> list[ir.Statement]:
        return _Hoister(unit, statement).hoisted() if isinstance(statement, ir.Repetition) else [statement]

    ir.rewrite(unit.body, rule)


class _Hoister(ForwardFlow):
    """Rewrites one loop. Its facts map a variable that the loop sets to the unchanging value that it holds.

    A test that moves must not act before the statements that stay. So where it would end the loop, the item
    first runs a copy of the first iteration as far as that test.
    """

    def __init__(self, unit: TypedUnit, loop: ir.Repetition) -> None:
        super().__init__()
        self._variables, self._loop = unit.variables, loop
        self._changing = ir.written([loop])
        self._leaving = set(ir.exits(loop.body))
        self._before: list[ir.Statement] = []
        self._staying: list[ir.Statement] = []
        self._values: dict[Expression, Var] = {}
        self._definitions: dict[Expression, Expression] = {}
        self._copies: set[ir.Statement] = set()  # assignments that now only copy an unchanging value
        self._room = _MOST_COPIED_STATEMENTS
        # A load or a division may move only while both of these hold for the statement at hand.
        self._is_certain = True  # every iteration runs it, unless it has left the loop
        self._is_first = True  # no earlier statement that stays in the loop could be its guard

    def hoisted(self) -> list[ir.Statement]:
        facts: Facts | None = {}
        always = spine(self._loop.body)
        for statement in self._loop.body:
            self._is_certain = statement in always
            if not (facts is not None and self._is_certain and self._move_test(statement, facts)):
                facts = self.block([statement], facts)
                self._staying.append(statement)
                self._is_first &= not self._could_guard(statement)
        self._loop.body = self._staying
        self._fit_registers()
        return [*self._before, self._loop]

    # Values

    def _is_unchanging(self, expression: Expression) -> bool:
        is_safe = not expression.guarded or (self._is_certain and self._is_first)
        return is_safe and not (expression.reads & self._changing or expression.volatile)

    def _early(self, expression: Expression) -> Expression:
        """As computed before the loop. It must wrap if a test in the loop was what kept it in range."""
        return expression if self._is_certain and self._is_first else wrapping(expression)

    def _kept(self, value: Expression) -> Expression:
        if value not in self._values:
            self._values[value] = var = self._variables.new(value.type, "fixed")
            self._definitions[var] = value
            self._before.append(ir.Assign(var, self._early(value), place=self._loop.place))
        return self._values[value]

    def _full_cost(self, expression: Expression) -> int:
        """Its cost with that of the moved values that it reads. Counting stops at `_HIGH_COST`."""
        cost = expression.cost
        for node in nodes(expression):
            if cost < _HIGH_COST and node in self._definitions:
                cost += max(self._full_cost(self._definitions[node]), 1)
        return cost

    def _rewritten(self, expression: Expression, unconditional: bool = True) -> Expression:
        if not isinstance(expression, Operation) or _is_folded(expression):
            return expression
        if self._is_unchanging(expression) and (unconditional or not expression.guarded):
            is_worth = self._full_cost(expression) >= (_LEAST_COST if self._is_certain else _HIGH_COST)
            return self._kept(expression) if is_worth and not is_op(expression, "unlikely") else expression
        unconditional &= expression.name not in ("choose", "and", "or")
        return with_operands(expression, lambda operand: self._rewritten(operand, unconditional))

    def step(self, statement: ir.Statement, facts: Facts) -> None:
        statement.change_inputs(lambda part: self._rewritten(substituted(part, facts.get)))
        for var in statement.targets:
            facts.pop(var, None)
        if isinstance(statement, ir.Assign) and _holds_one_value(statement.target):
            value = statement.value
            if value.cost < _HIGH_COST and not value.guarded and self._is_unchanging(value):
                facts[statement.target] = value
                self._copies.add(statement)

    def branch(self, choice: ir.If, facts: Facts | None) -> Facts | None:
        if facts is not None:
            choice.condition = self._rewritten(substituted(choice.condition, facts.get))
        if way_out(choice, self._leaving):
            return facts  # it runs at most once, so nothing in it is worth moving
        was_certain, self._is_certain = self._is_certain, False
        ends = [self.block(side, None if facts is None else dict(facts)) for side in ir.blocks(choice)]
        after = self.merged(*ends)
        is_entered = any(isinstance(part, ir.Label) for part in ir.walk([choice]))
        if (
            after is not None
            and ends[0]
            and ends[1]
            and not is_entered
            and self._is_unchanging(choice.condition)
        ):
            for var, value in ends[0].items():
                if var in ends[1] and var not in after:
                    after[var] = self._kept(op("choose", choice.condition, value, ends[1][var]))
        self._is_certain = was_certain
        return after

    def loop(self, loop: ir.Repetition, facts: Facts) -> Facts | None:
        changed = ir.written([loop])
        facts = {var: value for var, value in facts.items() if not var.bit & changed}
        loop.change_inputs(lambda part: substituted(part, facts.get))
        self._is_certain = False
        end = self.block(loop.body, facts)
        return None if isinstance(loop, ir.Loop) else end

    def _fit_registers(self) -> None:
        """Computes the cheapest values in the loop again, until the rest fit."""
        readers = [part for part in ir.walk(self._loop.body) if part not in self._copies]
        reads = 0
        for statement in readers:
            reads |= statement.reads
        needed = [var for var in self._values.values() if var.bit & reads]
        excess = sum(registers(var.type) for var in needed) - _SPARE_REGISTERS
        returned: dict[Expression, Expression | None] = {}
        for var in sorted(needed, key=self._full_cost):
            if excess > 0 and self._full_cost(var) < _HIGH_COST:
                returned[var] = self._spelt_out(var)
                excess -= registers(var.type)
        for statement in readers if returned else ():
            statement.change_inputs(lambda part: substituted(part, returned.get))

    def _spelt_out(self, node: Expression) -> Expression | None:
        return substituted(self._definitions[node], self._spelt_out) if node in self._definitions else None

    # Tests

    def _move_test(self, test: ir.Statement, facts: Facts) -> bool:
        """Returns whether it was a test that is unchanging, and has moved."""
        if isinstance(test, ir.If) and way_out(test, self._leaving):
            condition, ending = test.condition, test.then
        elif isinstance(test, ir.Check | ir.Index):
            condition = test.condition if isinstance(test, ir.Check) else test.misses
            ending = [ir.Check(TRUE, test.message, place=test.place)]
        else:
            return False
        condition = substituted(condition, facts.get)
        if isinstance(condition, Constant) or not self._is_unchanging(condition):
            return False
        copied = list(ir.walk(self._staying + ending))
        if len(copied) > self._room or any(map(ir.may_suspend, copied)):
            return False
        self._room -= len(copied)
        step = [ir.Charge(Constant("i32", 1))] if ir.counts_steps(self._loop) else []
        first_iteration = [*step, *ir.duplicate(self._staying), *ending]
        self._before.append(ir.If(op("unlikely", self._early(condition)), first_iteration, place=test.place))
        if isinstance(test, ir.Index):
            place = self._variables.new(test.target.type, "place")
            self._before.append(ir.Assign(place, self._early(substituted(test.place_meant, facts.get))))
            self._staying.append(ir.Assign(test.target, place))
            facts[test.target] = place
        return True

    def _could_guard(self, statement: ir.Statement) -> bool:
        """Whether an unchanging load or division after it may be safe only because the item passed it."""
        if (isinstance(statement, ir.If) and way_out(statement, set())) or isinstance(statement, ir.Check):
            return self._tests_unchanging(statement.condition)
        return any(isinstance(part, ir.Check | ir.Jump | ir.ArrayRow) for part in ir.walk([statement]))

    def _tests_unchanging(self, node: Expression) -> bool:
        """Whether a condition involves an unchanging integer, or a bool that may stand for a test of one."""
        if isinstance(node, Constant):
            return False
        if is_whole(node.type) and not node.reads & self._changing:
            return True
        if is_op(node, "misses") and node.operands[0].reads & self._changing:
            return False  # no other index relies on this one's being in range
        is_flag = isinstance(node, Var) and node.type == "bool"
        return is_flag or any(map(self._tests_unchanging, node.operands))


def _is_folded(expression: Expression) -> bool:
    """Whether the C++ compiler works it out, so that it needs no register."""
    return expression.cost < _HIGH_COST and is_known(expression, {})


def _holds_one_value(var: Var) -> bool:
    return not isinstance(var.type, Block) and var.type != RANDOM_STATE
