"""Collects the statements of one round of inference."""

from __future__ import annotations

import ast
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from gpuqueue.core.errors import TranslationError
from gpuqueue.core.limits import MAX_UNIT_NODES
from gpuqueue.core.types import Parameter
from gpuqueue.units.prelude import is_in_prelude
from gpuqueue.units.program import failure_message
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.values import (
    RefusalError,
    Scalar,
    Value,
    leaves,
    rebuild,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Expression,
    Var,
)
from gpuqueue.units.translate.ir.number_types import Storage, Type
from gpuqueue.units.translate.ir.typed_unit import Variables
from gpuqueue.units.translate.source.check import TOO_LARGE
from gpuqueue.units.translate.source.environment import Environment, Function

# The value of each variable that is certainly assigned here. None where no path leads.
Flow = dict[Any, Value]


class UnreachableError(Exception):
    """The rest of the statement never runs, as after a helper that always raises."""


class NotYetKnownError(Exception):
    """The statement needs a type or a rank that later code may give. It is left for the next round."""


class AlreadyRefusedError(Exception):
    """The statement needs what a refused one would have given, so it is left out in silence."""


class RestartError(Exception):
    """Something has been added to `Lasting` that makes the rounds so far worthless."""


@dataclass
class TypeErrors:
    """What becomes of the operations that Python always rejects; see syntax/type_errors.py."""

    fail_items: bool = False  # otherwise they are refused
    were_met: bool = False


@dataclass
class Lasting:
    """What is learned too late for the code before it, and so is kept when inference starts again."""

    recursive: set[ast.AST] = field(default_factory=set)  # the functions that can lead back to themselves
    unwinds: bool = False  # a recursive function may catch what a deeper call raises
    # The nodes whose lists cannot be tuples, and those whose lists cannot be small arrays either.
    changing_lists: set[ast.AST] = field(default_factory=set)
    lists_with_headers: set[ast.AST] = field(default_factory=set)
    # The loops that reductions are written out as. They must stay the same nodes, which may make lists.
    reductions: dict[Hashable, ast.FunctionDef] = field(default_factory=dict)
    comprehensions: dict[ast.AST, ast.ListComp] = field(default_factory=dict)  # for those of dicts and sets
    changing_attributes: set[tuple[type, str]] = field(default_factory=set)  # by class and name
    type_errors: TypeErrors = field(default_factory=TypeErrors)
    promotes: bool = False  # the inference of builder/promotion.py
    promoted_columns: dict[str, Type] = field(default_factory=dict)  # what that found


@dataclass
class Knowledge:
    """What a round of inference leaves for the next."""

    lasting: Lasting = field(default_factory=Lasting)
    rounds: int = 0
    list_families: dict[Hashable, Any] = field(default_factory=dict)  # by site
    exception_numbers: dict[Any, int] = field(default_factory=dict)
    escaping: dict[Hashable, dict[Any, None]] = field(default_factory=dict)  # from each recursive function
    cells: dict[Hashable, Value] = field(default_factory=dict)  # the outline of each; see cells.py
    outlines: dict[Hashable, Value] = field(default_factory=dict)  # of each variable's values
    loop_types: dict[Hashable, set[Any]] = field(default_factory=dict)  # a variable's, at a loop's head
    widening_rounds: set[int] = field(default_factory=set)  # those in which a loop's bounds grew
    maybe_unbound: set[Hashable] = field(default_factory=set)
    ranks: dict[str, int] = field(default_factory=dict)
    guessed_rank: bool = False  # some Array was used whole, and nothing gave its rank
    least_ranks: dict[str, int] = field(default_factory=dict)
    inner_functions: dict[Hashable, Any] = field(default_factory=dict)  # by the place that defines each
    looped: set[ast.AST] = field(default_factory=set)  # the reductions that are loops, and not unrolled
    array_steps: set[ast.AST] = field(default_factory=set)  # the operations on arrays that take steps
    spawned: set[str] = field(default_factory=set)  # the parameters that some spawn sets
    spawns: bool = False
    draws: bool = False


@dataclass(eq=False)
class Target:
    """Where some jumps go, and what holds for all of them."""

    label: ir.Label
    flow: Flow | None = None


@dataclass
class Frame:
    """One call of a function. Helpers are inlined, so each call has variables of its own."""

    function: Function
    call: tuple[Hashable, ...]  # names the call, alike in every round
    site: tuple[Hashable, ...]  # as `call`, but also tells apart the copies of one expression
    callers: tuple[Frame, ...]
    exit: Target
    result_used: bool = True
    conform: Callable[[Value], Value] | None = None  # casts what is returned to the unit's annotation
    outer: Frame | None = None  # the call that defined this function, whose variables it may read
    called_at: ast.AST | None = None  # in the last of `callers`
    consumer: Any = None  # of the generator that it is calling; see builder/generators.py
    activation: Any = None  # see syntax/recursion.py
    loops: list[tuple[Target, Target]] = field(default_factory=list)  # where break and continue go
    shadows: dict[str, Value] = field(default_factory=dict)  # a generator expression's variables
    variables: list[Any] = field(default_factory=list)


@dataclass
class Builder:
    """The state of one round: where it stands in the text, what is known there, and the IR so far."""

    environment: Environment
    knowledge: Knowledge
    parameters: Sequence[Parameter]
    fastmath: bool
    translate_body: Callable[[Builder, list[ast.stmt]], None]
    frame: Frame
    node: ast.AST  # the one being translated

    block: list[ir.Statement] = field(default_factory=list)
    flow: Flow | None = field(default_factory=dict)
    depth: int = 0
    loop_depth: int = 0
    size: int = 0

    unsettled: bool = False  # something that this round relied on has changed
    learned: bool = False
    types_meet: bool = False
    finishes: bool = False  # some path leads to the end of the unit
    postponed: TranslationError | None = None
    maybe_unbound: set[Hashable] = field(default_factory=set)
    refusals: dict[Hashable, TranslationError] = field(default_factory=dict)  # by place
    refused_names: set[Hashable] = field(default_factory=set)  # the variables that those would have set

    guards: list[Any] = field(default_factory=list)  # of the try statements around here; see exceptions.py
    handling: list[Any] = field(default_factory=list)  # the except clauses around here
    routine_depth: int = 0  # the recursive functions around here
    cells_read: set[Hashable] = field(default_factory=set)
    own_variables: dict[Hashable, int] = field(default_factory=dict)  # of each recursive function
    item_variables: int = 0  # those that all calls share, though they were first needed within one

    vars: Variables = field(default_factory=Variables)
    variables: dict[Hashable, Any] = field(default_factory=dict)
    arrays: dict[int, Value] = field(default_factory=dict)  # the tables that are NumPy arrays, by id
    pools: list[Type] = field(default_factory=list)
    inherited: dict[str, Scalar | Complex] = field(
        default_factory=dict
    )  # the arguments that a child takes over
    hooks: dict[ast.AST, str] = field(default_factory=dict)  # how CPython is held to 64 bits, and where
    unit_name: str = ""  # after which its columns are named
    # For each Tally that keeps extremes, the refusal in case it takes another operation too.
    mixed_tally_errors: dict[str, TranslationError] = field(default_factory=dict)
    _singletons: dict[Hashable, Var] = field(default_factory=dict)
    _keys_made: Counter[Hashable] = field(default_factory=Counter)

    def error(self, reason: str) -> TranslationError:
        frame, node = self.users_place()
        return frame.function.source.error(node, reason).but(callers=self.call_chain())

    def users_place(self) -> tuple[Frame, ast.AST]:
        """The call and node being translated or, within the prelude, the user's call that led there."""
        frame, node = self.frame, self.node
        while (called_at := frame.called_at) and is_in_prelude(frame.function.original):
            frame, node = frame.callers[-1], called_at
        return frame, node

    def call_chain(self, with_node: bool = False) -> tuple[tuple[str, int, str], ...]:
        """The file, line and text of each call that led here, from the innermost out."""
        frames = [*self.frame.callers, self.frame][:0:-1]  # the first frame only stands for the queue
        nodes = [self.node, *(frame.called_at for frame in frames)]
        places = [
            (frame.function.source.path, line, frame.function.source.line(line))
            for frame, node in zip(frames, nodes, strict=False)
            if (line := getattr(node, "lineno", 0)) and not is_in_prelude(frame.function.original)
        ]
        # A comprehension that became a function is called from its own line.
        return tuple(place for place, _ in itertools.groupby(places))[0 if with_node else 1 :]

    def spend(self, nodes: int) -> None:
        self.size += nodes
        if self.size > MAX_UNIT_NODES:
            raise RefusalError(TOO_LARGE)

    def var(self, storage: Storage, name: str = "") -> Var:
        return self.vars.new(storage, name)

    def singleton(self, key: Hashable, storage: Storage, name: str) -> Var:
        if key not in self._singletons:
            self._singletons[key] = self.var(storage, name)
        return self._singletons[key]

    def unique_key(self) -> Hashable:
        """Names one of the things that this node makes, differently from the others in this round."""
        place = (self.frame.site, self.node)
        self._keys_made[place] += 1
        return (*place, self._keys_made[place])

    def target(self, name: str) -> Target:
        return Target(ir.Label(name))

    def emit(self, statement: ir.Statement, catchable: bool = True) -> None:
        is_watched = catchable and self.guards and isinstance(statement, ir.Check | ir.Index)
        if is_watched and self.guards[-1].takes(self, statement):
            return
        frame, node = self.users_place()
        statement.place = (getattr(node, "lineno", 1), frame.function.source.path)
        self.block.append(statement)

    @contextmanager
    def nested(self) -> Iterator[list[ir.Statement]]:
        """Collects the statements emitted meanwhile into a block of their own."""
        outer, self.block = self.block, []
        try:
            yield self.block
        finally:
            self.block = outer

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        outer, node, self.frame = self.frame, self.node, frame
        try:
            yield
        except RefusalError as refusal:
            raise self.error(str(refusal)) from None
        finally:
            self.frame, self.node = outer, node

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        outer, self.node = self.node, node
        yield
        self.node = outer

    def another_copy(
        self, which: Hashable, shadows: Mapping[str, Value] | None = None
    ) -> AbstractContextManager[None]:
        """For an expression that is translated more than once, so that each copy has its own variables."""
        site, shadows = (*self.frame.site, which), {**self.frame.shadows, **(shadows or {})}
        return self.inside(replace(self.frame, site=site, shadows=shadows))

    def set(self, var: Var, value: Scalar) -> None:
        self.emit(ir.Assign(var, value.code_as(var.type)))

    def keep(self, value: Scalar) -> Scalar:
        """The value as it is now, in a variable of its own. Whatever is guarded must be kept at once."""
        if value.is_fixed:
            return value
        var = self.var(value.storage)
        self.set(var, value)
        return value._replace(code=var, variable=None, if_true=(), if_false=())

    def keep_code(self, code: Expression) -> Expression:
        if code.simple and not code.reads:
            return code
        var = self.var(code.type)
        self.emit(ir.Assign(var, code))
        return var

    def keep_all(self, value: Value) -> Value:
        return rebuild(value, map(self.keep, leaves(value)))

    def reusable(self, value: Scalar) -> Scalar:
        """The value in a form whose code may be repeated."""
        return value if value.code.simple else self.keep(value)

    def message(self, cause: str) -> str:
        frame, node = self.users_place()
        source, line = frame.function.source, getattr(node, "lineno", 1)
        return failure_message(cause, source.path, line, source.line(line))

    def fail_if(self, condition: Expression, cause: str) -> None:
        self.emit(ir.Check(condition, self.message(cause)))

    def check(self, condition: Expression, cause: str) -> None:
        """An arithmetic check, which fastmath drops."""
        if not self.fastmath:
            self.fail_if(condition, cause)
