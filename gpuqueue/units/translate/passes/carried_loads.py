"""Hands what an inner `while` loop's test has looked up to the next iteration.

In `while parent[i] != i: i = parent[i]`, the index is then checked once and the element loaded once. A C++
compiler cannot do that, since the loop may also be entered where it was suspended.
"""

from __future__ import annotations

import functools
import operator
from typing import NamedTuple

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Operation, Var, is_op, substituted
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.counted_loops import inner_loops
from gpuqueue.units.translate.passes.flow import Facts, ForwardFlow

_MOST_FOLLOWED_COST = 32
_MOST_FACTS = 100  # the oldest go first, which keeps a long unit's translation linear


class _Handover(NamedTuple):
    """The variables that hold a lookup's result before a loop, and at the end of its body."""

    first: Var
    last: Var


def carry_loads(unit: TypedUnit) -> None:
    inner = {loop for loop in inner_loops(unit.body) if isinstance(loop, ir.Loop)}
    if not inner:
        return
    liveness.analyse(unit.body)
    kept = functools.reduce(operator.or_, (loop.live for loop in inner))
    survey = _Lookups(kept, {})
    survey.block(unit.body, {})
    handovers = {loop: found for loop, found in survey.handovers.items() if loop in inner}
    carriers: dict[ir.Repetition, dict[Expression, Var]] = {
        loop: {lookup: unit.variables.new(part.first.type, part.first.name) for lookup, part in found.items()}
        for loop, found in handovers.items()
    }
    flow = _Lookups(kept, carriers)
    flow.block(unit.body, {})
    for loop, found in handovers.items():
        used = [(var, found[lookup]) for lookup, var in carriers[loop].items() if var in flow.used]
        loop.body += [ir.Assign(var, part.last) for var, part in used]
        flow.replace(loop, *(ir.Assign(var, part.first) for var, part in used), loop)
    flow.apply_replacements(unit.body)


class _Lookups(ForwardFlow):
    """Its facts give what a variable holds. Those that loops keep get none, so all is in terms of them."""

    def __init__(self, kept: int, carriers: dict[ir.Repetition, dict[Expression, Var]]) -> None:
        super().__init__()
        self.handovers: dict[ir.Repetition, dict[Expression, _Handover]] = {}
        self.used: set[Var] = set()
        self._kept, self._carriers = kept, carriers
        self._every_carrier = {var for found in carriers.values() for var in found.values()}

    def step(self, statement: ir.Statement, facts: Facts) -> None:
        if not isinstance(statement, ir.Assign | ir.Index):
            _forget(facts, statement.writes)
            return
        target, parts = statement.target, [substituted(part, facts.get) for part in statement.inputs]
        value = parts[0]
        if isinstance(statement, ir.Index):  # the third operand tells it from a place that was never checked
            value = Operation("place", target.type, (*parts, Constant("bool", statement.wraps)))
        if isinstance(statement, ir.Index) or is_op(statement.value, "load"):
            for var in [var for var in facts if var in self._every_carrier and facts[var] == value][:1]:
                self.replace(statement, ir.Assign(target, var, place=statement.place))
                self.used.add(var)
        _forget(facts, target.bit)
        if value.cost <= _MOST_FOLLOWED_COST and not (
            value.volatile or (value.reads | self._kept) & target.bit
        ):
            facts[target] = value
            if len(facts) > _MOST_FACTS:
                del facts[next(iter(facts))]

    def loop(self, loop: ir.Repetition, facts: Facts) -> Facts | None:
        before = _holders(facts)
        _forget(facts, ir.written([loop]))
        facts.update({var: lookup for lookup, var in self._carriers.get(loop, {}).items()})
        end = self.block(loop.body, facts)
        if end is None:
            return None
        self.handovers[loop] = {
            lookup: _Handover(before[lookup], last)
            for lookup, last in _holders(end).items()
            if lookup in before and lookup.reads & ir.written([loop])
        }
        _forget(end, loop.writes)
        return None if isinstance(loop, ir.Loop) else end


def _holders(facts: Facts) -> dict[Expression, Var]:
    return {value: var for var, value in facts.items() if is_op(value, "load", "place")}


def _forget(facts: Facts, variables: int) -> None:
    for var in [var for var, value in facts.items() if (var.bit | value.reads) & variables]:
        del facts[var]
