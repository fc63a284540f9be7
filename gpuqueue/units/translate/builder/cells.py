"""Places that hold a value in plain numbers, and that code anywhere may set: a recursive function's
parameters and result, and the elements of lists.

A cell's outline grows to hold all that is stored in it. Until something is, code that reads it is taken
never to run.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NoReturn

from gpuqueue.units.translate.builder import branches, outlines, values
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.values import Value, leaves
from gpuqueue.units.translate.ir.expressions import Expression


def outline(b: Builder, key: Hashable) -> Value | None:
    b.cells_read.add(key)
    return b.knowledge.cells.get(key)


def admit(b: Builder, key: Hashable, what: str, value: Value) -> Value:
    """The cell's outline, grown to hold `value`."""
    old = b.knowledge.cells.get(key)
    new = outlines.unite(old, values.keepable(value), what, widen=True)
    if new != old:
        b.unsettled |= key in b.cells_read
        b.learned = True
        b.knowledge.cells[key] = new
    b.cells_read.add(key)
    return new


def stored(b: Builder, key: Hashable, what: str, value: Value) -> list[Expression]:
    """The numbers that the cell holds for `value`."""
    held = admit(b, key, what, value)
    pairs = zip(outlines.laid_out(b, values.keepable(value), held), leaves(held), strict=True)
    return [number.code_as(leaf.storage) for number, leaf in pairs]


def contents(held: Value, numbers: Iterable[Expression]) -> Value:
    """The value that a cell of the outline `held` stands for."""
    pairs = zip(leaves(held), numbers, strict=True)
    return outlines.contents(held, (leaf._replace(code=code) for leaf, code in pairs))


def never_reached(b: Builder) -> NoReturn:
    """Ends the path of code that reads a cell in which nothing is stored."""
    branches.fail(b, "RuntimeError: this cannot be reached")
    raise UnreachableError
