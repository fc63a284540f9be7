"""On a worker: opens one block of a Dask stream."""

from __future__ import annotations

import contextlib
import hashlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.protocol.report import Origin
from gpuqueue.core.errors import InputError
from gpuqueue.core.layout import Layout
from gpuqueue.core.types import Role
from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.streams.open import open_stream
from gpuqueue.streams.shaped.open import as_shaped
from gpuqueue.streams.source import HeldSource, Source

if TYPE_CHECKING:
    import pyarrow as pa

SAMPLED_PLACES = 16
SAMPLED_ROWS = 16  # at each place


@dataclass(frozen=True)
class InputBlock:
    """The rows of one block of a Dask stream, and where they came from."""

    rows: Source
    origin: Origin


def _open_rows(block: Any, request: ColumnRequest, first_row: int = 0) -> Source:
    return open_stream(
        block, request.parameters, request.constant_names, keep=request.keep, first_row=first_row
    )


def block_layout(block: Any, request: ColumnRequest) -> Layout:
    shaped = as_shaped(block, request)
    return Layout((_length(block, request),)) if shaped is None else shaped.layout


def _length(block: Any, request: ColumnRequest) -> int:
    # Opening checks the values, and would name a bad one's row without knowing where the block starts.
    if hasattr(block, "iloc"):
        return len(block)
    if isinstance(block, dict) and block and all(hasattr(column, "__len__") for column in block.values()):
        return len(next(iter(block.values())))
    return _open_rows(block, request).count


def open_block(block: Any, request: ColumnRequest, column_names: frozenset[str], span: Span) -> InputBlock:
    source = _open_rows(block, request, span.start)
    if source.count != span.items:
        raise InputError(
            f"the partition at row {span.start:,} has {source.count:,} rows, not the {span.items:,} that "
            "Dask stated; correct the array's chunks, or persist the input"
        )
    origin = Origin(*span, _sample(source, span))
    lacking = [p for p in request.parameters if p.name in column_names - source.column_names]
    if not lacking:
        return InputBlock(source, origin)
    if ragged := [p.name for p in lacking if p.role is Role.RAGGED]:
        raise InputError(f"the future has no column {ragged[0]!r}; give that parameter's value in constants")
    batch = source.read(*span)
    defaults = {p.name: np.full(span.items, p.default, p.dtype) for p in lacking}
    batch = replace(batch, columns={**batch.columns, **defaults})
    return InputBlock(HeldSource(batch, source.kept(*span)), origin)


def kept_types(block: InputBlock) -> pa.Table:
    source = block.rows
    kept = source.kept(source.first_row, source.first_row + min(source.count, 1))
    assert kept is not None
    return kept.schema.empty_table()


def _sample(source: Source, span: Span) -> str:
    """A digest of rows from all over the block."""
    digest = hashlib.sha256()
    for start in range(*span, max(span.items // SAMPLED_PLACES, SAMPLED_ROWS)):
        stop = min(start + SAMPLED_ROWS, span.stop)
        with contextlib.suppress(InputError):  # the chunk that has the bad value reports it
            digest.update(HeldSource(source.read(start, stop)).fingerprint().encode())
            if (kept := source.kept(start, stop)) is not None:
                digest.update(repr(kept.to_pylist()).encode())
    return digest.hexdigest()
