"""Everything that a device needs to run items, except the items."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gpuqueue.core.layout import Layout
from gpuqueue.core.options import RunOptions
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.core.result import Result
from gpuqueue.core.types import Role
from gpuqueue.units.program import Program


@dataclass(frozen=True, eq=False)
class Work:
    """A program with its constants. Devices cache the arrays that they upload for as long as it lives.

    `constants` has every parameter that is not a column: a NumPy scalar, or a C-contiguous NumPy or CuPy
    array, of the parameter's dtype. A `Ragged` constant is a one-dimensional NumPy array.
    """

    program: Program
    constants: Mapping[str, Any]
    options: RunOptions
    yield_budget_bytes: int | None = None  # a batch that yields more raises DeviceMemoryError
    whole_yield_budget_bytes: int | None = None  # the same for a batch that cannot be cut smaller

    @cached_property
    def outputs(self) -> tuple[OutputColumn, ...]:
        return tuple(output.column(self.constants) for output in self.program.outputs)

    @cached_property
    def row_bytes(self) -> int:
        """Of one row of the outputs. A yielded row has its item's index too."""
        return sum(column.row_bytes for column in self.outputs) + 8 * self.program.yields

    @property
    def is_atomic(self) -> bool:
        """Whether the items share writable memory, and so must be one chunk on one device."""
        return bool(self.program.having(Role.ATOMIC))

    def result(self, whole: Outcome, layout: Layout | None = None) -> Result:
        masked, yields = self.options.on_error == "skip", self.program.yields
        return Result(
            whole, self.constants, masked=masked, options=self.options, layout=layout, yields=yields
        )
