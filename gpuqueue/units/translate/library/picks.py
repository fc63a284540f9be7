"""Takes an item out of a tuple, at a place that is known only when the unit runs."""

from __future__ import annotations

from gpuqueue.units.translate.builder import cells, outlines, values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.dispatch import ByKind
from gpuqueue.units.translate.builder.values import Scalar, Tuple, Value
from gpuqueue.units.translate.ir.expressions import Expression, Table, cast, op


@ByKind
def pick(b: Builder, choices: Tuple, at: Scalar) -> Value:
    """`at` must be within the tuple."""
    if not choices.items:
        cells.never_reached(b)
    outline = outlines.of_all(choices.items, "an item of this tuple, whose index is no constant,")
    wanted = values.leaves(outline)
    b.spend(len(choices.items) * len(wanted) // 4)
    at = b.reusable(at)
    picked = []
    for leaf, *found in zip(
        wanted, *(outlines.needed(b, item, outline) for item in choices.items), strict=True
    ):
        filler = next(filter(None, found))
        column = [number or filler for number in found]
        if all(number.constant is not None for number in column):
            code = op("load", Table(leaf.type.storage, tuple(number.constant for number in column)), at.code)
        else:
            code = _one_of([number.code_as(leaf.storage) for number in column], at.code)
        picked.append(b.keep(leaf._replace(code=cast(code, leaf.storage))))
    return outlines.contents(outline, picked)


def _one_of(choices: list[Expression], at: Expression, first: int = 0) -> Expression:
    """A balanced tree, so that thousands of choices need no deep stack."""
    if len(set(choices)) == 1:
        return choices[0]
    half = len(choices) // 2
    lower, upper = _one_of(choices[:half], at, first), _one_of(choices[half:], at, first + half)
    return op("choose", op("<", at, first + half), lower, upper)
