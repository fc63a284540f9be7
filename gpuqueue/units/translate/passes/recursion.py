"""Turns recursion into a loop over a stack of frames, which a queue can suspend like any other loop.

An iteration of the loop is one call. It runs the function from its top until it calls or returns. After a
return, an inner loop pops frames and runs what follows their calls, until one of those calls again. So a
warp's lanes meet at the top of the function, where most of its work usually is, whatever their depths.

A jump cannot enter a loop. So a loop of the user's that holds a call is taken apart, and each of its
iterations is one of ours too.
"""

from __future__ import annotations

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Operation, Var, op, substituted
from gpuqueue.units.translate.ir.number_types import UINT64, Pointer
from gpuqueue.units.translate.ir.routines import MOST_FRAME_WORDS, Call, Routine
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import frames
from gpuqueue.units.translate.passes.counted_loops import suspendable
from gpuqueue.units.translate.passes.reachability import remove_unreachable

_MOST_STRAIGHT_DEPTH = 4096
_FRAME = Pointer("u64", writable=True, in_frame=True)


class Stack:
    """An item's frames. All have one width, and the frame of a call that is `depth` deep is the `depth`th."""

    def __init__(self, unit: TypedUnit, max_depth: int) -> None:
        self.max_depth = max_depth
        self.depth = unit.variables.new("i32", "depth")
        self.words = unit.variables.new(Pointer("u64", writable=True), "stack")
        self.top = unit.variables.new(_FRAME)  # stands for the deepest frame until the width is known
        self.width = 0

    def frame(self, depth: Expression) -> Expression:
        return Operation("frame", _FRAME, (self.words, depth, Constant("i32", self.width)))


def give_recursion_a_stack(unit: TypedUnit, max_depth: int) -> Stack | None:
    """Returns the stack, if some call needs one."""
    routines = [part for part in ir.walk(unit.body) if isinstance(part, Routine)]
    if not routines:
        return None
    stack = Stack(unit, max_depth)
    nested = {part for routine in routines for part in ir.walk(routine.body)}

    def rule(statement: ir.Statement) -> list[ir.Statement]:
        if isinstance(statement, Routine) and _calls_only_its_own(statement):
            return _Machine(unit, stack, statement, statement in nested).statements()
        return [statement]

    ir.rewrite(unit.body, rule)
    if stack.width:
        _allocate(unit, stack, routines[0])
    remove_unreachable(unit.body)
    return stack if stack.width else None


def _calls_only_its_own(routine: Routine) -> bool:
    inside = set(ir.walk([routine]))
    return all(part.routine in inside for part in inside if isinstance(part, Call))


def _allocate(unit: TypedUnit, stack: Stack, first: Routine) -> None:
    """In a pool, and not in Locals: a GPU interleaves those word by word, which suits lanes of one depth."""
    stack.width += stack.width % 2 if stack.width > 1 else 0  # so that a GPU can move two words at once
    length, pool = Constant("i64", stack.width * (stack.max_depth + 1)), len(unit.pools)
    top: dict[Expression, Expression] = {stack.top: stack.frame(stack.depth)}
    for statement in ir.walk(unit.body):
        statement.change_inputs(lambda code: substituted(code, top.get))
    unit.body.insert(0, ir.Allocate(stack.words, pool, length, first.too_deep, first.refusal, zeroed=False))
    unit.pools.append(UINT64)


class _Machine:
    """Builds the loop for one routine, and for those inside it that call back into it."""

    def __init__(self, unit: TypedUnit, stack: Stack, first: Routine, is_nested: bool) -> None:
        self._unit, self._stack, self._first = unit, stack, first
        new = unit.variables.new
        self._base = new("i32", "base") if is_nested else Constant("i32", 0)  # the depth outside the loop
        self._state, self._site = new("i32", "state"), new("i32", "site")
        # Where there are several sites, the word after the one that names the site comes with the same load.
        self._first_words = [new("u64", "word"), new("u64", "word")]
        self._routines = [first]
        # The places where an iteration can start, by their routine or loop, and those where a return goes on.
        self._heads: dict[ir.Statement, ir.Label] = {first: ir.Label("called")}
        self._sequels: list[ir.Label] = []
        self._next, self._returned, self._done = ir.Label("next"), ir.Label("returned"), ir.Label("done")
        self._kept: dict[Call, int] = {}

    def statements(self) -> list[ir.Statement]:
        first, stack = self._first, self._stack
        ir.rewrite(first.body, self._hoisted)
        frames.replace_unchanging(first, self._routines)
        self._kept = frames.KeptVariables(self._routines, first.own).across
        body = [part for routine in self._routines for part in self._flattened(routine)]
        entering = self._part(body, self._state, [*self._heads.values()])
        entry = [ir.Assign(var, given) for var, given in zip(first.parameters, first.arguments, strict=True)]
        entry.append(ir.Assign(self._state, Constant("i32", 0)))
        if isinstance(self._base, Var):
            entry.append(ir.Assign(self._base, stack.depth))
        else:
            entry.append(ir.Assign(stack.depth, self._base))
        unwinding, end = self._unwinding(body), [self._done, *_received(first, first)]
        if any(jump.label is self._next for jump in ir.exits([unwinding])):
            loop = ir.Loop([*entering, self._returned, unwinding, self._next], place=first.place)
            return [*entry, loop, *end]
        return [*entry, *self._descent([*entering, self._next]), self._returned, unwinding, *end]

    def _descent(self, body: list[ir.Statement]) -> list[ir.Statement]:
        """The loop of a function that calls at most once, and so goes down and then up."""
        most = self._stack.max_depth + 1
        is_brief = self._first.shallow or not self._sequels
        if is_brief and len(self._heads) == 1 and _is_plain(body) and most <= _MOST_STRAIGHT_DEPTH:
            return [ir.StraightLoop([ir.Charge(Constant("i32", 1)), *body], Constant("i32", most), most, 0)]
        return [ir.Loop(body, place=self._first.place)]

    def _unwinding(self, body: list[ir.Statement]) -> ir.Statement:
        stack, again = self._stack, ir.Label("returned")
        turn: list[ir.Statement] = [
            ir.Assign(stack.depth, op("-", stack.depth, 1)),
            ir.If(op("==", stack.depth, self._base), [ir.Jump(self._done)]),
        ]
        if len(self._sequels) > 1:
            turn += [self._load(word, at) for at, word in enumerate(self._first_words[: stack.width])]
            turn += frames.unpacked((frames.Field(self._site),), self._first_words[0])
        turn += [*self._part(body, self._site, self._sequels), again] if self._sequels else []
        for jump in ir.exits(turn):
            jump.label = again if jump.label is self._returned else jump.label
        if _is_plain(turn):
            return ir.StraightLoop(turn, Constant("i32", stack.max_depth + 1), stack.max_depth + 1, 0)
        return ir.Loop(turn, counted=False)

    def _part(self, body: list[ir.Statement], selector: Var, entries: list[ir.Label]) -> list[ir.Statement]:
        """A copy of what can be reached from the entry that `selector` numbers."""
        tests = [ir.If(op("==", selector, at), [ir.Jump(label)]) for at, label in enumerate(entries) if at]
        part = [*ir.duplicate([*tests, ir.Jump(entries[0]), *body]), ir.End()]
        remove_unreachable(part)
        return part[:-1]

    def _hoisted(self, statement: ir.Statement) -> list[ir.Statement]:
        if isinstance(statement, Routine):
            self._routines.append(statement)
            self._heads[statement] = ir.Label("called")
            return [Call(statement, statement.arguments, statement.received, place=statement.place)]
        if isinstance(statement, ir.Repetition) and _calls(statement.body):
            if isinstance(statement, ir.ForLoop):
                return self._as_loop(statement)
            if not (isinstance(statement, ir.Loop) and statement.counted):
                reason = "this recursion passes through an operation on a whole array or list; write a loop"
                raise self._first.refusal.but(reason=reason)
        return [statement]

    def _as_loop(self, loop: ir.ForLoop) -> list[ir.Statement]:
        count = len(self._unit.variables)
        statements = suspendable(self._unit, loop)
        self._first.own |= sum(var.bit for var in self._unit.variables[count:])
        return statements

    def _flattened(self, routine: Routine) -> list[ir.Statement]:
        stack = self._stack
        loops = {part for part in ir.walk(routine.body) if isinstance(part, ir.Loop) and _calls(part.body)}

        def rule(statement: ir.Statement) -> list[ir.Statement]:
            if isinstance(statement, Call):
                return self._call(statement)
            if isinstance(statement, ir.Loop) and statement in loops:
                head = self._heads[statement] = ir.Label("turn")
                return [*self._go_to(statement), head, *statement.body, *self._go_to(statement)]
            return [statement]

        ir.rewrite(routine.body, rule)
        return [
            self._heads[routine],
            ir.Check(op(">=", stack.depth, stack.max_depth), routine.too_deep, place=routine.place),
            ir.Assign(stack.depth, op("+", stack.depth, 1)),
            *routine.body,
            ir.Jump(self._returned),
        ]

    def _go_to(self, head: ir.Statement) -> list[ir.Statement]:
        return [ir.Assign(self._state, Constant("i32", [*self._heads].index(head))), ir.Jump(self._next)]

    def _call(self, call: Call) -> list[ir.Statement]:
        stack, new = self._stack, self._unit.variables.new
        kept = self._unit.variables.among(self._kept[call])
        words = frames.layout([self._site, *kept] if len(self._kept) > 1 else kept)
        if len(words) > MOST_FRAME_WORDS:
            raise call.routine.refusal
        stack.width = max(stack.width, len(words))
        push: list[ir.Statement] = [ir.Assign(self._site, Constant("i32", len(self._sequels)))]
        push += [
            ir.Store(stack.top, Constant("i32", at), frames.packed(word)) for at, word in enumerate(words)
        ]
        given = [new(var.type, var.name) for var in call.routine.parameters]
        push += map(ir.Assign, given, call.arguments)
        push += map(ir.Assign, call.routine.parameters, given)
        self._sequels.append(ir.Label("sequel"))
        pop = [part for at, word in enumerate(words) for part in self._loaded(at, word)]
        return [*push, *self._go_to(call.routine), self._sequels[-1], *pop, *_received(call, call.routine)]

    def _loaded(self, at: int, fields: tuple[frames.Field, ...]) -> list[ir.Statement]:
        if len(self._kept) > 1 and at < len(self._first_words):
            return frames.unpacked(fields, self._first_words[at])
        word = self._unit.variables.new("u64", "word")
        return [self._load(word, at), *frames.unpacked(fields, word)]

    def _load(self, word: Var, at: int) -> ir.Statement:
        return ir.Assign(word, op("load", self._stack.top, at))


def _received(call: Call | Routine, routine: Routine) -> list[ir.Statement]:
    return [*map(ir.Assign, call.received, routine.results)]


def _calls(block: list[ir.Statement]) -> bool:
    return any(isinstance(part, Call) for part in ir.walk(block))


def _is_plain(block: list[ir.Statement]) -> bool:
    """Whether it can be repeated as often as the stack is deep, with no chance to suspend."""
    return not any(isinstance(part, ir.Repetition | ir.Spawn | ir.AddRow) for part in ir.walk(block))
