"""Indexing, storing into and making arrays, and indexing tuples."""

from __future__ import annotations

import ast
import functools
import itertools
import math
from collections.abc import Sequence

from gpuqueue.core.limits import MAX_ARRAY_RANK, MAX_POOLS
from gpuqueue.core.types import Role
from gpuqueue.units.translate.builder import branches, values
from gpuqueue.units.translate.builder.builder import Builder, NotYetKnownError, UnreachableError
from gpuqueue.units.translate.builder.conversions import convert, require_within, store_as, table
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    MemoryArray,
    RefusalError,
    Registers,
    Scalar,
    Tuple,
    Value,
    describe,
    expression,
)
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    TRUE,
    Argument,
    Constant,
    Expression,
    Part,
    Table,
    Var,
    op,
)
from gpuqueue.units.translate.ir.number_types import INT, Block, Type, pointer_to
from gpuqueue.units.translate.library import arithmetic

SIZES = Bounds(0, 2**48)
OUT_OF_RANGE = "IndexError: index out of range"
_MOST_IN_REGISTERS = 32

ArrayValue = ArrayParameter | MemoryArray | Registers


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
    return array.shape if isinstance(array, MemoryArray) else tuple(map(values.constant, array.shape))


@ByKind
def length(b: Builder, value: Value) -> Scalar:
    if isinstance(value, Tuple):
        return values.constant(len(value.items))
    if isinstance(value, ArrayParameter):
        return extent(b, value, 0)
    if isinstance(value, MemoryArray | Registers):
        return shape(b, value)[0]
    if isinstance(value, values.Lazy):
        return value.count()
    raise RefusalError(f"{describe(value)} has no length; use a tuple or an array")


def product(sizes: Sequence[Scalar]) -> Scalar:
    if all(size.constant is not None for size in sizes):
        return values.constant(math.prod(size.constant for size in sizes))
    code = functools.reduce(functools.partial(op, "*"), (size.code_as("i64") for size in sizes))
    return sizes[0] if len(sizes) == 1 else expression(INT, code, SIZES)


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


def locate(b: Builder, array: ArrayValue, index: Value, whole: bool = True) -> Scalar:
    """The checked place of an element in C order. Unless `whole`, that of a row's first element will do."""
    indices = index.items if isinstance(index, Tuple) else (index,)
    if isinstance(array, ArrayParameter):
        use_with_rank(b, array, len(indices))
    sizes = shape(b, array)
    if not indices or len(indices) > len(sizes) or (whole and len(indices) < len(sizes)):
        raise RefusalError(
            f"{describe(array)} takes {len(sizes)} indices, not {len(indices)}; write them as [i, j]"
        )
    places = [position(b, at, size) for at, size in zip(indices, sizes, strict=False)]
    flat = places[0]
    known = Bounds(0, _MOST_IN_REGISTERS) if isinstance(array, Registers) else SIZES
    storage = values.storage(INT, known)
    for at, size in itertools.zip_longest(places[1:], sizes[1:], fillvalue=values.constant(0)):
        rows = op("*", flat.code_as(storage), size.code_as(storage))
        flat = expression(INT, op("+", rows, at.code_as(storage)), known)
    return flat


@ByKind
def subscript(b: Builder, container: Value, index: Value) -> Value:
    if isinstance(container, Tuple):
        at = values.whole_number(index, "a tuple's index")
        size = len(container.items)
        if at.constant is None and size:
            return pick(b, container, position(b, convert(b, at, INT), values.constant(size)))
        if size and -size <= int(at.constant) < size:
            return container.items[int(at.constant)]
        branches.fail(b, OUT_OF_RANGE)
        raise UnreachableError
    if not isinstance(container, ArrayValue):
        raise RefusalError(f"{describe(container)} cannot be indexed; use a tuple or an array")
    given = len(index.items) if isinstance(index, Tuple) else 1
    if isinstance(container, MemoryArray) and given < len(container.shape):
        return _from(container, locate(b, container, index, whole=False), container.shape[given:])
    return load(b, container, locate(b, container, index))


def element_at(b: Builder, container: Value, at: Scalar) -> Value:
    """`container[at]`, where a loop keeps `at` within the length."""
    if isinstance(container, Tuple):
        return container.items[at.constant] if at.constant is not None else pick(b, container, at)
    assert isinstance(container, ArrayValue)
    if len(shape(b, container)) > 1:
        return subscript(b, container, at)
    return load(b, container, at)


def _from(array: MemoryArray, first: Scalar, new_shape: tuple[Scalar, ...]) -> MemoryArray:
    pointer = expression(array.pointer.type, op("offset", array.pointer.code, first.code))
    return MemoryArray(array.element, pointer, new_shape, array.writable)


def pick(b: Builder, choices: Tuple, at: Scalar) -> Value:
    """A tuple's item, at a place that is known only when the unit runs."""
    at = b.reusable(at)
    parts = [values.leaves(item) for item in choices.items]
    b.spend(sum(map(len, parts)) // 4)
    if (row := _row_of_table(b, choices, at)) is not None:
        return row
    outline = choices.items[0]
    for item in choices.items:
        outline = values.join(outline, item, "an item of this tuple, whose index is no constant,")
    picked = []
    for place, wanted in enumerate(values.leaves(outline)):
        column = [convert(b, leaves[place], wanted.type) for leaves in parts]
        if all(leaf.constant is not None for leaf in column):
            code = op("load", Table(wanted.type.storage, tuple(leaf.constant for leaf in column)), at.code)
        else:
            code = _one_of([leaf.code_as(wanted.storage) for leaf in column], at.code)
        picked.append(b.keep(expression(wanted.type, code, wanted.bounds)))
    return values.rebuild(outline, iter(picked))


def _one_of(choices: list[Expression], at: Expression, first: int = 0) -> Expression:
    """A balanced tree, so that thousands of choices need no deep stack."""
    if len(choices) == 1:
        return choices[0]
    half = len(choices) // 2
    lower, upper = _one_of(choices[:half], at, first), _one_of(choices[half:], at, first + half)
    return op("choose", op("<", at, first + half), lower, upper)


def _row_of_table(b: Builder, choices: Tuple, at: Scalar) -> MemoryArray | None:
    """A row of a constant matrix, whose rows may differ in length as a Butcher tableau's do."""
    rows = [item.items for item in choices.items if isinstance(item, Tuple) and item.named is None]
    cells = [cell for row in rows for cell in row if isinstance(cell, Scalar) and cell.constant is not None]
    sizes = [len(row) for row in rows]
    if len(rows) < len(choices.items) or not cells or len(cells) < sum(sizes):
        return None
    if len(set(sizes)) == 1 and (len({cell.type for cell in cells}) > 1 or sizes[0] <= MAX_ARRAY_RANK):
        return None  # rows that may be records stay tuples
    outline: Value = cells[0]
    for cell in cells:
        outline = values.join(outline, cell, "a number of this table")
    element = values.number(outline).type
    flat = table(b, element, [convert(b, cell, element).constant for cell in cells], [len(cells)])
    firsts = list(itertools.accumulate(sizes, initial=0))[:-1]
    first, size = (pick(b, Tuple(tuple(map(values.constant, column))), at) for column in (firsts, sizes))
    return _from(flat, values.number(first), (values.number(size),))


@ByKind
def slice_of(
    b: Builder, container: Value, lower: Value | None, upper: Value | None, step: Value | None
) -> Value:
    limits = [
        None if part is None else values.whole_number(part, "a slice's bound")
        for part in (lower, upper, step)
    ]
    if isinstance(container, Tuple):
        if any(part is not None and part.constant is None for part in limits) or (
            limits[2] and not limits[2].constant
        ):
            raise RefusalError("a slice of a tuple needs constant bounds; loop over a range of indices")
        return Tuple(container.items[slice(*(part and part.constant for part in limits))])
    if isinstance(container, ArrayParameter) and container.parameter.role is Role.ARRAY:
        use_with_rank(b, container, 1)
        container = MemoryArray(container.element, _data(container), shape(b, container))
    if not isinstance(container, MemoryArray) or len(container.shape) > 1 or step is not None:
        raise RefusalError(
            "only a one-dimensional Array or row can be sliced, with no step; loop over a range"
        )
    size = b.reusable(container.shape[0])

    def bound(part: Scalar) -> Scalar:
        part = convert(b, part, INT)
        return b.keep(expression(INT, op("slice_bound", part.code, size.code), SIZES))

    first = values.constant(0) if limits[0] is None else bound(limits[0])
    last = size if limits[1] is None else bound(limits[1])
    code = op("larger", op("-", last.code_as("i64"), first.code), 0)
    return _from(container, first, (b.keep(expression(INT, code, SIZES)),))


def _data(array: ArrayParameter) -> Scalar:
    type = pointer_to(array.element, writable=False)
    return expression(type, Argument(type.storage, array.parameter.name, Part.DATA))


def _register_vars(b: Builder, array: Registers) -> list[tuple[int, Var]]:
    block = Block(array.element.storage, math.prod(array.shape))
    numbers = [number for number in sorted(array.candidates) if array.which.bounds.holds(number)]
    return [(number, b.singleton(("registers", number), block, "array")) for number in numbers]


def load(b: Builder, array: ArrayValue, at: Scalar) -> Scalar:
    if isinstance(array, MemoryArray):
        code = op("load", array.pointer.code, at.code)
    elif isinstance(array, Registers):
        *others, (_, last) = _register_vars(b, array)
        code = op("load", last, at.code)
        for number, var in reversed(others):
            code = op("choose", op("==", array.which.code, number), op("load", var, at.code), code)
    elif array.parameter.role is Role.TALLY:
        raise RefusalError(f"{describe(array)} can only be added to, with +=; use an Atomic to read as well")
    elif array.parameter.role is Role.ATOMIC:
        return atomic(b, array, "load", at, [])
    else:
        code = op("load", _data(array).code, at.code)
    return b.keep(expression(array.element, code))


def store(b: Builder, array: ArrayValue, at: Scalar, value: Value) -> None:
    if isinstance(array, ArrayParameter) and array.parameter.role is Role.ATOMIC:
        atomic(b, array, "store", at, [value])
        return
    if isinstance(array, ArrayParameter) and array.parameter.role is Role.TALLY:
        raise RefusalError(
            f"{describe(array)} can only be added to, with += or -=; use an Atomic to set values"
        )
    if isinstance(array, ArrayParameter) or (isinstance(array, MemoryArray) and not array.writable):
        raise RefusalError(f"{describe(array)} cannot be changed; write to np.zeros, a Tally or an Atomic")
    # NumPy wraps one of its own integers into an unsigned array, and checks all others.
    wrap = array.element.kind == "u" and isinstance(value, Scalar) and not value.type.weak
    new = store_as(b, value, array.element, "this array", wrap)
    code = new.code_as(array.element.storage)
    if isinstance(array, MemoryArray):
        b.emit(ir.Store(array.pointer.code, at.code, code))
        return
    found = _register_vars(b, array)
    for number, var in found:
        b.emit(ir.Store(var, at.code, code, op("==", array.which.code, number) if len(found) > 1 else TRUE))


def add_to_shared(b: Builder, array: ArrayParameter, at: Scalar, value: Value, subtract: bool) -> None:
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


def zeros(b: Builder, extents: Value, element: Type) -> Registers | MemoryArray:
    given = extents.items if isinstance(extents, Tuple) else (extents,)
    if not 1 <= len(given) <= MAX_ARRAY_RANK:
        raise RefusalError(f"an array has 1 to {MAX_ARRAY_RANK} dimensions, not {len(given)}")
    sizes = [convert(b, values.whole_number(size, "an array's length"), INT) for size in given]
    constants = tuple(size.constant or 0 for size in sizes)
    if min(constants) > 0 and math.prod(constants) <= _MOST_IN_REGISTERS:
        known = b.knowledge.register_arrays
        number = known.setdefault((b.frame.site, b.node, element, constants), len(known))
        array = Registers(element, constants, frozenset([number]), values.constant(number), b.loop_depth > 0)
        block = _register_vars(b, array)[0][1]
        b.emit(ir.Assign(block, Constant(block.type)))
        return array
    if b.loop_depth:
        raise RefusalError(
            f"inside a loop, np.zeros takes a constant size of at most {_MOST_IN_REGISTERS}; "
            "make it before the loop"
        )
    return _allocate(b, sizes, element)


def fill(b: Builder, array: Registers | MemoryArray, value: Scalar) -> None:
    """Sets every element of an array that has just been made."""
    target = _register_vars(b, array)[0][1] if isinstance(array, Registers) else array.pointer.code
    size, value = b.keep(product(shape(b, array))), b.keep(value)
    b.emit(ir.Fill(target, Constant("i32"), size.code, value.code_as(array.element.storage)))


def _allocate(b: Builder, sizes: list[Scalar], element: Type) -> MemoryArray:
    if len(b.pools) == MAX_POOLS:
        raise RefusalError(f"a unit has at most {MAX_POOLS} large working arrays; join some into a 2-D one")
    too_large = "MemoryError: the working array is too large"
    total = values.constant(1)
    for axis, size in enumerate(sizes):
        size = require_within(b, size, 0, INT.highest, "ValueError: negative dimensions are not allowed")
        size = sizes[axis] = b.keep(require_within(b, size, 0, SIZES.high, too_large))
        if total.bounds.high * size.bounds.high > SIZES.high:
            b.fail_if(op(">", op("*", total.code_as("f64"), size.code_as("f64")), SIZES.high), too_large)
        code = op("multiply", total.code_as("i64"), size.code)
        known = bounds.multiply(total.bounds, size.bounds).clip(0, SIZES.high)
        total = b.keep(expression(INT, code, known)) if axis else size
    type = pointer_to(element, writable=True)
    var = b.var(type.storage, "memory")
    refusal = b.error(
        "the size of np.zeros must be known before the item runs; compute it from parameters that no spawn "
        "sets, constants and len(), with no loop, random number or Atomic on the way"
    )
    b.emit(ir.Allocate(var, len(b.pools), total.code_as("i64"), b.message(too_large), refusal))
    b.pools.append(element)
    return MemoryArray(element, expression(type, var), tuple(sizes), True)
