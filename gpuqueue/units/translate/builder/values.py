"""What an expression stands for during translation. Every value is made of scalars that C++ can hold."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuqueue.core.types import Parameter
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.number_types import BOOL, FLOAT, INT, INT32, Type, promote, type_of

_LONGEST_CHEAP_CODE = 120
_COSTLY = re.compile(r" [/%] |\[|py::(?!(add|subtract|multiply|fused|fabs)\b)")


class RefusalError(Exception):
    """The node being translated cannot be. The message says why, and gives the remedy."""


# A variable, and its bounds given that a condition came out one way.
Facts = tuple[tuple[Any, Bounds], ...]


class Scalar(NamedTuple):
    """A C++ expression with no side effect, which may be evaluated whether or not its checks passed."""

    type: Type
    code: str
    cpp: str  # the C++ type of `code`: the type's own, or i32 for a small 64-bit integer
    bounds: Bounds
    reads: int = 0  # a bit for each C++ variable in `code`
    simple: bool = False  # as cheap to repeat as to keep
    constant: Any = None
    literal: bool = False  # a constant that passed through no variable
    variable: Any = None  # the Python variable that it was read from
    if_true: Facts = ()
    if_false: Facts = ()
    factors: tuple[str, str] | None = None  # of a product that fastmath may fuse with a sum

    def code_as(self, cpp: str) -> str:
        if cpp == self.cpp:
            return self.code
        if self.constant is not None and self.type.is_whole and cpp == "i64":
            return _integer_code(int(self.constant), cpp)
        return f"{cpp}({bare(self.code)})"


@dataclass(frozen=True)
class Tuple:
    items: tuple[Value, ...]
    named: Any = None  # the NamedTuple class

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
    field: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayParameter) and self.field == other.field

    @property
    def element(self) -> Type:
        return type_of(self.parameter.dtype, self.parameter.weak)


@dataclass(frozen=True)
class MemoryArray:
    """Elements in memory: a row, a slice or a table, or, if writable, an item's slot of a pool."""

    element: Type
    pointer: Scalar
    shape: tuple[Scalar, ...]
    writable: bool = False


@dataclass(frozen=True)
class Registers:
    """A handle to one of some small working arrays; `which` is its number."""

    element: Type
    shape: tuple[int, ...]
    candidates: frozenset[int]
    which: Scalar
    made_in_loop: bool


@dataclass(frozen=True)
class Lazy:
    """A range, zip, enumerate or reversed: something to loop over, which no variable can hold."""

    count: Callable[[], Scalar]
    at: Callable[[Scalar], Value]
    range: tuple[Scalar, Scalar, Scalar] | None = None


Value = Scalar | Tuple | Static | ArrayParameter | MemoryArray | Registers | Lazy


def bare(code: str) -> str:
    """Without its outer brackets. Code that starts and ends with brackets is always one group."""
    return code[1:-1] if code[0] == "(" and code[-1] == ")" else code


def is_cheap(code: str) -> bool:
    """Whether evaluating it needlessly costs less than a branch around it."""
    return len(code) <= _LONGEST_CHEAP_CODE and not _COSTLY.search(code)


def storage(type: Type, *known: Bounds) -> str:
    """The C++ type for values of `type` within all these bounds."""
    return "i32" if type.cpp == "i64" and all(part.fits(INT32) for part in known) else type.cpp


def expression(
    type: Type, code: str, *operands: Scalar, known: Bounds | None = None, cpp: str = ""
) -> Scalar:
    """The result of `code`, which is made of `operands` and has the C++ type `cpp`, by default the type's."""
    if known is None or not type.is_whole:
        known = bounds.of_type(type)
    if known.low == known.high:
        return constant(type.python(known.low))._replace(literal=False)
    reads = 0
    for operand in operands:
        reads |= operand.reads
    wanted = storage(type, known)
    if wanted != (cpp or type.cpp):
        code = f"{wanted}({bare(code)})"
    return Scalar(type, code, wanted, known, reads)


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
    cpp = storage(type, known)
    return Scalar(type, literal_code(number, cpp), cpp, known, 0, True, number, True)


def literal_code(number: Any, cpp: str) -> str:
    if cpp == "bool":
        return "true" if number else "false"
    if cpp[0] != "f":
        return _integer_code(int(number), cpp)
    number = float(number)
    if math.isfinite(number):
        text = repr(abs(number)) if cpp == "f64" else f"{float(f'{abs(number):.9g}')!r}f"
    else:
        text = f"{cpp}(py::{'infinity' if math.isinf(number) else 'not_a_number'}())"
    return f"(-{text})" if math.copysign(1, number) < 0 else text


def _integer_code(number: int, cpp: str) -> str:
    suffix = {"i32": "", "u32": "u", "i64": "ll", "u64": "ull"}.get(cpp)
    if suffix is None:
        return f"{cpp}({number})"
    if number in (INT.lowest, INT32.lowest):  # its negation has no literal of the same type
        return f"({number + 1}{suffix} - 1)"
    return f"({number}{suffix})" if number < 0 else f"{number}{suffix}"


def leaves(value: Value) -> list[Scalar]:
    if isinstance(value, Scalar):
        return [value]
    if isinstance(value, Tuple):
        return [leaf for item in value.items for leaf in leaves(item)]
    if isinstance(value, MemoryArray):
        return [value.pointer, *value.shape]
    if isinstance(value, Lazy):
        raise RefusalError(
            "range, zip, enumerate and reversed cannot be kept; write them in the for statement"
        )
    return [value.which] if isinstance(value, Registers) else []


def rebuild(value: Value, new: Iterator[Scalar]) -> Value:
    """`value` with other leaves."""
    if isinstance(value, Scalar):
        return next(new)
    if isinstance(value, Tuple):
        return Tuple(tuple([rebuild(item, new) for item in value.items]), value.named)
    if isinstance(value, MemoryArray):
        return MemoryArray(value.element, next(new), tuple([next(new) for _ in value.shape]), value.writable)
    if isinstance(value, Registers):
        return Registers(value.element, value.shape, value.candidates, next(new), value.made_in_loop)
    return value


def outline(type: Type, known: Bounds) -> Scalar:
    """A scalar with no code, which stands for all the values that a variable may hold."""
    return Scalar(type, "", storage(type, known), known)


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
        return Tuple(tuple(join(x, y, what) for x, y in zip(a.items, b.items, strict=True)), a.named)
    if isinstance(a, MemoryArray) and isinstance(b, MemoryArray) and describe(a) == describe(b):
        pairs = zip(leaves(a), leaves(b), strict=True)
        return rebuild(a, (outline(x.type, bounds.join(x.bounds, y.bounds)) for x, y in pairs))
    if isinstance(a, Registers) and isinstance(b, Registers) and describe(a) == describe(b):
        if a.candidates != b.candidates and (a.made_in_loop or b.made_in_loop):
            raise RefusalError(f"{what} {OUTLIVES_ITERATION}")
        which = outline(INT, bounds.join(a.which.bounds, b.which.bounds))
        return Registers(a.element, a.shape, a.candidates | b.candidates, which, a.made_in_loop)
    if isinstance(a, Static | ArrayParameter) and a == b:
        return a
    raise RefusalError(
        f"{what} is both {describe(a)} and {describe(b)}, but can have one type; use two names"
    )


OUTLIVES_ITERATION = (
    "could keep an np.zeros past the loop iteration that made it; "
    "make the array before the loop, or use a tuple"
)


def describe(value: Value) -> str:
    if isinstance(value, Scalar):
        return f"a number ({value.type})"
    if isinstance(value, Tuple):
        return f"a {value.named.__name__}" if value.named else f"a tuple of {len(value.items)}"
    if isinstance(value, ArrayParameter):
        return f"the {value.parameter.role.value} {value.parameter.name!r}"
    if isinstance(value, MemoryArray):
        return (
            f"a {len(value.shape)}-D {'working' if value.writable else 'read-only'} array of {value.element}"
        )
    if isinstance(value, Registers):
        return f"np.zeros({value.shape}, {value.element})"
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
    raise RefusalError(f"a number is needed here, not {describe(value)}")


def whole_number(value: Value, what: str) -> Scalar:
    if not (isinstance(value, Scalar) and value.type.is_whole):
        raise RefusalError(f"{what} must be an integer, not {describe(value)}; use // or int(...)")
    return value


def is_wide(value: Value) -> bool:
    """Whether it is a constant integer past 64 bits, which only a float or an np.uint64 can take."""
    return isinstance(value, Static) and isinstance(value.object, int)
