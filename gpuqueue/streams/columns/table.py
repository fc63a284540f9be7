"""Named columns as they are stored, before they are bound and converted."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuqueue.core.errors import InputError


@dataclass(frozen=True)
class FileStamp:
    """A file as it was when it was opened."""

    path: Path
    size_bytes: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> FileStamp:
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns)

    def is_unchanged(self) -> bool:
        try:
            return FileStamp.of(self.path) == self
        except OSError:
            return False

    def check(self) -> None:
        if not self.is_unchanged():
            raise InputError(f"{self.path} changed or vanished while it was being read; run the job again")


class Table(abc.ABC):
    count: int
    files: Sequence[FileStamp] = ()
    boundaries: Sequence[int] = ()

    @abc.abstractmethod
    def read(self, names: tuple[str, ...], start: int, stop: int) -> dict[str, Any]:
        """These rows of each column, in a form that `convert.to_column` takes."""

    @property
    def is_small(self) -> bool:
        return bool(self.files)

    def close(self) -> None:  # noqa: B027
        """Removes any temporary file."""


class MemoryTable(Table):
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
