"""Moves small working arrays from pools, in global memory, to the lane's own memory."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Constant,
    Expression,
    Operation,
    Var,
    cast,
    is_op,
    nodes,
    op,
    substituted,
)
from gpuqueue.units.translate.ir.number_types import Block, Pointer, size_bytes
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_MOST_LOCAL_BYTES = 1024  # they are copied whenever the item moves to another lane


def move_small_pools(unit: TypedUnit) -> None:
    """Pools of constant length become blocks, and the pointers into them become offsets."""
    room = _MOST_LOCAL_BYTES - sum(size_bytes(var.type) for var in unit.variables if _is_in_memory(var))
    for pointers, allocations in sorted(_movable_groups(unit.body), key=lambda group: _length(group[1])):
        element = unit.pools[allocations[0].pool].storage
        block = Block(element, max(_length(allocations), 1), in_memory=True)
        if size_bytes(block) <= room:
            room -= size_bytes(block)
            _PoolMover(unit, pointers, allocations, block).move()


def _is_in_memory(var: Var) -> bool:
    return isinstance(var.type, Block) and var.type.in_memory


def _into_pool(value: Expression) -> bool:
    return isinstance(value.type, Pointer) and value.type.writable and not value.type.in_output


def _lengths(allocations: list[ir.Allocate]) -> dict[int, int]:
    lengths: dict[int, int] = {}
    for part in allocations:
        assert isinstance(part.length, Constant)
        lengths[part.pool] = max(lengths.get(part.pool, 0), part.length.value)
    return lengths


def _length(allocations: list[ir.Allocate]) -> int:
    return sum(_lengths(allocations).values())


def _sources(pointer: Expression) -> set[Expression]:
    """What a pointer is made from, by offsets and choices."""
    if is_op(pointer, "offset", "choose", "select"):
        return {source for part in pointer.operands if _into_pool(part) for source in _sources(part)}
    return {pointer}


def _movable_groups(block: list[ir.Statement]) -> list[tuple[set[Expression], list[ir.Allocate]]]:
    """Each group of pointers that are assigned to one another, with the allocations that they come from.

    A group is stuck in its pools if a length varies, or if a pointer is used for more than loads and stores.
    """
    groups: dict[Expression | int, set[Expression | int]] = {}
    stuck: set[Expression | int] = set()

    def unite(members: set[Expression | int]) -> None:
        whole = members.union(*(groups.get(member, ()) for member in members))
        groups.update(dict.fromkeys(whole, whole))

    allocations = [part for part in ir.walk(block) if isinstance(part, ir.Allocate)]
    for part in allocations:
        unite({part.target, part.pool})
        if not isinstance(part.length, Constant) or part.length.value < 0:
            stuck.add(part.pool)
    for statement in ir.walk(block):
        if isinstance(statement, ir.Assign) and _into_pool(statement.target):
            unite({statement.target, *_sources(statement.value)})
        elif not isinstance(statement, ir.Allocate | ir.Store | ir.Fill):
            stuck.update(part for part in (*statement.targets, *statement.inputs) if _into_pool(part))
        for node in (node for value in statement.inputs for node in nodes(value)):
            if _into_pool(node):
                unite({node, *_sources(node)} if is_op(node, "offset", "choose", "select") else {node})
                if not isinstance(node, Var) and _sources(node) == {node}:
                    stuck.update([node, *node.operands])
            elif not is_op(node, "load"):
                stuck.update(part for part in node.operands if _into_pool(part))
    found = []
    for group in {id(groups[part.pool]): groups[part.pool] for part in allocations}.values():
        if not group & stuck:
            pointers = {member for member in group if isinstance(member, Expression)}
            found.append((pointers, [part for part in allocations if part.pool in group]))
    return found


class _PoolMover:
    """Rewrites all that touches one group of pointers."""

    def __init__(
        self, unit: TypedUnit, pointers: set[Expression], allocations: list[ir.Allocate], block: Block
    ) -> None:
        self._unit = unit
        self._block = unit.variables.new(block, "array")
        own = [var for var in unit.variables if var in pointers]
        self._offsets = {var: unit.variables.new("i32", var.name) for var in own}
        self._bits = sum(var.bit for var in own)
        self._firsts: dict[int, int] = {}
        first = 0
        for pool, length in _lengths(allocations).items():
            self._firsts[pool], first = first, first + length

    def move(self) -> None:
        ir.rewrite(self._unit.body, self._statement)

    def _is_own(self, value: Expression) -> bool:
        return _into_pool(value) and all(source in self._offsets for source in _sources(value))

    def _offset(self, pointer: Expression, at: Expression | None = None) -> Expression:
        if at is not None:
            return op("add", self._offset(pointer), cast(self._value(at), "i32"))
        if isinstance(pointer, Var):
            return self._offsets[pointer]
        assert isinstance(pointer, Operation)
        if pointer.name == "offset":
            return self._offset(*pointer.operands)
        condition, *sides = pointer.operands
        return op(pointer.name, self._value(condition), *map(self._offset, sides))

    def _value(self, value: Expression) -> Expression:
        def load(node: Expression) -> Expression | None:
            is_own = is_op(node, "load") and self._is_own(node.operands[0])
            return op("load", self._block, self._offset(*node.operands)) if is_own else None

        return substituted(value, load) if value.reads & self._bits else value

    def _statement(self, statement: ir.Statement) -> list[ir.Statement]:
        place = statement.place
        if isinstance(statement, ir.Allocate) and statement.pool in self._firsts:
            first, zero = Constant("i32", self._firsts[statement.pool]), Constant(self._element)
            fill = ir.Fill(self._block, first, cast(statement.length, "i32"), zero, place=place)
            return [*[fill] * statement.zeroed, ir.Assign(self._offsets[statement.target], first)]
        if isinstance(statement, ir.Assign) and statement.target in self._offsets:
            return [ir.Assign(self._offsets[statement.target], self._offset(statement.value), place=place)]
        if isinstance(statement, ir.Store) and self._is_own(statement.array):
            statement.array, statement.index = self._block, self._offset(statement.array, statement.index)
        elif isinstance(statement, ir.Fill) and self._is_own(statement.array):
            statement.array, statement.first = self._block, self._offset(statement.array, statement.first)
            statement.length = cast(statement.length, "i32")
        statement.change_inputs(self._value)
        return [statement]

    @property
    def _element(self) -> str:
        assert isinstance(self._block.type, Block)
        return self._block.type.element
