"""Cuts a unit into the resumable form: start, step and finish.

Each of the three is the part of the unit that can be reached from its entries. `start` enters at the top,
`step` at a resume point (a loop's head or a spawn), and `finish` at an ending: the first statement from which
no resume point can be reached. Entering is by forward jumps, and a loop is entered only at its head, from
where the next jump goes deeper. So the flow stays reducible, and a warp's lanes meet again after each branch.

Where a unit has several outermost loops, each gets a `step` of its own, so that a queue can run it alone.
"""

from __future__ import annotations

import dataclasses
import enum
import itertools
from dataclasses import dataclass

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var, negation, op
from gpuqueue.units.translate.ir.shared_loop import Offer
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.counted_loops import inner_loops

_MOST_STAGES = 7  # kMostLoops of kernels/unit/item.cuh


@dataclass(eq=False)
class Suspend(ir.Statement):
    """Ends the call. The next call of `step` goes on at `point`, and is a step if `counted`."""

    point: int
    counted: bool = True


@dataclass(eq=False)
class Turn(Suspend):
    """Suspends an inner loop, but only if the queue wants its turn."""

    even: bool = False


@dataclass(eq=False)
class Push(Suspend):
    """Pushes a child, and suspends only if the arena is full."""

    INPUTS = ("fields",)
    fields: tuple[Expression, ...] = ()


@dataclass(eq=False)
class Leave(ir.Statement):
    """Ends a loop's last step. `finish` goes on at `ending`; if that is negative, `leave` does."""

    ending: int


@dataclass(frozen=True)
class Stage:
    """The code for the items in one outermost loop, or for all items."""

    first_point: int
    step: list[ir.Statement]
    leave: list[ir.Statement]  # from the loop's exits to the next loop; empty for a unit's only stage


@dataclass(frozen=True)
class PlacedOffer:
    """A loop that a warp may share, and where an item waits at its head."""

    offer: Offer
    point: int
    stage: int


@dataclass(frozen=True)
class Resumable:
    """A unit in the three parts that a queue calls."""

    start: list[ir.Statement]
    stages: list[Stage]
    finish: list[ir.Statement]
    kept: int  # the variables that live from one call to another
    point: Var | None  # where `step` goes on, if there is a choice
    ending: Var | None  # where `finish` does
    offers: list[PlacedOffer]

    @property
    def has_uneven_inner_loops(self) -> bool:
        steps = (part for stage in self.stages for part in ir.walk(stage.step))
        return any(isinstance(part, Turn) and not part.even for part in steps)


def lower(unit: TypedUnit) -> Resumable:
    liveness.analyse(unit.body)
    cutter = _Cutter(unit)
    start, loops = cutter.cut(_Section.START), _separate_loops(unit.body)
    stages = [*map(cutter.stage, loops)] or [Stage(0, cutter.cut(_Section.STEP), [])]
    finish = cutter.cut(_Section.FINISH)
    point = cutter.point if len(cutter.points) > 1 else None
    ending = cutter.ending if len(cutter.endings) > 1 or loops else None
    kept = sum(var.bit for var in (point, ending) if var)
    for entry in (*cutter.points, *cutter.endings, *cutter.exits):
        kept |= entry.live
    offers = [
        PlacedOffer(offer, number, sum(stage.first_point <= number for stage in stages) - 1)
        for offer, number in cutter.offers.items()
    ]
    return Resumable(start, stages, finish, kept & ~liveness.UNFINISHED, point, ending, offers)


def _separate_loops(block: list[ir.Statement]) -> list[ir.Loop]:
    """The outermost loops, if each is to have a step of its own."""
    inner = inner_loops(block)
    loops = [part for part in ir.walk(block) if isinstance(part, ir.Loop) and part not in inner]
    has_rows = any(isinstance(part, ir.Spawn | ir.AddRow) for part in ir.walk(block))
    return loops if 1 < len(loops) <= _MOST_STAGES and not has_rows else []


class _Section(enum.Enum):
    """The three functions of a resumable unit."""

    START = enum.auto()
    STEP = enum.auto()
    FINISH = enum.auto()


class _Cutter:
    """Copies out what each section can reach, with the jumps that enter it."""

    def __init__(self, typed: TypedUnit) -> None:
        self._unit = unit = typed.body
        self.point, self.ending = typed.variables.new("i32", "point"), typed.variables.new("i32", "ending")
        self.exits: list[ir.Label] = []
        points = [part for part in ir.walk(unit) if ir.is_resume_point(part)]
        self.points: dict[ir.Statement, int] = {point: number for number, point in enumerate(points)}
        self.offers = {
            loop.body[0]: number
            for loop, number in self.points.items()
            if isinstance(loop, ir.Loop) and loop.body and isinstance(loop.body[0], Offer)
        }
        self.endings: dict[ir.Statement, int] = {}
        self._alike: dict[tuple[object, ...], ir.Statement] = {}
        self._next: dict[ir.Statement, ir.Statement] = {}
        self._link(unit, unit[-1])
        self._section = _Section.START
        self._reachable = True
        self._jumped_to: set[ir.Label] = set()
        # Each with the last resume point or ending that it serves.
        self._entries: list[tuple[int, ir.Label]] = []
        self._loop_depth = 0

    def _link(self, block: list[ir.Statement], after: ir.Statement) -> None:
        for statement, following in zip(block, [*block[1:], after], strict=False):
            self._next[statement] = following
            for inner in ir.blocks(statement):
                self._link(inner, following if isinstance(statement, ir.If) else statement)

    def _begin(self, section: _Section, reachable: bool = False) -> None:
        self._section, self._reachable, self._jumped_to, self._entries = section, reachable, set(), []

    def stage(self, loop: ir.Loop) -> Stage:
        self._begin(_Section.STEP)
        step = self._loop(loop)
        step = [*_dispatch(self.point, self._entries), *step]
        exits = [*dict.fromkeys(jump.label for jump in ir.exits(step))]
        self.exits += exits
        leave: list[ir.Statement] = []
        for number, label in enumerate(exits, 1):
            step += [label, Leave(-number)]
            leave.append(ir.If(op("==", self.ending, -number), [ir.Jump(label)]))
        self._begin(_Section.START)  # which also runs as far as the next loop
        self._jumped_to.update(exits)
        return Stage(self.points[loop], step, [*leave, ir.End(), *self._block(self._unit)])

    def cut(self, section: _Section) -> list[ir.Statement]:
        self._begin(section, reachable=section is _Section.START)
        body = self._block(self._unit)
        tests: list[ir.Statement]
        if section is _Section.FINISH:
            tests = [
                ir.If(op("==", self.ending, number), [ir.Jump(label)]) for number, label in self._entries[1:]
            ]
        else:
            tests = _dispatch(self.point, self._entries)
        return [*tests, *body]

    def _block(self, block: list[ir.Statement]) -> list[ir.Statement]:
        lowered: list[ir.Statement] = []
        is_doomed = bool(block) and ir.always_fails(block[-1])  # so it fails here, not in `finish`
        for statement in block:
            if isinstance(statement, ir.Label):
                if statement in self._jumped_to:
                    lowered.append(statement)
                    self._reachable = True
                continue
            if self._section is _Section.FINISH:
                if statement in self.endings:
                    lowered.append(self._entry(self.endings[statement], "finish"))
            elif self._reachable and not (statement.live & liveness.UNFINISHED or is_doomed):
                lowered.append(self._leave(statement))
            lowered += self._statement(statement)
        return lowered

    def _entry(self, last: int, name: str) -> ir.Label:
        self._entries.append((last, ir.Label(name)))
        self._reachable = True
        return self._entries[-1][1]

    def _leave(self, statement: ir.Statement) -> Leave:
        """Ways out that make the same assignments and then meet share an ending."""
        first: ir.Statement | None = None
        assignments = []
        while isinstance(statement, ir.Jump | ir.Label | ir.Assign):
            if isinstance(statement, ir.Assign):
                first = first or statement
                assignments.append((statement.target, statement.value))
            statement = statement.label if isinstance(statement, ir.Jump) else self._next[statement]
        entry = self._alike.setdefault((*assignments, statement), first or statement)
        self._reachable = False
        return Leave(self.endings.setdefault(entry, len(self.endings)))

    def _statement(self, statement: ir.Statement) -> list[ir.Statement]:
        if isinstance(statement, ir.If):
            return self._if(statement)
        if isinstance(statement, ir.Loop):
            return self._loop(statement)
        if isinstance(statement, ir.Spawn):
            return self._spawn(statement)
        if not self._reachable:
            return []
        if isinstance(statement, Offer):
            return self._wait_for_help(statement)
        self._jumped_to.update(jump.label for jump in ir.exits([statement]))
        self._reachable = not (isinstance(statement, ir.Jump | ir.End) or ir.always_fails(statement))
        return [statement]

    def _wait_for_help(self, offer: Offer) -> list[ir.Statement]:
        if not offer.plan.is_required:
            return []
        waits = op("and", op(">", offer.left, offer.plan.FEWEST_ITERATIONS), negation(offer.alone))
        return [ir.If(waits, [Suspend(self.offers[offer], counted=False)])]

    def _if(self, statement: ir.If) -> list[ir.Statement]:
        entered = self._reachable
        then = self._block(statement.then)
        then_goes_on, self._reachable = self._reachable, entered
        otherwise = self._block(statement.otherwise)
        self._reachable |= then_goes_on
        if entered:
            return [dataclasses.replace(statement, then=then, otherwise=otherwise)]
        if then_goes_on and otherwise:  # each side holds an entry
            join = ir.Label("joined")
            self._jumped_to.add(join)
            return [*then, ir.Jump(join), *otherwise, join]
        return then + otherwise

    def _loop(self, loop: ir.Loop) -> list[ir.Statement]:
        point = self.points[loop]
        if self._section is not _Section.STEP or not self._loop_depth:
            # An iteration of an outermost loop is one call of `step`.
            lowered: list[ir.Statement] = [Suspend(point, loop.counted)] if self._reachable else []
            self._reachable = False
            if self._section is _Section.START:
                return lowered
            if self._section is _Section.STEP:
                lowered.append(self._entry(point, "resume"))
            self._loop_depth += 1
            lowered += self._block(loop.body)
            self._loop_depth -= 1
            lowered += [Suspend(point, loop.counted)] if self._reachable else []
            self._reachable = False
            return lowered
        take_step = Turn(point, loop.counted, loop.even)
        entered = self._reachable
        lowered = [take_step] if entered and loop.counted else []
        outer, self._entries = self._entries, []
        head = self._entry(point, "resume")
        self._loop_depth += 1
        body = self._block(loop.body) + ([take_step] if self._reachable else [])
        self._loop_depth -= 1
        inner, self._entries, self._reachable = self._entries, outer, False
        door = self._entry(inner[-1][0], "enter")
        self._reachable = False
        if len(inner) == 1:
            return [*lowered, door, ir.Loop(body)]
        # Only the iteration that resumes may jump to a point inside. All others see the loop's own number.
        own = ir.Assign(self.point, Constant("i32", point))
        if body[-1] is take_step:
            body.append(own)
        return [
            *lowered,
            *([own] if entered else []),
            door,
            ir.Loop([*_dispatch(self.point, inner), head, *body]),
        ]

    def _spawn(self, spawn: ir.Spawn) -> list[ir.Statement]:
        point = self.points[spawn]
        if self._section is _Section.STEP:
            push = Push(point, fields=spawn.fields, place=spawn.place)
            return [self._entry(point, "resume"), push]
        reached, self._reachable = self._reachable, False
        return [Suspend(point, counted=False)] if reached else []


def _dispatch(selector: Var, entries: list[tuple[int, ir.Label]]) -> list[ir.Statement]:
    """Jumps to the entry that serves `selector`. The first entry follows at once, and needs no jump."""
    pairs = reversed(list(itertools.pairwise(entries)))
    return [ir.If(op(">", selector, before), [ir.Jump(label)]) for (before, _), (_, label) in pairs]
