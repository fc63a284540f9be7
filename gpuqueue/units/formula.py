"""Numbers that follow from a job's constants, such as the shape of an item's array."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuqueue.core.complex_parts import part_dtype

# The operations of the translator's IR that a formula may hold, by their names there.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("+", "add"), operator.add),
    **dict.fromkeys(("-", "subtract"), operator.sub),
    **dict.fromkeys(("*", "multiply"), operator.mul),
    **dict.fromkeys(("/", "true_divide"), operator.truediv),
    **dict.fromkeys(("quotient", "floor_divide", "float_floor_divide"), operator.floordiv),
    **dict.fromkeys(("rest", "modulo", "float_modulo"), operator.mod),
    **dict.fromkeys((">>", "shift_right"), operator.rshift),
    **dict.fromkeys(("absolute", "magnitude", "fabs"), abs),
    **dict.fromkeys(("smaller", "fast_min", "minimum", "fmin"), min),
    **dict.fromkeys(("larger", "fast_max", "maximum", "fmax"), max),
    **dict.fromkeys(("cast", "fast_cast", "unlikely"), lambda x: x),
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc", "sqrt", "isqrt", "gcd", "pow")},
    **{name: getattr(math, name) for name in ("exp", "exp2", "log", "log2", "log10", "cbrt")},
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "~": operator.invert,
    "neg": operator.neg,
    "not": operator.not_,
    "rint": round,
    "is_nan": math.isnan,
    "is_finite": math.isfinite,
    "bit_length": int.bit_length,
    "bit_count": int.bit_count,
    "shift_left": lambda x, count: x << min(count, 64),
    "power": lambda base, exponent: base ** min(exponent, 64 + exponent % 2),
    "fused": lambda x, y, z: x * y + z,
    "float_order": lambda x, y: (x > y) - (x < y),
    "range_length": lambda *limits: len(range(*limits)),
    "slice_bound": lambda bound, size: slice(bound).indices(size)[1],
    "list_length": operator.itemgetter(0),  # a list is modelled as [its length]
    "load": lambda numbers, at: np.ravel(numbers)[at].item(),
}
# These evaluate an operand only if they need it.
CHOICES = ("choose", "select", "and", "or")
_TYPES: dict[str, Callable[[Any], Any]] = {
    "bool": bool,
    "int": int,
    "f32": lambda number: float(np.float32(number)),
    "f64": float,
}
_READERS: dict[str, Callable[..., Any]] = {
    "constant": lambda value: value.item(),
    "member": lambda value, name: getattr(value, name).item(),
    "numbers": lambda array: np.ravel(array).view(part_dtype(array.dtype)),
    "size": lambda array: array.size,
    "extent": lambda array, axis: array.shape[axis],
}


@dataclass(frozen=True)
class Formula:
    """An operation on formulas or, with no operands, a literal or a part of one of the constants.

    Integers do not wrap here. A unit checks each size against its own, so a difference only fails the item.
    """

    name: str
    operands: tuple[Formula, ...] = ()
    details: tuple[Any, ...] = ()  # a literal's value, or the name of a constant and an axis
    type: str = ""  # of an operation's result: bool, int, f32 or f64

    @cached_property
    def nodes(self) -> int:
        return 1 + sum(operand.nodes for operand in self.operands)

    def __call__(self, constants: Mapping[str, Any]) -> Any:
        return self.function()(constants)

    def function(self) -> Callable[[Mapping[Any, Any]], Any]:
        """The same as a plain function, which is much faster to call often."""
        name, details = self.name, self.details
        if name == "literal":
            return lambda values: details[0]
        if name == "variable":
            return operator.itemgetter(details[0])
        if name in _READERS:
            return lambda values: _READERS[name](values[details[0]], *details[1:])
        first, *others = (operand.function() for operand in self.operands)
        if name in ("and", "or"):
            return lambda values: others[0](values) if first(values) == (name == "and") else name == "or"
        if name in CHOICES:
            return lambda values: others[not first(values)](values)
        operation, held = FUNCTIONS[name], _TYPES[self.type]
        if len(others) == 1:
            return lambda values: held(operation(first(values), others[0](values)))
        return lambda values: held(operation(first(values), *[other(values) for other in others]))


def literal(value: Any) -> Formula:
    return Formula("literal", details=(value,))
