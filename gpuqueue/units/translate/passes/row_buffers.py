"""Sends the stores into a returned array through a buffer. kernels/unit/row_buffer.cuh says why."""

from __future__ import annotations

from dataclasses import dataclass

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import TRUE, Constant, Expression, Var, is_op, op
from gpuqueue.units.translate.ir.number_types import MOST_IN_REGISTERS, Pointer, RowBuffer, size_bytes
from gpuqueue.units.translate.ir.pointers import pointers_into, roots
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_MOST_AT_ONCE = 6  # of the buffers that live through a unit's loops; each takes 11 registers
_BUFFER_BYTES = 44
# An item runs each of these on one lane, which is what lets it keep values back.
_BY_ONE_LANE = (ir.If, ir.Loop, ir.StraightLoop)


@dataclass(eq=False)
class Flush(ir.Statement):
    """Writes what the buffer still keeps back."""

    INPUTS, TARGETS, SHARED = ("buffer",), ("buffer",), True
    buffer: Var


@dataclass(eq=False)
class BufferedStore(ir.Statement):
    """Sets one element of a row."""

    INPUTS, TARGETS, SHARED = ("buffer", "address", "value"), ("buffer",), True
    COST = 30
    buffer: Var
    address: Expression
    value: Expression


@dataclass(eq=False)
class BufferedFill(ir.Statement):
    """Sets `length` elements of a row, from `first` on."""

    INPUTS, TARGETS, SHARED = ("buffer", "row", "first", "length", "value"), ("buffer",), True
    buffer: Var
    row: Expression
    first: Expression
    length: Expression
    value: Expression


@dataclass(eq=False)
class BufferedLoad(ir.Statement):
    """Reads one element of a row, which may not be in memory yet."""

    INPUTS, TARGETS = ("buffer", "address"), ("target",)
    COST = 12
    target: Var
    buffer: Var
    address: Expression


def buffer_rows(unit: TypedUnit) -> None:
    rows = [part for part in ir.walk(unit.body) if isinstance(part, ir.ArrayRow) and part.row is None]
    columns = [row.column for row in rows]
    # A row that is taken in several places would leave a buffer unset on some paths.
    wanted = [row for row in rows if columns.count(row.column) == 1 and not _is_small(row)]
    for row in wanted[:_MOST_AT_ONCE]:
        pointers = pointers_into(unit.body, row)
        if pointers and _has_store(unit.body, pointers) and _can_buffer(unit.body, pointers):
            _buffer(unit, row, pointers)


def _is_small(row: ir.ArrayRow) -> bool:
    return isinstance(row.size, Constant) and row.size.value <= MOST_IN_REGISTERS


def _has_store(block: list[ir.Statement], pointers: int) -> bool:
    return any(isinstance(part, ir.Write) and roots(part.array) & pointers for part in ir.walk(block))


def _is_load(statement: ir.Statement, pointers: int) -> bool:
    return (
        isinstance(statement, ir.Assign)
        and is_op(statement.value, "load")
        and bool(roots(statement.value.operands[0]) & pointers)
    )


def _can_buffer(block: list[ir.Statement], pointers: int) -> bool:
    """Each load must be a statement of its own."""
    for statement in ir.walk(block):
        parts = statement.inputs[0].operands if _is_load(statement, pointers) else statement.inputs
        if any(part.volatile and part.reads & pointers for part in parts):
            return False
        is_shared = ir.blocks(statement) and type(statement) not in _BY_ONE_LANE
        if is_shared and any(inner.reads & pointers for inner in ir.walk([statement])):
            return False
    return True


def _buffer(unit: TypedUnit, row: ir.ArrayRow, pointers: int) -> None:
    assert isinstance(row.target.type, Pointer)
    element = row.target.type.element
    buffer = unit.variables.new(RowBuffer(element, _BUFFER_BYTES // size_bytes(element)), "buffer")

    def rule(statement: ir.Statement) -> list[ir.Statement]:
        place = statement.place
        match statement:
            case ir.ArrayRow() if statement is row:
                return [row, ir.Assign(buffer, Constant(buffer.type), place=place)]
            case ir.Store(array, index, value, wanted) if roots(array) & pointers:
                store = BufferedStore(buffer, op("offset", array, index), value, place=place)
                return [store if wanted == TRUE else ir.If(wanted, [store])]
            case ir.Fill(array, first, length, value) if roots(array) & pointers:
                return [BufferedFill(buffer, array, first, length, value, place=place)]
            case ir.Assign(target, value) if _is_load(statement, pointers):
                return [BufferedLoad(target, buffer, op("offset", *value.operands), place=place)]
            case ir.End():
                return [Flush(buffer), statement]
        return [statement]

    ir.rewrite(unit.body, rule)
