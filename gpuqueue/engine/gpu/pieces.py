"""Cuts a batch into pieces that fit on the GPU, and whose copies can overlap each other's kernels."""

from __future__ import annotations

import bisect
from collections.abc import Callable

import numpy as np

from gpuqueue.core.batch import Batch, BroadcastColumn, RaggedColumn
from gpuqueue.units.work import Work

_SURELY_FITS_BYTES = 1 << 20
_UPLOAD_BYTES = 64 << 20  # no kernel can start before the first upload ends, so these are the smaller
_PIECE_BYTES = 256 << 20
_FILLING_ITEMS = 1 << 21  # a piece of fewer leaves lanes idle, so long rows get larger pieces
_SHARE_OF_MEMORY = 8
_SPAWNING_ROOTS = 1 << 24  # bounds a pass, which must fit in an arena


def cut_pieces(work: Work, batch: Batch, downloads: bool, available_bytes: Callable[[], int]) -> list[Batch]:
    """`downloads` says whether the outputs go to the host."""
    ragged = [column for column in batch.columns.values() if isinstance(column, RaggedColumn)]
    upload_row_bytes = 8 * len(ragged) + bool(batch.nulls)
    upload_row_bytes += sum(
        column.itemsize for column in batch.columns.values() if isinstance(column, np.ndarray)
    )
    broadcast = (column for column in batch.columns.values() if isinstance(column, BroadcastColumn))
    upload_row_bytes += sum(column.nbytes for column in broadcast) // max(len(batch), 1)
    row_bytes = upload_row_bytes + 4 * (work.options.on_error == "skip")
    row_bytes += work.row_bytes if downloads and not work.program.yields else 0

    def bytes_before(row: int) -> int:
        return row * row_bytes + sum(int(column.offsets[row]) * column.values.itemsize for column in ragged)

    count = len(batch)
    most_items = _SPAWNING_ROOTS if work.program.spawns else count
    # Passes that share Atomic arrays must keep in step over the whole stream.
    if (work.is_atomic and work.program.spawns) or (
        bytes_before(count) <= _SURELY_FITS_BYTES and count <= most_items
    ):
        return [batch]
    overlapping_items = min(_UPLOAD_BYTES // max(upload_row_bytes, 1), _PIECE_BYTES // max(row_bytes, 1))
    most_items = min(most_items, max(overlapping_items, _FILLING_ITEMS)) if row_bytes else most_items
    even_items = -(-count // -(-count // most_items))
    budget_bytes = available_bytes() // _SHARE_OF_MEMORY

    pieces, row = [], 0
    while row < count:
        ends = range(row + 1, min(row + even_items, count) + 1)
        fitting = bisect.bisect_right(ends, bytes_before(row) + budget_bytes, key=bytes_before)
        end = ends[max(fitting - 1, 0)]
        pieces.append(batch.cut(batch.start + row, batch.start + end))
        row = end
    return pieces
