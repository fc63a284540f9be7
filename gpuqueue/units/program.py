"""A unit in the form that travels to a device: C++ text, and the facts needed to call it."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuqueue.core.types import Parameter, Role


@dataclass(frozen=True)
class Output:
    name: str
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Program:
    """`source` defines `Args` and `Unit`, as kernels/unit/item.cuh describes them.

    `Args` has one field from kernels/unit/args.cuh for each parameter, then each output, then each pool.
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
    python: bytes | None = None  # the function pickled by value, for the python device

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
