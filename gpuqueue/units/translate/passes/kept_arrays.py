"""Makes room for the arrays that a loop or a recursion makes, and that a list or a frame may keep.

Nothing tells when such an array is last used. So each place that makes them hands out the parts of one
large array in turn, and the item fails when that is used up.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from gpuqueue.units.item_limits import ItemLimits
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, cast, op
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_MOST_EACH = 16  # numbers, for each of the max_list_length arrays that there is room for


def keep_apart(unit: TypedUnit, arrays: Sequence[ir.Allocate], limits: ItemLimits) -> None:
    start: list[ir.Statement] = []
    parts: dict[ir.Statement, list[ir.Statement]] = {}
    for array in arrays:
        each = min(array.length.value, _MOST_EACH) if isinstance(array.length, Constant) else _MOST_EACH
        room = Constant("i64", max(each, 1) * limits.max_list_length)
        whole, used = unit.variables.new(array.target.type, "kept"), unit.variables.new("i32", "used")
        start.append(dataclasses.replace(array, target=whole, length=room, zeroed=False))
        start.append(ir.Assign(used, Constant("i32")))
        length, zero = cast(array.length, "i32"), Constant(unit.pools[array.pool].storage)
        message = limits.too_many_arrays + array.message[array.message.index(", at ") :]
        parts[array] = [
            ir.Check(op(">", op("add", cast(used, "i64"), array.length), room), message),
            ir.Assign(array.target, op("offset", whole, used)),
            *[ir.Fill(array.target, Constant("i32"), length, zero)] * array.zeroed,
            ir.Assign(used, op("add", used, length)),
        ]
        for part in parts[array]:
            part.place = array.place
    ir.rewrite(unit.body, lambda statement: parts.get(statement, [statement]))
    unit.body[:0] = start
