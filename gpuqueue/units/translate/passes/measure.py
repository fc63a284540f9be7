"""Picks out the code that works out the lengths of an item's working arrays, to be run before launch."""

from __future__ import annotations

import dataclasses
import functools

from gpuqueue.units.item_limits import ItemLimits
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Argument, Constant, Expression, Part, Var, op
from gpuqueue.units.translate.ir.typed_unit import TypedUnit, Variables
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.length_bounds import LengthBounds


@dataclasses.dataclass(eq=False)
class Length(ir.Statement):
    """Reports what the item needs of a pool."""

    INPUTS = ("length",)
    pool: int
    length: Expression


def measuring_code(typed: TypedUnit, limits: ItemLimits) -> list[ir.Statement]:
    """An array whose length has no bound is held to the limit on lists, by a check that `typed` gets."""
    unit = ir.duplicate(typed.body)
    originals = dict(zip(ir.walk(unit), ir.walk(typed.body), strict=True))
    ir.rewrite(unit, lambda part: part.spelt_out() if isinstance(part, ir.Index) else [part])
    finder = _LengthFinder(unit, typed.variables, limits.max_list_length)
    block = [*finder.code(), ir.End()]
    liveness.analyse(block)
    unbounded = {originals[array] for array in finder.unbounded}

    def limited(part: ir.Statement) -> list[ir.Statement]:
        if not (isinstance(part, ir.Allocate) and part in unbounded):
            return [part]
        message = limits.unmeasured + part.message[part.message.index(", at ") :]
        return [ir.Check(op(">", part.length, limits.max_list_length), message, place=part.place), part]

    ir.rewrite(typed.body, limited)
    return block


class _LengthFinder:
    """Writes the code that works out arrays' lengths before a launch.

    Leaves out loops, effects and all that depends on them. A length may come out for an item that never
    makes the array, but must come out for each that does.
    """

    def __init__(self, unit: list[ir.Statement], variables: Variables, most_unbounded: int) -> None:
        self._unit, self._variables, self._most_unbounded = unit, variables, most_unbounded
        self.unbounded: list[ir.Allocate] = []
        labels = [statement for statement in ir.walk(unit) if isinstance(statement, ir.Label)]
        self._copies = {label: ir.Label(label.name) for label in labels}
        self._order = {label: place for place, label in enumerate(labels)}
        self._unknown = 0  # the variables that only running the item can give
        self._lost_a_test = False  # so a load or a division may no longer be safe
        # The labels that left-out code may have jumped to, each with the variables assigned on the way there.
        self._open: dict[ir.Label, int] = {}
        self._kept: dict[ir.Statement, ir.Assign] = {}
        self._noted: dict[ir.Assign, Var] = {}  # the kept assignments whose values a bound needs

    def code(self) -> list[ir.Statement]:
        block = self.block(self._unit)
        notes: dict[ir.Statement, list[ir.Statement]] = {
            part: [ir.Assign(var, part.target)] for part, var in self._noted.items()
        }
        ir.rewrite(block, lambda part: [part, *notes.get(part, ())])
        return [*(ir.Assign(var, Constant(var.type)) for var in self._noted.values()), *block]

    def block(self, block: list[ir.Statement]) -> list[ir.Statement]:
        code: list[ir.Statement] = []
        for statement in block:
            kept = self._keep(statement)
            code += [kept] if kept else self._leave_out(statement)
        return code

    @functools.cached_property
    def _bounds(self) -> LengthBounds:
        return LengthBounds(self._unit, self._variables, self._value_of)

    def _value_of(self, statement: ir.Statement) -> Var | None:
        if (kept := self._kept.get(statement)) is None:
            return None
        if kept not in self._noted:
            self._noted[kept] = self._variables.new(kept.target.type, kept.target.name)
        return self._noted[kept]

    def _keep(self, statement: ir.Statement) -> ir.Statement | None:
        from_parent = any(
            isinstance(part, Argument) and part.part is Part.SPAWNED for part in statement.inputs
        )
        if not (statement.reads & self._unknown or from_parent):
            if isinstance(statement, ir.Assign) and not (statement.value.guarded and self._lost_a_test):
                for label in self._open:
                    self._open[label] |= statement.target.bit
                return self._kept.setdefault(statement, dataclasses.replace(statement))
            if isinstance(statement, ir.Allocate):
                self._unknown |= statement.target.bit
                return Length(statement.pool, statement.length)
            if isinstance(statement, ir.Check):
                way_out = self._jump(None) if self._open else ir.End()
                return ir.If(statement.condition, [way_out])
            if isinstance(statement, ir.If):
                then, otherwise = self.block(statement.then), self.block(statement.otherwise)
                return ir.If(statement.condition, then, otherwise)
            if isinstance(statement, ir.Jump):
                return self._jump(statement.label)
            if isinstance(statement, ir.Label):
                self._unknown |= self._open.pop(statement, 0)
                return self._copies[statement]
        return None

    def _leave_out(self, statement: ir.Statement) -> list[ir.Statement]:
        """Gives the code that bounds the lengths of the arrays in it."""
        code: list[ir.Statement] = []
        for part in ir.walk([statement]):
            if isinstance(part, ir.Allocate):
                before, longest = self._bounds.longest(part)
                code += [*before, Length(part.pool, longest or Constant("i64", self._most_unbounded))]
                self.unbounded += [] if longest else [part]
            if isinstance(part, ir.Jump):
                self._open.setdefault(part.label, 0)
            elif isinstance(part, ir.Label):
                self._open.pop(part, 0)
            self._unknown |= part.writes
            self._lost_a_test |= isinstance(part, ir.Jump | ir.Check)
        return code

    def _jump(self, wanted: ir.Label | None) -> ir.Jump:
        """No jump passes an open label, since the item itself may have gone there."""
        nearest = min([*self._open, wanted] if wanted else self._open, key=self._order.__getitem__)
        if wanted and wanted is not nearest:
            self._open.setdefault(wanted, 0)
        return ir.Jump(self._copies[nearest])
