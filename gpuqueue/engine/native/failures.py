"""Turns the failure codes of compiled items into errors."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.batch import Batch
from gpuqueue.core.errors import ItemError, StoppedError
from gpuqueue.core.limits import KEPT_FAILURES
from gpuqueue.engine.native.launch import Counters
from gpuqueue.units.work import Work

# enum Failure in kernels/unit/item.cuh
NULL_INPUT = 1
STEP_LIMIT = 2
_FIRST_UNIT_FAILURE = 3


def null_rows(batch: Batch) -> NDArray[np.bool_] | None:
    return np.logical_or.reduce(list(batch.nulls.values())) if batch.nulls else None


def item_error(work: Work, batch: Batch, row: int, cause: int) -> ItemError:
    program = work.program
    if cause == NULL_INPUT:
        names = ", ".join(repr(name) for name, mask in batch.nulls.items() if mask[row])
        message = f"the input {names} of {program.name} ({program.location}) is null; fill it or drop the row"
    elif cause == STEP_LIMIT:
        message = (
            f"{program.name} ({program.location}) needs more than max_steps={work.options.max_steps} steps; "
            "raise max_steps, or check that its loops end"
        )
    elif cause - _FIRST_UNIT_FAILURE < len(program.failure_messages):
        message = program.failure_messages[cause - _FIRST_UNIT_FAILURE]
    else:
        message = f"{program.name} ({program.location}) called item.fail({cause - _FIRST_UNIT_FAILURE})"
    return ItemError(work.options.first_index + batch.start + row, message)


def raise_verdict(counters: Counters, work: Work, batch: Batch, first_row: int = 0) -> None:
    """Raise what ended a launch early, if anything did."""
    if counters.stopped:
        raise StoppedError(f"{work.program.name} was stopped before it was done")
    if failure := counters.failure:
        raise item_error(work, batch, first_row + failure[0], failure[1])


def skipped(
    work: Work, batch: Batch, causes: NDArray[np.uint32]
) -> tuple[NDArray[np.int64], tuple[ItemError, ...]]:
    """The rows that failed, and the errors of the lowest."""
    rows = causes.nonzero()[0]
    return rows, tuple(
        item_error(work, batch, row, int(causes[row])) for row in rows[:KEPT_FAILURES].tolist()
    )
