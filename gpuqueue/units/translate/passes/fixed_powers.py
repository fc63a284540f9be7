"""Turns powers such as `x ** 0.5`, `x ** -2` and `x ** 12` into products and roots, on a GPU."""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, is_op, op, with_operands
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_LARGEST_POWER = 16


def fix_powers(unit: TypedUnit) -> None:
    def fixed(value: Expression) -> Expression:
        value = with_operands(value, fixed)
        if not is_op(value, "pow") or (unit.fastmath and value.type == "f32"):  # that pow is shorter still
            return value
        base, power = value.operands
        if isinstance(power, Constant) and 0 < abs(power.value) <= _LARGEST_POWER and power.value % 0.25 == 0:
            return op("fixed_power", base, int(4 * power.value))
        return value

    for statement in ir.walk(unit.body):
        statement.change_inputs(fixed)
