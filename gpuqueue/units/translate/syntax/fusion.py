"""Hands an array expression to the operation around it unstored, so that the two become one loop."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Static, Tuple, Value
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.routines import Call
from gpuqueue.units.translate.library import arrays, mixed_numbers
from gpuqueue.units.translate.library.ndarray import elements
from gpuqueue.units.translate.library.ndarray.elements import Elements

Evaluate = Callable[[Builder, ast.expr, bool], Value]


def operands(b: Builder, evaluate: Evaluate, nodes: Sequence[ast.expr], *earlier: Value) -> list[Value]:
    """The values of the nodes, after `earlier`. An unstored one never sees what a later one writes."""
    found = list(earlier)
    for node in nodes:
        block, start = b.block, len(b.block)
        value = evaluate(b, node, True)
        exposed = [at for at, part in enumerate(found) if isinstance(part, Elements) and part.reads]
        if exposed and _changes_an_array(later := block[start:]):
            del block[start:]
            for at in exposed:
                found[at] = elements.finished(b, found[at])
            block += later
        found.append(value)
    return found


def _changes_an_array(block: list[ir.Statement]) -> bool:
    """Other than one that it makes itself."""
    made = {part.target for part in ir.walk(block) if isinstance(part, ir.Allocate)}
    return any(
        isinstance(part, Call) or (isinstance(part, ir.Write) and part.array not in made)
        for part in ir.walk(block)
    )


def together(b: Builder, given: Sequence[Value]) -> tuple[bool, list[Value]]:
    """Whether these are operands of an operation on arrays. If not, they are given back stored."""
    if any(map(elements.is_array, given)):
        found = mixed_numbers.beside_arrays(given)
        if are_plain(found):
            return True, found
    return False, [elements.finished(b, part) for part in given]


def are_plain(given: Sequence[Value]) -> bool:
    """Whether none is of a kind with operators of its own."""
    return all(
        not value.named and are_plain(value.items)
        if isinstance(value, Tuple)
        else elements.is_array(value) or arrays.is_number(value) or isinstance(value, Static)
        for value in given
    )
