"""The IR's statements: structured control flow, and a kind for each effect."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from gpuqueue.core.errors import TranslationError
from gpuqueue.units.translate.ir.expressions import TRUE, Expression, Var, cast, nodes, op
from gpuqueue.units.translate.ir.number_types import Block

Place = tuple[int, str]  # a line and a file


@dataclass(eq=False, kw_only=True)
class Statement:
    """The base of the statements. A kind names its fields, and all that passes need follows from them."""

    INPUTS: ClassVar[tuple[str, ...]] = ()  # the fields that hold an expression, a tuple of them or None
    TARGETS: ClassVar[tuple[str, ...]] = ()  # the fields that hold a variable that it sets, or None
    SHARED: ClassVar[bool] = False  # others can see its effect, even if the item fails later
    COST: ClassVar[int] = 0  # about the instructions that it takes, beyond its inputs and a plain effect

    place: Place | None = None
    live: int = 0  # the variables that may be read from here on, before they are set

    @property
    def inputs(self) -> list[Expression]:
        found: list[Expression] = []
        for name in self.INPUTS:
            part = getattr(self, name)
            found += part if isinstance(part, tuple) else [] if part is None else [part]
        return found

    @property
    def targets(self) -> list[Var]:
        return [var for name in self.TARGETS if (var := getattr(self, name)) is not None]

    @property
    def reads(self) -> int:
        bits = 0
        for part in self.inputs:
            bits |= part.reads
        return bits

    @property
    def writes(self) -> int:
        """Those that it does not also read are wholly replaced."""
        return sum(var.bit for var in self.targets)

    def change_inputs(self, change: Callable[[Expression], Expression]) -> None:
        for name in self.INPUTS:
            if (part := getattr(self, name)) is not None:
                setattr(self, name, tuple(map(change, part)) if isinstance(part, tuple) else change(part))


@dataclass(eq=False)
class Assign(Statement):
    """Sets a variable. Has no other effect, so it is removed if nothing reads the target."""

    INPUTS, TARGETS = ("value",), ("target",)
    target: Var
    value: Expression


@dataclass(eq=False)
class Check(Statement):
    """Fails the item if `condition` holds."""

    INPUTS = ("condition",)
    condition: Expression
    message: str


@dataclass(eq=False)
class Index(Statement):
    """Sets `target` to the place that Python's index `at` means among `size`, or fails the item."""

    INPUTS, TARGETS = ("at", "size"), ("target",)
    target: Var
    at: Expression
    size: Expression
    message: str
    wraps: bool = True  # `at` may be negative

    def outside(self, at: Expression) -> Expression:
        """One unsigned comparison, which a negative index fails too."""
        unsigned = "u32" if at.type == self.size.type == "i32" else "u64"
        return op(">=", cast(at, unsigned), cast(self.size, unsigned))

    @property
    def misses(self) -> Expression:
        return op("misses", self.at, self.size) if self.wraps else self.outside(self.at)

    @property
    def place_meant(self) -> Expression:
        return cast(op("place", self.at, self.size) if self.wraps else self.at, self.target.type)

    def spelt_out(self) -> list[Statement]:
        check = Check(self.misses, self.message, place=self.place)
        return [check, Assign(self.target, self.place_meant, place=self.place)]


@dataclass(eq=False)
class Write(Statement):
    """The base of the statements that change the item's own array: a block, or memory behind a pointer."""

    array: Expression

    @property
    def targets(self) -> list[Var]:
        return [self.array] if isinstance(self.array, Var) and isinstance(self.array.type, Block) else []


@dataclass(eq=False)
class Store(Write):
    """Sets one element, if `wanted` holds."""

    INPUTS = ("array", "index", "value", "wanted")
    index: Expression
    value: Expression
    wanted: Expression = TRUE


@dataclass(eq=False)
class Fill(Write):
    """Sets `length` elements from `first` on, and takes no step."""

    INPUTS = ("array", "first", "length", "value")
    first: Expression
    length: Expression
    value: Expression


@dataclass(eq=False)
class Allocate(Statement):
    """Points `target` at the item's slot of a pool, with room for `length` elements."""

    INPUTS, TARGETS = ("length",), ("target",)
    target: Var
    pool: int
    length: Expression
    message: str  # for a slot that is too short
    refusal: TranslationError  # for a length that cannot be known before launch
    zeroed: bool = True


@dataclass(eq=False)
class TallyUpdate(Statement):
    """Combines `value` into a cell of a Tally."""

    INPUTS, SHARED = ("index", "value"), True
    parameter: str
    method: str
    index: Expression
    value: Expression


@dataclass(eq=False)
class AtomicUpdate(Statement):
    """Calls a method of an Atomic. Another item may be waiting for it."""

    INPUTS, TARGETS, SHARED = ("index", "operands"), ("target",), True
    parameter: str
    method: str
    index: Expression
    operands: tuple[Expression, ...]
    target: Var | None


@dataclass(eq=False)
class Draw(Statement):
    """Takes the item's next random number."""

    INPUTS, TARGETS = ("state", "key"), ("target", "state")
    target: Var
    distribution: str  # uniform or normal
    state: Var
    key: Expression
    # Where in a Philox block it can start, a bit for each word. None where a warp's lanes may differ.
    phases: int | None = None

    @property
    def words(self) -> int:
        return (1 + (self.target.type == "f64")) * (1 + (self.distribution == "normal"))


@dataclass(eq=False)
class Output(Statement):
    """Writes a row of one of the unit's columns of numbers."""

    INPUTS = ("value", "row")
    column: int
    value: Expression
    row: Expression | None = None  # from an AddRow; None for the item's own
    member: str = ""  # "real" or "imag", of a complex column


@dataclass(eq=False)
class ArrayRow(Statement):
    """Points `target` at a row of a column of arrays, all zeros. Fails the item unless it holds `size`."""

    INPUTS, TARGETS, SHARED = ("size", "row"), ("target",), True
    target: Var
    column: int
    size: Expression
    message: str
    row: Expression | None = None  # as for Output


@dataclass(eq=False)
class AddRow(Statement):
    """Sets `target` to a new row of the columns of a unit that yields. An item's rows keep their order.

    It never suspends. On a full arena it takes a row of the margin, and the item parks at its next step.
    """

    TARGETS, SHARED = ("target",), True
    target: Var


@dataclass(eq=False)
class Spawn(Statement):
    """Pushes a child. The item is suspended here while the arena is full."""

    INPUTS, SHARED = ("fields",), True
    fields: tuple[Expression, ...]


@dataclass(eq=False)
class Charge(Statement):
    """Counts steps. Unless they are `allowed` already, the item fails if they are past `max_steps`."""

    INPUTS = ("count",)
    count: Expression
    allowed: bool = False


@dataclass(eq=False)
class If(Statement):
    """Runs one of two blocks."""

    INPUTS = ("condition",)
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Label(Statement):
    """Where jumps arrive. `name` is only a hint for the printer."""

    name: str


@dataclass(eq=False)
class Jump(Statement):
    """Goes forward to a label. It may leave loops and enter branches, but never enters a loop."""

    label: Label


@dataclass(eq=False)
class Repetition(Statement):
    """The base of the loops."""

    body: list[Statement]


@dataclass(eq=False)
class Loop(Repetition):
    """Runs its body until a jump leaves it. The item may be suspended before each iteration."""

    counted: bool = True  # each iteration is a step; otherwise the body counts its own
    even: bool = False  # it is as long for every item, so suspending it would only part a warp's lanes


@dataclass(eq=False)
class ForLoop(Repetition):
    """Runs its body `count` times, at least once, and adds `step` to `counter` after each. Each is a step.

    The body sets nothing that the header reads.
    """

    INPUTS, TARGETS = ("counter", "step", "count", "stop"), ("counter",)
    counter: Var
    step: Expression
    count: Expression
    most: int  # of `count`
    rising: bool
    stop: Expression | None  # where the counter cannot overflow, the value that it runs up or down to
    parallel: bool = False  # the user promises that the iterations are independent


@dataclass(eq=False)
class StraightLoop(Repetition):
    """Runs its body `count` times, on a GPU from 1 to `most`, and never suspends. `Charge` counts steps."""

    INPUTS = ("count",)
    count: Expression
    most: int
    copies: int  # how far it is unrolled; `most` for wholly, and 0 to leave that to the compiler
    counter: Var | None = None  # of the `for` loop that it runs, which stays in range for all of `count`


@dataclass(eq=False)
class End(Statement):
    """The item is done."""


def always_fails(statement: Statement) -> bool:
    return isinstance(statement, Check) and statement.condition == TRUE


def may_fail(statement: Statement) -> bool:
    return isinstance(statement, Check | Index | ArrayRow | Allocate)


def is_resume_point(statement: Statement) -> bool:
    return isinstance(statement, Loop | Spawn)


def may_suspend(statement: Statement) -> bool:
    return is_resume_point(statement) or isinstance(statement, ForLoop)


def counts_steps(loop: Repetition) -> bool:
    """Whether each iteration is a step with no `Charge` for it."""
    return loop.counted if isinstance(loop, Loop) else isinstance(loop, ForLoop)


def blocks(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, If):
        return [statement.then, statement.otherwise]
    return [statement.body] if isinstance(statement, Repetition) else []


def walk(block: list[Statement]) -> Iterator[Statement]:
    """Each statement at any depth, in order."""
    stack = block[::-1]
    while stack:
        statement = stack.pop()
        yield statement
        for inner in reversed(blocks(statement)):
            stack.extend(reversed(inner))


def all_nodes(block: list[Statement]) -> Iterator[Expression]:
    """Those of every expression in a block."""
    return (node for statement in walk(block) for value in statement.inputs for node in nodes(value))


def uses_blocks(block: list[Statement]) -> bool:
    """Whether it reads or changes a small array, which may be in registers."""
    return any(isinstance(node.type, Block) for node in all_nodes(block))


def read(block: list[Statement]) -> int:
    """The variables that a block may read."""
    bits = 0
    for statement in walk(block):
        bits |= statement.reads
    return bits


def written(block: list[Statement]) -> int:
    """The variables that a block may set."""
    bits = 0
    for statement in walk(block):
        bits |= statement.writes
    return bits


def rows_added(block: list[Statement]) -> int:
    """The most rows that a block yields between two places where it can be suspended."""
    return sum(
        isinstance(part, AddRow)
        + (part.most if isinstance(part, StraightLoop) else 1) * sum(map(rows_added, blocks(part)))
        for part in block
    )


def exits(block: list[Statement]) -> list[Jump]:
    """The jumps that leave a block."""
    statements = list(walk(block))
    labels = {statement for statement in statements if isinstance(statement, Label)}
    return [part for part in statements if isinstance(part, Jump) and part.label not in labels]


def rewrite(block: list[Statement], rule: Callable[[Statement], Iterable[Statement]]) -> None:
    """Replaces each statement, inner ones first, by those that `rule` gives."""
    for statement in block:
        for inner in blocks(statement):
            rewrite(inner, rule)
    block[:] = [new for statement in block for new in rule(statement)]


def duplicate(block: list[Statement]) -> list[Statement]:
    """A copy with labels of its own, and the same variables."""
    labels = {part: copy.copy(part) for part in walk(block) if isinstance(part, Label)}

    def copied(statement: Statement) -> Statement:
        if isinstance(statement, Label):
            return labels[statement]
        new = copy.copy(statement)
        if isinstance(new, Jump):
            new.label = labels.get(new.label, new.label)
        elif isinstance(new, If):
            new.then, new.otherwise = [*map(copied, new.then)], [*map(copied, new.otherwise)]
        elif isinstance(new, Repetition):
            new.body = [*map(copied, new.body)]
        return new

    return [*map(copied, block)]
