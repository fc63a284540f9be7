"""Dot and matrix products. Each multiplication is a step."""

from __future__ import annotations

import ast

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import RefusalError, Tuple, Value, describe
from gpuqueue.units.translate.ir.number_types import FLOAT32, FLOAT64, promote
from gpuqueue.units.translate.library import arithmetic, arrays
from gpuqueue.units.translate.library.ndarray import elements, loops
from gpuqueue.units.translate.library.ndarray.loops import Counter, Places

_MISMATCH = "ValueError: the inner lengths of the matrix product differ"


def sum_as_blas(b: Builder, terms: elements.Elements, counted: bool, adjacent: bool) -> Value:
    """A float32 sum is carried in a float64. In its own type, a long one would stray from what BLAS gives."""
    held = FLOAT64 if terms.element == FLOAT32 and not b.fastmath else terms.element
    start = arrays.as_element(b, values.constant(0), held)
    total = loops.folded(
        b, terms.shape, start, lambda so_far, at: arithmetic.binary(b, ast.Add, so_far, terms.at(at)), counted
    )
    return arrays.as_element(b, total, terms.element)


def matmul(b: Builder, left: Value, right: Value, node: Counter) -> Value:
    x, y = elements.of(b, left), elements.of(b, right)
    for given, side in ((left, x), (right, y)):
        if not 1 <= len(side.shape) <= 2:
            remedy = "loop over its first axis" if side.shape else "use *"
            raise RefusalError(f"a product takes vectors and matrices, not {describe(given)}; {remedy}")
    if len(y.shape) == 2:  # each element is read for every column
        x = elements.of(b, elements.stored(b, x))
    if len(x.shape) == 2:
        y = elements.of(b, elements.stored(b, y))
    inner = (arrays.require_same(b, x.shape[-1], y.shape[0], _MISMATCH),)
    outer, element = (*x.shape[:-1], *y.shape[1:]), promote(x.element, y.element)
    counted = loops.takes_steps(b, node, arrays.product((*outer, *inner)))

    def one(places: Places) -> Value:
        row, column = places[: len(x.shape) - 1], places[len(x.shape) - 1 :]

        def term(at: Places) -> Value:
            return arithmetic.binary(b, ast.Mult, x.at((*row, *at)), y.at((*at, *column)))

        return sum_as_blas(b, elements.Elements(element, inner, term), counted, True)

    if not outer:
        return one(())
    if loops.is_unrolled(outer, inner):
        return elements.copied(b, elements.Elements(element, outer, one), None)
    result = arrays.zeros(b, Tuple(outer), element, zeroed=False)
    loops.repeat(
        b, outer, lambda at: arrays.write(b, result, arrays.offset(b, result, at), one(at)), inner=inner
    )
    return result
