"""The statements of recursive functions. They exist only until passes/recursion.py gives them a stack."""

from __future__ import annotations

from dataclasses import dataclass

from gpuqueue.core.errors import TranslationError
from gpuqueue.units.translate.ir.expressions import Expression, Var
from gpuqueue.units.translate.ir.statements import Repetition, Statement

MOST_FRAME_WORDS = 256


@dataclass(eq=False)
class Routine(Repetition):
    """Calls a recursive function, whose body it holds. The body reads `parameters`, and sets `results`."""

    INPUTS = ("arguments",)
    arguments: tuple[Expression, ...]
    parameters: tuple[Var, ...]
    too_deep: str  # the failure's message
    refusal: TranslationError  # for a frame that is too wide
    results: tuple[Var, ...] = ()
    received: tuple[Var, ...] = ()  # where the caller takes the results
    own: int = 0  # the variables of which each call has its own
    shallow: bool = True  # it seems to call itself once or twice at most

    @property
    def targets(self) -> list[Var]:
        return [*self.parameters, *self.received]


@dataclass(eq=False)
class Call(Statement):
    """Runs the body of a routine again, from within it."""

    INPUTS = ("arguments",)
    routine: Routine
    arguments: tuple[Expression, ...]
    received: tuple[Var, ...] = ()

    @property
    def targets(self) -> list[Var]:
        return list(self.received)
