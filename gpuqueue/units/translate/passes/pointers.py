"""Finds the working arrays that each pointer may lead to, and which of them are in use at one time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var, is_op
from gpuqueue.units.translate.ir.forward import facts_before
from gpuqueue.units.translate.ir.number_types import Pointer
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness

Pairs = frozenset[tuple[Var, Var]]
Targets = frozenset[tuple[Var, ir.Allocate]]


def is_working(expression: Expression) -> bool:
    return isinstance(expression.type, Pointer) and expression.type.writable


def root(pointer: Expression) -> Expression:
    """What is left of a pointer without its offsets."""
    while is_op(pointer, "offset"):
        pointer = pointer.operands[0]
    return pointer


@dataclass(eq=False)
class Family:
    """Pointer variables that are assigned to one another, and the arrays that they lead to."""

    vars: list[Var] = field(default_factory=list)
    arrays: list[ir.Allocate] = field(default_factory=list)
    writes: list[ir.Write] = field(default_factory=list)
    is_traced: bool = True  # no pointer comes from elsewhere, or goes where it cannot be followed

    @property
    def bits(self) -> int:
        return sum(var.bit for var in self.vars)


class Pointers:
    """What is known of a unit's pointers to working arrays. It sets each statement's `live`."""

    def __init__(self, unit: TypedUnit) -> None:
        self._unit = unit
        ir.rewrite(unit.body, _without_choice)
        liveness.analyse(unit.body)
        statements = list(ir.walk(unit.body))
        self.arrays = [part for part in statements if isinstance(part, ir.Allocate)]
        self.copies = [part for part in statements if isinstance(part, ir.Assign) and is_working(part.target)]
        self._repeated = {
            part for loop in statements if isinstance(loop, ir.Repetition) for part in ir.walk(loop.body)
        }
        self._copied_to: dict[Expression, list[Var]] = defaultdict(list)
        for copy in self.copies:
            self._copied_to[root(copy.value)].append(copy.target)
        # The variables that may lead to each array.
        self.reach = {array: self._reached_from(array.target) for array in self.arrays}
        lost = sum({var.bit for statement in statements for var in _lost(statement)})
        self.escaped = {array for array in self.arrays if self.reach[array] & lost}
        self.families = self._families(statements, lost)
        none: Targets = frozenset()
        targets = facts_before(unit.body, none, _targets_after)
        self._in_use = {
            array: [(var, made) for var, made in targets[array] if var.bit & array.live]
            for array in self.arrays
        }
        self._aliases: dict[ir.Statement, Pairs] | None = None

    def _reached_from(self, var: Var) -> int:
        bits, waiting = var.bit, [var]
        while waiting:
            for target in self._copied_to[waiting.pop()]:
                if not bits & target.bit:
                    bits |= target.bit
                    waiting.append(target)
        return bits

    def _families(self, statements: list[ir.Statement], lost: int) -> list[Family]:
        groups: list[int] = []
        for bits in self.reach.values():
            touched = [group for group in groups if group & bits]
            groups = [group for group in groups if not group & bits] + [bits | sum(touched)]
        families = [Family(self._unit.variables.among(bits), is_traced=not bits & lost) for bits in groups]
        family_of: dict[Expression, Family] = {var: family for family in families for var in family.vars}
        for part in statements:
            if isinstance(part, ir.Allocate):
                family_of[part.target].arrays.append(part)
            elif isinstance(part, ir.Write):
                if family := family_of.get(root(part.array)):
                    family.writes.append(part)
            else:
                source = root(part.value) if isinstance(part, ir.Assign) else None
                for family in filter(None, map(family_of.get, part.targets)):
                    family.is_traced &= source in family_of or isinstance(source, Constant)
        return families

    def is_repeated(self, array: ir.Allocate) -> bool:
        return array in self._repeated

    def holders(self, array: ir.Allocate) -> list[Var]:
        """The variables that may still need what `array` made in an earlier iteration."""
        return sorted((var for var, made in self._in_use[array] if made is array), key=lambda var: var.bit)

    def overlap(self, first: ir.Allocate, second: ir.Allocate) -> bool:
        """Whether one array may be made while the other is still in use."""
        pairs = ((first, second), (second, first))
        return any(
            one in self.escaped or any(made is one for _, made in self._in_use[other]) for one, other in pairs
        )

    def is_seen_by_others(self, write: ir.Write) -> bool:
        """Whether a pointer other than the one written through may read the change."""
        if self._aliases is None:
            no_pairs: Pairs = frozenset()
            self._aliases = facts_before(self._unit.body, no_pairs, _aliases_after)
        writer = root(write.array)
        return any(one is writer and other.bit & write.live for one, other in self._aliases[write])


def _targets_after(statement: ir.Statement, targets: Targets) -> Targets:
    """Each variable, with each array that it may lead to."""
    if not (isinstance(statement, ir.Assign | ir.Allocate) and is_working(target := statement.target)):
        return targets
    kept = [(var, made) for var, made in targets if var is not target and var.bit & statement.live]
    if isinstance(statement, ir.Allocate):
        return frozenset([*kept, (target, statement)])
    source = root(statement.value)
    return frozenset([*kept, *((target, made) for var, made in targets if var is source)])


def _aliases_after(statement: ir.Statement, pairs: Pairs) -> Pairs:
    """The pairs of variables that may lead to one array, each both ways round."""
    if not (isinstance(statement, ir.Assign | ir.Allocate) and is_working(target := statement.target)):
        return pairs
    source = root(statement.value) if isinstance(statement, ir.Assign) else None
    if source is target:
        return pairs
    live = statement.live
    kept = {pair for pair in pairs if target not in pair and pair[0].bit & live and pair[1].bit & live}
    if isinstance(source, Var):
        for other in (source, *[other for one, other in kept if one is source]):
            kept |= {(target, other), (other, target)}
    return frozenset(kept)


def _without_choice(statement: ir.Statement) -> list[ir.Statement]:
    """A choice between pointers as a branch, so that each assignment has one source."""
    if not (isinstance(statement, ir.Assign) and is_working(statement.target)):
        return [statement]
    if not is_op(statement.value, "choose"):
        return [statement]
    condition, *sides = statement.value.operands
    then, otherwise = (_without_choice(ir.Assign(statement.target, side)) for side in sides)
    return [ir.If(condition, then, otherwise, place=statement.place)]


def _lost(statement: ir.Statement) -> Iterator[Var]:
    """The pointers that a statement does something else with than to copy, load or store through them."""
    followed = isinstance(statement, ir.Write) or (
        isinstance(statement, ir.Assign) and is_working(statement.target)
    )
    waiting = [(part, followed and not place) for place, part in enumerate(statement.inputs)]
    while waiting:
        node, followed = waiting.pop()
        if isinstance(node, Var) and is_working(node) and not followed:
            yield node
        followed = is_op(node, "load") or (followed and is_op(node, "offset"))
        waiting += [(part, followed and not place) for place, part in enumerate(node.operands) if part.reads]
