"""Tells whether an input file is still the one that was opened."""

from __future__ import annotations

import abc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gpuqueue.core.errors import InputError

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo

    from gpuqueue.streams.stores.location import Location


class FileStamp(abc.ABC):
    """A file as it was when it was opened. It prints as the file's name."""

    @abc.abstractmethod
    def is_unchanged(self) -> bool: ...

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Refuses what is read within it, or explains its error, if the file has changed by its end."""
        try:
            yield
        except Exception:
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        if not self.is_unchanged():
            raise InputError(
                f"{self} changed or vanished while it was being read; run the job again"
            ) from None


@dataclass(frozen=True)
class LocalStamp(FileStamp):
    """The stamp of a file on a disk."""

    path: str
    size_bytes: int
    modified_ns: int
    inode: int

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> LocalStamp:
        status = os.stat(path)
        return cls(str(Path(path).absolute()), status.st_size, status.st_mtime_ns, status.st_ino)

    def is_unchanged(self) -> bool:
        try:
            return self.of(self.path) == self
        except OSError:
            return False

    def __str__(self) -> str:
        return self.path


class RemoteStamp(FileStamp):
    """The stamp of an object in a store."""

    def __init__(self, location: Location, info: FileInfo) -> None:
        self._location = location
        self._version = _version(info)

    def is_unchanged(self) -> bool:
        try:
            return _version(self._location.info()) == self._version
        except Exception:  # each of fsspec's file systems has errors of its own
            return False

    def _check(self) -> None:
        # A store that does not answer says nothing about the file, so its own error is the one to show.
        try:
            if _version(self._location.info()) == self._version:
                return
        except Exception as error:
            raise InputError(
                f"cannot read {self} ({self._location.reason(error)}); check the store and its credentials"
            ) from None
        super()._check()

    def __str__(self) -> str:
        return str(self._location)


def _version(info: FileInfo) -> tuple[int | None, int]:
    # A listing may give fractions of a second that a request for one object does not.
    return info.size, (info.mtime_ns or 0) // 10**9
