"""Gathers a range's answers and kept columns into one table in memory."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpuqueue.core.batch import to_host
from gpuqueue.core.errors import DeviceMemoryError, InputError
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.output_column import to_arrow

_REPEATED_BYTES = 1 << 30  # of kept columns, in one range of yielded rows


def outcome_table(
    schema: pa.Schema, outcome: Outcome, kept: pa.Table | None, first_index: int = 0
) -> pa.Table:
    """The rows of `outcome`. A failed item's answers are null, and if it yields it has no rows."""
    columns, failed = [], None
    if outcome.index is not None:
        index = to_host(outcome.index)
        columns.append(pa.array(index + first_index if first_index else index))
        kept = None if kept is None else _repeated(kept, index - outcome.start)
    elif len(outcome.failed_indices):
        failed = np.zeros(outcome.stop - outcome.start, np.bool_)
        failed[outcome.failed_indices - outcome.start] = True
    columns += [] if kept is None else kept.columns
    columns += [to_arrow(outcome.columns[name], failed) for name in schema.names[len(columns) :]]
    try:
        return pa.Table.from_arrays(columns, schema=schema)
    except pa.ArrowException as error:
        raise InputError(f"a kept column changes its type along the stream ({error}); give it one") from None


def _repeated(kept: pa.Table, rows: NDArray[np.int64]) -> pa.Table:
    if len(kept) > 1 and kept.nbytes / len(kept) * len(rows) > _REPEATED_BYTES:
        # The driver answers this error by cutting the range smaller.
        raise DeviceMemoryError(f"the kept columns of {len(rows):,} yielded rows do not fit in one chunk")
    return kept.take(rows)
