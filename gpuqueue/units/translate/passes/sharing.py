"""Plans how a warp can share a long `for` loop of one item. kernels/queues/share.cuh carries the plan out.

An iteration is split in two. Its gather needs only the counter, so the lanes run those of many iterations at
once. Its carry is the rest: what depends on earlier iterations, and every effect. Below, what belongs to the
gather is called early, and what belongs to the carry late.
"""

from __future__ import annotations

import functools
import math

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.costs import block_cost
from gpuqueue.units.translate.ir.expressions import (
    Argument,
    Constant,
    Expression,
    Var,
    is_op,
    is_whole,
    nodes,
    with_operands,
)
from gpuqueue.units.translate.ir.number_types import limits, registers
from gpuqueue.units.translate.ir.shared_loop import Reduction, SharedLoop
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.counted_loops import advance
from gpuqueue.units.translate.passes.intervals import wrapping
from gpuqueue.units.translate.passes.loop_tests import spine
from gpuqueue.units.translate.passes.uniformity import is_uniform, uniform_variables

_LEAST_GAINS = (3, 2, 0)  # by the loads in a chain
_SHUFFLE_COST = 2
_WAIT_COST = 6  # extra, for a load that is not coalesced with other lanes' loads
_MOST_STAGES = 12
_OVERFLOWS = ("add_overflows", "subtract_overflows", "multiply_overflows")
_PURE = (ir.Assign, ir.Check, ir.Index, ir.Charge, ir.If, ir.Label, ir.Jump, ir.StraightLoop)
# With each, the operation that joins two partial results.
_JOINS = {"+": "+", "-": "+", "add": "+", "subtract": "+", "fused": "+"}
_JOINS |= {name: name for name in ("&", "|", "^", "smaller", "larger")}


def plan_shared_loops(unit: TypedUnit) -> None:
    liveness.analyse(unit.body)
    uniform = uniform_variables(unit.body)
    for loop in ir.walk(unit.body):
        if not isinstance(loop, ir.ForLoop) or loop.most <= SharedLoop.FEWEST_ITERATIONS or unit.yields:
            continue
        # Where every item's loop is as long, no lane is free to help.
        is_worth = loop.parallel or not is_uniform(loop.count, uniform)
        if is_worth and _may_share(loop) and (plan := _Splitter(unit, loop).plan()):
            unit.shared_loops[loop] = plan


def _may_share(loop: ir.ForLoop) -> bool:
    """Only the user can promise that the order of stores and atomics does not matter."""
    effects = (ir.TallyUpdate, ir.AtomicUpdate, ir.Store) if loop.parallel else (ir.TallyUpdate,)
    has_stored = False
    for part in ir.walk(loop.body):
        if not isinstance(part, _PURE + effects) or (
            has_stored and any(value.volatile for value in part.inputs)
        ):
            return False
        has_stored |= isinstance(part, ir.Store)
    return not ir.exits(loop.body) and not ir.uses_blocks(loop.body)


class _UnsplittableError(Exception):
    """The gather would depend on the carry."""


class _Splitter:
    """Splits one loop's body. A term is a value that the gather leaves for the carry."""

    def __init__(self, unit: TypedUnit, loop: ir.ForLoop) -> None:
        self._variables, self._loop = unit.variables, loop
        self._changing = ir.written([loop])
        self._carried = ir.written(loop.body) & loop.live
        self._late = self._carried  # the variables that only the carry may touch
        while (more := self._late | self._late_writes(loop.body)) != self._late:
            self._late = more
        self._terms: list[Var] = []
        self._has_late_guard = False

    def plan(self) -> SharedLoop | None:
        loop = self._loop
        try:
            gather, carry = self._split(ir.duplicate(loop.body), {})
        except _UnsplittableError:
            return None
        reductions = self._reductions(carry)
        if reductions is None and any(map(_is_effect, ir.walk(carry))):
            return None  # an in-order carry runs on every lane, which would repeat its effects
        loads = sum(is_op(node, "load") for node in ir.all_nodes(gather))
        own, gain = block_cost(gather) + block_cost(carry) + 2 + _WAIT_COST * loads, 16.0
        if reductions is None:
            passing = _SHUFFLE_COST * sum(registers(term.type) for term in self._terms)
            gain = min(gain, own / (block_cost(gather) / 32 + block_cost(carry) + passing + 1))
        else:
            for statement in ir.walk(carry):
                statement.change_inputs(wrapping)
        stages = _stages(gather)
        # A lane by itself waits for its loads, and longest where one leads to another.
        if gain < _LEAST_GAINS[min(sum(map(_has_load, stages)), 2)]:
            return None
        borrowed = (
            loop.live & ~liveness.UNFINISHED & (loop.counter.bit | loop.step.reads | ir.read(loop.body))
        )
        return SharedLoop(
            stages=stages,
            carry=carry,
            borrowed=self._variables.among(borrowed | self._carried),
            terms=self._terms,
            carried=self._variables.among(self._carried),
            reductions=reductions,
            advance=advance(loop),
            most_askers=max(math.floor(gain), 2),
        )

    def _is_late(self, statement: ir.Statement) -> bool:
        return _is_effect(statement) or bool((statement.reads | statement.writes) & self._late)

    def _is_all_early(self, statement: ir.Statement) -> bool:
        """Whether it holds nothing late, and no jump that the carry would have to follow."""
        parts = list(ir.walk([statement]))
        targets = {part.label for part in parts if isinstance(part, ir.Jump)}
        labels = {part for part in parts if isinstance(part, ir.Label)}
        is_closed = not labels | targets or (labels == targets and isinstance(statement, ir.Repetition))
        return is_closed and not any(map(self._is_late, parts))

    def _late_writes(self, block: list[ir.Statement]) -> int:
        bits = 0
        for statement in ir.walk(block):
            bits |= ir.written([statement]) if self._is_late(statement) else 0
        return bits

    def _split(
        self, block: list[ir.Statement], labels: dict[ir.Label, ir.Label]
    ) -> tuple[list[ir.Statement], list[ir.Statement]]:
        """The carry has the gather's branches and jumps, so it takes the same way."""
        gather: list[ir.Statement] = []
        carry: list[ir.Statement] = []
        for statement in block:
            if isinstance(statement, ir.Label | ir.Jump):
                label = statement if isinstance(statement, ir.Label) else statement.label
                twin = labels.setdefault(label, ir.Label(label.name))
                gather.append(statement)
                carry.append(twin if label is statement else ir.Jump(twin))
            elif self._is_late(statement):
                self._leave_terms(statement, gather)
                carry.append(statement)
            elif self._is_all_early(statement):
                self._gather(statement, gather)
            elif isinstance(statement, ir.If):
                taken = self._term(statement.condition, gather)
                then, otherwise = (self._split(side, labels) for side in ir.blocks(statement))
                gather.append(ir.If(taken, then[0], otherwise[0], place=statement.place))
                carry.append(ir.If(taken, then[1], otherwise[1], place=statement.place))
            else:
                raise _UnsplittableError
        return gather, carry

    def _leave_terms(self, statement: ir.Statement, gather: list[ir.Statement]) -> None:
        """Has the gather work out all that it can of a statement of the carry."""

        def early(value: Expression, is_sure: bool) -> Expression:
            if not value.reads & self._changing and not value.guarded:
                return value
            if not value.reads & self._late and (is_sure or not value.guarded):
                return self._term(value, gather)
            return with_operands(
                value, lambda part: early(part, is_sure and not is_op(value, "choose", "and", "or"))
            )

        parts = list(ir.walk([statement]))
        if any(isinstance(part, ir.Charge | ir.Label | ir.Jump | ir.Repetition) for part in parts):
            raise _UnsplittableError
        may_guard = any(map(self._may_guard, parts))
        for part in parts:
            part.change_inputs(functools.partial(early, is_sure=part is statement))
        self._has_late_guard |= may_guard

    def _may_guard(self, statement: ir.Statement) -> bool:
        """Whether a later load in the gather may be safe only because this check of the carry passed."""
        if isinstance(statement, ir.Index):
            tested = statement.at
        elif isinstance(statement, ir.Check) and not is_op(statement.condition, *_OVERFLOWS):
            tested = statement.condition
        else:
            return False
        has_argument = any(isinstance(node, Argument) and is_whole(node.type) for node in nodes(tested))
        return has_argument or not tested.reads or bool(tested.reads & ~self._late)

    def _gather(self, statement: ir.Statement, gather: list[ir.Statement]) -> None:
        if self._has_late_guard and any(node.guarded for node in ir.all_nodes([statement])):
            raise _UnsplittableError
        gather.append(statement)

    def _term(self, value: Expression, gather: list[ir.Statement]) -> Var:
        self._terms.append(self._variables.new(value.type, "term"))
        self._gather(ir.Assign(self._terms[-1], value), gather)
        return self._terms[-1]

    def _reductions(self, carry: list[ir.Statement]) -> list[Reduction] | None:
        """How lanes' partial results are joined. None if the carry must run in order."""
        joins: dict[Var, str] = {}
        for statement in ir.walk(carry):
            if ir.may_fail(statement):
                return None
            if (statement.reads | statement.writes) & self._carried:
                if not isinstance(statement, ir.Assign) or not (join := self._join(statement)):
                    return None
                if joins.setdefault(statement.target, join) != join:
                    return None
        return [Reduction(var, _identity(var, join), join) for var, join in joins.items()]

    def _join(self, update: ir.Assign) -> str | None:
        var, name = update.target, getattr(update.value, "name", "")
        if not is_op(update.value, *_JOINS) or not var.bit & self._carried:
            return None
        operands = update.value.operands
        places = {"-": (0,), "subtract": (0,), "fused": (2,)}.get(name, (0, 1))
        own = [at for at, part in enumerate(operands) if part.reads & self._carried]
        if len(own) != 1 or own[0] not in places or operands[own[0]] is not var:
            return None
        is_float = var.type in ("f32", "f64")
        return _JOINS[name] if not is_float or (self._loop.parallel and _JOINS[name] == "+") else None


def _is_effect(statement: ir.Statement) -> bool:
    return statement.SHARED or isinstance(statement, ir.Store)


def _identity(var: Var, join: str) -> Constant:
    if var.type in ("f32", "f64"):
        return Constant(var.type, -0.0)
    low, high = limits(var.type)
    return Constant(var.type, {"smaller": high, "larger": low, "&": -1 if low else high}.get(join, 0))


def _has_load(block: list[ir.Statement]) -> bool:
    return any(is_op(node, "load") for node in ir.all_nodes(block))


def _stages(gather: list[ir.Statement]) -> list[list[ir.Statement]]:
    """A lane runs each stage of several iterations before the next, so that their loads overlap."""
    stages: list[list[ir.Statement]] = [[]]
    always = spine(gather)
    was_load = False
    for statement in gather:
        is_load = _has_load([statement])
        if is_load != was_load and statement in always and len(stages) < _MOST_STAGES:
            stages.append([])
        was_load = is_load
        stages[-1].append(statement)
    return stages
