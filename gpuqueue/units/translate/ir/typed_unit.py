"""A whole unit in the IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpuqueue.core.types import Parameter
from gpuqueue.units.array_layout import ArrayLayout
from gpuqueue.units.program import Output
from gpuqueue.units.translate.ir.expressions import Expression, Var
from gpuqueue.units.translate.ir.number_types import Storage, Type
from gpuqueue.units.translate.ir.shared_loop import SharedLoop
from gpuqueue.units.translate.ir.statements import Allocate, Statement, walk


class Variables(list[Var]):
    """Every variable of a unit, in the order of their bits."""

    def new(self, type: Storage, name: str = "") -> Var:
        self.append(Var(type, name, 2 << len(self)))  # bit 0 is liveness's own
        return self[-1]

    def among(self, bits: int) -> list[Var]:
        return [var for var, bit in zip(self, f"{bits >> 1:b}"[::-1], strict=False) if bit == "1"]


@dataclass
class TypedUnit:
    """What the syntax stage builds, the passes rewrite in place, and the printer prints."""

    body: list[Statement]
    variables: Variables
    parameters: Sequence[Parameter]
    column_names: frozenset[str]
    outputs: tuple[Output, ...]
    fastmath: bool
    pools: list[Type] = field(default_factory=list)  # the element type of each
    # For a unit that spawns, what a parent gives its child, and each one's value for a root.
    child: dict[str, Expression] | None = None
    yields: bool = False
    layouts: Mapping[str, ArrayLayout] = field(default_factory=dict)  # of the constants that are arrays
    shared_loops: dict[Statement, SharedLoop] = field(default_factory=dict)

    @property
    def used_pools(self) -> list[int]:
        """The numbers of those that no pass has emptied."""
        return sorted({part.pool for part in walk(self.body) if isinstance(part, Allocate)})
