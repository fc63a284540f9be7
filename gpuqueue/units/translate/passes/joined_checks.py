"""Gives the checks in a run of float arithmetic one branch, at the run's end.

A float operation does no harm with any operands, so it can run before the checks that precede it. The branch
then makes them in their order, so the item fails as it would have.
"""

from __future__ import annotations

import functools

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, is_op, nodes, op, substituted
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_MOST_JOINED = 8  # their operands stay in registers until the branch
_HARMLESS_TYPES = ("f32", "f64", "bool")


def join_checks(unit: TypedUnit) -> None:
    loops = (part for part in ir.walk(unit.body) if isinstance(part, ir.Repetition))
    repeated = dict.fromkeys(part for loop in loops for part in (loop, *ir.walk(loop.body)))
    for statement in repeated:
        for block in ir.blocks(statement):
            block[:] = [new for run in _runs(block) for new in _joined(unit, run)]


def _runs(block: list[ir.Statement]) -> list[list[ir.Statement]]:
    """The block in parts. Those with more than one statement begin and end with a check."""
    runs: list[list[ir.Statement]] = []
    between: list[ir.Statement] = []
    checks = 0
    for statement in block:
        is_check = isinstance(statement, ir.Check) and not isinstance(statement.condition, Constant)
        if 0 < checks < _MOST_JOINED and _is_harmless(statement):
            between.append(statement)
            if is_check:
                runs[-1] += between
                between, checks = [], checks + 1
        else:
            runs += [[part] for part in (*between, statement)]
            between, checks = [], int(is_check and _is_harmless(statement))
    return runs + [[part] for part in between]


def _is_harmless(statement: ir.Statement) -> bool:
    """An integer's operations may rely on the checks before them."""
    if not isinstance(statement, ir.Assign | ir.Check) or ir.always_fails(statement):
        return False
    value = statement.inputs[0]
    if is_op(value, "is_inf"):
        return False  # the check of a sine's argument spares the sine its own test
    return not value.guarded and all(
        node.type in _HARMLESS_TYPES or not node.operands for node in nodes(value)
    )


def _joined(unit: TypedUnit, run: list[ir.Statement]) -> list[ir.Statement]:
    first = run[0]
    if len(run) == 1 and not (isinstance(first, ir.Check) and _sign(first.condition) != first.condition):
        return run
    kept: list[ir.Statement] = []
    checks: list[ir.Statement] = []
    signs: list[Expression] = []
    for at, statement in enumerate(run):
        if not isinstance(statement, ir.Check):
            kept.append(statement)
            continue
        overwritten = unit.variables.among(statement.reads & ir.written(run[at:]))
        copies: dict[Expression, Expression] = {}
        for var in overwritten:
            copies[var] = copy = unit.variables.new(var.type, var.name)
            kept.append(ir.Assign(copy, var, place=statement.place))
        statement.condition = substituted(statement.condition, copies.get)
        checks.append(statement)
        signs.append(_sign(statement.condition))
    any_sign = functools.reduce(lambda one, other: op("|", one, other), dict.fromkeys(signs))
    return [*kept, ir.If(op("unlikely", any_sign), checks, place=run[-1].place)]


def _sign(condition: Expression) -> Expression:
    """A cheaper test that holds wherever `condition` does, and seldom otherwise."""
    first = condition
    while is_op(first, "and"):
        first = first.operands[0]
    is_overflow = first is not condition and is_op(first, "is_inf")
    return op("is_huge", *first.operands) if is_overflow else condition
