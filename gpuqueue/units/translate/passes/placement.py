"""Gives each working array its place: registers if it is small, and otherwise a pool.

An array that a loop makes again needs a buffer for each variable that may still hold an earlier one, and
one more. A tag beside each pointer then says which buffer it leads to, so that a free one can be found.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from gpuqueue.core.limits import MAX_POOLS
from gpuqueue.units.item_limits import ItemLimits
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Constant,
    Expression,
    Var,
    all_of,
    cast,
    is_op,
    op,
    substituted,
)
from gpuqueue.units.translate.ir.number_types import MOST_IN_REGISTERS, Block, Pointer
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.kept_arrays import keep_apart
from gpuqueue.units.translate.passes.pointers import Family, Pointers, root
from gpuqueue.units.translate.passes.split_blocks import split_blocks

_MOST_TO_CHOOSE_FROM = 64  # elements of the blocks that a pointer with a tag may lead to
_ZERO = Constant("i32")
_TOO_MANY = f"a unit has at most {MAX_POOLS} large working arrays at one time; join some into a 2-D one"


@dataclass(eq=False)
class _Buffer:
    """Room for one array."""

    tag: int
    block: Var | None = None
    pool: int = 0


def place_arrays(unit: TypedUnit, limits: ItemLimits) -> None:
    if any(isinstance(statement, ir.Allocate) for statement in ir.walk(unit.body)):
        pointers = Pointers(unit)
        if kept := [
            part for part in pointers.arrays if part in pointers.escaped and pointers.is_repeated(part)
        ]:
            keep_apart(unit, kept, limits)
            pointers = Pointers(unit)
        _Placement(unit, pointers).apply()
        split_blocks(unit)
    else:
        unit.pools = []


class _Placement:
    """Chooses the buffers, and rewrites the pointers that lead to registers."""

    def __init__(self, unit: TypedUnit, pointers: Pointers) -> None:
        self._unit, self._pointers = unit, pointers
        self._buffers: dict[ir.Allocate, list[_Buffer]] = {}
        self._tags: dict[Expression, Var] = {}
        # Of the pointers to registers: the buffers that each may lead to, and how far into them.
        self._leads_to: dict[Expression, list[_Buffer]] = {}
        self._offsets: dict[Expression, Expression] = {}
        self._copied: set[Expression] = set()  # those that have a block of their own
        numbers = itertools.count(1)
        for array in self._pointers.arrays:
            self._buffers[array] = [
                _Buffer(next(numbers)) for _ in range(len(self._pointers.holders(array)) + 1)
            ]
        pooled = []
        for family in self._pointers.families:
            if not self._into_registers(family):
                pooled += family.arrays
                if any(len(self._buffers[array]) > 1 for array in family.arrays):
                    self._add_tags(family)
        self._into_pools(sorted(pooled, key=lambda array: array.pool))
        self._find_offsets()

    def _add_tags(self, family: Family) -> None:
        self._tags |= {var: self._unit.variables.new("i32", f"{var.name}_buffer") for var in family.vars}

    def _into_registers(self, family: Family) -> bool:
        sizes = [int(array.length.value) for array in family.arrays if isinstance(array.length, Constant)]
        if not family.is_traced or len(sizes) < len(family.arrays) or max(sizes) > MOST_IN_REGISTERS:
            return False
        pointer, new = family.vars[0].type, self._unit.variables.new
        assert isinstance(pointer, Pointer)
        block = Block(pointer.element, max(*sizes, 1))
        if not any(array.live & family.bits for array in family.arrays):  # only one is in use at a time
            only = _Buffer(0, new(block, "array"))
            self._leads_to |= {var: [only] for var in family.vars}
        elif not any(map(self._pointers.is_seen_by_others, family.writes)):  # so a copy is as good as a share
            self._leads_to |= {var: [_Buffer(0, new(block, var.name))] for var in family.vars}
            self._copied.update(family.vars)
        else:
            buffers = [buffer for array in family.arrays for buffer in self._buffers[array]]
            if len(buffers) * block.size > _MOST_TO_CHOOSE_FROM:
                return False
            for buffer in buffers:
                buffer.block = new(block, "array")
            for var in family.vars:
                reached = (array for array in family.arrays if self._pointers.reach[array] & var.bit)
                self._leads_to[var] = [buffer for array in reached for buffer in self._buffers[array]]
            self._add_tags(family)
            return True
        self._buffers |= {array: self._leads_to[array.target] for array in family.arrays}
        return True

    def _into_pools(self, arrays: list[ir.Allocate]) -> None:
        """Arrays that are never in use together share a pool.

        One of a constant length keeps its own while there are enough, since a later pass may yet move it.
        """
        elements = self._unit.pools
        is_crowded = sum(len(self._buffers[array]) for array in arrays) > MAX_POOLS
        tenants: list[list[ir.Allocate]] = []

        def may_share(array: ir.Allocate, other: ir.Allocate) -> bool:
            is_constant = isinstance(array.length, Constant) or isinstance(other.length, Constant)
            is_alike = other is not array and other.target.type == array.target.type
            return is_alike and (is_crowded or not is_constant) and not self._pointers.overlap(array, other)

        for array in arrays:
            for buffer in self._buffers[array]:
                free = (n for n, others in enumerate(tenants) if all(may_share(array, o) for o in others))
                buffer.pool = next(free, len(tenants))
                if buffer.pool == MAX_POOLS:
                    raise array.refusal.but(reason=_TOO_MANY)
                if buffer.pool == len(tenants):
                    tenants.append([])
                tenants[buffer.pool].append(array)
        self._unit.pools = [elements[others[0].pool] for others in tenants]

    def _find_offsets(self) -> None:
        """A pointer whose offset is always the same needs no variable for it."""
        offsets = self._offsets
        offsets |= {array.target: _ZERO for array in self._buffers if array.target in self._leads_to}
        known = None
        while known != offsets:
            known = dict(offsets)
            for copy in self._pointers.copies:
                if root(copy.value) in offsets and not isinstance(offsets.get(copy.target), Var):
                    found = self._offset(copy.value)
                    if not isinstance(found, Constant) or offsets.setdefault(copy.target, found) != found:
                        offsets[copy.target] = self._unit.variables.new("i32", f"{copy.target.name}_first")

    def _offset(self, pointer: Expression, at: Expression = _ZERO) -> Expression:
        """The place in its block of element `at`."""
        parts = [cast(at, "i32")]
        while is_op(pointer, "offset"):
            pointer, moved = pointer.operands
            parts.append(cast(moved, "i32"))
        parts.append(self._offsets[pointer])
        place: Expression = Constant("i32", sum(part.value for part in parts if isinstance(part, Constant)))
        for part in parts:
            if not isinstance(part, Constant):
                place = part if place == _ZERO else op("add", place, part)
        return place

    def apply(self) -> None:
        ir.rewrite(self._unit.body, self._rewritten)
        self._unit.body[:0] = [ir.Assign(tag, _ZERO) for tag in self._tags.values()]

    def _rewritten(self, statement: ir.Statement) -> list[ir.Statement]:
        if self._leads_to:
            statement.change_inputs(self._with_blocks)
        if isinstance(statement, ir.Allocate):
            new = self._allocation(statement, self._buffers[statement])
        elif isinstance(statement, ir.Assign):
            new = list(self._assignment(statement))
        elif isinstance(statement, ir.Write) and root(statement.array) in self._leads_to:
            new = list(self._writes(statement))
        else:
            return [statement]
        for part in new:
            part.place = statement.place
        return new

    def _allocation(self, array: ir.Allocate, buffers: list[_Buffer]) -> list[ir.Statement]:
        buffer, target = buffers[0], array.target
        taken: list[ir.Statement] = [dataclasses.replace(array, pool=buffer.pool)]
        if buffer.block:
            taken = [ir.Assign(buffer.block, Constant(buffer.block.type))]
            if isinstance(offset := self._offsets[target], Var):
                taken.append(ir.Assign(offset, _ZERO))
        if target in self._tags:
            taken.append(ir.Assign(self._tags[target], Constant("i32", buffer.tag)))
        if len(buffers) == 1:
            return taken
        is_free = all_of(*(op("!=", self._tags[var], buffer.tag) for var in self._pointers.holders(array)))
        return [ir.If(is_free, taken, self._allocation(array, buffers[1:]))]

    def _assignment(self, statement: ir.Assign) -> Iterator[ir.Statement]:
        target, source = statement.target, root(statement.value)
        if target not in self._leads_to:
            yield statement
        elif source in self._leads_to:
            if isinstance(offset := self._offsets[target], Var):
                yield ir.Assign(offset, self._offset(statement.value))
            if target in self._copied and source is not target:
                yield ir.Assign(self._blocks(target)[0][0], self._blocks(source)[0][0])
        if target in self._tags:
            yield ir.Assign(self._tags[target], self._tags.get(source, _ZERO))

    def _blocks(self, pointer: Expression) -> list[tuple[Var, Expression]]:
        """Each block that a pointer may lead to, and the condition that it does."""
        buffers = self._leads_to[root(pointer)]
        tags = [self._tags[root(pointer)]] if len(buffers) > 1 else []
        return [(b.block, all_of(*(op("==", tag, b.tag) for tag in tags))) for b in buffers if b.block]

    def _writes(self, write: ir.Write) -> Iterator[ir.Statement]:
        for block, leads_there in self._blocks(write.array):
            if isinstance(write, ir.Store):
                at = self._offset(write.array, write.index)
                yield ir.Store(block, at, write.value, all_of(leads_there, write.wanted))
            else:
                assert isinstance(write, ir.Fill)
                fill = ir.Fill(block, self._offset(write.array, write.first), write.length, write.value)
                yield fill if isinstance(leads_there, Constant) else ir.If(leads_there, [fill])

    def _with_blocks(self, expression: Expression) -> Expression:
        return substituted(expression, self._load)

    def _load(self, node: Expression) -> Expression | None:
        if not (is_op(node, "load") and root(node.operands[0]) in self._leads_to):
            return None
        pointer, at = map(self._with_blocks, node.operands)
        place = self._offset(pointer, at)
        *others, (last, _) = self._blocks(pointer)
        code = op("load", last, place)
        for block, leads_there in reversed(others):
            code = op("choose", leads_there, op("load", block, place), code)
        return code
