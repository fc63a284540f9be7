"""Checks the rules of the IR. The tests run it after every pass."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression, Operation, Placeholder, nodes
from gpuqueue.units.translate.ir.number_types import Block, Pointer
from gpuqueue.units.translate.ir.operations import OPERATORS
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_INTEGERS = ("i32", "i64")


class InvalidIrError(AssertionError):
    """A stage of the translator has broken a rule of the IR."""


def verify(unit: TypedUnit) -> None:
    _require(isinstance(unit.body[-1], ir.End), "the unit ends without End")
    statements = list(ir.walk(unit.body))
    _require(len(set(statements)) == len(statements), "a statement stands in two places")
    _require(not _open_jumps(unit.body, set()), "a jump has no label after it")
    written = ir.written(unit.body)
    for statement in statements:
        _require(not statement.reads & ~written, "a variable is read but never set", statement)
        _verify_statement(statement)
        for expression in statement.inputs:
            for node in nodes(expression):
                _require(_is_well_typed(node), f"{getattr(node, 'name', node)} is ill typed", statement)


def _open_jumps(block: list[ir.Statement], waiting: set[ir.Label]) -> set[ir.Label]:
    for statement in block:
        if isinstance(statement, ir.Jump):
            waiting.add(statement.label)
        elif isinstance(statement, ir.Label):
            waiting.discard(statement)
        for inner in ir.blocks(statement):
            waiting |= _open_jumps(inner, waiting if isinstance(statement, ir.If) else set())
    return waiting


def _verify_statement(statement: ir.Statement) -> None:
    match statement:
        case ir.Assign(target, value):
            _require(target.type == value.type, f"{value.type} is assigned to {target.type}", statement)
        case ir.Check(condition) | ir.If(condition):
            _require(condition.type == "bool", "a condition is no bool", statement)
        case ir.Index(target, at, size):
            _require(all(part.type in _INTEGERS for part in (target, at, size)), "no integer", statement)
            _require(not statement.reads & target.bit, "an index reads its own target", statement)
        case ir.Store(array, value=value) | ir.Fill(array, value=value):
            type = array.type
            writable = isinstance(type, Block) or (isinstance(type, Pointer) and type.writable)
            _require(writable and getattr(type, "element", "") == value.type, "a bad store", statement)
        case ir.ForLoop():
            _require(not statement.reads & ir.written(statement.body), "a body sets its header", statement)
        case ir.StraightLoop():
            _require(not any(map(ir.is_resume_point, ir.walk(statement.body))), "it suspends", statement)


def _is_well_typed(node: Expression) -> bool:
    if not isinstance(node, Operation):
        return not isinstance(node, Placeholder)
    operator, types = OPERATORS[node.name], [operand.type for operand in node.operands]
    if len(types) != operator.arity:
        return False
    if node.name in ("load", "wide_load", "offset", "frame"):
        array = types[0]
        return isinstance(array, Pointer | Block) and types[1] in _INTEGERS
    if node.name == "from_word":
        return types[0] == "u64"
    if node.name in ("cast", "fast_cast"):
        return isinstance(node.type, str) and isinstance(types[0], str)
    pairs = list(zip(types, operator.takes or (None,) * len(types), strict=True))
    free = {type for type, wanted in pairs if wanted is None}
    result = operator.gives or (free or set(types[:1])).copy().pop()
    return len(free) <= 1 and node.type == result and all(wanted in (None, type) for type, wanted in pairs)


def _require(holds: bool, problem: str, statement: ir.Statement | None = None) -> None:
    if not holds:
        where = f", in a {type(statement).__name__} at {statement.place}" if statement else ""
        raise InvalidIrError(problem + where)
