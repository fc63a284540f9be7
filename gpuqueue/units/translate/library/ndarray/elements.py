"""Arrays whose elements are worked out where they are needed, so that an expression is one loop."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gpuqueue.core.types import Role
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    AxisOrder,
    MemoryArray,
    RefusalError,
    Scalar,
    Tuple,
    Value,
    describe,
    expression,
)
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import all_of, op
from gpuqueue.units.translate.ir.number_types import BOOL, INT, Type
from gpuqueue.units.translate.library import arrays
from gpuqueue.units.translate.library.arrays import is_same, require_same
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import empty_lists, loops, sequences
from gpuqueue.units.translate.library.ndarray.loops import Counter, Places, Shape

MISMATCH = "ValueError: operands could not be broadcast together"

ElementAt = Callable[[Places], Value]


@dataclass(frozen=True, eq=False)
class Elements(values.Composite):
    """A shape, and a way to get each element. It lasts only within its expression: no variable holds one."""

    element: Type
    shape: Shape
    at: ElementAt  # never fails, and has no effect
    node: Counter = None  # whose steps it takes to store them
    source: MemoryArray | None = None  # the array that holds them already
    # The working arrays that `at` reads, each with whether it reads that at the very place it is given.
    reads: tuple[tuple[MemoryArray, bool], ...] = ()
    order: AxisOrder = AxisOrder.C

    def leaves(self) -> list[Scalar]:
        raise AssertionError("the elements of an expression must be stored before they are kept")

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        return self

    def describe(self) -> str:
        return f"a {len(self.shape)}-D array of {self.element}"

    @property
    def size(self) -> Scalar:
        return arrays.product(self.shape)


def is_array(value: Value) -> bool:
    return isinstance(value, MemoryArray | Elements) or (
        isinstance(value, ArrayParameter) and value.parameter.role is Role.ARRAY
    )


def in_memory(b: Builder, value: Value) -> MemoryArray:
    """An array, or a tuple or a list of numbers as one."""
    if isinstance(value, MemoryArray):
        empty_lists.rely_on_axes(b, value)
        return value
    if isinstance(value, Elements):
        return stored(b, value)
    if isinstance(value, ArrayParameter):
        return arrays.whole(b, value)
    if arrays.is_number(value) or isinstance(value, values.Static):
        raise RefusalError(f"an array is needed here, not {describe(value)}")
    array = sequences.as_array(b, value)
    if not isinstance(array, MemoryArray):
        raise RefusalError("the types of these numbers differ from item to item; use np.array(..., dtype)")
    empty_lists.rely_on_axes(b, array)
    return empty_lists.marked(array, False)  # NumPy takes an empty list as an index


def of(b: Builder, value: Value) -> Elements:
    """A number has no axes."""
    if isinstance(value, Elements):
        return value
    if arrays.is_number(value):
        number = b.keep_all(value)
        return Elements(arrays.type_of_number(number), (), lambda places: number)
    array = in_memory(b, value)
    strong = dataclasses.replace(array, element=array.element.strong)
    return Elements(
        strong.element,
        array.shape,
        lambda places: arrays.read(b, strong, arrays.offset(b, array, places)),
        source=array,
        reads=((array, True),) if array.writable else (),
        order=array.order,
    )


def stored(b: Builder, elements: Elements) -> MemoryArray:
    return elements.source or copied(b, elements, elements.node)


def finished(b: Builder, value: Value) -> Value:
    """The value in a form that may be kept."""
    return stored(b, value) if isinstance(value, Elements) else value


def copied(b: Builder, elements: Elements, node: Counter) -> MemoryArray:
    """A new array. Its elements lie in C order, though NumPy's follow those of a transposed operand."""
    shape = elements.shape
    if loops.is_unrolled(shape):
        # All are read first, so that an operand that is no longer needed can lend its place.
        numbers = [b.keep_all(elements.at(places)) for places in loops.every_place(b, shape)]
        loops.charge(b, node, elements.size)
        array = arrays.zeros(b, Tuple(shape), elements.element, zeroed=False)
        for at, number in enumerate(numbers):
            arrays.write(b, array, values.constant(at), number)
    else:
        array = arrays.zeros(b, Tuple(shape), elements.element, zeroed=False)
        write_all(b, array, elements, loops.takes_steps(b, node, elements.size))
    is_plain = elements.order is AxisOrder.C or len(shape) == 1
    return array if is_plain else dataclasses.replace(array, order=AxisOrder.UNKNOWN)


def write_all(b: Builder, array: MemoryArray, elements: Elements, counted: bool = False) -> None:
    def write(places: Places) -> None:
        arrays.write(b, array, arrays.offset(b, array, places), elements.at(places))

    loops.repeat(b, array.shape, write, counted)


def broadcast_shape(b: Builder, shapes: Sequence[Shape], cause: str = MISMATCH) -> Shape:
    def common(x: Scalar, y: Scalar) -> Scalar:
        if is_same(x, y) or 1 in (x.constant, y.constant):
            return y if x.constant == 1 else x
        if x.constant is not None or y.constant is not None:
            return require_same(b, *((x, y) if x.constant is None else (y, x)), cause, or_one=True)
        b.fail_if(all_of(op("!=", x.code, y.code), op("!=", x.code, 1), op("!=", y.code, 1)), cause)
        code = op("choose", op("==", x.code, 1), y.code, x.code)
        return b.keep(expression(INT, code, bounds.join(x.bounds, y.bounds)))

    rank = max(map(len, shapes))
    padded = [(ONE,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(functools.reduce(common, sizes) for sizes in zip(*padded, strict=True))


def stretched(b: Builder, elements: Elements, shape: Shape) -> Elements:
    """The same elements over a shape that theirs is known to broadcast to."""
    extra = len(shape) - len(elements.shape)
    pairs = list(zip(elements.shape, shape[extra:], strict=True))
    if not extra and all(is_same(own, size) for own, size in pairs):
        return elements
    repeats = extra or any(own.constant == 1 != size.constant for own, size in pairs)
    if repeats and elements.shape and elements.node and not elements.source:
        elements = of(b, stored(b, elements))  # so that each is worked out once

    def pace(own: Scalar, size: Scalar) -> Scalar:
        if is_same(own, size) or not own.bounds.holds(1):
            return ONE
        moves = expression(BOOL, op("!=", own.code, 1))
        return ZERO if own.constant == 1 else b.keep(expression(INT, moves.code, bounds.Bounds(0, 1)))

    paces = [pace(*pair) for pair in pairs]
    return Elements(
        elements.element,
        shape,
        lambda places: elements.at(list(map(values.offset_product, places[extra:], paces))),
        reads=tuple((array, False) for array, _ in elements.reads),
        order=elements.order,
    )


def combined(b: Builder, rule: Callable[..., Value], operands: Sequence[Value], node: Counter) -> Elements:
    """`rule` for each place of the operands, broadcast. It must have no effect but to fail."""
    parts = [part if isinstance(part, values.Static) else of(b, part) for part in operands]
    with b.nested() as trial:
        element = arrays.type_of_number(rule(*map(_any_element, parts))).strong
    result = _paired(b, rule, parts, element, node)
    if any(ir.may_fail(part) for part in ir.walk(trial)) or ir.exits(trial):
        # NumPy fails here, before it goes on with the rest of the expression.
        if loops.is_unrolled(result.shape):
            return of(b, stored(b, result))
        loops.repeat(b, result.shape, result.at)
    return ready(b, result)


def ready(b: Builder, elements: Elements) -> Elements:
    """Stores them at once if their node counts, since the python device counts it whatever follows."""
    return of(b, stored(b, elements)) if elements.node in b.knowledge.array_steps else elements


def _any_element(part: Elements | values.Static) -> Value:
    if isinstance(part, values.Static):
        return part
    return arrays.any_number(part.element) if part.shape else part.at(())


def _paired(
    b: Builder,
    rule: Callable[..., Value],
    parts: Sequence[Elements | values.Static],
    element: Type,
    node: Counter,
) -> Elements:
    shape = broadcast_shape(b, [part.shape for part in parts if isinstance(part, Elements)])
    wide = [stretched(b, part, shape) if isinstance(part, Elements) else part for part in parts]
    found = [part for part in wide if isinstance(part, Elements)]

    def at(places: Places) -> Value:
        numbers = [part.at(places) if isinstance(part, Elements) else part for part in wide]
        return arrays.as_element(b, rule(*numbers), element)

    reads = tuple(read for part in found for read in part.reads)
    return Elements(element, shape, at, node, reads=reads, order=max(part.order for part in found))


def cast(b: Builder, elements: Elements, to: Type, node: Counter = None) -> Elements:
    """As astype converts."""
    if elements.element == to.strong:
        return elements
    return combined(b, lambda number: arrays.as_element(b, number, to.strong), [elements], node)


def mapped(b: Builder, rule: Callable[..., Value], operands: Sequence[Value]) -> MemoryArray:
    """As `combined`, for a rule that may draw or loop. It is applied at once, and adds no step of its own."""
    parts = [of(b, part) for part in operands]
    with b.nested():
        element = arrays.type_of_number(rule(*map(_any_element, parts))).strong
    return copied(b, _paired(b, rule, parts, element, None), None)


def generated(b: Builder, shape: Value, rule: Callable[..., Value], operands: Sequence[Value] = ()) -> Value:
    """As `mapped`, over a shape that the user gives. The operands must broadcast to it."""
    sizes = arrays.checked_shape(b, shape)
    parts = [fitted(b, of(b, part), sizes) for part in operands]
    return mapped(b, lambda _, *numbers: rule(*numbers), [Elements(BOOL, sizes, lambda _: ONE), *parts])


def fitted(b: Builder, elements: Elements, shape: Shape) -> Elements:
    """Broadcast to `shape`, as the right side of an assignment is."""
    cause = "ValueError: could not broadcast the input array into this shape"
    extra = max(len(elements.shape) - len(shape), 0)
    for own, size in zip(elements.shape[::-1], (*shape[::-1], *(ONE,) * extra), strict=False):
        require_same(b, own, size, cause, or_one=True)
    if extra:
        whole = elements
        reads = tuple((array, False) for array, _ in whole.reads)
        elements = Elements(
            whole.element,
            whole.shape[extra:],
            lambda places: whole.at((*(ZERO,) * extra, *places)),
            reads=reads,
        )
    if not elements.shape:
        number = b.keep_all(elements.at(()))
        return Elements(elements.element, shape, lambda places: number)
    return stretched(b, elements, shape)
