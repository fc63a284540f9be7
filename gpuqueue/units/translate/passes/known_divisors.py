"""Works out a divisor's inverse once, where a loop keeps dividing by it. No answer changes by a bit."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Constant,
    Expression,
    Operation,
    Var,
    nodes,
    op,
    with_operands,
)
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.intervals import wrapping
from gpuqueue.units.translate.passes.loop_tests import way_out

# With each division, the types for which it pays. A float32's is nearly as short as the test of its range.
_DIVISIONS = {
    "/": ("divide_by", ("f64",)),
    **{name: (f"{name}_by", ("u32", "u64")) for name in ("quotient", "rest")},
    **{name: (f"{name}_by", ("i32", "i64")) for name in ("floor_divide", "modulo")},
}
_MOST_KEPT = 3  # for one loop, since each takes registers
_MOST_NEIGHBOURS = 12  # the statements over which a changing divisor's inverse is shared
_FEWEST_ITERATIONS = 4
_MOST_POWER = 500  # of two, as `inverse` in kernels/unit/known_divisors.cuh has it

Inverses = dict[Expression, Expression]  # by the divisor


def invert_divisors(unit: TypedUnit) -> None:
    _Inverter(unit).block(unit.body, {}, repeats=False)


class _Inverter:
    """Goes from outer loops to inner ones, so that an inverse is worked out as early as it can be."""

    def __init__(self, unit: TypedUnit) -> None:
        self._variables = unit.variables

    def block(self, block: list[ir.Statement], inverses: Inverses, repeats: bool) -> None:
        rewritten: list[ir.Statement] = []
        for is_plain, run in itertools.groupby(block, _is_plain):
            if is_plain and repeats:
                self._add_plain(list(run), inverses, rewritten)
                continue
            for statement in run:
                self._add_other(statement, inverses, repeats, rewritten)
        block[:] = rewritten

    def _add_other(
        self, statement: ir.Statement, inverses: Inverses, repeats: bool, to: list[ir.Statement]
    ) -> None:
        if isinstance(statement, ir.Repetition):
            self.block(statement.body, self._before_loop(statement, inverses, to), repeats=True)
        else:
            _use_inverses(statement, inverses)
            for side in ir.blocks(statement):
                self.block(side, inverses, repeats)
        to.append(statement)

    def _add_plain(self, run: list[ir.Statement], outer: Inverses, to: list[ir.Statement]) -> None:
        """Neighbours also share the inverse of a variable that changes, until it is next set."""
        inverses = dict(outer)
        for at, statement in enumerate(run):
            for divisor in dict.fromkeys(_divisors([statement], set())):
                if divisor not in inverses and _divides_twice(run[at : at + _MOST_NEIGHBOURS], divisor):
                    self._keep(divisor, inverses, to)
            _use_inverses(statement, inverses)
            for var in statement.targets:
                inverses.pop(var, None)
            to.append(statement)

    def _keep(self, divisor: Expression, inverses: Inverses, before: list[ir.Statement]) -> None:
        inverses[divisor] = kept = self._variables.new(divisor.type, "inverse")
        before.append(ir.Assign(kept, op("inverse", wrapping(divisor))))

    def _before_loop(self, loop: ir.Repetition, outer: Inverses, before: list[ir.Statement]) -> Inverses:
        """Adds to `before` what the loop is to keep, and gives all the inverses for its body."""
        changing, room = ir.written([loop]), _MOST_KEPT
        is_long = not isinstance(loop, ir.ForLoop) or loop.most >= _FEWEST_ITERATIONS
        inverses = dict(outer)
        for divisor, _ in Counter(_divisors(loop.body, set(ir.exits(loop.body)))).most_common():
            if divisor in inverses:
                continue
            is_fixed = not (divisor.reads & changing or divisor.guarded or divisor.volatile)
            if isinstance(divisor, Constant):
                if _needs_inverse(divisor):
                    inverses[divisor] = Constant("f64", 1 / divisor.value)
            elif is_fixed and room and (is_long or divisor.type == "f64"):
                self._keep(divisor, inverses, before)
                room -= 1
        return inverses


def _is_plain(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Assign | ir.Check)


def _divides_twice(run: list[ir.Statement], divisor: Expression) -> bool:
    if not (isinstance(divisor, Var) and divisor.type == "f64"):
        return False
    last = next((at for at, part in enumerate(run) if part.writes & divisor.bit), len(run))
    return [*_divisors(run[: last + 1], set())].count(divisor) > 1


def _needs_inverse(divisor: Constant) -> bool:
    """The C++ compilers multiply by an integer's inverse themselves, and by a power of two's."""
    mantissa, power = math.frexp(divisor.value)
    return divisor.type == "f64" and 0.5 < abs(mantissa) < 1 and abs(power) < _MOST_POWER


def _division(node: Expression) -> str | None:
    """The name of its form that takes an inverse."""
    name, types = _DIVISIONS.get(node.name, (None, ())) if isinstance(node, Operation) else (None, ())
    return name if node.type in types else None


def _divisors(block: list[ir.Statement], leaving: set[ir.Jump]) -> Iterator[Expression]:
    """One for each division that a loop may repeat."""
    for statement in block:
        for value in statement.inputs:
            yield from (node.operands[1] for node in nodes(value) if _division(node))
        if not (isinstance(statement, ir.If) and way_out(statement, leaving)):
            for inner in ir.blocks(statement):
                yield from _divisors(inner, leaving)


def _use_inverses(statement: ir.Statement, inverses: Inverses) -> None:
    def rewritten(value: Expression) -> Expression:
        new = with_operands(value, rewritten)
        if (name := _division(value)) and value.operands[1] in inverses:
            return op(name, *new.operands, inverses[value.operands[1]])
        return new

    if inverses:
        statement.change_inputs(rewritten)
