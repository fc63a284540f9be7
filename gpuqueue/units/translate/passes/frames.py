"""Works out what a recursive call must keep on the stack, and packs that into 64-bit words."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Constant,
    Expression,
    Var,
    from_word,
    op,
    substituted,
    to_word,
)
from gpuqueue.units.translate.ir.number_types import Block, Pointer
from gpuqueue.units.translate.ir.routines import Call, Routine

_HALF_BITS = 32


def replace_unchanging(first: Routine, routines: Sequence[Routine]) -> None:
    """A value that every call only hands on, such as a tolerance, is read where the first call had it."""
    statements = [part for routine in routines for part in ir.walk(routine.body)]
    copies: list[tuple[Var, Expression | None]] = [*zip(first.parameters, first.arguments, strict=True)]
    for part in statements:
        if isinstance(part, Call):
            copies += zip(part.routine.parameters, part.arguments, strict=True)
        copies += [(var, part.value if isinstance(part, ir.Assign) else None) for var in part.targets]
    changing = sum({var.bit for var, _ in copies})
    # Each variable's one value, or None if it has several. One that is missing has shown no value yet.
    found: dict[Expression, Expression | None] = {var: None for var, _ in copies if not var.bit & first.own}
    settled = False
    while not settled:
        settled = True
        for var, source in copies:
            if isinstance(source, Var) and source.bit & changing:
                if source not in found:
                    continue
                source = found[source]
            elif source is None or not source.simple or isinstance(source.type, Block):
                source = None
            source = source if found.get(var, source) == source else None
            if var not in found or found[var] != source:
                found[var], settled = source, False
    for part in statements:
        part.change_inputs(lambda code: substituted(code, found.get))


class KeptVariables:
    """Finds the variables among `own` that are read after each call returns, before they are set."""

    def __init__(self, routines: Sequence[Routine], own: int) -> None:
        self._own = own
        self.across: dict[Call, int] = {}
        self._live: dict[ir.Statement, int] = {}  # at the start of each routine, loop and label
        before = None
        while before != self._live:
            before = dict(self._live)
            for routine in routines:
                self._live[routine] = self._block(routine.body, sum(var.bit for var in routine.results))

    def _block(self, block: list[ir.Statement], live: int) -> int:
        for statement in reversed(block):
            live = self._before(statement, live) & self._own
        return live

    def _before(self, statement: ir.Statement, live: int) -> int:
        if isinstance(statement, ir.Assign) and statement.target.bit & self._own & ~live:
            return live
        if isinstance(statement, Call):
            results = sum(var.bit for var in statement.routine.results)
            self.across[statement] = live = live & ~statement.writes & ~results
            # An inner function may read the variables of the call that defined it.
            callee = statement.routine
            live |= self._live.get(callee, 0) & ~sum(var.bit for var in callee.parameters)
            return live | statement.reads
        if isinstance(statement, ir.If):
            live = self._block(statement.then, live) | self._block(statement.otherwise, live)
        elif isinstance(statement, ir.Repetition):
            after = 0 if isinstance(statement, ir.Loop) else live | statement.reads
            live = self._live[statement] = self._block(statement.body, self._live.get(statement, 0) | after)
        elif isinstance(statement, ir.Label):
            self._live[statement] = live
        elif isinstance(statement, ir.Jump):
            return self._live.get(statement.label, 0)
        elif ir.always_fails(statement):
            return 0
        return live & ~statement.writes | statement.reads


class Field(NamedTuple):
    """One number of a frame: a variable, or an element of a block."""

    var: Var
    element: int | None = None

    @property
    def value(self) -> Expression:
        return self.var if self.element is None else op("load", self.var, self.element)

    def restored(self, word: Expression) -> ir.Statement:
        value = from_word(word, self.value.type)
        if self.element is None:
            return ir.Assign(self.var, value)
        return ir.Store(self.var, Constant("i32", self.element), value)


def layout(variables: Sequence[Var]) -> list[tuple[Field, ...]]:
    """The fields of each word of a frame. Narrow ones go two to a word, and come first."""
    fields = [
        Field(var, element)
        for var in variables
        for element in (range(var.type.size) if isinstance(var.type, Block) else [None])
    ]
    wide = [part for part in fields if _is_wide(part.value)]
    narrow = [part for part in fields if not _is_wide(part.value)]
    return [tuple(narrow[at : at + 2]) for at in range(0, len(narrow), 2)] + [(part,) for part in wide]


def _is_wide(value: Expression) -> bool:
    return isinstance(value.type, Pointer) or value.type in ("i64", "u64", "f64")


def packed(fields: tuple[Field, ...]) -> Expression:
    low, *high = (to_word(part.value) for part in fields)
    return op("|", low, op("*", high[0], 2**_HALF_BITS)) if high else low


def unpacked(fields: tuple[Field, ...], word: Var) -> list[ir.Statement]:
    halves = (word, op(">>", word, _HALF_BITS))
    return list(itertools.starmap(Field.restored, zip(fields, halves, strict=False)))
