"""The numbers that Python takes as an index or a count, and the TypeError with which it meets the others."""

from __future__ import annotations

from collections.abc import Callable

from gpuqueue.units.translate.builder import mixed, splits, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.values import Scalar, Value
from gpuqueue.units.translate.ir.expressions import TRUE
from gpuqueue.units.translate.ir.number_types import INT, Type


def has_index(type: Type) -> bool:
    """The class is asked, since `np.bool_` was an index until NumPy 2.3."""
    return hasattr(type.python, "__index__")


def require_type(b: Builder, value: Value, accepts: Callable[[Type], bool], rule: str) -> None:
    """Fails the item and not the unit, which may be right for every item that takes another path."""
    for number in mixed.alternatives(value):
        if isinstance(number, Scalar) and not accepts(number.type):
            found = value.has([mixed.tag_of(number)]) if isinstance(value, mixed.Mixed) else TRUE
            b.check(found, f"TypeError: {rule}, not {number.type}; convert it with int(...)")


def require_index(b: Builder, value: Value, what: str) -> None:
    """Only whole numbers are looked at. The others are left to the caller."""
    require_type(b, value, lambda type: has_index(type) or not type.is_whole, f"{what} must be an integer")


def require_no_bool(b: Builder, value: Value, what: str) -> None:
    """NumPy takes neither kind of bool for a length or an axis, and takes one in an index as a mask."""
    require_type(b, value, lambda type: type.kind != "b", f"{what} must be an integer")


def length(b: Builder, value: Value) -> Scalar:
    """Of an axis of a new array."""
    number = values.whole_number(value, "an array's length")
    require_no_bool(b, value, "an array's length")
    return number


def needs_split(value: Value) -> bool:
    """Whether it may be an integer, but no one integer type holds all that it may be."""
    if not (isinstance(value, mixed.Mixed) and value.only_numbers):
        return False
    return any(x.type.is_whole for x in value.numbers) and value.as_integer() is None


def index(b: Builder, value: Value, what: str) -> Scalar:
    """As `operator.index`, but the number keeps its type if it has only one."""
    if needs_split(value):
        return values.number(splits.each(b, lambda part: convert(b, index(b, part, what), INT), value))
    number = values.whole_number(value, what)
    require_index(b, value, what)
    return number
