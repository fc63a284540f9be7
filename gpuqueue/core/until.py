"""The user's test of whether a job has run enough of its items."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable
from typing import Any

from gpuqueue.core.errors import InputError
from gpuqueue.core.result import Result
from gpuqueue.core.types import Parameter, Role

Until = Callable[[Result], Any]


def check_until(until: object, parameters: Iterable[Parameter]) -> None:
    if until is None:
        return
    if not callable(until):
        raise InputError(
            f"until={reprlib.repr(until)} is not a function; give one that takes a Result, "
            "as in until=lambda result: result['hits'][0] >= 100"
        )
    for parameter in parameters:
        if parameter.role is Role.ATOMIC:
            raise InputError(
                f"until cannot stop a unit with the Atomic parameter {parameter.name!r}, since later items "
                "may change what the first ones see; use a Tally, or drop until"
            )


def is_enough(until: Until, result: Result) -> bool:
    try:
        return bool(until(result.read_only()))
    except (Exception, SystemExit) as error:  # an exit would take the driver's worker with it
        remedy = "make it return True or False for any number of items, and change no array"
        if isinstance(error, KeyError):
            remedy = "read only what the result holds. With an output, that is the tallies and the stats"
        raise InputError(
            f"until raised {type(error).__name__} ({error}) when asked about the first "
            f"{result.stats.items:,} items; {remedy}"
        ) from error
