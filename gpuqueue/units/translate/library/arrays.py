"""Reading and writing one element of an array, and making a working array."""

from __future__ import annotations

import ast
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

from gpuqueue.core.limits import MAX_ARRAY_RANK
from gpuqueue.core.types import Role
from gpuqueue.units.translate.builder import branches, integers, splits, values
from gpuqueue.units.translate.builder.builder import Builder, NotYetKnownError, UnreachableError
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.conversions import (
    beside,
    convert,
    require_within,
    store_as,
    to_complex,
    truth,
)
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    MemoryArray,
    RefusalError,
    Scalar,
    Static,
    Tuple,
    Value,
    describe,
    expression,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    TRUE,
    Argument,
    Constant,
    Part,
    Placeholder,
    all_of,
    op,
)
from gpuqueue.units.translate.ir.number_types import INT, Type, pointer_to
from gpuqueue.units.translate.library import arithmetic, mixed_numbers
from gpuqueue.units.translate.library.picks import pick

SIZES = Bounds(0, values.LONGEST_ARRAY)
OUT_OF_RANGE = "IndexError: index out of range"
_TOO_LARGE = "MemoryError: the working array is too large"
_MOST_PROMISED = 2**24  # a larger bound on a length is only that of its type
_ZERO, _ONE, _TWO = map(values.constant, range(3))

ArrayValue = ArrayParameter | MemoryArray
NONE = Static(None)


@dataclasses.dataclass(frozen=True)
class Slice(values.Composite):
    """A slice in a subscript. A part that is left out is None."""

    lower: Value
    upper: Value
    step: Value

    def leaves(self) -> list[Scalar]:
        return values.leaves(Tuple((self.lower, self.upper, self.step)))

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        return Slice(*[values.rebuild(part, new) for part in (self.lower, self.upper, self.step)])

    def describe(self) -> str:
        return "a slice"


def is_number(value: Value) -> bool:
    return isinstance(value, Scalar | Complex) or values.is_wide(value)


def is_scalar_index(value: Value) -> bool:
    return is_number(value) or isinstance(value, Mixed)


def type_of_number(value: Value) -> Type:
    return value.type if isinstance(value, Complex) else values.number(value).type


def any_number(type: Type) -> Value:
    """Stands for each number of a type, to learn what a rule makes of them."""
    part = expression(type.part, Placeholder(type.part.storage))
    return Complex(part, part) if type.kind == "c" else part


def any_length() -> Scalar:
    return values.outline(INT, SIZES)


def size_field(parameter: str, part: Part, axis: int = 0) -> Scalar:
    code = Argument("i64", parameter, part, axis)
    return expression(INT, code, SIZES.named(code))


def use_with_rank(b: Builder, array: ArrayParameter, rank: int) -> None:
    name, knowledge = array.parameter.name, b.knowledge
    if not 1 <= rank <= MAX_ARRAY_RANK:
        raise RefusalError(f"an array has 1 to {MAX_ARRAY_RANK} dimensions, not {rank}; reshape it")
    b.learned |= name not in knowledge.ranks
    other = max(knowledge.ranks.setdefault(name, rank), knowledge.least_ranks.get(name, 1))
    if other != rank:
        raise RefusalError(
            f"{name!r} is used with {rank} and with {other} dimensions; "
            f"give every index at once, as in {name}[i, j]"
        )


def whole(b: Builder, array: Value, at_least: int = 0) -> MemoryArray:
    """An Array whose constant is not at hand is taken to have `at_least` axes, or one."""
    if isinstance(array, MemoryArray):
        return array
    if not (isinstance(array, ArrayParameter) and array.parameter.role is Role.ARRAY):
        raise RefusalError(f"{describe(array)} is not an array that can be used whole; give an index")
    name, knowledge = array.parameter.name, b.knowledge
    if name not in knowledge.ranks and not at_least and knowledge.rounds == 1:
        b.learned = True
        raise NotYetKnownError(f"nothing says yet how many dimensions {name!r} has")
    if name not in knowledge.ranks:
        knowledge.guessed_rank |= not at_least
        use_with_rank(b, array, max(at_least, knowledge.least_ranks.get(name, 1)))
    return MemoryArray(array.element, _data(array), shape(b, array))


def extent(b: Builder, array: ArrayParameter, axis: int) -> Scalar:
    """`array.shape[axis]`, for which the rank need not be known."""
    name, knowledge = array.parameter.name, b.knowledge
    if axis >= knowledge.ranks.get(name, MAX_ARRAY_RANK):
        raise RefusalError(f"{name!r} has no axis {axis}; it is used with fewer dimensions")
    if axis:
        knowledge.least_ranks[name] = max(knowledge.least_ranks.get(name, 1), axis + 1)
    return size_field(name, Part.EXTENT, axis)


def shape(b: Builder, array: ArrayValue) -> tuple[Scalar, ...]:
    if isinstance(array, ArrayParameter):
        name = array.parameter.name
        if name not in b.knowledge.ranks:
            raise NotYetKnownError(f"nothing says how many dimensions {name!r} has; use {name}.shape[0]")
        return tuple(extent(b, array, axis) for axis in range(b.knowledge.ranks[name]))
    return array.shape


@ByKind
def length(b: Builder, value: Value) -> Scalar:
    if isinstance(value, Tuple):
        return values.constant(len(value.items))
    if isinstance(value, ArrayParameter):
        return extent(b, value, 0)
    if isinstance(value, MemoryArray):
        return shape(b, value)[0]
    if isinstance(value, values.Lazy):
        return value.count()
    raise RefusalError(f"{describe(value)} has no length; use a tuple or an array")


def product(sizes: Sequence[Scalar]) -> Scalar:
    return functools.reduce(values.offset_product, sizes, values.constant(1))


def is_same(x: Scalar, y: Scalar) -> bool:
    """Whether two lengths are known to be equal."""
    if x.constant is not None and y.constant is not None:
        return bool(x.constant == y.constant)
    return x.code == y.code or (x.bounds.equals is not None and x.bounds.equals == y.bounds.equals)


def require_same(b: Builder, x: Scalar, y: Scalar, cause: str, or_one: bool = False) -> Scalar:
    """Fails the item unless length `x` is `y`, or if allowed is 1. Gives the better known of the two."""
    if not (is_same(x, y) or (or_one and x.constant == 1)):
        differs = op("!=", x.code, y.code) if None in (x.constant, y.constant) else TRUE
        b.fail_if(all_of(differs, op("!=", x.code, 1) if or_one and x.constant is None else TRUE), cause)
    return x if x.constant is not None and not or_one else y


def position(b: Builder, index: Value, size: Scalar) -> Scalar:
    """The place from 0 to `size` - 1 that a Python index means. The item fails if there is none."""
    at = values.whole_number(index, "an index")
    if at.type.kind == "b":
        raise RefusalError("NumPy takes a bool index as a mask; convert it with int(...)")
    if not at.bounds.fits(INT):
        at = require_within(b, at, 0, INT.highest, OUT_OF_RANGE)
    at = convert(b, at, INT)
    if at.bounds.high < 0:
        at = arithmetic.scalar(b, ast.Add, size, at)
        return require_within(b, at, 0, INT.highest, OUT_OF_RANGE)
    if at.bounds.low >= 0 and at.bounds.is_below(size.bounds):
        return at
    at, size = b.reusable(at), b.reusable(size)
    place = b.var(values.storage(INT, size.bounds), "place")
    b.emit(ir.Index(place, at.code, size.code, b.message(OUT_OF_RANGE), wraps=at.bounds.low < 0))
    if at.constant is not None:
        return at
    return Scalar(INT, place, Bounds(0, max(size.bounds.high - 1, 1)))


def locate(b: Builder, array: ArrayValue, index: Value) -> Scalar:
    """The checked offset of an element."""
    indices = index.items if isinstance(index, Tuple) else (index,)
    if values.is_list(index) or any(isinstance(part, Slice | ArrayValue) for part in indices):
        raise RefusalError(f"{describe(array)} takes one element at a time; loop over the indices")
    if isinstance(array, ArrayParameter):
        use_with_rank(b, array, len(indices))
    sizes = shape(b, array)
    if len(indices) != len(sizes):
        raise RefusalError(
            f"{describe(array)} takes {len(sizes)} indices, not {len(indices)}; write them as [i, j]"
        )
    return offset(b, array, [position(b, at, size) for at, size in zip(indices, sizes, strict=False)])


def offset(b: Builder, array: ArrayValue, places: Sequence[Scalar]) -> Scalar:
    """How far the element at these places is from the first. Axes that are left out are at their start."""
    if isinstance(array, MemoryArray) and not array.contiguous:
        return functools.reduce(values.offset_sum, map(values.offset_product, places, array.strides), _ZERO)
    return flat_place(places, shape(b, array))


def flat_place(places: Sequence[Scalar], sizes: Sequence[Scalar]) -> Scalar:
    """In C order."""
    found = _ZERO
    for at, size in itertools.zip_longest(places, sizes, fillvalue=_ZERO):
        found = values.offset_sum(values.offset_product(found, size), at)
    return found


@ByKind
def subscript(b: Builder, container: Value, index: Value) -> Value:
    if isinstance(container, Tuple):
        at = integers.index(b, index, "a tuple's index")
        size = len(container.items)
        if at.constant is None and size:
            return pick(b, container, position(b, convert(b, at, INT), values.constant(size)))
        if size and -size <= int(at.constant) < size:
            return container.items[int(at.constant)]
        branches.fail(b, OUT_OF_RANGE)
        raise UnreachableError
    if not isinstance(container, ArrayValue):
        raise RefusalError(f"{describe(container)} cannot be indexed; use a tuple or an array")
    return read(b, container, locate(b, container, index))


def element_at(b: Builder, container: Value, at: Scalar) -> Value:
    """`container[at]`, where a loop keeps `at` within the length."""
    if isinstance(container, Tuple):
        return container.items[at.constant] if at.constant is not None else pick(b, container, at)
    assert isinstance(container, ArrayValue)
    if len(shape(b, container)) > 1:
        return subscript(b, container, at)
    return read(b, container, offset(b, container, [at]))


def moved(array: MemoryArray, by: Scalar) -> Scalar:
    """The pointer to the element at an offset."""
    if by.constant == 0:
        return array.pointer
    by = values.offset_product(by, _TWO) if array.element.kind == "c" else by
    return expression(array.pointer.type, op("offset", array.pointer.code, by.code))


@ByKind
def slice_of(
    b: Builder, container: Value, lower: Value | None, upper: Value | None, step: Value | None
) -> Value:
    limits = [
        None if part is None else integers.index(b, part, "a slice's bound") for part in (lower, upper, step)
    ]
    if isinstance(container, Tuple):
        if any(part is not None and part.constant is None for part in limits) or (
            limits[2] and not limits[2].constant
        ):
            raise RefusalError("a slice of a tuple needs constant bounds; loop over a range of indices")
        return Tuple(container.items[slice(*(part and part.constant for part in limits))])
    raise RefusalError(f"{describe(container)} cannot be sliced; loop over a range of indices")


def _data(array: ArrayParameter) -> Scalar:
    type = pointer_to(array.element, writable=False)
    return expression(type, Argument(type.storage, array.parameter.name, Part.DATA))


def load(b: Builder, array: ArrayValue, at: Scalar) -> Value:
    """The element at a place in C order."""
    if isinstance(array, MemoryArray) and not array.contiguous:
        at = offset(b, array, unravelled(b, at, array.shape))
    return read(b, array, at)


def unravelled(b: Builder, at: Scalar, sizes: Sequence[Scalar]) -> list[Scalar]:
    """The place on each axis of an element that exists."""
    places = []
    for size in sizes[:0:-1]:
        at, size = b.reusable(at), values.with_bounds(size, size.bounds.clip(1, SIZES.high))
        places.append(arithmetic.scalar(b, ast.Mod, at, size))
        at = arithmetic.scalar(b, ast.FloorDiv, at, size)
    return [at, *reversed(places)]


def read(b: Builder, array: ArrayValue, at: Scalar) -> Value:
    """The element at an offset."""
    if isinstance(array, ArrayParameter) and array.parameter.role is Role.TALLY:
        raise RefusalError(f"{describe(array)} can only be added to, with +=; use an Atomic to read as well")
    if isinstance(array, ArrayParameter) and array.parameter.role is Role.ATOMIC:
        return atomic(b, array, "load", at, [])
    pointer, element = array.pointer if isinstance(array, MemoryArray) else _data(array), array.element
    places = part_places(b, at) if element.kind == "c" else (at,)
    parts = [b.keep(expression(element.part, op("load", pointer.code, place.code))) for place in places]
    return Complex(*parts) if element.kind == "c" else parts[0]


def write(b: Builder, array: MemoryArray, at: Scalar, number: Value) -> None:
    """Sets the element at an offset to a number of its own type."""
    places = part_places(b, at) if array.element.kind == "c" else (at,)
    for place, part in zip(places, values.leaves(number), strict=True):
        b.emit(ir.Store(array.pointer.code, place.code, part.code_as(array.element.part.storage)))


def as_element(b: Builder, number: Value, to: Type) -> Value:
    """As astype converts. A float that the integer cannot hold has no answer, and fails the item."""
    if isinstance(number, Complex) and to.kind not in "bc":
        number = number.real
    guards, b.guards = b.guards, []  # NumPy raises nothing that a handler could catch
    try:
        return _converted(b, number, to, wrap=True)
    finally:
        b.guards = guards


def assigned_as(b: Builder, number: Value, to: Type) -> Value:
    """As an assignment to one element converts."""
    if isinstance(number, Mixed):
        rule = functools.partial(assigned_as, b, to=to)
        return splits.each(
            b, rule, mixed_numbers.for_place(number, to) if to.kind != "c" else number, strict=True
        )
    if isinstance(number, Complex) and to.kind not in "bc":
        raise RefusalError(
            f"this array holds {to}, but this is complex; make it with dtype=complex, or take .real"
        )
    # NumPy wraps one of its own integers into an unsigned array, and checks all others.
    return _converted(
        b, number, to, wrap=to.kind == "u" and isinstance(number, Scalar) and not number.type.weak
    )


def _converted(b: Builder, number: Value, to: Type, wrap: bool) -> Value:
    if to.kind == "c":
        return to_complex(b, number, to)
    if to.kind == "b" and is_number(number):
        return convert(b, truth(b, number), to)
    return convert(b, beside(number, any_number(to)), to, wrap)


@ByKind
def store(b: Builder, array: ArrayValue, at: Scalar, value: Value) -> None:
    if isinstance(array, ArrayParameter) and array.parameter.role is Role.ATOMIC:
        atomic(b, array, "store", at, [value])
        return
    if isinstance(array, ArrayParameter) and array.parameter.role is Role.TALLY:
        raise RefusalError(
            f"{describe(array)} can only be added to, with += or -=; use an Atomic to set values"
        )
    if isinstance(array, ArrayParameter) or not array.writable or array.locked:
        raise RefusalError(
            f"{describe(array)} cannot be changed; write to a .copy() of it, a Tally or an Atomic"
        )
    write(b, array, at, assigned_as(b, value, array.element))


def part_places(b: Builder, at: Scalar) -> tuple[Scalar, Scalar]:
    """Where the two floats of the complex element `at` lie."""
    real = b.keep(values.offset_product(at, _TWO))
    return real, values.offset_sum(real, _ONE)


def add_to_shared(b: Builder, array: ArrayParameter, at: Scalar, value: Value, subtract: bool) -> None:
    if array.element.kind == "c":
        for place, part in zip(part_places(b, at), to_complex(b, value, array.element).leaves(), strict=True):
            signed = op("neg", part.code) if subtract else part.code
            b.emit(ir.TallyUpdate(array.parameter.name, "add", place.code, signed))
        return
    is_tally = array.parameter.role is Role.TALLY
    amount = store_as(b, value, array.element, describe(array), wrap=is_tally)
    if subtract:
        amount = values.number(arithmetic.unary(b, ast.USub, convert(b, amount, array.element.strong)))
    if is_tally:
        b.emit(ir.TallyUpdate(array.parameter.name, "add", at.code, amount.code_as(array.element.storage)))
    else:
        atomic(b, array, "add", at, [amount])


def atomic(b: Builder, array: ArrayParameter, method: str, at: Scalar, operands: Sequence[Value]) -> Scalar:
    element = array.element
    given = tuple(store_as(b, part, element, describe(array)).code_as(element.storage) for part in operands)
    found = b.var(element.storage)
    b.emit(
        ir.AtomicUpdate(array.parameter.name, method, at.code, given, None if method == "store" else found)
    )
    return expression(element, found)


def checked_shape(b: Builder, extents: Value) -> tuple[Scalar, ...]:
    """Of one length, or a tuple of them."""
    given = extents.items if isinstance(extents, Tuple) else (extents,)
    if not 1 <= len(given) <= MAX_ARRAY_RANK:
        raise RefusalError(f"an array has 1 to {MAX_ARRAY_RANK} dimensions, not {len(given)}")
    sizes, total = [], _ONE
    for part in given:
        size = convert(b, integers.length(b, part), INT)
        size = require_within(b, size, 0, INT.highest, "ValueError: negative dimensions are not allowed")
        size = b.keep(require_within(b, size, 0, SIZES.high, _TOO_LARGE))
        if total.bounds.high * size.bounds.high > SIZES.high:
            b.fail_if(op(">", op("*", total.code_as("f64"), size.code_as("f64")), SIZES.high), _TOO_LARGE)
        sizes.append(size)
        total = values.offset_product(total, size)
    return tuple(sizes)


def zeros(b: Builder, extents: Value, element: Type, zeroed: bool = True) -> MemoryArray:
    sizes = checked_shape(b, extents)
    total = b.keep(product([*map(_with_its_bound, sizes), _TWO if element.kind == "c" else _ONE]))
    type = pointer_to(element, writable=True)
    var = b.var(type.storage, "memory")
    refusal = b.error("this array cannot be given memory")  # a pass that finds so says why
    b.emit(ir.Allocate(var, len(b.pools), total.code_as("i64"), b.message(_TOO_LARGE), refusal, zeroed))
    b.pools.append(element.part)
    origins = frozenset([(b.frame.site, b.node)])
    return MemoryArray(element, expression(type, var), sizes, True, origins=origins)


def _with_its_bound(size: Scalar) -> Scalar:
    """The same number, in a form that shows its bound to the passes."""
    if size.constant is not None or size.bounds.high > _MOST_PROMISED:
        return size
    return size._replace(code=op("smaller", size.code, size.bounds.high))


def fill(b: Builder, array: MemoryArray, value: Scalar) -> None:
    """Sets every element of an array that has just been made."""
    size, value = b.keep(product(array.shape)), b.keep(value)
    b.emit(ir.Fill(array.pointer.code, Constant("i32"), size.code, value.code_as(array.element.storage)))
