"""Prints a unit's C++."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from gpuqueue.units import cpp
from gpuqueue.units.translate.builder.values import bare, is_cheap
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.passes.resumable import ENDING, RESUME_POINT, Resumable
from gpuqueue.units.translate.syntax.infer import TypedUnit

_PARAMETERS = "const Args& args, Item& item"
# The most operations in a step for which the queue should hold so many copies of it.
_UNROLLS = ((16, 16), (32, 8), (96, 4))
_OPERATION = re.compile(r" [-+*/%&|^<>=!?]+ |py::(?:add|subtract|multiply|fused|select|fast_)?|random\.")
_COSTS = {"py::": 4, "random.": 20, " = ": 0}


def emit(typed: TypedUnit, resumable: Resumable, measure: list[ir.Statement] | None) -> tuple[str, list[str]]:
    """The source, and the messages that its failures are numbered by."""
    b = typed.builder
    printer = _Printer(b.vars, resumable)
    add = printer.lines.append
    if b.knowledge.spawns:
        add(f"  struct Child {{{''.join(f' {kind} {name};' for kind, name, _ in typed.child)} }};")
    printer.declare(resumable.kept, "  ")
    if resumable.resume_points > 1:
        add(f"  int {RESUME_POINT};")
    if resumable.endings > 1:
        add(f"  int {ENDING};")
    add(f"  static constexpr int kUnroll = {_unroll(resumable.step)};")
    if b.knowledge.spawns or _counts_own_steps(resumable.step):
        add("  static constexpr bool kNestedSteps = true;")
    if not any(map(_writes_memory, ir.walk(resumable.start + resumable.step))):
        add("  static constexpr bool kRepeatable = true;")
    if b.knowledge.spawns:
        printer.function(f"bool start_child({_PARAMETERS}, const Child& child)", resumable.start)
        root = ", ".join(value for _, _, value in typed.child)
        begin = ir.Effect(f"return start_child(args, item, Child{{{root}}})")
        printer.function(f"bool start({_PARAMETERS})", [begin])
    else:
        printer.function(f"bool start({_PARAMETERS})", resumable.start)
    printer.function(f"bool step({_PARAMETERS})", resumable.step or [ir.Effect("return false")])
    if not all(isinstance(statement, ir.Label | ir.End) for statement in resumable.finish):
        printer.function(f"void finish({_PARAMETERS})", resumable.finish)
    if measure is not None:
        printer.function(f"void measure({_PARAMETERS}, i64* lengths)", measure, static=True)
    unit = "\n".join(["struct Unit {", *printer.lines, "};", cpp.END_OF_USER_LINES, ""])
    used = set(
        re.findall(r"kTable\d+", "\n".join(line for line in printer.lines if not line.startswith("#")))
    )
    tables = [_table(kind, name, contents) for (kind, contents), name in b.tables.items() if name in used]
    return "\n".join([cpp.PREAMBLE, cpp.args_struct(typed.fields), *tables, unit]), list(printer.messages)


def _table(kind: str, name: str, contents: str) -> str:
    return f"GPUQUEUE_TABLE {kind} {name}[] = {{{contents}}};\n"


def _writes_memory(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Allocate) or (isinstance(statement, ir.Effect) and statement.shared)


def _counts_own_steps(block: list[ir.Statement]) -> bool:
    return any(isinstance(statement, ir.Loop | ir.Charge) for statement in ir.walk(block))


def _unroll(step: list[ir.Statement]) -> int:
    if _counts_own_steps(step):
        return 1
    texts = (getattr(part, "code", None) or getattr(part, "condition", None) or "" for part in ir.walk(step))
    cost = sum(_COSTS.get(operation, 1) for text in texts for operation in _OPERATION.findall(text))
    return next((copies for most, copies in _UNROLLS if cost <= most), 1)


def _as_select(condition: str, then: list[ir.Statement], otherwise: list[ir.Statement]) -> str | None:
    """A choice between two cheap integers needs no branch, which a CPU would often mispredict."""
    match then, otherwise:
        case [ir.Assign(guarded=False) as yes], [ir.Assign(guarded=False) as no] if yes.target is no.target:
            kind = yes.target.cpp
            if kind in ("i32", "u32", "i64", "u64") and is_cheap(yes.code) and is_cheap(no.code):
                return (
                    f"{yes.target.name} = py::select<{kind}>({condition}, {bare(yes.code)}, {bare(no.code)});"
                )
    return None


class _Printer:
    def __init__(self, variables: list[ir.Var], resumable: Resumable) -> None:
        self.lines: list[str] = []
        self.messages: dict[str, int] = {}
        self._variables = variables
        self._resumable = resumable
        self._place: ir.Place | None = None
        self._labels: set[ir.Label] = set()
        self._indent = ""
        self._void = False

    def declare(self, wanted: int, indent: str) -> None:
        names: dict[str, list[str]] = {}
        for var, bit in zip(self._variables, f"{wanted >> 1:b}"[::-1], strict=False):
            if bit == "1":
                names.setdefault(var.cpp, []).append(var.name)
        for kind, group in names.items():
            size = 1 if kind.endswith("*") else 10
            self.lines += [
                f"{indent}{kind} {', '.join(group[at : at + size])};" for at in range(0, len(group), size)
            ]

    def function(self, head: str, body: list[ir.Statement], static: bool = False) -> None:
        statements = list(ir.walk(body))
        self._labels = {statement.label for statement in statements if isinstance(statement, ir.Jump)}
        self._void, self._indent, self._place = head.startswith("void"), "  ", None
        self.lines += ["", f"  {'static ' if static else ''}GPUQUEUE_FN {head} {{"]
        # Locals are declared first, since a jump may not pass a declaration.
        used = 0
        for statement in statements:
            used |= statement.reads | ir.writes(statement)
        self.declare(used if static else used & ~self._resumable.kept, "    ")
        if any(isinstance(statement, ir.Effect) and statement.draws for statement in statements):
            self.lines.append("    Random random(item.index());")
        self._block(body[:-1] if isinstance(body[-1], ir.End) else body)
        self.lines.append("  }")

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

    def _unlikely(self, condition: str | None, action: str) -> None:
        self._line(f"if (GPUQUEUE_UNLIKELY({condition})) {action}" if condition else action)

    def _failing(self, message: str) -> str:
        call = f"item.fail({self.messages.setdefault(message, len(self.messages))})"
        return f"return void({call});" if self._void else f"return {call};"

    def assign(self, statement: ir.Assign) -> None:
        self._line(f"{statement.target.name} = {bare(statement.code)};")

    def effect(self, statement: ir.Effect) -> None:
        self._line(f"{statement.code};")

    def allocate(self, statement: ir.Allocate) -> None:
        pool = f"args.pool{statement.pool}"
        self._unlikely(f"{statement.length} > {pool}.length", self._failing(statement.message))
        self._line(f"{statement.target.name} = {pool}.zeros(item, {statement.length}).data;")

    def fail(self, statement: ir.Fail) -> None:
        self._unlikely(statement.condition, self._failing(statement.message))

    def charge(self, statement: ir.Charge) -> None:
        self._line(f"if (!item.charge_steps({statement.count})) return{'' if self._void else ' false'};")

    def branch(self, statement: ir.If) -> None:
        condition, then, otherwise = bare(statement.condition), statement.then, statement.otherwise
        if selected := _as_select(condition, then, otherwise):
            self._line(selected)
            return
        if not then:
            condition, then, otherwise = f"!{statement.condition}", otherwise, []
        self._line(f"if ({condition}) {{")
        self._block(then)
        if otherwise:
            self._line("} else {")
            self._block(otherwise)
        self._line("}")

    def label(self, statement: ir.Label) -> None:
        if statement in self._labels:
            self._line(f"{statement.name}:;")

    def jump(self, statement: ir.Jump) -> None:
        self._line(f"goto {statement.label.name};")

    def loop(self, statement: ir.Loop) -> None:
        self._line("for (;;) {")
        self._block(statement.body)
        self._line("}")

    def regular_loop(self, statement: ir.RegularLoop) -> None:
        if statement.unroll:
            self._line("GPUQUEUE_UNROLL")
        turn = f"turn{len(self._indent) // 2}"
        self._line(f"for (int {turn} = 0; {turn} < {statement.most}; ++{turn}) {{")
        if statement.count != str(statement.most):
            self._line(f"  if ({turn} >= {statement.count}) break;")
        self._block(statement.body)
        self._line("}")

    def suspend(self, statement: ir.Suspend) -> None:
        action = "return true;" if statement.counted else "return item.pause();"
        if self._resumable.resume_points > 1:
            action = f"{{ {RESUME_POINT} = {statement.point}; {action} }}"
        self._unlikely(statement.condition, action)

    def leave(self, statement: ir.Leave) -> None:
        if self._resumable.endings > 1:
            self._line(f"{ENDING} = {statement.ending};")
        self._line("return false;")

    def end(self, statement: ir.End) -> None:
        self._line("return;")


_RULES: dict[type[ir.Statement], Callable[[_Printer, Any], None]] = {
    ir.Assign: _Printer.assign,
    ir.Effect: _Printer.effect,
    ir.Allocate: _Printer.allocate,
    ir.Fail: _Printer.fail,
    ir.Charge: _Printer.charge,
    ir.If: _Printer.branch,
    ir.Label: _Printer.label,
    ir.Jump: _Printer.jump,
    ir.Loop: _Printer.loop,
    ir.RegularLoop: _Printer.regular_loop,
    ir.Suspend: _Printer.suspend,
    ir.Leave: _Printer.leave,
    ir.End: _Printer.end,
}
