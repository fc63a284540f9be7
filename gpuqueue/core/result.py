"""The answer to a whole stream."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core import export
from gpuqueue.core.batch import is_cupy, to_gpu, to_host
from gpuqueue.core.display import result_html, result_text
from gpuqueue.core.errors import InputError, ItemError
from gpuqueue.core.layout import Layout
from gpuqueue.core.options import RunOptions
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.output_column import INDEX_NAME
from gpuqueue.core.stats import Stats
from gpuqueue.core.types import AnyArray

_MOST_STORED_FLAGS = 2**30


class Result(Mapping[str, AnyArray]):
    """Maps names to arrays: the unit's columns in the stream's shape, then its tallies and atomics."""

    def __init__(
        self,
        whole: Outcome,
        tally_starts: Mapping[str, AnyArray],
        *,
        masked: bool,
        options: RunOptions | None = None,
        layout: Layout | None = None,
        yields: bool = False,
    ) -> None:
        """`whole` spans the stream or a block of it, which is flat if it has no `layout`.

        With `masked`, NumPy columns hide the rows that failed. If the unit `yields` and `whole` has no
        index, the rows went to an output.
        """
        self.stats: Stats = whole.stats
        self.failures: list[ItemError] = list(whole.failures)
        self.seed: int = options.seed if options else 0
        self._first_index = options.first_index if options else 0
        self._layout = layout or Layout((whole.stop - whole.start,))
        self._failed_rows = whole.failed_indices - whole.start if whole.start else whole.failed_indices
        self._column_names = tuple(whole.columns)
        self._yielded_by = whole.index  # the position of each row's item, if the unit yields
        self._yields = yields
        self._is_masked = masked
        self._arrays = dict(whole.columns)
        if whole.index is None and (masked or layout):
            for name, rows in whole.columns.items():
                self._arrays[name] = self._shaped(rows, masked and not is_cupy(rows))
        for name, cells in whole.tallies.items():
            self._arrays[name] = whole.tally_kind(name).combine(_beside(tally_starts[name], cells), cells)
        self._arrays.update(whole.atomics)

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """For each item, whether it finished."""
        if self._layout.count > _MOST_STORED_FLAGS and not len(self._failed_rows):
            return np.broadcast_to(np.True_, self._layout.shape)  # a long search has no room for its items
        valid = np.ones(self._layout.count, np.bool_)
        valid[self._failed_rows] = False
        return valid.reshape(self._layout.shape)

    @cached_property
    def index(self) -> AnyArray:
        """For each row, the index of the item that gave it."""
        if self._yielded_by is not None:
            return self._yielded_by + self._first_index if self._first_index else self._yielded_by
        if self._yields:
            raise InputError(
                f"the yielded rows went to an output, so the result has no index; read the column "
                f"{INDEX_NAME!r} of that output, and count the rows with result.stats.yielded"
            )
        return np.arange(self._layout.count, dtype=np.int64).reshape(self._layout.shape) + self._first_index

    def to_arrow(self) -> Any:
        """The unit's columns as a `pyarrow.Table`, with the items in C order. A failed item's row is null."""
        return export.arrow_table(*self._table())

    def to_pandas(self) -> Any:
        """The unit's columns as a `pandas.DataFrame`, indexed by the items' coordinates or indices."""
        frame = export.pandas_frame(*self._table())
        if self._yielded_by is None:
            frame.index = export.pandas_index(self._layout, self._first_index)
        return frame

    def to_xarray(self) -> Any:
        """Every array in one `xarray.Dataset`, with the stream's dimensions and coordinates."""
        if self._yielded_by is not None:
            raise InputError(
                "the unit yields any number of rows for each item, so its result has no shape; "
                "use to_pandas() or to_arrow()"
            )
        has_failures = len(self._failed_rows) > 0
        columns = {name: self._shaped(self._host_rows(name), has_failures) for name in self._column_names}
        shared = {name: to_host(array) for name, array in self._arrays.items() if name not in columns}
        return export.xarray_dataset(columns, shared, self._layout, self._first_index)

    def read_only(self) -> Result:
        """The same result, through which its arrays cannot be changed."""
        twin = copy.copy(self)
        twin._arrays = {name: _read_only(array) for name, array in self._arrays.items()}
        twin._yielded_by = None if self._yielded_by is None else _read_only(self._yielded_by)
        return twin

    def _table(self) -> tuple[export.Arrays, NDArray[np.bool_] | None]:
        """The columns of a table of the rows, and which rows failed if any were allowed to."""
        if not self._column_names and self._yielded_by is None:
            raise InputError(
                "the result has no rows, since its unit returns nothing or its rows went to an output; read "
                "the rows from that output, and a tally by its name or with to_xarray()"
            )
        columns = {name: self._host_rows(name) for name in self._column_names}
        if self._yielded_by is not None:
            return {INDEX_NAME: to_host(self.index), **columns}, None
        return columns, ~self.valid.ravel() if self._is_masked or len(self._failed_rows) else None

    def _shown(self) -> Mapping[str, AnyArray]:
        return self if self._yielded_by is None else {f".{INDEX_NAME}": self.index, **self}

    def _host_rows(self, name: str) -> NDArray[Any]:
        column = np.ma.getdata(to_host(self._arrays[name]))
        if self._yielded_by is not None:
            return column
        return column.reshape(self._layout.count, *column.shape[len(self._layout.shape) :])

    def _shaped(self, rows: AnyArray, masked: bool) -> AnyArray:
        if masked:
            mask = np.zeros(rows.shape, np.bool_)
            mask[self._failed_rows] = True
            rows = np.ma.masked_array(rows, mask)
        return rows.reshape(self._layout.shape + rows.shape[1:])

    def __getitem__(self, name: str) -> AnyArray:
        if name not in self._arrays:
            raise KeyError(f"the result has no {name!r}; it holds {list(self._arrays)}")
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        # pandas asks for this first. Without it, pd.DataFrame(result) is a frame of the arrays' names.
        raise InputError(
            f"a Result maps the names {list(self._arrays)} to arrays, and is no array or table itself; "
            "use result[NAME], result.to_pandas(), result.to_arrow() or result.to_xarray()"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from before results had shapes does not say which arrays are columns; lengths must."""
        if "_layout" in state:
            vars(self).update(state)
            return
        count, arrays = state["_count"], state["_arrays"]
        columns = {name: array for name, array in arrays.items() if array.shape == (count,)}
        failed, failures, stats = state["_failed_indices"], state["failures"], state["stats"]
        whole = Outcome(0, count, columns, failed_indices=failed, failures=failures, stats=stats)
        Result.__init__(self, whole, {}, masked=False)
        self._arrays = arrays

    def __repr__(self) -> str:
        return result_text(self._shown(), self.stats, self.failures)

    def _repr_html_(self) -> str:
        return result_html(self._shown(), self.stats, self.failures)

    # Mapping's comparison would ask NumPy for the truth of an array.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def _read_only(array: AnyArray) -> AnyArray:
    if is_cupy(array):  # which has no such flag
        return array.copy()
    view = array.view()
    view.flags.writeable = False
    return view


def _beside(array: AnyArray, other: AnyArray) -> AnyArray:
    """`array`, in the memory that holds `other`."""
    return to_gpu(array) if is_cupy(other) else to_host(array)
