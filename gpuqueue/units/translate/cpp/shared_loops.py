"""Prints the struct by which a warp shares a loop. kernels/queues/share.cuh describes its members."""

from __future__ import annotations

from gpuqueue.units.translate.cpp.expressions import literal
from gpuqueue.units.translate.cpp.functions import PARAMETERS, FunctionPrinter
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.costs import block_cost
from gpuqueue.units.translate.ir.expressions import Var, cast, is_op, is_whole, op
from gpuqueue.units.translate.ir.shared_loop import Reduction, SharedLoop
from gpuqueue.units.translate.passes.resumable import PlacedOffer

# The most that a gather with loads may cost for a lane to have so many under way.
_OVERLAPS = ((24, 8), (60, 4), (150, 2))


class SharePrinter(FunctionPrinter):
    """Adds a unit's `Share` structs, and the functions by which it lends them a loop."""

    def shares(self) -> None:
        if self._cut.offers:
            self.lines += ["", f"  static constexpr int kShares = {len(self._cut.offers)};"]
        for number, placed in enumerate(self._cut.offers):
            self._struct(f"Share{number}", placed)
            self._lending(f"Share{number}", number, placed)

    def _struct(self, name: str, placed: PlacedOffer) -> None:
        plan, add = placed.offer.plan, self.lines.append
        gather = [statement for stage in plan.stages for statement in stage]
        code = [*gather, *plan.carry]
        members = ir.read(code) | ir.written(code) | sum(var.bit for var in plan.borrowed)
        loads = any(is_op(node, "load") for node in ir.all_nodes(gather))
        overlap = next((count for most, count in _OVERLAPS if loads and block_cost(gather) <= most), 1)
        if plan.reductions is not None and overlap == _OVERLAPS[0][1]:
            overlap *= 2  # with no carry in order, only the loads' latency is left to hide
        add(f"  struct {name} {{")
        self.declare(self._unit.variables.among(members), "    ")
        add(f"    static constexpr int kLoop = {placed.stage}, kStages = {len(plan.stages)};")
        add(f"    static constexpr int kOverlap = {overlap}, kMostAskers = {plan.most_askers};")
        add(f"    static constexpr bool kInOrder = {literal(plan.reductions is None, 'bool')};")
        add(f"    static constexpr bool kRequired = {literal(plan.is_required, 'bool')};")
        self.one_line("void skip(int count)", self._skip(plan))
        for number, stage in enumerate(plan.stages):
            self.function(f"bool gather({PARAMETERS}, Loop<{number}>)", stage, members, "return true;")
        self.one_line(f"void take_terms(const {name}& from, Pass pass)", self._copy(plan.terms), "Pass")
        self.function(f"bool carry({PARAMETERS})", plan.carry, members, "return true;")
        if plan.reductions is not None:
            zeros = (f"{self.text(part.var)} = {self.text(part.identity)};" for part in plan.reductions)
            self.one_line("void clear()", " ".join(zeros))
            joins = " ".join(map(self._join, plan.reductions))
            self.one_line(f"void join(const {name}& from, Pass pass)", joins, "Pass")
        add("  };")

    def _lending(self, name: str, number: int, placed: PlacedOffer) -> None:
        offer, text, point = placed.offer, self.text, self._cut.point
        is_there = f"{text(point)} == {placed.point} && " if point else ""
        left = f"return {is_there}!{text(offer.alone)} ? u64({text(offer.left)}) : 0;"
        self.one_line(f"u64 offered(Loop<{number}>) const", left)
        lent = " ".join(f"to.{text(var)} = pass({text(var)});" for var in offer.plan.borrowed)
        self.one_line(
            f"{name} lend(Loop<{number}>, Pass pass) const", f"{name} to{{}}; {lent} return to;", "Pass"
        )
        taken = " ".join(f"{text(var)} = from.{text(var)};" for var in offer.plan.carried)
        progress = f"{self._skip(offer.plan)} {text(offer.left)} -= count; {text(offer.alone)} = will_fail;"
        self.one_line(f"void take_back(const {name}& from, int count, bool will_fail)", f"{taken} {progress}")

    def _skip(self, plan: SharedLoop) -> str:
        counter, step = plan.advance.target, plan.advance.value.operands[1]
        moved = f"py::multiply({self.text(cast(step, counter.type))}, {counter.type}(count))"
        return f"{self.text(counter)} = py::add({self.text(counter)}, {moved});"

    def _copy(self, variables: list[Var]) -> str:
        return " ".join(f"{self.text(var)} = pass(from.{self.text(var)});" for var in variables)

    def _join(self, part: Reduction) -> str:
        var, other = part.var, Var(part.var.type, "other", 0)
        joined = op("add" if part.join == "+" and is_whole(var.type) else part.join, var, other)
        take = f"const {var.type} {self.text(other)} = pass(from.{self.text(var)});"
        return f"{take} {self.text(var)} = {self.text(joined)};"
