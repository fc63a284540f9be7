"""Copies an array that a unit returns or yields into a row of the result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gpuqueue.core.limits import MAX_OUTPUT_VALUES
from gpuqueue.core.types import Role
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import hand_over, to_complex
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Value, describe
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var, op
from gpuqueue.units.translate.ir.number_types import INT, Pointer, Type, pointer_to
from gpuqueue.units.translate.library import arrays

WRONG_SIZE = "ValueError: the array has another shape than the constants give"
_MOST_UNROLLED = 64


@dataclass(frozen=True)
class DeclaredArray(values.Composite):
    """An array under an annotation that names its elements' type. In an outline it has no `array`."""

    element: Type | None
    array: arrays.ArrayValue | None = None

    def leaves(self) -> list[Scalar]:
        return [] if self.array is None else values.leaves(self.array)

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        return (self.array and self._holding(values.rebuild(self.array, new))) or self

    def describe(self) -> str:
        return "an array" if self.array is None else describe(self.array)

    def join(self, other: Value, what: str) -> Value | None:
        if isinstance(other, DeclaredArray) and self.array is not None and other.array is not None:
            return self._holding(values.join(self.array, other.array, what))
        return None

    def _holding(self, array: Value) -> Value | None:
        return DeclaredArray(self.element, array) if isinstance(array, arrays.ArrayValue) else None


@dataclass(frozen=True)
class ArrayCopy:
    """The code that copies one array into its row, and what is needed to leave it out."""

    element: Type
    extents: tuple[Expression, ...]
    source: Expression | None  # where the array starts, if it could itself be the row
    statements: list[ir.Statement]
    message: str


def conform(declared: DeclaredArray | None, array: arrays.ArrayValue) -> Value:
    if isinstance(array, values.ArrayParameter) and array.parameter.role is not Role.ARRAY:
        raise RefusalError(f"{describe(array)} is in the result already; return a number, or nothing")
    if declared is None or declared.element is None or declared.element.storage == array.element.storage:
        return array
    return DeclaredArray(declared.element, array)


def copy(b: Builder, value: Value, column: int, row: Expression | None) -> ArrayCopy:
    """It takes no step, as returning an array takes none in Python."""
    array = value.array if isinstance(value, DeclaredArray) else value
    assert isinstance(array, arrays.ArrayValue)
    element = value.element if isinstance(value, DeclaredArray) and value.element else array.element
    extents = [b.keep(extent) for extent in arrays.shape(b, array)]
    with b.nested() as statements:
        target = b.var(Pointer(element.part.storage, writable=True, in_output=True), "row")
        size = b.keep(arrays.product(extents))
        b.emit(ir.ArrayRow(target, column, size.code_as("i64"), b.message(WRONG_SIZE), row))
        if size.bounds.high > 0:
            _copy_numbers(b, array, size, element, target)
    b.block += statements
    source = _whole_pointer(array) if array is value else None
    return ArrayCopy(element, tuple(e.code for e in extents), source, statements, b.message(WRONG_SIZE))


def _whole_pointer(array: arrays.ArrayValue) -> Expression | None:
    """The address of a working array whose elements lie in C order."""
    is_whole = isinstance(array, values.MemoryArray) and array.writable and array.contiguous
    return values.leaves(array)[0].code if is_whole else None


def _copy_numbers(b: Builder, array: arrays.ArrayValue, size: Scalar, element: Type, target: Var) -> None:
    most = min(size.bounds.high, MAX_OUTPUT_VALUES)
    counter = b.var("i32", "at")
    b.emit(ir.Assign(counter, Constant("i32")))
    with b.nested() as body:
        at = Scalar(INT, counter, Bounds(0, most - 1))
        found = arrays.load(b, array, at)
        what = "the annotation's array"
        number = to_complex(b, found, element) if element.kind == "c" else hand_over(b, found, element, what)
        row = values.MemoryArray(
            element,
            values.expression(pointer_to(element, True)._replace(storage=target.type), target),
            (size,),
        )
        arrays.write(b, row, at, number)
        b.emit(ir.Assign(counter, op("+", counter, 1)))
    with b.nested() as loop:
        b.emit(ir.StraightLoop(body, size.code_as("i32"), most, most if most <= _MOST_UNROLLED else 0))
    b.block += loop if size.bounds.low > 0 else [ir.If(op(">", size.code, 0), loop)]
