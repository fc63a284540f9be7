"""Makes a warp's lanes meet before and after each uneven loop of a function.

A GPU's compiler makes lanes wait for each other only where it sees all paths join. With early returns and
resume points around, lanes would enter an inner loop in separate groups, and run the rest of the step apart
after different numbers of iterations. So a return or a jump that would pass such a loop notes its number in
`way`, and goes through the loop's door and its one exit. The same for each `if` gained nothing on an H200.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant

Action = str | ir.Label  # C++ that returns, or where a jump goes

_FAILURE = "failure"  # stands for all of them, whose numbers are negative
_HIDDEN_WAY = "(way = py::opaque(way))"  # or the compiler would lead each way straight to its action again


def parts_lanes(statement: ir.Statement) -> bool:
    """Whether it is a loop from which lanes may go on after different numbers of iterations."""
    if isinstance(statement, ir.StraightLoop):
        is_even = isinstance(statement.count, Constant) and not ir.exits(statement.body)
        return not is_even and statement.copies != statement.most
    return isinstance(statement, ir.Loop)


@dataclass
class _Meeting:
    """An uneven loop, and the returns and jumps that go through it."""

    loop: ir.Statement
    labels: set[ir.Statement]  # those up to the loop's end, which a jump reaches with no detour
    door: ir.Label = field(default_factory=lambda: ir.Label("door"))
    exit: ir.Label = field(default_factory=lambda: ir.Label("met"))
    is_entered: bool = False
    waiting: dict[Action, None] = field(default_factory=dict)  # in the order in which they came


class Meetings:
    """Spells one function's returns and jumps."""

    def __init__(self, write: Callable[[str], None], name: Callable[[ir.Label], str], void: bool) -> None:
        self._write, self._name, self._void = write, name, void
        self._levels: list[list[_Meeting]] = []  # for each body around here, its meetings that lie ahead
        self._numbers: dict[Action, int] = {}

    def failing(self, cause: int) -> str:
        if (meeting := self._next) is None:
            return self._returning(f"item.fail({cause})")
        return f"{{ way = item.fail_later({cause}); {self._towards(meeting, _FAILURE)} }}"

    def leaving(self, action: Action) -> str:
        meeting = self._next
        if meeting is None or action in meeting.labels:
            return self._done(action)
        return f"{{ way = {self._number(action)}; {self._towards(meeting, action)} }}"

    @contextmanager
    def body(self, block: list[ir.Statement]) -> Iterator[None]:
        """Around the lines of a function's body, or a loop's."""
        meetings, labels = [], set[ir.Statement]()
        for statement in _level(block):
            labels.update(part for part in ir.walk([statement]) if isinstance(part, ir.Label))
            if parts_lanes(statement):
                meetings.append(_Meeting(statement, set(labels)))
        self._levels.append(meetings)
        yield
        self._levels.pop()

    @contextmanager
    def loop(self, loop: ir.Repetition) -> Iterator[None]:
        """Around all the lines of a loop."""
        if not parts_lanes(loop):
            yield
            return
        meeting = self._levels[-1][0]
        if meeting.waiting:
            self._write("way = 0;")
            self._write(f"{self._name(meeting.door)}: if ({_HIDDEN_WAY}) goto {self._name(meeting.exit)};")
        meeting.is_entered = True
        yield
        del self._levels[-1][0]
        if meeting.waiting:
            self._disperse(meeting, loop)

    def _disperse(self, meeting: _Meeting, loop: ir.Repetition) -> None:
        goes_on = isinstance(loop, ir.StraightLoop)
        self._write(f"{'way = 0; ' * goes_on}{self._name(meeting.exit)}: {_HIDDEN_WAY};")
        ahead = self._next
        passing = [part for part in meeting.waiting if ahead is not None and part not in ahead.labels]
        # Jumps come first, since the loop's own end is one.
        for action in sorted(meeting.waiting, key=lambda part: isinstance(part, str)):
            if action == _FAILURE and ahead is None:
                self._write(f"if (GPUQUEUE_UNLIKELY(way < 0)) {self._returning('item.end_by(way)')}")
            elif action not in passing:
                self._write(f"if (way == {self._number(action)}) {self._done(action)}")
        if ahead is not None and passing:
            ahead.waiting |= dict.fromkeys(passing)
            onward = self._towards(ahead, passing[0])
            self._write(f"if (way) {onward}" if goes_on else onward)
        elif not goes_on:
            self._write("__builtin_unreachable();")

    @property
    def _next(self) -> _Meeting | None:
        ahead = (meeting for level in reversed(self._levels) for meeting in level)
        # No lane resumes at a straight loop, so it needs no door.
        return next((part for part in ahead if part.is_entered or isinstance(part.loop, ir.Loop)), None)

    def _number(self, action: Action) -> int:
        return self._numbers.setdefault(action, len(self._numbers) + 1)

    def _towards(self, meeting: _Meeting, action: Action) -> str:
        meeting.waiting[action] = None
        return self._done(meeting.exit if meeting.is_entered else meeting.door)

    def _done(self, action: Action) -> str:
        return action if isinstance(action, str) else f"goto {self._name(action)};"

    def _returning(self, call: str) -> str:
        return f"return void({call});" if self._void else f"return {call};"


def _level(block: list[ir.Statement]) -> Iterator[ir.Statement]:
    """A body's statements in order, but for its branches and what lies inside its loops."""
    for statement in block:
        if isinstance(statement, ir.If):
            for side in ir.blocks(statement):
                yield from _level(side)
        else:
            yield statement
