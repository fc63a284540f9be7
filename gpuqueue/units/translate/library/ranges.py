"""A range as a value that a variable can hold."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from gpuqueue.units.translate.builder import integers, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert, from_python, truth
from gpuqueue.units.translate.builder.values import Composite, Lazy, Scalar, Tuple, Value
from gpuqueue.units.translate.ir.number_types import INT
from gpuqueue.units.translate.library import arrays, comparisons, iterables


@dataclass(frozen=True)
class Range(Composite):
    """A range that a variable holds. Unlike an iterator, it can be looped over again and again."""

    start: Scalar
    stop: Scalar
    step: Scalar
    parallel: bool = False

    def leaves(self) -> list[Scalar]:
        return [self.start, self.stop, self.step]

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        return Range(next(new), next(new), next(new), self.parallel)

    def describe(self) -> str:
        return "a range"


@values.keepable.register(Lazy | Tuple)
def _keepable(value: Value) -> Value:
    if isinstance(value, Tuple) and any(isinstance(item, Lazy) for item in value.items):
        return dataclasses.replace(value, items=tuple(map(values.keepable, value.items)))
    return Range(*value.range, value.parallel) if isinstance(value, Lazy) and value.range else NotImplemented


@from_python.register(range)
def _from_python(b: Builder, thing: object) -> Value:
    if not isinstance(thing, range):
        return NotImplemented
    start, stop, step = (values.number(from_python(b, end)) for end in (thing.start, thing.stop, thing.step))
    return Range(start, stop, step)


@iterables.lazy.register(Range)
def _lazy(b: Builder, kept: Range) -> Lazy:
    return dataclasses.replace(iterables.range_of(b, *kept.leaves()), parallel=kept.parallel)


@arrays.length.register(Range)
def _length(b: Builder, kept: Range) -> Scalar:
    return _lazy(b, kept).count()


@truth.register(Range | Lazy)
def _truth(b: Builder, value: Value) -> Scalar:
    kept = values.keepable(value)
    return truth(b, _length(b, kept)) if isinstance(kept, Range) else NotImplemented


@arrays.subscript.register(Range | Lazy)
def _subscript(b: Builder, container: Value, index: Value) -> Value:
    kept = values.keepable(container)
    if not isinstance(kept, Range):
        return NotImplemented
    elements, at = _lazy(b, kept), convert(b, integers.index(b, index, "a range's index"), INT)
    return elements.at(arrays.position(b, at, elements.count()))


@comparisons.compare.register(Range)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Value:
    if kind in (ast.In, ast.NotIn) and isinstance(right, Range):
        return comparisons.compare(b, kind, left, _lazy(b, right))
    return NotImplemented
