"""Takes the branch out of tiny choices, which a CPU would often mispredict."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import is_cheap, negation, op
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_SELECTABLE_STATEMENTS = 3


def make_selects(unit: TypedUnit) -> None:
    def rule(statement: ir.Statement) -> list[ir.Statement]:
        if not isinstance(statement, ir.If):
            return [statement]
        return [*_checks_before(unit, statement), _as_select(statement)]

    ir.rewrite(unit.body, rule)


def _checks_before(unit: TypedUnit, choice: ir.If) -> list[ir.Statement]:
    """Moves a check out of a tiny branch, so that the rest can be a select."""
    sides = ir.blocks(choice)
    checks = [side[0] if side and isinstance(side[0], ir.Check) else None for side in sides]
    rests = [side[bool(check) :] for side, check in zip(sides, checks, strict=True)]
    if (
        not any(checks)
        or any(check and (ir.always_fails(check) or check.condition.guarded) for check in checks)
        or any(len(rest) > _SELECTABLE_STATEMENTS for rest in rests)
        or not all(isinstance(part, ir.Assign) and not part.value.guarded for rest in rests for part in rest)
    ):
        return []
    taken = unit.variables.new("bool")
    moved: list[ir.Statement] = [ir.Assign(taken, choice.condition, place=choice.place)]
    for holds, check in zip((taken, negation(taken)), checks, strict=True):
        if check:
            check.condition = op("&", holds, check.condition)
            moved.append(check)
    choice.condition, (choice.then, choice.otherwise) = taken, rests
    return moved


def _as_select(choice: ir.If) -> ir.Statement:
    match choice.then, choice.otherwise:
        case [ir.Assign(target, yes)], [ir.Assign(other, no)] if target is other:
            if target.type in ("i32", "u32", "i64", "u64") and is_cheap(yes) and is_cheap(no):
                return ir.Assign(target, op("select", choice.condition, yes, no), place=choice.place)
    return choice
