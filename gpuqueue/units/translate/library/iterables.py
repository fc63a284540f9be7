"""What a loop can run over, as a count and a way to get each element."""

from __future__ import annotations

import ast
import functools

from gpuqueue.units.translate.builder import integers, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.generators import Generator
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    Lazy,
    RefusalError,
    Scalar,
    Tuple,
    Value,
    expression,
)
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    all_of,
    op,
)
from gpuqueue.units.translate.ir.number_types import BOOL, INT
from gpuqueue.units.translate.library import arithmetic, arrays
from gpuqueue.units.translate.library.comparisons import extreme, holds

ZERO, ONE = values.constant(0), values.constant(1)


@ByKind
def lazy(b: Builder, iterable: Value) -> Lazy:
    if isinstance(iterable, Lazy):
        return iterable
    if not isinstance(iterable, Tuple | arrays.ArrayValue):
        raise RefusalError(
            f"{values.describe(iterable)} cannot be looped over; use a range, a tuple, a list or an array"
        )
    if isinstance(iterable, ArrayParameter):
        arrays.use_with_rank(b, iterable, b.knowledge.ranks.get(iterable.parameter.name, 1))
    kept = b.keep_all(iterable)  # the loop may assign the variable that it came from
    return Lazy(lambda: arrays.length(b, kept), lambda at: arrays.element_at(b, kept, at))


@ByKind
def spread(b: Builder, iterable: Value) -> tuple[Value, ...]:
    """The elements of something whose length is a constant."""
    if isinstance(iterable, Tuple):
        return iterable.items
    elements = lazy(b, iterable)
    return tuple(elements.at(values.constant(at)) for at in range(constant_count(b, elements)))


def unpacked(b: Builder, iterable: Value, count: int) -> tuple[Value, ...]:
    """As `spread`. Where the length is no constant but must be `count`, the item fails if it is not."""
    if isinstance(iterable, Tuple):
        return spread(b, iterable)
    elements = lazy(b, iterable)
    if isinstance(elements, Generator) or elements.count().constant is not None:
        return spread(b, elements)
    b.fail_if(op("!=", elements.count().code, count), f"ValueError: there are not {count} values to unpack")
    return tuple(elements.at(values.constant(at)) for at in range(count))


def constant_count(b: Builder, elements: Lazy) -> int:
    count = elements.count().constant
    if count is None:
        raise RefusalError(
            "this needs a length that is a constant, such as a tuple's; keep a list, or write a for loop"
        )
    b.spend(count)
    return int(count)


def range_of(b: Builder, first: Value, second: Value | None = None, third: Value = ONE, /) -> Lazy:
    given = (ZERO, first, third) if second is None else (first, second, third)
    start, stop, step = (
        b.keep(convert(b, integers.index(b, part, "range's argument"), INT)) for part in given
    )
    if step.bounds.holds(0):
        b.fail_if(op("==", step.code, 0), "ValueError: range() arg 3 must not be zero")

    def at(place: Scalar) -> Scalar:
        if all(part.constant is not None for part in (start, step, place)):
            return values.constant(start.constant + step.constant * place.constant)._replace(literal=False)
        offset = op("multiply", place.code_as("i64"), step.code)
        return expression(INT, op("add", start.code, offset), range_bounds(start, stop, step))

    return Lazy(functools.cache(lambda: _range_length(b, start, stop, step)), at, (start, stop, step))


def range_bounds(start: Scalar, stop: Scalar, step: Scalar) -> Bounds:
    """The bounds of a range's elements."""
    first, end = start.bounds, stop.bounds
    if step.bounds.low > 0:
        return Bounds(first.low, max(first.low, end.high - 1), None, _upper(end.shifted(-1)))
    if step.bounds.high < 0:
        return Bounds(min(first.high, end.low + 1), first.high, None, _upper(first))
    return bounds.join(first, end)._replace(equals=None)


def _upper(known: Bounds) -> bounds.Symbolic | None:
    return known.equals or known.at_most


def most_iterations(start: Scalar, stop: Scalar, step: Scalar) -> int:
    rising = (
        -((start.bounds.low - stop.bounds.high) // max(step.bounds.low, 1)) if step.bounds.high > 0 else 0
    )
    falling = (
        -((stop.bounds.low - start.bounds.high) // max(-step.bounds.high, 1)) if step.bounds.low < 0 else 0
    )
    return max(rising, falling, 0)


def _range_length(b: Builder, start: Scalar, stop: Scalar, step: Scalar) -> Scalar:
    """No loop gets through 2**63 iterations, so a longer range may be cut to that."""
    most = min(most_iterations(start, stop, step), INT.highest)
    if all(part.constant is not None for part in (start, stop, step)):
        return values.constant(most)
    if start.constant == 0 and step.constant == 1 and stop.bounds.low >= 0:
        return stop
    if step.constant == 1 and bounds.subtract(stop.bounds, start.bounds).fits(INT):
        code = op("larger", op("-", stop.code_as("i64"), start.code), 0)
    else:
        code = op("smaller", op("range_length", start.code, stop.code, step.code), INT.highest)
    return b.keep(expression(INT, code, Bounds(0, most)))


def zip_of(b: Builder, *iterables: Value, strict: Value = values.constant(False)) -> Lazy:  # noqa: B008
    parts = [lazy(b, iterable) for iterable in iterables]
    counts = [part.count() for part in parts] or [ZERO]
    if values.number(strict).constant is None:
        raise RefusalError("zip's strict must be True or False")
    if values.number(strict).constant:
        for count in counts[1:]:
            if count.code != counts[0].code:
                cause = "ValueError: zip() arguments differ in length"
                b.fail_if(op("!=", count.code, counts[0].code), cause)
    shortest = b.keep(extreme(b, "min", counts))

    def has(at: Scalar) -> Scalar:
        tests = [
            part.has(at).code if part.has else op("<", at.code, n.code)
            for part, n in zip(parts, counts, strict=True)
        ]
        return expression(BOOL, all_of(*tests))

    varies = any(part.has for part in parts)
    return Lazy(
        lambda: shortest, lambda at: Tuple(tuple(part.at(at) for part in parts)), has=has if varies else None
    )


def enumerate_of(b: Builder, iterable: Value, start: Value = ZERO) -> Lazy:
    elements = lazy(b, iterable)
    first = b.keep(convert(b, integers.index(b, start, "enumerate's start"), INT))
    return Lazy(
        elements.count,
        lambda at: Tuple((arithmetic.binary(b, ast.Add, at, first), elements.at(at))),
        has=elements.has,
    )


def reversed_of(b: Builder, iterable: Value, /) -> Lazy:
    elements = lazy(b, iterable)
    if elements.range and elements.range[2].constant == 1:
        start, stop = (arithmetic.binary(b, ast.Sub, end, ONE) for end in elements.range[:2])
        return range_of(b, stop, start, values.constant(-1))
    last = b.keep(arithmetic.scalar(b, ast.Sub, elements.count(), ONE))

    def at(place: Scalar) -> Value:
        mirrored = arithmetic.scalar(b, ast.Sub, last, place)
        return elements.at(values.with_bounds(mirrored, mirrored.bounds.clip(0, INT.highest)))

    def has(place: Scalar) -> Scalar:
        assert elements.has is not None
        is_left = holds(b, ast.LtE, place, last)
        return expression(
            BOOL, all_of(is_left.code, elements.has(arithmetic.scalar(b, ast.Sub, last, place)).code)
        )

    return Lazy(elements.count, at, has=elements.has and has)
