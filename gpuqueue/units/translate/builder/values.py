"""What an expression stands for during translation. Every value is made of scalars that the IR can hold."""

from __future__ import annotations

import abc
import ast
import dataclasses
import enum
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuqueue.core.types import Parameter
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    Constant,
    Expression,
    Placeholder,
    cast,
    op,
)
from gpuqueue.units.translate.ir.number_types import (
    BOOL,
    FLOAT,
    INT,
    INT32,
    Storage,
    Type,
    promote,
    type_of,
)

LONGEST_ARRAY = 2**48


class RefusalError(Exception):
    """The node being translated cannot be. The message says why, and gives the remedy."""


class NoAttributeError(RefusalError):
    """A refusal of what Python answers with an AttributeError."""


class UnlikeError(RefusalError):
    """Two values cannot share their leaves."""


# A variable, and its bounds or the tags of its possible types, given that a condition came out one way.
Facts = tuple[tuple[Any, Bounds | frozenset[int]], ...]


OR_NUMBER = "or a number"  # among the `array_sites` of what is an array on some paths only


class Scalar(NamedTuple):
    """A number or a pointer, as an expression that may be evaluated whether or not its checks passed."""

    type: Type
    code: Expression  # held as the type itself, or as i32 for a small 64-bit integer
    bounds: Bounds
    constant: Any = None
    literal: bool = False  # a constant that passed through no variable
    variable: Any = None  # the Python variable that it was read from
    if_true: Facts = ()
    if_false: Facts = ()
    array_sites: frozenset[Hashable] = frozenset()  # see zero_dimensional.py
    of_list: bool = False  # see library/ndarray/empty_lists.py

    @property
    def storage(self) -> Storage:
        return self.code.type

    @property
    def is_fixed(self) -> bool:
        """Whether it can be read in place at any time, and so needs no variable."""
        return self.code.simple and not self.code.reads

    def code_as(self, storage: Storage) -> Expression:
        return cast(self.code, storage)


# Among a list's sites: it may have been made before the unit ran, or may be a tuple after all.
OUTSIDE_SITE, TUPLE_SITE = "outside", "tuple"


class ListFormError(Exception):
    """The lists of these nodes need a form that can do more; see library/list_storage.py."""

    def __init__(self, nodes: set[ast.AST], needs_header: bool) -> None:
        self.nodes, self.needs_header = nodes, needs_header

    @classmethod
    def raise_for(cls, *found: Value, needs_header: bool = False) -> None:
        """Returns if no node of the unit's has made one of them as a Tuple."""
        sites = {site for value in found if isinstance(value, Tuple) for site in value.sites}
        if nodes := {site for site in sites if isinstance(site, ast.AST)}:
            raise cls(nodes, needs_header)


@dataclass(frozen=True)
class Tuple:
    """A tuple, whose items are values of their own. It also stands for a list that nothing changes."""

    items: tuple[Value, ...]
    named: Any = None  # the NamedTuple class
    sites: frozenset[ast.AST | str] = frozenset()  # of a list, the nodes that may have made it

    @functools.cached_property
    def nested_items(self) -> int:
        """Those of the tuples inside it. They can double with each short line of a unit."""
        return sum(len(item.items) + item.nested_items for item in self.items if isinstance(item, Tuple))


@dataclass(frozen=True, eq=False)
class Static:
    """An object that exists only during translation: a function, a module, a type, text or None."""

    object: Any

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Static):
            return False
        if type(self.object) is type(other.object) and isinstance(self.object, str | int | np.dtype):
            return self.object == other.object
        return self.object is other.object


@dataclass(frozen=True)
class ArrayParameter:
    """An Array, Tally or Atomic parameter."""

    parameter: Parameter

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayParameter) and self.parameter.name == other.parameter.name

    @property
    def element(self) -> Type:
        return type_of(self.parameter.dtype, self.parameter.weak)


@dataclass(frozen=True)
class Lazy:
    """A range, zip, enumerate or reversed: something to loop over, which no variable can hold."""

    count: Callable[[], Scalar]
    at: Callable[[Scalar], Value]
    range: tuple[Scalar, Scalar, Scalar] | None = None
    parallel: bool = False  # a prange
    # Where a list may grow or shrink during the loop: whether there is now an element at a place.
    has: Callable[[Scalar], Scalar] | None = None
    has_effects: bool = False  # asking for an element calls a function


class Composite(abc.ABC):
    """The base of the kinds of value that are defined in files of their own.

    A kind is a frozen dataclass, so that equal outlines compare equal. It registers its operators with the
    functions that are marked `ByKind`.
    """

    @abc.abstractmethod
    def leaves(self) -> list[Scalar]:
        """The scalars that a variable must hold for it, in a fixed order."""

    @abc.abstractmethod
    def rebuild(self, new: Iterator[Scalar]) -> Value:
        """The same with other leaves, of which it takes as many as it has."""

    @abc.abstractmethod
    def describe(self) -> str:
        """How a message names it, as in "a complex number"."""

    def join(self, other: Value, what: str) -> Value | None:
        """The outline of something that holds both in the same leaves, or None if they need different ones.

        This serves where the two are equal but for their leaves' values.
        """
        mine, theirs = leaves(self), leaves(other)
        if [leaf.type for leaf in mine] != [leaf.type for leaf in theirs]:
            return None
        both = [outline(x.type, bounds.join(x.bounds, y.bounds)) for x, y in zip(mine, theirs, strict=True)]
        joined = self.rebuild(iter(both))
        return joined if joined == rebuild(other, iter(both)) else None

    def as_integer(self) -> Scalar | None:
        """What it is as an index or a count, if it can serve as one."""
        return None


@dataclass(frozen=True)
class Aggregate(Composite):
    """The base of the kinds that hold other values, each of which has a type of its own."""

    items: tuple[Value, ...]

    def leaves(self) -> list[Scalar]:
        return [leaf for item in self.items for leaf in leaves(item)]

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        return dataclasses.replace(self, items=tuple([rebuild(item, new) for item in self.items]))


class AxisOrder(enum.IntEnum):
    """How NumPy would lay an array's axes out in memory. It decides whether a reshape is a view."""

    C = enum.auto()
    PERMUTED = enum.auto()  # as the strides say
    UNKNOWN = enum.auto()  # it was computed from a permuted one


ANYWHERE: frozenset[Hashable] = frozenset([None])


@dataclass(frozen=True)
class MemoryArray(Composite):
    """An array, or a view of one. If writable it is the item's own; otherwise a row, an Array or a table."""

    element: Type
    pointer: Scalar
    shape: tuple[Scalar, ...]
    writable: bool = False
    strides: tuple[Scalar, ...] = ()  # in elements; they count only where it is not contiguous
    contiguous: bool = True  # known to lie in C order, with no gaps
    order: AxisOrder = AxisOrder.C
    locked: bool = False  # a view of a writable array that NumPy lets no one write through
    origins: frozenset[Hashable] = ANYWHERE  # the places that may have made a writable one

    def __post_init__(self) -> None:
        if not self.strides:
            object.__setattr__(self, "strides", _c_strides(self.shape))

    def leaves(self) -> list[Scalar]:
        return [self.pointer, *self.shape, *self.strides]

    def rebuild(self, new: Iterator[Scalar]) -> MemoryArray:
        pointer, *numbers = itertools.islice(new, 1 + 2 * len(self.shape))
        shape, strides = tuple(numbers[: len(self.shape)]), tuple(numbers[len(self.shape) :])
        return dataclasses.replace(self, pointer=pointer, shape=shape, strides=strides)

    def describe(self) -> str:
        return f"a {len(self.shape)}-D {'working' if self.writable else 'read-only'} array of {self.element}"

    def join(self, other: Value, what: str) -> Value | None:
        if not isinstance(other, MemoryArray) or self.describe() != other.describe():
            return None
        pairs = zip(self.leaves(), other.leaves(), strict=True)
        return dataclasses.replace(
            self.rebuild(outline(x.type, bounds.join(x.bounds, y.bounds)) for x, y in pairs),
            contiguous=self.contiguous and other.contiguous,
            order=max(self.order, other.order),
            locked=self.locked or other.locked,
            origins=self.origins | other.origins,
        )


def _c_strides(shape: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
    return tuple(itertools.accumulate(shape[:0:-1], offset_product, initial=constant(1)))[::-1]


def offset_product(x: Scalar, y: Scalar) -> Scalar:
    """Of lengths, strides or places in an array, which cannot overflow."""
    if 1 in (x.constant, y.constant):
        return y if x.constant == 1 else x
    return _offset("*", x, y, bounds.multiply(x.bounds, y.bounds))


def offset_sum(x: Scalar, y: Scalar) -> Scalar:
    """As `offset_product`."""
    if 0 in (x.constant, y.constant):
        return y if x.constant == 0 else x
    return _offset("+", x, y, bounds.add(x.bounds, y.bounds))


def _offset(name: str, x: Scalar, y: Scalar, known: Bounds) -> Scalar:
    known = known.clip(-LONGEST_ARRAY, LONGEST_ARRAY)
    held = storage(INT, x.bounds, y.bounds, known)
    return expression(INT, op(name, x.code_as(held), y.code_as(held)), known)


Value = Scalar | Tuple | Static | ArrayParameter | Lazy | Composite


def storage(type: Type, *known: Bounds) -> Storage:
    """How to hold values of `type` within all these bounds."""
    return "i32" if type.storage == "i64" and all(part.fits(INT32) for part in known) else type.storage


def expression(type: Type, code: Expression, known: Bounds | None = None) -> Scalar:
    """`code` as a value of `type`. An integer may be `known` to lie within some bounds."""
    if known is None or not type.is_whole:
        known = bounds.of_type(type)
    if known.low == known.high:
        return constant(type.python(known.low))._replace(literal=False)
    return Scalar(type, cast(code, storage(type, known)), known)


def with_bounds(value: Scalar, known: Bounds) -> Scalar:
    if known.low == known.high:
        return constant(value.type.python(known.low))._replace(literal=False)
    return value._replace(bounds=known)


def constant(number: Any) -> Scalar:
    """A Python or NumPy number, of a supported type and range."""
    if isinstance(number, np.generic):
        type = type_of(number.dtype)
    else:
        type = BOOL if isinstance(number, bool) else INT if isinstance(number, int) else FLOAT
        number = type.python(number)
    known = Bounds(int(number), int(number)) if type.is_whole else bounds.of_type(type)
    return Scalar(type, Constant(storage(type, known), number), known, number, literal=True)


def leaves(value: Value) -> list[Scalar]:
    if isinstance(value, Scalar):
        return [value]
    if isinstance(value, Composite):
        return value.leaves()
    if isinstance(value, Tuple):
        return [leaf for item in value.items for leaf in leaves(item)]
    if isinstance(value, Lazy):
        raise RefusalError(
            "zip, map, enumerate and reversed cannot be kept; put them in a for statement or list(...)"
        )
    return []


def rebuild(value: Value, new: Iterator[Scalar]) -> Value:
    """`value` with other leaves."""
    if isinstance(value, Scalar):
        return next(new)
    if isinstance(value, Composite):
        return value.rebuild(new)
    if isinstance(value, Tuple):
        return Tuple(tuple([rebuild(item, new) for item in value.items]), value.named, value.sites)
    return value


def outline(type: Type, known: Bounds) -> Scalar:
    """A scalar with no code, which stands for all the values that a variable may hold."""
    return Scalar(type, Placeholder(storage(type, known)), known)


def outline_of(value: Value) -> Value:
    return rebuild(value, (outline(leaf.type, leaf.bounds) for leaf in leaves(value)))


def join(a: Value, b: Value, what: str) -> Value:
    """The outline of something that holds both values."""
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        type = promote(a.type, b.type)
        if not type.is_whole and a.type.is_whole and b.type.is_whole:
            raise RefusalError(f"{what} is both {a.type} and {b.type}, and no integer holds both; cast one")
        known = bounds.join(a.bounds, b.bounds)
        return outline(type, known if type.is_whole and known.fits(type) else bounds.of_type(type))
    if isinstance(a, Tuple) and isinstance(b, Tuple) and (len(a.items), a.named) == (len(b.items), b.named):
        sites = a.sites | b.sites | ({TUPLE_SITE} if bool(a.sites) != bool(b.sites) else set())
        return Tuple(tuple(join(x, y, what) for x, y in zip(a.items, b.items, strict=True)), a.named, sites)
    if isinstance(a, Composite) and (joined := a.join(b, what)) is not None:
        return joined
    if isinstance(a, Static | ArrayParameter) and a == b:
        return a
    raise UnlikeError(f"{what} is both {describe(a)} and {describe(b)}; make them alike")


def is_list(value: Value) -> bool:
    return bool(value.sites) if isinstance(value, Tuple) else getattr(value, "is_list", False)


def common(a: Value, b: Value, what: str) -> Value | None:
    """As `join`, but None for values that cannot share their leaves."""
    try:
        return join(a, b, what)
    except UnlikeError:
        return None


@ByKind
def keepable(value: Value) -> Value:
    """What a variable holds for the value."""
    return value


def describe(value: Value) -> str:
    if isinstance(value, Scalar):
        return f"a number ({value.type})"
    if isinstance(value, Composite):
        return value.describe()
    if isinstance(value, Tuple):
        return (
            f"a {value.named.__name__}"
            if value.named
            else f"a {'list' if value.sites else 'tuple'} of {len(value.items)}"
        )
    if isinstance(value, ArrayParameter):
        return f"the {value.parameter.role.value} {value.parameter.name!r}"
    if isinstance(value, Lazy):
        return "an iterator"
    thing = value.object
    if thing is None or isinstance(thing, str):
        return "None" if thing is None else f"the text {thing[:40]!r}"
    return str(getattr(thing, "__name__", f"an object of type {type(thing).__name__}"))


def number(value: Value) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if is_wide(value):
        raise RefusalError("this integer does not fit in an int's 64 bits; use np.uint64(...) or a float")
    raise RefusalError(
        f"a number is needed here, not {describe(value)}; give one number, such as an element or a field"
    )


def whole_number(value: Value, what: str) -> Scalar:
    if isinstance(value, Composite):
        value = value.as_integer() or value
    if not (isinstance(value, Scalar) and value.type.is_whole):
        raise RefusalError(f"{what} must be an integer, not {describe(value)}; use // or int(...)")
    return value


def is_wide(value: Value) -> bool:
    """Whether it is a constant integer past 64 bits, which only a float or an np.uint64 can take."""
    return isinstance(value, Static) and isinstance(value.object, int)
