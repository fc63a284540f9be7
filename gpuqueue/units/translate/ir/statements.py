"""The typed statements between Python and C++. Sets of variables are integers, with a bit for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuqueue.core.errors import TranslationError

Place = tuple[int, str]  # a line and a file


@dataclass(eq=False)
class Var:
    name: str
    cpp: str
    bit: int


@dataclass(eq=False, kw_only=True)
class Statement:
    reads: int = 0
    place: Place | None = None
    live: int = 0  # the variables that may be read from here on, before they are set


@dataclass(eq=False)
class Assign(Statement):
    """Has no other effect, so it is removed if nothing reads the target."""

    target: Var
    code: str
    guarded: bool = False  # safe only after the checks before it: a load or an integer division


@dataclass(eq=False)
class Effect(Statement):
    code: str
    writes: int = 0  # those that it does not also read are wholly replaced
    shared: bool = False  # others can see it, even if the item fails later
    atomic: bool = False  # another item may be waiting for it
    draws: bool = False


@dataclass(eq=False)
class Allocate(Statement):
    """Points `target` at the item's slot of a pool, and zeroes `length` elements."""

    target: Var
    pool: int
    length: str
    message: str  # for a slot that is too short
    refusal: TranslationError  # for a length that cannot be known before launch


@dataclass(eq=False)
class Fail(Statement):
    condition: str | None  # None for always
    message: str


@dataclass(eq=False)
class Charge(Statement):
    """Counts the steps of a regular loop."""

    count: str


@dataclass(eq=False)
class If(Statement):
    condition: str
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Label(Statement):
    name: str


@dataclass(eq=False)
class Jump(Statement):
    """Goes forward, to a label of this block or of one around it."""

    label: Label


@dataclass(eq=False)
class Loop(Statement):
    """Runs its body until a jump leaves it. The item may be suspended before each iteration."""

    body: list[Statement]


@dataclass(eq=False)
class RegularLoop(Statement):
    """Runs its body `count` times, which is from 1 to `most`, and is never suspended."""

    body: list[Statement]
    count: str
    most: int
    unroll: bool


@dataclass(eq=False)
class Spawn(Statement):
    """Pushes a child. The item is suspended here while the arena is full."""

    child: str


@dataclass(eq=False)
class End(Statement):
    """The item is done."""


# The statements below appear only once the unit is cut into start, step and finish.


@dataclass(eq=False)
class Suspend(Statement):
    """Returns true, if `condition` holds. The next call of `step` goes on at resume point `point`."""

    point: int
    condition: str | None = None
    counted: bool = True


@dataclass(eq=False)
class Leave(Statement):
    """Returns false. `finish` goes on at ending `ending`."""

    ending: int


def blocks(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, If):
        return [statement.then, statement.otherwise]
    return [statement.body] if isinstance(statement, Loop | RegularLoop) else []


def walk(block: list[Statement]) -> Iterator[Statement]:
    """Each statement at any depth, in order."""
    stack = block[::-1]
    while stack:
        statement = stack.pop()
        yield statement
        for inner in reversed(blocks(statement)):
            stack.extend(reversed(inner))


def writes(statement: Statement) -> int:
    if isinstance(statement, Assign | Allocate):
        return statement.target.bit
    return statement.writes if isinstance(statement, Effect) else 0
