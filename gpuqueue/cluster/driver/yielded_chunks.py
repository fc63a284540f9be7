"""Gathers the rows of a job that yields and has no output."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.output_column import INDEX_NAME, OutputColumn
from gpuqueue.units.work import Work

_INDEX = OutputColumn(INDEX_NAME, np.dtype(np.int64))


class YieldedChunks:
    """Keeps each chunk's rows apart, since a row's place is known only when all earlier chunks are in."""

    def __init__(self, work: Work, check_size: Callable[[int], None]) -> None:
        """`check_size` raises if the rows may not take so many bytes."""
        self._work = work
        self._check_size = check_size
        self._chunks: list[Mapping[str, NDArray[Any]]] = []
        self._rows = 0

    def add(self, index: NDArray[np.int64], columns: Mapping[str, NDArray[Any]]) -> None:
        if len(index):
            self._rows += len(index)
            self._check_size(self._rows * self._work.row_bytes)
            self._chunks.append({INDEX_NAME: index, **columns})

    def joined(self) -> tuple[NDArray[np.int64], dict[str, NDArray[Any]]]:
        """The item of each row so far, and the columns."""
        chunks = sorted(self._chunks, key=lambda chunk: int(chunk[INDEX_NAME][0]))
        whole = {
            column.name: column.join([chunk[column.name] for chunk in chunks])
            for column in (_INDEX, *self._work.outputs)
        }
        return whole.pop(INDEX_NAME), whole
