"""The statements of an item's lists, whose layout kernels/unit/lists.cuh describes."""

from __future__ import annotations

from dataclasses import dataclass

from gpuqueue.core.errors import TranslationError
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var
from gpuqueue.units.translate.ir.statements import Write

NEW_LIST = Constant("u32")


@dataclass(eq=False)
class ClearLists(Write):
    """Leaves the `size` words of `array` with no list in them."""

    INPUTS = ("array",)
    size: int


@dataclass(eq=False)
class Resize(Write):
    """Gives a list its length. Every list's elements may move."""

    INPUTS = ("array", "handle", "length", "frames", "roots")
    target: Var  # is set to the list, or to zero for lack of room
    handle: Expression  # or NEW_LIST
    length: Expression
    width: int  # the words of an element
    holds_lists: bool
    refusal: TranslationError  # for lists that would need too much memory
    share: int = 0  # how many lists of the greatest length to leave room for
    # These are filled in by passes/list_memory.py.
    size: int = 0
    frames: tuple[Expression, ...] = ()  # the address of the first, their number and their width
    roots: tuple[Expression, ...] = ()  # the variables that may hold lists which are still needed

    @property
    def targets(self) -> list[Var]:
        return [self.target]
