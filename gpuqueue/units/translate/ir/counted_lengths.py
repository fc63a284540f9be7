"""Picks out the code that works out a length in loops which run alike for every item."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from gpuqueue.units.counting import Counting, Instruction
from gpuqueue.units.formula import Formula, literal
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression, Var, is_op, nodes
from gpuqueue.units.translate.ir.fixed_values import Fixed
from gpuqueue.units.translate.ir.list_statements import NEW_LIST, Resize
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_PLAIN_LOOPS = (ir.Loop, ir.ForLoop, ir.StraightLoop)


def counted(unit: TypedUnit, length: Expression) -> Counting | None:
    """How to work out `length` as the unit ends. None if it may differ between items."""
    uniform = _Uniformity(unit)
    result = uniform.of(length)
    if result is None:
        return None
    return Counting(_Assembler(uniform, _needed(unit, uniform, length.reads)).assemble(unit.body), result)


def _variable(number: int) -> Formula:
    return Formula("variable", details=(number,))


def _number(var: Var) -> int:
    return var.bit.bit_length()


def _list_in(expression: Expression) -> Var | None:
    return next(
        (node for node in nodes(expression) if isinstance(node, Var) and node.type == NEW_LIST.type), None
    )


def _changed_list(statement: Resize) -> Var:
    return _list_in(statement.handle) or statement.target


class _Uniformity(Fixed):
    """Finds the variables that all items set alike, and the statements that all run alike.

    A list's variable counts as varying if its length does. A change through a list of lists is not seen,
    and then the unit's own check of the size fails the item.
    """

    def __init__(self, unit: TypedUnit) -> None:
        super().__init__(unit.column_names, {var: _variable(_number(var)) for var in unit.variables})
        self.varying: set[ir.Statement] = set()
        self._lists = {part.array for part in ir.walk(unit.body) if isinstance(part, Resize)}
        self._open: set[ir.Label] = set()  # some items are on their way to these
        before = None
        while before != (before := (len(self.values), len(self.varying))):
            self._block(unit.body, False)

    def of(self, expression: Expression) -> Formula | None:
        if is_op(expression, "from_word") and is_op(shifted := expression.operands[0], ">>"):
            header = shifted.operands[0]
            if is_op(header, "load") and header.operands[0] in self._lists:
                handle = self.values.get(_list_in(header.operands[1]))
                return handle and Formula("list_length", (handle,), type="int")
        return super().of(expression)

    def _block(self, block: list[ir.Statement], varies: bool) -> None:
        for statement in block:
            self._open -= {statement}
            if varies or self._open or not self._is_uniform(statement):
                self.varying.add(statement)
            if statement in self.varying:
                self._give_up(statement)
            waiting = set(self._open)
            for inner in ir.blocks(statement):
                self._block(inner, statement in self.varying)
            if isinstance(statement, ir.Repetition) and self._open - waiting:  # only some items leave early
                self.varying.add(statement)

    def _is_uniform(self, statement: ir.Statement) -> bool:
        if isinstance(statement, Resize):
            return self.of(statement.length) is not None and _changed_list(statement) in self.values
        is_plain = isinstance(statement, (ir.Assign, ir.If, ir.Jump, *_PLAIN_LOOPS))
        return is_plain and all(map(self.of, [*statement.inputs, *statement.targets]))

    def _give_up(self, statement: ir.Statement) -> None:
        lost: list[Var | None] = [*statement.targets]
        if isinstance(statement, ir.Jump):
            self._open.add(statement.label)
        elif isinstance(statement, Resize):
            lost.append(_changed_list(statement))
        elif isinstance(statement, ir.Assign) and statement.target.type == NEW_LIST.type:
            lost.append(_list_in(statement.value))  # it could be changed under its new name
        elif (
            isinstance(statement, ir.Store)
            and statement.array in self._lists
            and is_op(statement.index, "cast")
        ):
            lost.append(_list_in(statement.index))  # its header is set, to shorten it
        for var in lost:
            self.values.pop(var, None)


def _needed(unit: TypedUnit, uniform: _Uniformity, wanted: int) -> set[ir.Statement]:
    """The statements that the variables `wanted` depend on."""
    order = list(ir.walk(unit.body))
    needed: set[ir.Statement] = set()

    def matters(statement: ir.Statement, at: int) -> bool:
        if isinstance(statement, ir.Jump):
            loops = (part for part in needed if isinstance(part, ir.Repetition))
            passes_one = not needed.isdisjoint(order[at : order.index(statement.label)])
            return passes_one or any(statement in ir.exits(loop.body) for loop in loops)
        if isinstance(statement, Resize):
            return bool(_changed_list(statement).bit & wanted)
        is_alias = isinstance(statement, ir.Assign) and statement.target.type == NEW_LIST.type
        touched = statement.writes | (statement.reads if is_alias else 0)
        return bool(touched & wanted) or not needed.isdisjoint(ir.walk([statement]))

    before = None
    while before != (before := len(needed)):
        for at, statement in reversed(list(enumerate(order))):
            if statement not in needed and statement not in uniform.varying and matters(statement, at):
                needed.add(statement)
                wanted |= statement.reads | statement.writes
    return needed


@dataclasses.dataclass
class _Assembler:
    """Turns the needed statements into instructions."""

    uniform: _Uniformity
    needed: set[ir.Statement]
    turns: int = 0  # the loops' own counters are numbered down from here

    def assemble(self, body: list[ir.Statement]) -> tuple[Instruction, ...]:
        places: dict[object, int] = {}
        code: list[Instruction | tuple[Formula, ir.Label]] = []
        for part in self._block(body):
            if isinstance(part, ir.Label):
                places[part] = len(code)
            else:
                code.append(part)
        return tuple(
            part if isinstance(part, Instruction) else Instruction("unless", places[part[1]], part[0])
            for part in code
        )

    def _formula(self, expression: Expression) -> Formula:
        found = self.uniform.of(expression)
        assert found is not None
        return found

    def _block(self, block: list[ir.Statement]) -> Iterator[_Part]:
        for statement in block:
            if statement not in self.needed:
                yield from (part for part in ir.walk([statement]) if isinstance(part, ir.Label))
            elif isinstance(statement, ir.Assign):
                yield Instruction("set", _number(statement.target), self._formula(statement.value))
            elif isinstance(statement, Resize):
                changed, length = _number(_changed_list(statement)), self._formula(statement.length)
                yield Instruction("new list" if statement.handle == NEW_LIST else "resize", changed, length)
            elif isinstance(statement, ir.Jump):
                yield _NEVER, statement.label
            elif isinstance(statement, ir.If):
                otherwise, joined = ir.Label("otherwise"), ir.Label("joined")
                yield self._formula(statement.condition), otherwise
                yield from self._block(statement.then)
                yield from ((_NEVER, joined), otherwise, *self._block(statement.otherwise), joined)
            elif isinstance(statement, ir.Repetition):
                yield from self._loop(statement)

    def _loop(self, loop: ir.Repetition) -> Iterator[_Part]:
        head = ir.Label("head")
        if not isinstance(loop, ir.ForLoop | ir.StraightLoop):
            yield from (head, *self._block(loop.body), (_NEVER, head))
            return
        self.turns = left = self.turns - 1
        yield from (Instruction("set", left, self._formula(loop.count)), head, *self._block(loop.body))
        if isinstance(loop, ir.ForLoop):
            yield _added(_number(loop.counter), self._formula(loop.step))
        yield _added(left, literal(-1))
        yield Formula("<=", (_variable(left), literal(0)), type="bool"), head


# An instruction, a label, or a jump to a label unless a formula holds.
_Part = Instruction | ir.Label | tuple[Formula, ir.Label]
_NEVER = literal(False)


def _added(number: int, amount: Formula) -> Instruction:
    return Instruction("set", number, Formula("+", (_variable(number), amount), type="int"))
