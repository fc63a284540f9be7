"""Warns of a unit that is compiled again and again because a value that it reads keeps changing."""

from __future__ import annotations

import warnings
import weakref
from collections import Counter
from dataclasses import dataclass, field
from types import CodeType, FunctionType

import numpy as np

from gpuqueue.units.translate.source.environment import Environment

_QUIET_CHANGES = 3  # someone who tries a few values by hand needs no advice


@dataclass
class _History:
    """The values that the translations of one piece of code have read."""

    seen: set[tuple[str, int]] = field(default_factory=set)  # each name, with a hash of each of its values
    warned: bool = False


# By code, since a factory makes a new function each time.
_histories: weakref.WeakKeyDictionary[CodeType, _History] = weakref.WeakKeyDictionary()


def warn_of_recompiles(unit: FunctionType, environment: Environment) -> None:
    history = _histories.setdefault(unit.__code__, _History())
    if history.warned:
        return
    read: dict[str, list[object]] = {}
    for entries in (
        *(helper.names for helper in environment.functions.values()),
        *environment.parts.values(),
    ):
        for name, value in entries.items():
            if (contents := _contents(value)) is not None:
                read.setdefault(str(name), []).append(contents)
    history.seen |= {(name, hash(tuple(contents))) for name, contents in read.items()}
    for name, count in Counter(name for name, _ in history.seen).most_common(1):
        if count > 1 + _QUIET_CHANGES:
            history.warned = True
            message = (
                f"{unit.__name__} has been compiled {count} times, because the value of {name!r} keeps "
                "changing; make it a parameter and give it in constants, which needs no new compile"
            )
            code = unit.__code__
            warnings.warn_explicit(message, RuntimeWarning, code.co_filename, code.co_firstlineno)


def _contents(value: object) -> object:
    """Of numbers, which a constant could carry. None for anything else."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, tuple | list):
        return tuple(map(_contents, value))
    return repr(value) if isinstance(value, int | float | complex | np.number) else None
