"""Removes the checks that the item has passed already, so that `a[i, 0] + a[i, 1]` checks its row once."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Expression, Var, cast, substituted
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.flow import Facts, ForwardFlow

_MOST_FOLLOWED_COST = 8
_MOST_FACTS = 200  # the oldest go first, which keeps a long unit's translation linear


def remove_repeated_checks(unit: TypedUnit) -> None:
    liveness.analyse(unit.body)
    flow = _PassedChecks()
    flow.block(unit.body, {})
    flow.apply_replacements(unit.body)


class _PassedChecks(ForwardFlow):
    """Drops the checks that an earlier one has settled.

    Its facts give a variable's definition, an index's place, or that a check passed.

    Each comes with the variables that it rests on.
    """

    def step(self, statement: ir.Statement, facts: Facts) -> None:
        key: object = None
        known: Expression | None = None
        parts = [_spelt_out(part, facts) for part in statement.inputs]
        if isinstance(statement, ir.Assign) and parts[0].cost <= _MOST_FOLLOWED_COST:
            key, known = statement.target, parts[0]
        elif isinstance(statement, ir.Check):
            key = ("passed", *parts)
            if key in facts:
                self.replace(statement)
        elif isinstance(statement, ir.Index):
            key, known = ("place", *parts), statement.target
            if key in facts:
                place = cast(facts[key][0], statement.target.type)
                self.replace(statement, ir.Assign(statement.target, place, place=statement.place))
                key, known, parts = statement.target, place, [place]
        _forget(facts, statement.writes)
        if key is not None and not any(part.volatile or part.reads & statement.writes for part in parts):
            rests_on = statement.writes
            for part in parts:
                rests_on |= part.reads
            facts[key] = (known, rests_on)
            if len(facts) > _MOST_FACTS:
                del facts[next(iter(facts))]

    def loop(self, loop: ir.Repetition, facts: Facts) -> Facts | None:
        # Forget the dead variables too: reusing one inside the loop would hold a register throughout it.
        _forget(facts, ir.written([loop]) | ~loop.live)
        end = self.block(loop.body, facts)
        if end is not None:
            _forget(end, loop.writes)
        return None if isinstance(loop, ir.Loop) else end


def _spelt_out(expression: Expression, facts: Facts) -> Expression:
    return substituted(
        expression, lambda node: facts[node][0] if isinstance(node, Var) and node in facts else None
    )


def _forget(facts: Facts, variables: int) -> None:
    if variables:
        for key in [key for key, (_, rests_on) in facts.items() if rests_on & variables]:
            del facts[key]
