"""Prints the statements of one function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpuqueue.units import cpp
from gpuqueue.units.translate.cpp.expressions import ExpressionPrinter
from gpuqueue.units.translate.cpp.meetings import Meetings, parts_lanes
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import TRUE, Constant, negation
from gpuqueue.units.translate.ir.list_statements import ClearLists, Resize
from gpuqueue.units.translate.ir.number_types import Block, Pointer
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import measure, resumable, row_buffers


class StatementPrinter:
    """Collects a unit's lines, and numbers its failures' messages."""

    def __init__(self, unit: TypedUnit, cut: resumable.Resumable) -> None:
        self.lines: list[str] = []
        self.messages: dict[str, int] = {}
        self.text = ExpressionPrinter(unit)
        self._unit = unit
        self._cut = cut
        self._pools = unit.used_pools
        self._place: ir.Place | None = None
        self._labels: set[ir.Label] = set()
        self._indent = ""
        self._void = False
        self._meetings = Meetings(self._line, self._label, void=False)

    def body(self, block: list[ir.Statement], void: bool) -> None:
        self._labels = {statement.label for statement in ir.walk(block) if isinstance(statement, ir.Jump)}
        self._void, self._indent, self._place = void, "  ", None
        self._meetings = Meetings(self._line, self._label, void)
        if any(map(parts_lanes, ir.walk(block))):
            self._line("  [[maybe_unused]] int way;")
        self._body(block[:-1] if void and block and isinstance(block[-1], ir.End) else block)

    def _body(self, block: list[ir.Statement]) -> None:
        with self._meetings.body(block):
            self._block(block)

    def _block(self, block: list[ir.Statement]) -> None:
        outer, self._indent = self._indent, self._indent + "  "
        for statement in block:
            if statement.place not in (None, self._place):
                self._place = statement.place
                self.lines.append(cpp.line_directive(*statement.place))
            _RULES[type(statement)](self, statement)
        self._indent = outer

    def _line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    def _unlikely(self, condition: str, action: str) -> None:
        self._line(f"if (GPUQUEUE_UNLIKELY({condition})) {action}")

    def _failing(self, message: str) -> str:
        return self._meetings.failing(self.messages.setdefault(message, len(self.messages)))

    def _ending(self) -> str:
        return self._meetings.leaving("return;" if self._void else "return false;")

    def _label(self, label: ir.Label) -> str:
        return self.text.names.of(label, label.name)

    def assign(self, statement: ir.Assign) -> None:
        self._line(f"{self.text(statement.target)} = {self.text(statement.value)};")

    def check(self, statement: ir.Check) -> None:
        if statement.condition == TRUE:
            self._line(self._failing(statement.message))
        else:
            self._unlikely(self.text(statement.condition), self._failing(statement.message))

    def index(self, statement: ir.Index) -> None:
        if statement.wraps:
            arguments = ", ".join(map(self.text, (statement.at, statement.size, statement.target)))
            self._unlikely(f"!py::locate({arguments})", self._failing(statement.message))
        else:
            for part in statement.spelt_out():
                _RULES[type(part)](self, part)

    def store(self, statement: ir.Store) -> None:
        array, value = statement.array, self.text(statement.value)
        wanted = "" if statement.wanted == TRUE else self.text(statement.wanted)
        if isinstance(array.type, Block):
            self._line(
                f"{self.text(array)}.set({self.text(statement.index)}, {value}{wanted and f', {wanted}'});"
            )
        else:
            self._line(
                f"{wanted and f'if ({wanted}) '}{self.text.element(array, statement.index)} = {value};"
            )

    def fill(self, statement: ir.Fill) -> None:
        in_output = isinstance(statement.array.type, Pointer) and statement.array.type.in_output
        self._line(f"{'fill_row' if in_output else 'fill'}({', '.join(map(self.text, statement.inputs))});")

    def allocate(self, statement: ir.Allocate) -> None:
        pool, length = f"args.pool{self._pools.index(statement.pool)}", self.text.grouped(statement.length)
        self._unlikely(f"{length} > {pool}.length", self._failing(statement.message))
        self._line(
            f"{self.text(statement.target)} = {pool}.zeros(item, {length if statement.zeroed else 0}).data;"
        )

    def clear_lists(self, statement: ClearLists) -> None:
        self._line(f"Lists({self.text(statement.array)}, {statement.size}).clear();")

    def resize(self, statement: Resize) -> None:
        memory, handle, length, *roots = map(self.text, statement.inputs)
        arguments = ", ".join([handle, length, str(statement.width), str(int(statement.holds_lists)), *roots])
        self._line(f"{self.text(statement.target)} = Lists({memory}, {statement.size}).resize({arguments});")

    def length(self, statement: measure.Length) -> None:
        if statement.pool in self._pools:
            longest = f"lengths[{self._pools.index(statement.pool)}]"
            self._line(f"{longest} = larger({longest}, {self.text(statement.length)});")

    def tally(self, statement: ir.TallyUpdate) -> None:
        arguments = ", ".join(map(self.text, statement.inputs))
        self._line(f"args.{self.text.field(statement.parameter)}.{statement.method}(item, {arguments});")

    def atomic(self, statement: ir.AtomicUpdate) -> None:
        found = f"{self.text(statement.target)} = " if statement.target else ""
        arguments = ", ".join(map(self.text, statement.inputs))
        self._line(f"{found}args.{self.text.field(statement.parameter)}.{statement.method}({arguments});")

    def draw(self, statement: ir.Draw) -> None:
        phases = "" if statement.phases is None else f", {statement.phases}"
        method = f"random.{statement.distribution}<{statement.target.type}{phases}>"
        self._line(
            f"{self.text(statement.target)} = {method}({', '.join(map(self.text, statement.inputs))});"
        )

    def _column(self, statement: ir.Output | ir.ArrayRow) -> str:
        return f"args.{self.text.output(statement.column, self._unit.outputs[statement.column].name)}"

    def _row(self, statement: ir.Output | ir.ArrayRow) -> str:
        return f"{self._column(statement)}[{self.text(statement.row) if statement.row else 'item.row'}]"

    def output(self, statement: ir.Output) -> None:
        member = statement.member and f".{statement.member}"
        self._line(f"{self._row(statement)}{member} = {self.text(statement.value)};")

    def array_row(self, statement: ir.ArrayRow) -> None:
        differs = f"{self.text.grouped(statement.size)} != {self._column(statement)}.size"
        self._unlikely(differs, self._failing(statement.message))
        row, is_complex = self._row(statement), self._unit.outputs[statement.column].dtype.kind == "c"
        self._line(f"{self.text(statement.target)} = {f'parts({row})' if is_complex else row};")

    def buffered_store(self, statement: row_buffers.BufferedStore) -> None:
        buffer, *arguments = map(self.text, statement.inputs)
        self._line(f"{buffer}.store({', '.join(arguments)});")

    def buffered_load(self, statement: row_buffers.BufferedLoad) -> None:
        buffer, address = map(self.text, statement.inputs)
        self._line(f"{self.text(statement.target)} = {buffer}.load({address});")

    def buffered_fill(self, statement: row_buffers.BufferedFill) -> None:
        self._line(f"fill({', '.join(map(self.text, statement.inputs))});")

    def flush(self, statement: row_buffers.Flush) -> None:
        self._line(f"{self.text(statement.buffer)}.flush();")

    def add_row(self, statement: ir.AddRow) -> None:
        self._line(f"{self.text(statement.target)} = args.yields.add_row(item);")

    def charge(self, statement: ir.Charge) -> None:
        count = self.text(statement.count)
        if statement.allowed:
            self._line(f"item.steps += {count};")
        else:
            self._line(f"if (!item.charge_steps({count})) {self._ending()}")

    def branch(self, statement: ir.If) -> None:
        condition, then, otherwise = statement.condition, statement.then, statement.otherwise
        if not then:
            condition, then, otherwise = negation(condition), otherwise, []
        self._line(f"if ({self.text(condition)}) {{")
        self._block(then)
        if otherwise:
            self._line("} else {")
            self._block(otherwise)
        self._line("}")

    def label(self, statement: ir.Label) -> None:
        if statement in self._labels:
            self._line(f"{self._label(statement)}:;")

    def jump(self, statement: ir.Jump) -> None:
        self._line(self._meetings.leaving(statement.label))

    def loop(self, statement: ir.Loop) -> None:
        with self._meetings.loop(statement):
            self._line("for (;;) {")
            self._body(statement.body)
            self._line("}")

    def straight_loop(self, statement: ir.StraightLoop) -> None:
        with self._meetings.loop(statement):
            self._counted_loop(statement)

    def _counted_loop(self, statement: ir.StraightLoop) -> None:
        turn, count = f"turn{len(self._indent) // 2}", self.text.grouped(statement.count)
        is_whole = statement.copies == statement.most
        if statement.copies:
            self._line("GPUQUEUE_UNROLL" if is_whole else f"GPUQUEUE_UNROLL_BY({statement.copies})")
        self._line(f"for (int {turn} = 0; {turn} < {statement.most if is_whole else count}; ++{turn}) {{")
        if is_whole and statement.count != Constant("i32", statement.most):
            self._line(f"  if ({turn} >= {count}) break;")
        self._body(statement.body)
        self._line("}")

    def _suspending(self, statement: resumable.Suspend, first: str = "") -> str:
        if self._cut.point:
            first += f"{self.text(self._cut.point)} = {statement.point}; "
        action = "return true;" if statement.counted else "return item.pause();"
        return self._meetings.leaving(f"{{ {first}{action} }}" if first else action)

    def suspend(self, statement: resumable.Suspend) -> None:
        self._line(self._suspending(statement))

    def turn(self, statement: resumable.Turn) -> None:
        if statement.counted:
            self._unlikely("item.overdraws_step()", self._suspending(statement, "item.return_step(); "))
        else:
            self._unlikely(f"item.is_{'over' * statement.even}due()", self._suspending(statement))

    def push(self, statement: resumable.Push) -> None:
        child = f"Child{{{', '.join(map(self.text, statement.fields))}}}"
        self._unlikely(f"!item.spawn({child})", self._suspending(statement))

    def leave(self, statement: resumable.Leave) -> None:
        if self._cut.ending:
            self._line(f"{self.text(self._cut.ending)} = {statement.ending};")
        self._line(self._ending())

    def end(self, statement: ir.End) -> None:
        self._line(self._ending())


_RULES: dict[type[ir.Statement], Callable[[StatementPrinter, Any], None]] = {
    ir.Assign: StatementPrinter.assign,
    ir.Check: StatementPrinter.check,
    ir.Index: StatementPrinter.index,
    ir.Store: StatementPrinter.store,
    ir.Fill: StatementPrinter.fill,
    ir.Allocate: StatementPrinter.allocate,
    ir.TallyUpdate: StatementPrinter.tally,
    ir.AtomicUpdate: StatementPrinter.atomic,
    ir.Draw: StatementPrinter.draw,
    ir.Output: StatementPrinter.output,
    ir.ArrayRow: StatementPrinter.array_row,
    ir.AddRow: StatementPrinter.add_row,
    ir.Charge: StatementPrinter.charge,
    ir.If: StatementPrinter.branch,
    ir.Label: StatementPrinter.label,
    ir.Jump: StatementPrinter.jump,
    ir.Loop: StatementPrinter.loop,
    ir.StraightLoop: StatementPrinter.straight_loop,
    ir.End: StatementPrinter.end,
    ClearLists: StatementPrinter.clear_lists,
    Resize: StatementPrinter.resize,
    measure.Length: StatementPrinter.length,
    row_buffers.BufferedStore: StatementPrinter.buffered_store,
    row_buffers.BufferedLoad: StatementPrinter.buffered_load,
    row_buffers.BufferedFill: StatementPrinter.buffered_fill,
    row_buffers.Flush: StatementPrinter.flush,
    resumable.Suspend: StatementPrinter.suspend,
    resumable.Turn: StatementPrinter.turn,
    resumable.Push: StatementPrinter.push,
    resumable.Leave: StatementPrinter.leave,
}
