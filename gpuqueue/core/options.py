"""The options of a queue and of a run, checked where they enter."""

from __future__ import annotations

import numbers
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_ITEMS

KINDS = ("auto", "inplace", "warps", "threads", "multipass")
DEVICES = ("auto", "gpu", "cpu", "python")
ERROR_MODES = ("raise", "skip")


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is not known; use one of {', '.join(choices)}")


def check_integer(name: str, value: object, lowest: int, highest: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not lowest <= int(value) <= highest
    ):
        raise InputError(
            f"{name}={value!r} is not allowed; give a whole number from {lowest:,} to {highest:,}"
        )
    return int(value)


def check_constants(constants: object) -> Mapping[str, Any]:
    if not isinstance(constants, Mapping | None):
        raise InputError(f"constants is a {type(constants).__name__}; give a mapping of names to values")
    return constants or {}


@dataclass(frozen=True)
class QueueOptions:
    """How one device shares items among its lanes. What is None is tuned."""

    kind: str = "auto"
    device: str = "auto"
    capacity: int | None = None
    min_utilization: float | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_choice("device", self.device, DEVICES)
        if self.capacity is not None:
            object.__setattr__(self, "capacity", check_integer("capacity", self.capacity, 1, 2**31 - 1))
        share = self.min_utilization
        if share is not None and (
            isinstance(share, bool) or not isinstance(share, numbers.Real) or not 0 <= share <= 1
        ):
            raise InputError(
                f"min_utilization={share!r} is not a share of the lanes; give a number from 0 to 1"
            )
        if share is not None:
            object.__setattr__(self, "min_utilization", float(share))


@dataclass(frozen=True)
class RunOptions:
    """The options that can change an answer."""

    seed: int = 0
    max_steps: int | None = None
    on_error: str = "raise"
    # Added wherever an index is seen or reported. A Batch and an Outcome still count their items from 0.
    first_index: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", check_integer("seed", self.seed, 0, 2**64 - 1))
        if self.max_steps is not None:
            object.__setattr__(self, "max_steps", check_integer("max_steps", self.max_steps, 0, 2**63 - 1))
        check_choice("on_error", self.on_error, ERROR_MODES)
        object.__setattr__(self, "first_index", check_integer("first_index", self.first_index, 0, MAX_ITEMS))

    def check_count(self, count: int) -> None:
        """Refuses a stream whose last index would pass the limit."""
        if self.first_index + count > MAX_ITEMS:
            raise InputError(
                f"first_index={self.first_index:,} and {count:,} items pass the limit of {MAX_ITEMS:,} "
                "indices; start lower, or give the later job another seed"
            )


def pick_seed(seed: int | None) -> int:
    """`seed`, or for None a new one, which fits a signed 64-bit column."""
    return secrets.randbits(63) if seed is None else seed
