"""Gathers a range's answers and kept columns into one table in memory."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from gpuqueue.core.batch import to_host
from gpuqueue.core.errors import InputError
from gpuqueue.core.outcome import Outcome


def outcome_table(schema: pa.Schema, outcome: Outcome, kept: pa.Table | None) -> pa.Table:
    """The rows of `outcome`. A failed item's answers are null."""
    failed = None
    if len(outcome.failed_indices):
        failed = np.zeros(outcome.stop - outcome.start, np.bool_)
        failed[outcome.failed_indices - outcome.start] = True
    columns = [] if kept is None else kept.columns
    for name in schema.names[len(columns) :]:
        columns.append(pa.array(to_host(outcome.columns[name]), mask=failed))
    try:
        return pa.Table.from_arrays(columns, schema=schema)
    except pa.ArrowException as error:
        raise InputError(f"a kept column changes its type along the stream ({error}); give it one") from None
