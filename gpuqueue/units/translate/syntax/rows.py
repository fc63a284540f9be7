"""Writes the rows that a unit returns or yields, and settles its columns once all of them are seen."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpuqueue.core.complex_parts import PARTS
from gpuqueue.core.errors import TranslationError
from gpuqueue.units.counting import Counting
from gpuqueue.units.formula import Formula
from gpuqueue.units.program import Extent, Output
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.values import Scalar, Value
from gpuqueue.units.translate.ir import fixed_values
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.counted_lengths import counted
from gpuqueue.units.translate.ir.expressions import Argument, Expression, cast, nodes
from gpuqueue.units.translate.ir.fixed_values import Fixed
from gpuqueue.units.translate.ir.number_types import Type, type_of
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.syntax import array_rows, rows_in_place
from gpuqueue.units.translate.syntax.array_rows import ArrayCopy, DeclaredArray

_UNEVEN = (
    "the shape of the array {name!r} must be the same for all items, and follow from constants and the "
    "shapes of Array parameters; {remedy}yield its rows instead"
)


@dataclass(eq=False)
class Row(ir.Statement):
    """Notes what the statements before it wrote. `settle` removes it."""

    parts: dict[str, Type | ArrayCopy]
    error: Callable[[str], TranslationError]

    def layout(self) -> list[str]:
        return [
            f"{name} (a {len(part.extents)}-D array of {part.element.dtype})"
            if isinstance(part, ArrayCopy)
            else name
            for name, part in self.parts.items()
        ]


def write(b: Builder, columns: Sequence[tuple[str, Value]], row: Expression | None = None) -> None:
    parts: dict[str, Type | ArrayCopy] = {}
    for column, (name, value) in enumerate(columns):
        if name in parts:
            raise b.error(f"two parts of the result would be named {name!r}; rename one")
        if isinstance(value, Scalar):
            b.emit(ir.Output(column, value.code_as(value.type.storage), row))
        elif isinstance(value, Complex):
            for member, part in zip(PARTS, value.leaves(), strict=True):
                b.emit(ir.Output(column, part.code, row, member))
        parts[name] = (
            value.type if isinstance(value, Scalar | Complex) else array_rows.copy(b, value, column, row)
        )
    b.emit(Row(parts, functools.partial(b.frame.function.source.error, b.node)))


def unwritten(columns: Sequence[tuple[str, Value]]) -> tuple[Output, ...]:
    """The columns of a unit that never gets to write a row, from its annotation."""
    return tuple(
        Output(name, value.type.dtype)
        if isinstance(value, Scalar | Complex)
        else Output(name, np.dtype(value.element.dtype if value.element else float), (0,))
        for name, value in columns
        if isinstance(value, Scalar | Complex | DeclaredArray)
    )


def settle(unit: TypedUnit) -> None:
    """Sets the unit's outputs, if it writes any row, and brings all rows to their types."""
    rows = [part for part in ir.walk(unit.body) if isinstance(part, Row)]
    if not rows:
        return
    for row in rows:
        if row.layout() != rows[0].layout():
            given, first = (", ".join(part.layout()) or "nothing" for part in (row, rows[0]))
            raise row.error(f"this row has {given}, but an earlier one has {first}; make them alike")
    has_arrays = any(isinstance(part, ArrayCopy) for part in rows[0].parts.values())
    fixed = fixed_values.fixed_before(unit.body, unit.column_names, _is_watched) if has_arrays else {}
    ir.rewrite(unit.body, lambda part: [] if isinstance(part, Row) else [part])
    outputs = []
    for column, (name, first_part) in enumerate(rows[0].parts.items()):
        if isinstance(first_part, ArrayCopy):
            shape = _shape(unit, name, rows, fixed)
            formulas = [length for length in shape if isinstance(length, Formula)]
            if len(rows) == 1 and not unit.yields and rows[0] in fixed and formulas == shape:
                _avoid_copy(unit, column, first_part, formulas, fixed[rows[0]], fixed)
            outputs.append(Output(name, first_part.element.dtype, tuple(map(_plain, shape))))
        else:
            outputs.append(Output(name, _common_type(name, rows)))
    unit.outputs = tuple(outputs)
    ir.rewrite(unit.body, lambda part: _as_column(part, outputs) if isinstance(part, ir.Output) else [part])


def _as_column(written: ir.Output, outputs: Sequence[Output]) -> list[ir.Statement]:
    type = type_of(outputs[written.column].dtype)
    written.value = cast(written.value, type.part.storage)
    if type.kind != "c" or written.member:
        return [written]
    written.member = "real"
    return [written, ir.Output(written.column, cast(0, type.part.storage), written.row, "imag")]


def _plain(length: Formula | Counting) -> int | Extent:
    return length.details[0] if isinstance(length, Formula) and length.name == "literal" else length


def _is_watched(statement: ir.Statement) -> bool:
    return isinstance(statement, Row | ir.Allocate)


def _common_type(name: str, rows: Sequence[Row]) -> np.dtype[np.generic]:
    """As `np.array` of all the column's values would have it."""
    dtypes = {part.dtype for row in rows if isinstance(part := row.parts[name], Type)}
    common = np.result_type(*dtypes)
    if common.kind == "f" and all(dtype.kind != "f" for dtype in dtypes):
        raise rows[-1].error(f"{name!r} is both signed and np.uint64, and no integer holds both; cast one")
    return common


def _shape(
    unit: TypedUnit, name: str, rows: Sequence[Row], fixed: dict[ir.Statement, Fixed]
) -> list[Formula | Counting]:
    """The one shape that all rows have, for given constants."""
    shapes: list[Fixed] = []
    extents: tuple[Expression, ...] = ()
    for row in rows:
        part = row.parts[name]
        assert isinstance(part, ArrayCopy)
        extents = part.extents
        if known := fixed.get(row):
            lengths = [known.of(extent) for extent in extents]
            if None in lengths:
                if len(rows) == 1 and not unit.yields:
                    found = [size or counted(unit, code) for size, code in zip(lengths, extents, strict=True)]
                    if None not in found:
                        return list(filter(None, found))
                raise row.error(_UNEVEN.format(name=name, remedy=_remedy(unit, extents)))
            shapes.append(known.with_values({axis: size for axis, size in enumerate(lengths) if size}))
    merged = fixed_values.merge(shapes)
    if merged is None:
        return [fixed_values.literal(0)] * len(extents)
    if len(merged.values) < len(extents):
        raise rows[-1].error(_UNEVEN.format(name=name, remedy="give each row one shape, or "))
    return [merged.values[axis] for axis in range(len(extents))]


def _remedy(unit: TypedUnit, extents: Sequence[Expression]) -> str:
    """Names the columns from which the lengths are computed."""
    assignments = [part for part in ir.walk(unit.body) if isinstance(part, ir.Assign)]
    sources, seen = list(extents), 0
    while needed := functools.reduce(operator.or_, (part.reads for part in sources)) & ~seen:
        seen |= needed
        sources += [part.value for part in assignments if part.writes & needed]
    read = {node.parameter for source in sources for node in nodes(source) if isinstance(node, Argument)}
    columns = " and ".join(map(repr, sorted(read & unit.column_names)))
    return columns and f"give {columns} as a constant and not as a column, or "


def _avoid_copy(
    unit: TypedUnit,
    column: int,
    copy: ArrayCopy,
    shape: Sequence[Formula],
    at_end: Fixed,
    fixed: dict[ir.Statement, Fixed],
) -> None:
    source = copy.source and at_end.of(copy.source)
    for made in ir.walk(unit.body):
        if isinstance(made, ir.Allocate) and source == fixed_values.allocation(made):
            length = fixed[made].of(made.length)
            is_whole = length is not None and rows_in_place.is_product(length, shape)
            if is_whole and rows_in_place.move_into_row(unit, made, column, len(shape), copy.message):
                ir.rewrite(unit.body, lambda part: [] if part in copy.statements else [part])
            return
