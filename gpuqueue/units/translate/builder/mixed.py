"""A value whose type depends on the path that the item took: a tag, and an alternative for each type.

All its parts are plain expressions, and what nothing reads is removed later. So the tag costs nothing
wherever the operations on the value can use its one `wide` number.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.values import Composite, Scalar, Value, expression
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Expression, any_of, is_cheap, op
from gpuqueue.units.translate.ir.number_types import BOOL, FLOAT, INT, UINT64, Type, promote, type_of

# A number's tag is its type's place here, so that it need not be renumbered between variables.
_NUMBER_TYPES = (
    BOOL,
    INT,
    FLOAT,
    *map(type_of, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]),
)
FIRST_OTHER_TAG = len(_NUMBER_TYPES)

Option = tuple[Expression, Scalar]  # a condition, and the number that stands if it holds


@dataclass(frozen=True)
class Mixed(Composite):
    """One of several values that cannot share leaves, such as an int or a float, or a number or None."""

    tag: Scalar
    alternatives: tuple[tuple[int, Value], ...]  # each has a meaning only while the tag has its number
    wide: Scalar | None = None  # whichever alternative is the number, converted to one type
    variable: Any = field(default=None, compare=False)  # the Python variable that it was read from

    def leaves(self) -> list[Scalar]:
        inner = [leaf for _, value in self.alternatives for leaf in values.leaves(value)]
        return [self.tag, *inner, *([self.wide] if self.wide else [])]

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        tag = next(new)
        alternatives = tuple([(number, values.rebuild(value, new)) for number, value in self.alternatives])
        return Mixed(tag, alternatives, self.wide and next(new))

    def describe(self) -> str:
        return " or ".join(values.describe(value) for _, value in self.alternatives)

    def as_integer(self) -> Scalar | None:
        numbers = self.numbers
        if len(numbers) < len(self.alternatives) or not all(number.type.is_whole for number in numbers):
            return None
        if self.wide is not None:
            return self.wide
        known = joined_bounds(numbers)
        type = next((type for type in (INT, UINT64) if known.fits(type)), None)
        if type is None:
            return None
        options = [(self.has([tag_of(part)]), expression(type, part.code, part.bounds)) for part in numbers]
        return chosen(options)

    @property
    def numbers(self) -> list[Scalar]:
        return [value for _, value in self.alternatives if isinstance(value, Scalar)]

    @property
    def only_numbers(self) -> bool:
        return len(self.numbers) == len(self.alternatives)

    def has(self, tags: Iterable[int]) -> Expression:
        return any_of(*(op("==", self.tag.code, tag) for tag in tags))

    def among(self, tags: Collection[int]) -> Value:
        """The value where its tag is known to be one of these."""
        left = tuple(pair for pair in self.alternatives if pair[0] in tags) or self.alternatives
        return left[0][1] if len(left) == 1 else replace(self, alternatives=left)

    def facts(self, tags: Iterable[int]) -> values.Facts:
        return ((self.variable, frozenset(tags)),) if self.variable else ()


def tag_of(number: Scalar) -> int:
    return _NUMBER_TYPES.index(number.type)


def alternatives(value: Value) -> list[Value]:
    return [part for _, part in value.alternatives] if isinstance(value, Mixed) else [value]


def without_none(value: Value) -> Value:
    if not isinstance(value, Mixed):
        return value
    return value.among([tag for tag, part in value.alternatives if part != values.Static(None)])


def joined_bounds(numbers: Iterable[Scalar]) -> Bounds:
    return functools.reduce(bounds.join, (number.bounds for number in numbers))


def feeds(narrow: Type, wide: Type) -> bool:
    """Whether a variable keeps a value of `narrow` as a `wide` too, where it has values of both types."""
    return promote(narrow, wide) == wide or (wide == INT and narrow.is_whole and narrow != UINT64)


def holds(type: Type, number: Scalar) -> bool:
    """Whether `type` holds each value of `number` exactly."""
    if type.is_whole:
        return number.type.is_whole and number.bounds.fits(type)
    if number.type.is_whole:
        return max(-number.bounds.low, number.bounds.high) <= 2 ** (np.finfo(type.dtype).nmant + 1)
    if number.type.bits <= type.bits or number.constant is None:
        return number.type.bits <= type.bits
    with np.errstate(all="ignore"):
        return repr(float(type.python(number.constant))) == repr(float(number.constant))


def wide_type(numbers: Sequence[Scalar]) -> Type | None:
    """The one of their types that can stand for all of them, if only to rounding."""
    for type in sorted((number.type for number in numbers), key=lambda type: type.weak):
        if all(feeds(part.type, type) and (type.kind == "f" or holds(type, part)) for part in numbers):
            return type
    return None


def exact_wide(value: Value) -> Scalar | None:
    """The value as one number that equals it, if there is one."""
    if not isinstance(value, Mixed):
        return value if isinstance(value, Scalar) else None
    wide = value.wide
    return wide if wide and value.only_numbers and all(holds(wide.type, x) for x in value.numbers) else None


def can_recover(number: Scalar, wide: Type) -> bool:
    return number.type.storage == wide.storage or (number.type.is_whole and wide.is_whole)


def gathered(tag: Expression, parts: Sequence[tuple[int, Value]], wide: Scalar | None) -> Value:
    """An alternative reads the wide number where it can, which saves a register."""
    if len(parts) == 1:
        return parts[0][1]
    numbers = [part for _, part in parts if isinstance(part, Scalar)]
    if wide is not None and wide.type.is_whole and wide.constant is None:
        wide = wide._replace(bounds=joined_bounds(numbers))

    def shared(part: Value) -> Value:
        if wide and isinstance(part, Scalar) and not part.is_fixed and can_recover(part, wide.type):
            return expression(part.type, wide.code, part.bounds)
        return part

    tags = Bounds(0, max(number for number, _ in parts))
    return Mixed(Scalar(INT, tag, tags), tuple((number, shared(part)) for number, part in parts), wide)


def chosen(options: Sequence[Option]) -> Scalar:
    """The number of the first option whose condition holds, or else the last. All have one type."""
    *others, (_, last) = options
    if all(number.code == last.code for _, number in others) and last.constant is not None:
        return last
    known = joined_bounds(number for _, number in options)
    storage = values.storage(last.type, known)
    code = last.code_as(storage)
    for condition, number in reversed(others):
        if number.code_as(storage) != code:
            code = op("choose", condition, number.code_as(storage), code)
    return expression(last.type, code, known)


def one_of(b: Builder, options: Sequence[Option], wide: Scalar) -> Value:
    """As `chosen`, for numbers of any types. `wide` is the chosen one, converted to a type that all feed."""
    by_tag: dict[int, list[Option]] = {}
    for option in options:
        by_tag.setdefault(tag_of(option[1]), []).append(option)
    tag = chosen([(condition, values.constant(tag_of(x))) for condition, x in options])
    tag = tag if is_cheap(tag.code) else b.keep(tag)
    return gathered(tag.code, [(number, chosen(group)) for number, group in by_tag.items()], wide)


def viewed_as(b: Builder, value: Value, to: Type, numbers: Sequence[Scalar] | None = None) -> Scalar:
    """The number as a `to`, with no check. It has a meaning only while the value is one of `numbers`."""
    if not isinstance(value, Mixed):
        return convert(b, values.number(value), to, wrap=True)
    numbers, wide = numbers or value.numbers, value.wide
    serves = wide is not None and len(numbers) > 1 and (wide.type.is_whole or not to.is_whole)
    if wide and serves and (wide.type.storage == to.storage or all(holds(wide.type, x) for x in numbers)):
        return convert(b, wide, to, wrap=True)
    return chosen([(value.has([tag_of(x)]), convert(b, x, to, wrap=True)) for x in numbers])


def boolean(b: Builder, condition: Scalar, is_numpy: Scalar) -> Value:
    """A comparison's result, which is NumPy's bool or Python's."""
    strong, weak = convert(b, condition, BOOL.strong), convert(b, condition, BOOL)
    if is_numpy.constant is not None:
        return strong if is_numpy.constant else weak
    return one_of(b, [(is_numpy.code, strong), (is_numpy.code, weak)], strong)


def is_numpy(value: Value) -> Scalar:
    """Whether it is one of NumPy's numbers."""
    found = [part for part in alternatives(value) if isinstance(part, Scalar) and not part.type.weak]
    if isinstance(value, Mixed) and 0 < len(found) < len(value.alternatives):
        return expression(BOOL, value.has(map(tag_of, found)))
    return values.constant(bool(found))
