"""Prints a whole unit: its `Args`, its tables and the struct that kernels/unit/item.cuh describes."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpuqueue.units import cpp
from gpuqueue.units.translate.cpp.expressions import is_in_locals, literal
from gpuqueue.units.translate.cpp.functions import PARAMETERS
from gpuqueue.units.translate.cpp.shared_loops import SharePrinter
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.costs import block_cost, iterations, step_cost
from gpuqueue.units.translate.ir.expressions import Argument, Table, Var, is_op
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes.resumable import Resumable, Suspend

# The most that a step may cost for the queue to hold so many copies of it.
_UNROLLS = ((16, 16), (32, 8), (96, 4))
_MOST_COPIES_WITH_LOADS = 4  # more would not shorten the wait for them
# These are full costs. Copies of a dearer step need too many registers, or too much of the code cache.
_MOST_QUADRUPLED_COST = 32
_MOST_DOUBLED_COST = 160
_MOST_UNROLLED_COST = 256


def emit(unit: TypedUnit, cut: Resumable, measure: list[ir.Statement] | None) -> tuple[str, list[str]]:
    """The source, and the messages that its failures are numbered by."""
    printer = _UnitPrinter(unit, cut)
    fields = printer.fields()
    printer.members()
    printer.functions(measure)
    printer.shares()
    struct = "\n".join(["struct Unit {", *printer.lines, "};", cpp.END_OF_USER_LINES, ""])
    tables = [_table(table, name) for table, name in printer.text.tables.items()]
    return "\n".join([cpp.PREAMBLE, cpp.args_struct(fields), *tables, struct]), list(printer.messages)


def _table(table: Table, name: str) -> str:
    contents = ", ".join(_entry(number, table.element) for number in table.numbers)
    return f"GPUQUEUE_TABLE {table.element} {name}[] = {{{contents or 0}}};\n"


def _entry(number: float, element: str) -> str:
    if math.isfinite(number):
        return literal(number, element)
    sign = "-" if math.copysign(1, number) < 0 else ""
    return f"{element}({sign}GPUQUEUE_{'INF' if math.isinf(number) else 'NAN'})"


def local_blocks(unit: TypedUnit) -> list[Var]:
    return list(filter(is_in_locals, unit.variables.among(ir.read(unit.body) | ir.written(unit.body))))


class _LoopShape(NamedTuple):
    """LoopShape of kernels/unit/item.cuh."""

    unroll: int
    nested_steps: bool
    step_cost: int
    straight_steps: int

    def __str__(self) -> str:
        return f"{{{', '.join(str(field).lower() for field in self)}}}"


def _may_pause(block: list[ir.Statement]) -> bool:
    return any(
        isinstance(part, ir.Loop) or (isinstance(part, Suspend) and not part.counted)
        for part in ir.walk(block)
    )


def _shapes(unit: TypedUnit, cut: Resumable) -> list[_LoopShape]:
    pauses = [_may_pause(stage.step) for stage in cut.stages]
    for block in (cut.start, *(stage.leave for stage in cut.stages)):
        for part in ir.walk(block):
            if isinstance(part, Suspend) and not part.counted:
                pauses[sum(stage.first_point <= part.point for stage in cut.stages) - 1] = True
    shapes = []
    for stage, may_pause in zip(cut.stages, pauses, strict=True):
        step = stage.step
        charges = any(isinstance(part, ir.Charge) for part in ir.walk(step))
        is_straight = charges and not (may_pause or unit.yields or unit.child is not None)
        is_nested = charges or may_pause
        unroll = 1 if is_nested else _copies(step, unit.fastmath, len(cut.stages) == 1)
        shapes.append(_LoopShape(unroll, is_nested, step_cost(step), is_straight * iterations(step)))
    return shapes


def _copies(step: list[ir.Statement], fastmath: bool, is_only_loop: bool) -> int:
    full_cost = block_cost(step)
    if full_cost > _MOST_UNROLLED_COST and not fastmath:
        return 1
    cost, fewest = block_cost(step, brief=True), 1 + (full_cost <= _MOST_DOUBLED_COST)
    copies = next((copies for most, copies in _UNROLLS if cost <= most), fewest)
    if not is_only_loop:  # the warps of a block are then in different loops, which share the code cache
        return min(copies, 4 if full_cost <= _MOST_QUADRUPLED_COST else 2)
    loads = any(
        is_op(node, "load", "wide_load") and isinstance(node.operands[0], Argument)
        for node in ir.all_nodes(step)
    )
    return min(copies, _MOST_COPIES_WITH_LOADS) if loads else copies


class _UnitPrinter(SharePrinter):
    """Adds the struct's members and the heads of its functions."""

    def fields(self) -> list[tuple[str, str]]:
        unit = self._unit
        fields = [
            (cpp.field_type(part, unit.column_names), self.text.field(part.name)) for part in unit.parameters
        ]
        for column, output in enumerate(unit.outputs):
            kind = "ArrayOutput" if output.shape else "Output"
            fields.append((f"{kind}<{cpp.cpp_type(output.dtype)}>", self.text.output(column, output.name)))
        if unit.yields:
            fields.append(("YieldArena", "yields"))
        return fields + [
            (f"Pool<{unit.pools[pool].storage}>", f"pool{number}") for number, pool in enumerate(self._pools)
        ]

    def members(self) -> None:
        unit, cut, add = self._unit, self._cut, self.lines.append
        if unit.child is not None:
            members = "".join(f" {value.type} {self.text.field(name)};" for name, value in unit.child.items())
            add(f"  struct Child {{{members} }};")
        in_locals = local_blocks(unit)
        if in_locals:
            add("  struct Locals {")
            self.declare(in_locals, "    ")
            add("  };")
        self.declare([var for var in unit.variables.among(cut.kept) if not is_in_locals(var)], "  ")
        steps = [stage.step for stage in cut.stages]
        shapes = _shapes(unit, cut)
        if len(steps) > 1:
            add(f"  static constexpr int kLoops = {len(steps)};")
            add(f"  static constexpr LoopShape kLoopShapes[kLoops] = {{{', '.join(map(str, shapes))}}};")
        else:
            add(f"  static constexpr int kUnroll = {shapes[0].unroll};")
            if shapes[0].straight_steps:
                add(f"  static constexpr int kStraightSteps = {shapes[0].straight_steps};")
        if unit.child is not None or any(shape.nested_steps for shape in shapes):
            add("  static constexpr bool kNestedSteps = true;")
        if unit.yields:
            add("  static constexpr bool kYields = true;")
        effects = (part.SHARED or isinstance(part, ir.Allocate) for part in ir.walk(cut.start + steps[0]))
        if not (unit.child is not None or in_locals or len(steps) > 1 or any(effects)):
            add("  static constexpr bool kRepeatable = true;")

    def functions(self, measure: list[ir.Statement] | None) -> None:
        cut, child = self._cut, self._unit.child
        if child is None:
            self._function(f"bool start({PARAMETERS})", cut.start)
        else:
            self._function(f"bool start_child({PARAMETERS}, const Child& child)", cut.start)
            root = ", ".join(map(self.text, child.values()))
            self.one_line(f"bool start({PARAMETERS})", f"return start_child(args, item, Child{{{root}}});")
        if len(cut.stages) > 1:
            self._stages()
        else:
            self._function(f"bool step({PARAMETERS})", cut.stages[0].step or [ir.End()])
        if not all(isinstance(statement, ir.Label | ir.End) for statement in cut.finish):
            self._function(f"void finish({PARAMETERS})", cut.finish)
        if measure is not None:
            self.function(f"void measure({PARAMETERS}, i64* lengths)", measure, members=None)

    def _stages(self) -> None:
        point, stages = self._cut.point, self._cut.stages
        assert point is not None
        passed = " + ".join(f"({self.text(point)} >= {stage.first_point})" for stage in stages[1:])
        self.one_line("int loop() const", f"return {passed};")
        for number, stage in enumerate(stages):
            self._function(f"bool step({PARAMETERS}, Loop<{number}>)", stage.step)
            self._function(f"bool leave({PARAMETERS}, Loop<{number}>)", stage.leave)

    def _function(self, head: str, body: list[ir.Statement]) -> None:
        self.function(head, body, self._cut.kept)
