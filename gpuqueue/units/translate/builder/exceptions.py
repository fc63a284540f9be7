"""Sends a failure to the handler that catches it. Which one that is, is known during translation."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuqueue.units.program import TOO_LARGE_FOR_COLUMN
from gpuqueue.units.translate.builder import branches
from gpuqueue.units.translate.builder.builder import Builder, Target
from gpuqueue.units.translate.builder.conversions import OVERFLOW
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import TRUE, Constant, Expression, Var, op

NAN_IN_LIST = "NotImplementedError: whether NaNs in lists or tuples match hangs on identity; use math.isnan"
NAN_AS_KEY = "NotImplementedError: whether two NaN keys match hangs on their identity; use math.isnan"
CHANGED_IN_LOOP = "RuntimeError: the dict's keys changed during a loop over it; loop over list(...) of it"
NUMBER_CALLED = "TypeError: a number cannot be called"
NUMBER_HAS_NO_ELEMENTS = "TypeError: a number has no elements"
# The failures that plain Python would not have met. A handler that caught one would change the answer.
_LIMITS = (
    OVERFLOW,
    NAN_IN_LIST,
    NAN_AS_KEY,
    CHANGED_IN_LOOP,
    TOO_LARGE_FOR_COLUMN,
    "MemoryError",
    "RecursionError",
    "OverflowError: the number is out of bounds",
    "ValueError: a negative number to a fractional power",
    "ValueError: an integer to a negative power",
    "ValueError: zip() arguments differ",  # Python first runs the loop over the shorter one
)


def _is_limit(message: str) -> bool:
    """A TypeError may also be for what only compiled code cannot do, unless it is known to be Python's."""
    cause = message.partition(", at ")[0]
    is_pythons = "None" in cause or cause in (NUMBER_CALLED, NUMBER_HAS_NO_ELEMENTS)
    return cause.startswith(_LIMITS) or (cause.startswith("TypeError") and not is_pythons)


class Raised(NamedTuple):
    """An exception, and the message with which the item fails if nothing catches it."""

    kind: type[BaseException]
    message: str


@dataclass(eq=False)
class Clause:
    """Where the exceptions of some kinds go. `which` numbers the one that came, among those `caught`."""

    kinds: tuple[type[BaseException], ...]
    target: Target
    which: Var
    caught: dict[Raised, None] = field(default_factory=dict)
    name: str | None = None  # that `as` gives it


def clause(b: Builder, *kinds: type[BaseException]) -> Clause:
    return Clause(kinds, b.target("caught"), b.var("i32", "raised"))


@dataclass
class Guard:
    """The clauses of one statement, which watch the code that is translated meanwhile."""

    clauses: Sequence[Clause]
    in_recursion: bool

    def takes(self, b: Builder, statement: ir.Check | ir.Index) -> bool:
        """Emits a jump to a handler in place of a check, if there is one for it."""
        name = statement.message.partition(":")[0]
        kind = getattr(builtins, name, None) or getattr(np.linalg, name, None)
        if _is_limit(statement.message) or not isinstance(kind, type) or not _catching(b, kind):
            return False
        raised = Raised(kind, statement.message)
        if isinstance(statement, ir.Check):
            _throw_if(b, statement.condition, raised)
            return True
        _throw_if(b, statement.misses, raised)
        b.emit(ir.Assign(statement.target, statement.place_meant))
        return True


@contextmanager
def guarded(b: Builder, clauses: Sequence[Clause]) -> Iterator[None]:
    """Even fastmath keeps its checks here, since the answer may depend on one."""
    fastmath, b.fastmath = b.fastmath, False
    b.guards.append(Guard(clauses, b.routine_depth > 0))
    try:
        yield
    finally:
        b.guards.pop()
        b.fastmath = fastmath


def _catching(b: Builder, kind: type) -> Clause | None:
    clauses = (part for guard in reversed(b.guards) for part in guard.clauses)
    return next((part for part in clauses if issubclass(kind, part.kinds)), None)


def throw(b: Builder, raised: Raised) -> None:
    if found := _catching(b, raised.kind):
        found.caught[raised] = None
        b.emit(ir.Assign(found.which, _number(b, raised)))
        branches.jump(b, found.target)
    else:
        b.emit(ir.Check(TRUE, raised.message), catchable=False)
        b.flow = None


def _throw_if(b: Builder, condition: Expression, raised: Raised) -> None:
    """Leaves the flow as it was, since the code that emits a check may be holding it."""
    flow = b.flow
    if flow is not None:
        b.flow = dict(flow)
        with b.nested() as block:
            throw(b, raised)
        b.flow = flow
        b.emit(ir.If(op("unlikely", condition), block))


def throw_if_among(b: Builder, which: Expression, possible: Iterable[Raised]) -> None:
    """Raises the exception that `which` numbers again. Zero numbers none."""
    with b.nested() as block:
        for raised in list(possible):
            _throw_if(b, op("==", which, _number(b, raised)), raised)
    b.emit(ir.If(op("unlikely", op("!=", which, 0)), block))


def throw_again(b: Builder, caught: Clause) -> None:
    *others, last = caught.caught
    throw_if_among(b, caught.which, others)
    throw(b, last)


def _number(b: Builder, raised: Raised) -> Constant:
    numbers = b.knowledge.exception_numbers
    return Constant("i32", numbers.setdefault(raised, len(numbers) + 1))
