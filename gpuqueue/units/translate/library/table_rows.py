"""A row of a constant matrix, picked when the unit runs. Rows may differ in length."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from gpuqueue.core.limits import MAX_ARRAY_RANK
from gpuqueue.units.translate.builder import integers, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert, truth
from gpuqueue.units.translate.builder.values import Composite, Lazy, Scalar, Tuple, Value, expression
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Expression, op
from gpuqueue.units.translate.ir.number_types import INT, Type
from gpuqueue.units.translate.library import arithmetic, arrays, iterables, picks


@dataclass(frozen=True)
class TableRow(Composite):
    """A stretch of a table's cells. Each cell keeps its own type."""

    cells: tuple[tuple[Type, Any], ...]  # each with its constant as the IR has it, where NaN equals NaN
    first: Scalar
    size: Scalar

    def leaves(self) -> list[Scalar]:
        return [self.first, self.size]

    def rebuild(self, new: Iterator[Scalar]) -> Value:
        return TableRow(self.cells, next(new), next(new))

    def describe(self) -> str:
        return "a row of a table of constants"

    def cell(self, b: Builder, at: Scalar) -> Value:
        numbers = Tuple(tuple(values.constant(type.python(code.value)) for type, code in self.cells))
        return picks.pick(b, numbers, self.within(op("+", self.first.code, at.code)))

    def within(self, code: Expression) -> Scalar:
        return expression(INT, code, Bounds(0, len(self.cells)))


@picks.pick.register(Tuple)
def _pick_row(b: Builder, choices: Tuple, at: Scalar) -> Value:
    rows = [item.items for item in choices.items if isinstance(item, Tuple) and item.named is None]
    cells = [cell for row in rows for cell in row if isinstance(cell, Scalar) and cell.constant is not None]
    sizes = [len(row) for row in rows]
    if len(rows) < len(choices.items) or not cells or len(cells) < sum(sizes):
        return NotImplemented
    if len(set(sizes)) == 1 and (len({cell.type for cell in cells}) > 1 or sizes[0] <= MAX_ARRAY_RANK):
        return NotImplemented  # rows that may be records stay tuples
    at, firsts = b.reusable(at), list(itertools.accumulate(sizes, initial=0))[:-1]
    first, size = (
        picks.pick(b, Tuple(tuple(map(values.constant, column))), at) for column in (firsts, sizes)
    )
    return TableRow(
        tuple((cell.type, cell.code) for cell in cells), values.number(first), values.number(size)
    )


@arrays.length.register(TableRow)
def _length(b: Builder, row: TableRow) -> Scalar:
    return row.size


@truth.register(TableRow)
def _truth(b: Builder, row: TableRow) -> Scalar:
    return truth(b, row.size)


@iterables.lazy.register(TableRow)
def _lazy(b: Builder, row: TableRow) -> Lazy:
    kept = replace(row, first=b.keep(row.first), size=b.keep(row.size))
    return Lazy(lambda: kept.size, lambda at: kept.cell(b, at))


@arrays.subscript.register(TableRow)
def _subscript(b: Builder, row: Value, index: Value) -> Value:
    if not isinstance(row, TableRow):
        return NotImplemented
    at = convert(b, integers.index(b, index, "a tuple's index"), INT)
    return row.cell(b, arrays.position(b, at, row.size))


@arrays.slice_of.register(TableRow)
def _slice(b: Builder, row: Value, lower: Value | None, upper: Value | None, step: Value | None) -> Value:
    if not isinstance(row, TableRow) or step is not None:
        return NotImplemented

    def bound(given: Value | None, otherwise: Scalar) -> Scalar:
        if given is None:
            return otherwise
        at = convert(b, integers.index(b, given, "a slice's bound"), INT)
        return b.keep(row.within(op("slice_bound", at.code, row.size.code)))

    start, stop = bound(lower, iterables.ZERO), bound(upper, row.size)
    size = row.within(op("larger", arithmetic.scalar(b, ast.Sub, stop, start).code, 0))
    return TableRow(row.cells, row.within(op("+", row.first.code, start.code)), size)
