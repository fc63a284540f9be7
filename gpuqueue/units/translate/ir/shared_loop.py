"""The plan by which a warp's lanes share one item's long loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var
from gpuqueue.units.translate.ir.statements import Assign, Statement


class Reduction(NamedTuple):
    """A variable of which each lane keeps a part."""

    var: Var
    identity: Constant
    join: str  # the operation on two parts


@dataclass(frozen=True)
class SharedLoop:
    """A loop whose iterations a warp may share.

    An iteration runs its `stages`, which need no earlier iteration, and then its `carry`.
    """

    FEWEST_ITERATIONS: ClassVar[int] = 256  # kFewestShared

    stages: list[list[Statement]]
    carry: list[Statement]
    borrowed: list[Var]  # all that the lanes need of the item
    terms: list[Var]  # what the stages leave for the carry
    carried: list[Var]  # what the item gets back
    reductions: list[Reduction] | None  # None if the carries must run in order
    advance: Assign  # of the counter, by one iteration
    most_askers: int  # with more long loops than this in a warp, each lane does better alone

    @property
    def is_required(self) -> bool:
        """A float sum is shared on every device and queue alike, so that it has one order."""
        return any(part.var.type in ("f32", "f64") for part in self.reductions or ())


@dataclass(eq=False)
class Offer(Statement):
    """Offers a loop to the warp.

    Begins a loop's body. While the item waits there, a warp may run some of the iterations `left`.
    """

    INPUTS = ("left", "alone", "borrowed")
    plan: SharedLoop
    left: Var
    alone: Var  # the item is about to fail, and must find out where by itself
    borrowed: tuple[Expression, ...]
