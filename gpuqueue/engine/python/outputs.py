"""Stores what a unit returns or yields on the python device."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.batch import Batch
from gpuqueue.core.limits import MAX_ITEM_ROWS
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.engine.native.memory import HostMemory
from gpuqueue.engine.native.outputs import allocate_columns
from gpuqueue.engine.native.yielded_rows import RowBlock, YieldedRows
from gpuqueue.engine.python.arrays import cast
from gpuqueue.units.program import TOO_LARGE_FOR_COLUMN, TOO_MANY_ROWS
from gpuqueue.units.reference_errors import LimitError, RaisedError
from gpuqueue.units.work import Work

_BLOCK_BYTES = 1 << 20


class ReturnedOutputs:
    """The columns of a unit that gives one row for each item."""

    def __init__(self, work: Work, batch: Batch) -> None:
        self._outputs = work.outputs
        self._columns = allocate_columns(work, len(batch), HostMemory())
        self._start = batch.start

    def store(self, row: int, result: Any) -> None:
        if not self._outputs:
            return
        if result is None:
            raise TypeError("the function ended without returning a value")
        for column, value in zip(self._columns.values(), _row_values(result, self._outputs), strict=True):
            column[row] = value

    def finish(self, failed_indices: NDArray[np.int64]) -> tuple[None, dict[str, NDArray[Any]]]:
        for column in self._columns.values():
            column[failed_indices - self._start] = 0
        return None, self._columns


class YieldedOutputs:
    """The rows of a unit that is a generator. They are kept in blocks, since lists would be far larger."""

    def __init__(self, work: Work, batch: Batch) -> None:
        self._outputs = work.outputs
        self._start = batch.start
        self._rows = YieldedRows(HostMemory(), work, len(batch))
        self._block_rows = max(_BLOCK_BYTES // work.row_bytes, 1)
        self._failed_items: list[int] = []
        self._new_block()

    def store(self, row: int, result: Generator[Any, None, None]) -> None:
        self._failed_items.append(self._start + row)  # until it has ended well
        for count, yielded in enumerate(result):
            try:
                values = _row_values(yielded, self._outputs)
                if count == MAX_ITEM_ROWS:
                    raise RaisedError(TOO_MANY_ROWS)
            except Exception as error:
                cause = str(error) if isinstance(error, RaisedError) else f"{type(error).__name__}: {error}"
                result.throw(LimitError(cause))  # from there, its traceback has the line of the yield
            self._add(self._start + row, values)
        self._failed_items.pop()

    def finish(self, failed_indices: NDArray[np.int64]) -> RowBlock:
        self._rows.add([self._block.pick(slice(self._size))], lambda: failed_indices)
        return self._rows.finish(failed_indices)

    def _add(self, item: int, values: list[Any]) -> None:
        if self._size == self._block_rows:
            self._rows.add([self._block], lambda: np.array(self._failed_items[:-1], np.int64))
            self._new_block()
        self._block.items[self._size] = item
        for column, value in zip(self._block.columns.values(), values, strict=True):
            column[self._size] = value
        self._size += 1

    def _new_block(self) -> None:
        columns = {column.name: column.allocate(self._block_rows) for column in self._outputs}
        self._block, self._size = RowBlock(np.empty(self._block_rows, np.int64), columns), 0


def _row_values(result: Any, outputs: Sequence[OutputColumn]) -> list[Any]:
    leaves = [] if result is None else _leaves(result)  # a bare yield gives only its item's index
    return [_converted(value, column) for value, column in zip(leaves, outputs, strict=True)]


def _leaves(result: Any) -> list[Any]:
    """The numbers and arrays in nested tuples, lists and dataclasses."""
    if dataclasses.is_dataclass(result):
        result = [getattr(result, field.name) for field in dataclasses.fields(result)]
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in _leaves(part)]
    return [result]


def _converted(value: Any, column: OutputColumn) -> Any:
    if not column.shape:
        number = cast(value, column.dtype)
        if type(value) is float and math.isfinite(value) and np.isinf(number):
            raise RaisedError(TOO_LARGE_FOR_COLUMN)
        return number
    array = np.asarray(value)
    if array.shape != column.shape:
        raise ValueError(f"the array {column.name!r} has the shape {array.shape}, not {column.shape}")
    if np.can_cast(array.dtype, column.dtype) or column.dtype.kind in "fc":
        return array
    return np.reshape([cast(number, column.dtype) for number in array.flat], array.shape)
