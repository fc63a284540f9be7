"""A unit in the form that travels to a device: C++ text, and the facts needed to call it."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_ITEM_ROWS, MAX_OUTPUT_VALUES
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.core.tally_kind import TallyKind
from gpuqueue.core.types import Parameter, Role
from gpuqueue.units.item_limits import ItemLimits

TOO_LARGE_FOR_COLUMN = (
    "OverflowError: the float is too large for a float32 column; annotate the result as float"
)
TOO_MANY_ROWS = (
    f"the item yields more than {MAX_ITEM_ROWS:,} rows; "
    "check that its loops end, or split it into several items"
)

# A length that depends on the job's constants, which it is given. It must pickle, and compare by value.
Extent = Callable[[Mapping[str, Any]], int]


@dataclass(frozen=True)
class Output:
    """One of a unit's results, as far as it is known without the constants."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | Extent, ...] = ()

    def column(self, constants: Mapping[str, Any]) -> OutputColumn:
        try:
            shape = tuple(length(constants) if callable(length) else length for length in self.shape)
        except (ArithmeticError, ValueError, LookupError) as error:
            raise InputError(
                f"the shape of the result {self.name!r} cannot be worked out ({error}); "
                "check the constants that give it"
            ) from None
        if shape and (min(shape) < 0 or max(math.prod(shape), *shape) > MAX_OUTPUT_VALUES):
            raise InputError(
                f"the result {self.name!r} would have the shape {shape} for each item, but an array has "
                f"from 0 to {MAX_OUTPUT_VALUES:,} values; check the constants that give its shape"
            )
        return OutputColumn(self.name, self.dtype, shape)


@dataclass(frozen=True)
class Program:
    """A translated unit, ready for any device.

    `source` defines `Args` and `Unit`, as kernels/unit/item.cuh describes them.

    `Args` has one field from kernels/unit/args.cuh for each parameter, then each output, then a
    YieldArena if the unit yields, then each pool.
    """

    name: str
    location: str  # "file:line" of the unit
    source: str
    own_code: str  # what the user wrote, or a digest of it
    parameters: tuple[Parameter, ...]
    column_names: frozenset[str]  # the parameters that the stream gives; constants give the others
    outputs: tuple[Output, ...]
    failure_messages: tuple[str, ...] = ()  # entry k explains `item.fail(k)` and names the user's line
    ranks: tuple[tuple[str, int], ...] = ()  # the dimensions that the body takes an array parameter to have
    pools: tuple[np.dtype[Any], ...] = ()  # the element type of each working array that is not in registers
    spawns: bool = False
    fastmath: bool = False
    step_cost: int | None = None  # about the instructions for each counted step; 0 if there is no loop
    several_loops: bool = False  # whether the unit has kLoops
    uneven_inner_loops: bool = False  # whether the translator found one that can be suspended
    shares_loops: bool = False  # whether the unit has kShares
    draws: bool = False  # whether its items carry the state of their random numbers
    reads_slot: bool = False  # whether hand-written code may use `item.slot`
    locals_bytes: int = 0  # of its Locals
    python: bytes | None = None  # the function pickled by value, for the python device
    # The most rows that the unit yields between two places where it can suspend; 0 if it does not yield.
    rows_per_call: int = 0
    extremes: tuple[tuple[str, TallyKind], ...] = ()  # the tallies that keep minima or maxima
    limits: ItemLimits = field(default_factory=ItemLimits)

    @property
    def yields(self) -> bool:
        return self.rows_per_call > 0

    def tally_kind(self, name: str) -> TallyKind:
        return dict(self.extremes).get(name, TallyKind.SUM)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the code, but not with the unit's file name or line numbers."""
        code = [line for line in self.source.splitlines() if not line.startswith("#line ")]
        names = [part.name for part in self.parameters] + [part.name for part in self.outputs]
        return hashlib.sha256(repr((code, names, self.fastmath)).encode()).hexdigest()

    @cached_property
    def identity(self) -> str:
        """Changes only with the user's own code, not with our release. Checkpoints hold it."""
        takes = [(part.name, part.role.value, part.dtype.name, part.weak) for part in self.parameters]
        gives = [(part.name, part.dtype.name) for part in self.outputs]
        return hashlib.sha256(json.dumps([self.own_code, takes, gives, self.fastmath]).encode()).hexdigest()

    def having(self, role: Role) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.role is role)


def failure_message(cause: str, path: str, line: int, text: str) -> str:
    return f"{cause}, at {os.path.basename(path)}:{line}: {text.strip()[:200]}"
