"""Lengths that loops work out from a job's constants, such as that of a list which is appended to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gpuqueue.units.formula import Formula

MOST_INSTRUCTIONS = 20_000_000


class Instruction(NamedTuple):
    """Sets a variable, makes or resizes the list in one, or goes to another instruction unless `value`."""

    action: Literal["set", "new list", "resize", "unless"]
    subject: int  # the variable, or the place to go to
    value: Formula


@dataclass(frozen=True)
class Counting:
    """The part of a unit that `result` depends on. It is the same for every item, so it runs once."""

    instructions: tuple[Instruction, ...]
    result: Formula

    def __call__(self, constants: Mapping[str, Any]) -> int:
        values: dict[Any, Any] = dict(constants)
        code = [(action, subject, value.function()) for action, subject, value in self.instructions]
        at = 0
        for _ in range(MOST_INSTRUCTIONS):
            if at == len(code):
                return int(self.result(values))
            action, subject, value = code[at]
            at += 1
            if action == "set":
                values[subject] = value(values)
            elif action == "unless":
                at = at if value(values) else subject
            elif action == "resize":
                values[subject][0] = value(values)
            else:
                values[subject] = [value(values)]
        raise ValueError("its loops run too long; make the array before them, with np.empty")
