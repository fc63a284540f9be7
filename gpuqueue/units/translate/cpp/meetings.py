"""Makes a warp's lanes meet before and after each uneven loop of a function, and where its branches join.

A GPU's compiler is sure to make lanes wait for each other only where all paths join. With failures and resume
points around, lanes would run an inner loop, or what follows a loop or a branch, in separate groups. So a
return or a jump that would pass a meeting notes its number in `way`, and goes through the meeting first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from gpuqueue.units.translate.cpp.meeting_places import Span, spans
from gpuqueue.units.translate.ir import statements as ir

Action = str | ir.Label  # C++ that returns, or where a jump goes

_FAILURE = "failure"  # stands for all of them, whose numbers are negative
_HIDE_WAY = "way = py::opaque(way);"  # or the compiler would lead each way straight to its action again


@dataclass(eq=False)
class _Meeting:
    """A span, and the returns and jumps that go through its end."""

    span: Span
    end: int  # the place of its last statement, at any depth
    door: ir.Label = field(default_factory=lambda: ir.Label("door"))
    exit: ir.Label = field(default_factory=lambda: ir.Label("met"))
    is_entered: bool = False
    waiting: dict[Action, None] = field(default_factory=dict)  # in the order in which they came

    @property
    def has_door(self) -> bool:
        """A lane may resume at such a loop, so all that come before it meet there too."""
        return isinstance(self.span.last, ir.Loop)


class Meetings:
    """Spells one function's returns and jumps. It is told of each body and statement that is printed."""

    def __init__(
        self,
        function: list[ir.Statement],
        void: bool,
        write: Callable[[str], None],
        name: Callable[[ir.Label], str],
    ) -> None:
        self._write, self._name, self._void = write, name, void
        self._order = {statement: at for at, statement in enumerate(ir.walk(function))}
        self._levels: list[list[_Meeting]] = []  # for each body around here, its meetings that lie ahead
        self._numbers: dict[Action, int] = {}
        self.is_used = False

    def failing(self, cause: int) -> str:
        if (meeting := self._next) is None:
            return self._returning(f"item.fail({cause})")
        return f"{{ way = item.fail_later({cause}); {self._towards(meeting, _FAILURE)} }}"

    def leaving(self, action: Action) -> str:
        meeting = self._next
        if meeting is None or not self._passes(action, meeting):
            return self._done(action)
        return f"{{ way = {self._number(action)}; {self._towards(meeting, action)} }}"

    @contextmanager
    def body(self, block: list[ir.Statement]) -> Iterator[None]:
        """Around the lines of a function's body, or a loop's."""
        self._levels.append(
            [_Meeting(span, self._order[[*ir.walk([span.last])][-1]]) for span in spans(block)]
        )
        yield
        self._levels.pop()

    @contextmanager
    def around(self, statement: ir.Statement) -> Iterator[None]:
        ahead = self._levels[-1]
        for meeting in ahead:
            if meeting.span.first is statement:
                if meeting.waiting:
                    self._write(f"way = 0; {self._name(meeting.door)}: {_HIDE_WAY}")
                    self._write(f"if (way) goto {self._name(meeting.exit)};")
                meeting.is_entered = True
        yield
        if ahead and ahead[0].span.last is statement and (meeting := ahead.pop(0)).waiting:
            self._disperse(meeting)

    def _disperse(self, meeting: _Meeting) -> None:
        goes_on = not meeting.has_door  # otherwise only jumps leave the loop
        self._write(f"{'way = 0; ' * goes_on}{self._name(meeting.exit)}: {_HIDE_WAY}")
        ahead = self._next
        passing = [action for action in meeting.waiting if ahead and self._passes(action, ahead)]
        # Jumps come first, since a loop's own end is one.
        staying = sorted((a for a in meeting.waiting if a not in passing), key=lambda a: isinstance(a, str))
        tests = [self._test(action) for action in staying]
        last = self._done(staying[-1]) if staying else ""
        if ahead and passing:
            ahead.waiting |= dict.fromkeys(passing)
            last = self._towards(ahead, passing[0])
        else:
            tests.pop()
        if goes_on:
            self._write(f"if (GPUQUEUE_UNLIKELY(way)) {{ {' '.join([*tests, last])} }}")
        else:
            for line in [*tests, last]:
                self._write(line)

    @property
    def _next(self) -> _Meeting | None:
        ahead = (meeting for level in reversed(self._levels) for meeting in level)
        return next((meeting for meeting in ahead if meeting.is_entered or meeting.has_door), None)

    def _passes(self, action: Action, meeting: _Meeting) -> bool:
        return isinstance(action, str) or self._order[action] > meeting.end

    def _number(self, action: Action) -> int:
        return self._numbers.setdefault(action, len(self._numbers) + 1)

    def _test(self, action: Action) -> str:
        is_taken = "way < 0" if action == _FAILURE else f"way == {self._number(action)}"
        return f"if ({is_taken}) {self._done(action)}"

    def _towards(self, meeting: _Meeting, action: Action) -> str:
        meeting.waiting[action], self.is_used = None, True
        return self._done(meeting.exit if meeting.is_entered else meeting.door)

    def _done(self, action: Action) -> str:
        if action == _FAILURE:
            return self._returning("item.end_by(way)")
        return action if isinstance(action, str) else f"goto {self._name(action)};"

    def _returning(self, call: str) -> str:
        return f"return void({call});" if self._void else f"return {call};"
