"""An opened stream: its columns are bound to a unit's parameters, and any range of it can be read."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gpuqueue.core.batch import Batch
from gpuqueue.core.layout import Layout
from gpuqueue.core.types import Quotients
from gpuqueue.streams.columns.binding import Binding
from gpuqueue.streams.columns.convert import to_column
from gpuqueue.streams.columns.read_limit import TooManyBytes, read_limit
from gpuqueue.streams.columns.table import Table
from gpuqueue.streams.fingerprint import fingerprint

if TYPE_CHECKING:
    import pyarrow as pa

    from gpuqueue.streams.stores.location import Location

_SAMPLED_ROWS = 1024
_SAMPLED_BYTES = 32 * 2**20


class Source(abc.ABC):
    """Items `first_row` to `first_row + count`. Every method is thread-safe, and every Source pickles.

    To give a worker its items: if `is_small`, send the Source, and have the worker read its own ranges
    once `is_visible()` holds there. Otherwise send it `cut(start, stop)`.
    """

    count: int
    first_row: int
    column_names: frozenset[str]  # the parameters that the stream gives
    path: Path | Location | None = None  # the file or folder that the user named
    layout: Layout | None = None  # None for a flat stream
    quotients: Quotients = frozenset()
    _fingerprint: tuple[str | None, str] | None = None  # the last one taken, after its `earlier`

    @abc.abstractmethod
    def read(self, start: int, stop: int) -> Batch:
        """Raises InputError for a value that does not fit its parameter."""

    @abc.abstractmethod
    def kept(self, start: int, stop: int) -> pa.Table | None:
        """The `keep` columns of these items. None if no column is kept."""

    @property
    @abc.abstractmethod
    def is_small(self) -> bool:
        """Whether the pickle holds no rows: a count, ranges, or the names of files."""

    @property
    def is_file_backed(self) -> bool:
        return False

    @property
    def boundaries(self) -> Sequence[int]:
        """The rows, ascending, at which a range is cheapest to start. Empty if any row will do."""
        return ()

    def is_visible(self) -> bool:
        """Whether this process sees the very files that were opened. Costs a `stat` for each."""
        return True

    def close(self) -> None:  # noqa: B027
        """Lets go of open files, such as the one that a large CSV was parsed into."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def cut(self, start: int, stop: int) -> Source:
        """These items alone, in memory and under their own indices."""
        return HeldSource(self.read(start, stop), self.kept(start, stop))

    def item_bytes(self) -> float:
        """An estimate, from the first rows, of the memory that one item's input takes."""
        rows = min(self.count, _SAMPLED_ROWS)
        while True:
            with suppress(TooManyBytes), read_limit(_SAMPLED_BYTES if rows > 1 else None):
                columns = self.read(self.first_row, self.first_row + rows).columns.values()
                kept = self.kept(self.first_row, self.first_row + rows)
                return sum(getattr(part, "nbytes", 0) for part in (*columns, kept)) / max(rows, 1)
            rows = max(rows // 8, 1)

    def fingerprint(self, earlier: str | None = None) -> str:
        """A digest of the values that the job uses, kept columns included. Reads them all once.

        To compare it with an `earlier` one, pass that. Asking again reads nothing.
        """
        # Of counts and ranges, the first rows and the count settle all the others.
        is_regular = self.is_small and not self.is_file_backed
        if self._fingerprint is None or self._fingerprint[0] != earlier:
            rows = min(self.count, _SAMPLED_ROWS) if is_regular else self.count
            self._fingerprint = earlier, fingerprint(self, rows, earlier)
        return self._fingerprint[1]


class HeldSource(Source):
    """Items in memory, checked and ready for a device."""

    def __init__(self, batch: Batch, kept: pa.Table | None = None) -> None:
        self.count = batch.stop - batch.start
        self.first_row = batch.start
        self.column_names = frozenset(batch.columns)
        self._batch = batch
        self._kept = kept

    def read(self, start: int, stop: int) -> Batch:
        return self._batch if stop - start == self.count else self._batch.cut(start, stop)

    def kept(self, start: int, stop: int) -> pa.Table | None:
        return None if self._kept is None else self._kept.slice(start - self.first_row, stop - start)

    @property
    def is_small(self) -> bool:
        return self._kept is None and all(isinstance(c, range) for c in self._batch.columns.values())

    def __getstate__(self) -> dict[str, Any]:
        if self._kept is None:
            return vars(self)
        from gpuqueue.streams.columns.arrow import compact

        return {**vars(self), "_kept": compact(self._kept)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._kept is not None:
            from gpuqueue.streams.columns.arrow import expand

            self._kept = expand(self._kept)


class TableSource(Source):
    """Items that are checked and converted as they are read, so that memory stays bounded."""

    def __init__(self, table: Table, binding: Binding, first_row: int) -> None:
        self.count = table.count
        self.first_row = first_row
        self.column_names = frozenset(parameter.name for parameter, _ in binding.columns)
        self._table = table
        self._binding = binding

    def read(self, start: int, stop: int) -> Batch:
        values = self._values([name for _, name in self._binding.columns], start, stop)
        columns, nulls = {}, {}
        for parameter, name in self._binding.columns:
            columns[parameter.name], null = to_column(values[name], parameter, name, start)
            if null is not None:
                nulls[parameter.name] = null
        return Batch(start, stop, columns, nulls)

    def kept(self, start: int, stop: int) -> pa.Table | None:
        if not self._binding.kept:
            return None
        import pyarrow as pa

        from gpuqueue.streams.columns.arrow import to_arrow

        values = self._values([name for _, name in self._binding.kept], start, stop)
        return pa.table({wanted: to_arrow(values[name], name) for wanted, name in self._binding.kept})

    def _values(self, names: list[str], start: int, stop: int) -> dict[str, Any]:
        if not names:
            return {}
        return self._table.read(tuple(dict.fromkeys(names)), start - self.first_row, stop - self.first_row)

    @property
    def is_small(self) -> bool:
        return self._table.is_small

    @property
    def is_file_backed(self) -> bool:
        return bool(self._table.files)

    @property
    def boundaries(self) -> Sequence[int]:
        return [self.first_row + row for row in self._table.boundaries]

    def is_visible(self) -> bool:
        return self._table.is_visible()

    def close(self) -> None:
        self._table.close()
