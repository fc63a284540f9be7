"""Named columns as they are stored, before they are bound and converted."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any

from gpuqueue.streams.stores.stamp import FileStamp


class Table(abc.ABC):
    """Rows in memory or in files, of which any range can be read."""

    count: int
    files: Sequence[FileStamp] = ()
    boundaries: Sequence[int] = ()

    @abc.abstractmethod
    def read(self, names: tuple[str, ...], start: int, stop: int) -> dict[str, Any]:
        """These rows of each column, in a form that `convert.to_column` takes."""

    @property
    def is_small(self) -> bool:
        return bool(self.files)

    def is_visible(self) -> bool:
        """Whether this process sees the very files that were opened."""
        return all(file.is_unchanged() for file in self.files)

    def close(self) -> None:  # noqa: B027
        """Lets go of any open or temporary file."""


class MemoryTable(Table):
    """Columns that are in memory, or are ranges."""

    def __init__(self, columns: Mapping[str, Any], count: int) -> None:
        self.count = count
        self._columns = columns

    def read(self, names: tuple[str, ...], start: int, stop: int) -> dict[str, Any]:
        if stop - start == self.count:  # slicing a CuPy array takes microseconds that a small job would feel
            return {name: self._columns[name] for name in names}
        return {name: self._columns[name][start:stop] for name in names}

    @property
    def is_small(self) -> bool:
        return all(isinstance(column, range) for column in self._columns.values())
