"""Prints types and expressions."""

from __future__ import annotations

import math
from typing import Any

from gpuqueue.core.types import Role
from gpuqueue.units.translate.cpp.names import Names
from gpuqueue.units.translate.ir.expressions import (
    Argument,
    Constant,
    Expression,
    Operation,
    Part,
    Table,
    Var,
)
from gpuqueue.units.translate.ir.number_types import RANDOM_STATE, Block, Pointer, RowBuffer, Storage, limits
from gpuqueue.units.translate.ir.operations import OPERATORS
from gpuqueue.units.translate.ir.typed_unit import TypedUnit

_SUFFIXES = {"i32": "", "u32": "u", "i64": "ll", "u64": "ull"}
_PROMOTED = ("bool", "i8", "u8", "i16", "u16")  # C++ computes these as int
_PARTS = {
    Part.CONSTANT: "args.{field}.value",
    Part.COLUMN: "args.{field}[item.row]",
    Part.ROW_DATA: "args.{field}[item.row].data",
    Part.ROW_SIZE: "args.{field}[item.row].size",
    Part.DATA: "args.{field}.data",
    Part.SIZE: "args.{field}.size",
    Part.EXTENT: "args.{field}.shape[{axis}]",
    Part.SPAWNED: "child.{field}",
}
# The operations that are neither an operator nor a function of `py`.
_SPELLINGS = {
    "stretch": "item.stretch({}, {})",
    "outer_stretch": "item.outer_stretch({}, {})",
    "unlikely": "GPUQUEUE_UNLIKELY({0})",
    "cast": "{type}({0})",
    "fast_cast": "py::fast_cast<{type}>({0})",
    "select": "py::select<{type}>({0}, {1}, {2})",
    "frame": "frame_of({0}, item, {1}, {2})",
    "wide_load": "wide_load<{3}>({0}, {1}, {2})",
    "fixed_power": "py::fixed_power<{1}>({0})",
    "to_word": "to_word({0})",
    "from_word": "from_word<{type}>({0})",
    "index": "item.index()",
    "seed": "item.seed",
    "child_key": "child_key({0}, {1}, {2})",
    "smaller": "smaller({0}, {1})",
    "larger": "larger({0}, {1})",
}


def type_name(type: Storage) -> str:
    if isinstance(type, Pointer):
        return f"{'' if type.writable else 'const '}{type.element}*"
    if isinstance(type, RowBuffer):
        return f"RowBuffer<{type.element}>"
    if isinstance(type, Block):
        return f"{'Elements' if type.in_memory else 'Registers'}<{type.element}, {type.size}>"
    return "RandomState" if type == RANDOM_STATE else type


def is_in_locals(var: Var) -> bool:
    return isinstance(var.type, Block) and var.type.in_memory


def literal(number: Any, type: Storage) -> str:
    if type == "bool":
        return "true" if number else "false"
    if isinstance(type, Block) or type == RANDOM_STATE:
        return "{}"
    assert isinstance(type, str)
    if type[0] == "f":
        return _float_literal(float(number), type)
    number = int(number)
    if type not in _SUFFIXES:
        return f"{type}({number})"
    if number < 0 and number == limits(type)[0]:  # its negation has no literal of the same type
        return f"({number + 1}{_SUFFIXES[type]} - 1)"
    return f"({number}{_SUFFIXES[type]})" if number < 0 else f"{number}{_SUFFIXES[type]}"


def _float_literal(number: float, type: str) -> str:
    if math.isfinite(number):
        text = repr(abs(number)) if type == "f64" else f"{float(f'{abs(number):.9g}')!r}f"
    else:
        text = f"{type}(py::{'infinity' if math.isinf(number) else 'not_a_number'}())"
    return f"(-{text})" if math.copysign(1, number) < 0 else text


def _is_float_zero(operand: Expression) -> bool:
    """Beside a literal zero, g++ 12 turns 0.0 - double(n) into a negation, which gives -0.0."""
    return (
        isinstance(operand, Constant)
        and operand.type in ("f32", "f64")
        and repr(float(operand.value)) == "0.0"
    )


class ExpressionPrinter:
    """Spells the expressions of one unit, and collects the tables that they read."""

    def __init__(self, unit: TypedUnit) -> None:
        self.tables: dict[Table, str] = {}
        self.names = Names()
        self._fields = Names()
        self._aligned = {part.name for part in unit.parameters if part.role is Role.ARRAY}
        self._complex = {parameter.name for parameter in unit.parameters if parameter.dtype.kind == "c"}
        for parameter in unit.parameters:
            self.field(parameter.name)

    def field(self, parameter: str) -> str:
        """The parameter's name in `Args` and in `Child`."""
        return self._fields.of(parameter, parameter) if parameter else "key"

    def output(self, column: int, name: str) -> str:
        return self._fields.of(column, name)

    def name(self, var: Var) -> str:
        return self.names.of(var, var.name or "t")

    def __call__(self, expression: Expression) -> str:
        """Without outer brackets."""
        if isinstance(expression, Operation):
            return self._operation(expression)[0]
        if isinstance(expression, Var):
            return (
                f"item.locals<Locals>().{self.name(expression)}"
                if is_in_locals(expression)
                else self.name(expression)
            )
        if isinstance(expression, Constant):
            return literal(expression.value, expression.type)
        if isinstance(expression, Table):
            return self.tables.setdefault(expression, f"kTable{len(self.tables)}")
        assert isinstance(expression, Argument)
        text = _PARTS[expression.part].format(field=self.field(expression.parameter), axis=expression.axis)
        if expression.member:
            return f"{text}.{expression.member}"
        if isinstance(expression.type, Pointer) and expression.parameter in self._complex:
            text = f"parts({text})"
        return (
            f"aligned({text})"
            if expression.part is Part.DATA and expression.parameter in self._aligned
            else text
        )

    def grouped(self, expression: Expression) -> str:
        if not isinstance(expression, Operation):
            return self(expression)
        text, needs_brackets = self._operation(expression)
        return f"({text})" if needs_brackets else text

    def element(self, pointer: Expression, at: Expression) -> str:
        return f"{self.grouped(pointer)}[{self._offset(pointer, at)}]"

    def _offset(self, pointer: Expression, at: Expression) -> str:
        assert isinstance(pointer.type, Pointer)
        is_interleaved = pointer.type.writable and not (pointer.type.in_output or pointer.type.in_frame)
        return f"i64({self(at)}) * kInterleavedSlots" if is_interleaved else self.grouped(at)

    def _operation(self, node: Operation) -> tuple[str, bool]:
        operands, symbol = node.operands, OPERATORS[node.name].symbol
        if node.name == "load":
            array, at = operands
            return f"{self(array)}.get({self(at)})" if isinstance(array.type, Block) else self.element(
                array, at
            ), False
        if node.name == "offset":
            return f"{self.grouped(operands[0])} + {self._offset(*operands)}", True
        if node.name in _SPELLINGS:
            return _SPELLINGS[node.name].format(*map(self, operands), type=type_name(node.type)), False
        if symbol.isidentifier():
            return f"py::{symbol}({', '.join(map(self, operands))})", False
        parts = [self.grouped(operand) for operand in operands]
        if node.name in ("+", "-") and any(isinstance(operand, Operation) for operand in operands):
            parts = [
                f"py::zero<{node.type}>()" if _is_float_zero(operand) else text
                for operand, text in zip(operands, parts, strict=True)
            ]
        if node.name == "choose":
            return "{} ? {} : {}".format(*parts), True
        text = symbol + parts[0] if len(parts) == 1 else f" {symbol} ".join(parts)
        is_logical = OPERATORS[node.name].gives or node.name in ("not", "and", "or")
        return (f"{node.type}({text})", False) if node.type in _PROMOTED and not is_logical else (text, True)
