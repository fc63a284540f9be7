"""A file or folder on any of Arrow's file systems."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from gpuqueue.core.errors import InputError
from gpuqueue.streams.stores.address import (
    as_uri,
    hide_credentials,
    is_remote,
    local_path,
    without_credentials,
)

SUCCESS_MARKER = "_SUCCESS"  # in an object store, the sign that a folder is whole
REQUESTS_AT_ONCE = 16
_ARROW_SCHEMES = ("s3", "gs", "gcs", "hdfs", "viewfs")


@dataclass(frozen=True, eq=False, repr=False)
class Location:
    """A path with its file system. It pickles with its credentials, and prints without them."""

    filesystem: fs.FileSystem
    path: str
    shown: str
    address: str | None = None  # as the user gave it; None on a local disk

    @classmethod
    def of(cls, named: str | os.PathLike[str]) -> Location:
        if not is_remote(named):
            path = str(local_path(named).absolute())
            return cls(fs.LocalFileSystem(), path, path)
        address = os.fspath(named)
        shown = without_credentials(address).rstrip("/")
        try:
            filesystem, path = _remote_filesystem(address)
        except Exception as error:  # each of fsspec's file systems has errors of its own
            raise InputError(
                f"cannot open {shown} ({hide_credentials(str(error), address)}); check the address"
            ) from None
        return cls(filesystem, path.rstrip("/"), shown, address)

    @property
    def is_remote(self) -> bool:
        return self.address is not None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return replace(self, path=self.path.rpartition("/")[0], shown=self.shown.rpartition("/")[0])

    def __truediv__(self, name: str) -> Location:
        return replace(self, path=f"{self.path}/{name}", shown=f"{self.shown}/{name}")

    def with_name(self, name: str) -> Location:
        return self.parent / name

    def is_relative_to(self, other: Location) -> bool:
        is_same_store = self.filesystem.type_name == other.filesystem.type_name
        return is_same_store and f"{self.path}/".startswith(f"{other.path}/")

    def __repr__(self) -> str:
        return self.shown

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def contents(self, *, recursive: bool = False) -> dict[str, fs.FileInfo]:
        """What the folder holds, by each path from it. Empty if there is no such folder."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        # Some file systems list their paths with a leading slash, and some without.
        found = {
            info.path.lstrip("/").removeprefix(self.path.lstrip("/")).strip("/"): info
            for info in self.filesystem.get_file_info(selector)
        }
        return {name: info for name, info in found.items() if name}

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        with self.open() as file:
            return bytes(file.read())

    def write(self, content: bytes | pa.Buffer) -> None:
        with self.filesystem.open_output_stream(self.path, compression=None) as file:
            file.write(content)

    def upload(self, file: Path) -> None:
        # One write of the whole, since closing a stream after a failed read would store what it had so far.
        with pa.memory_map(str(file)) as mapped:
            self.write(mapped.read_buffer())

    def remove(self) -> None:
        """Removes the file, or the folder and all that it holds, if there is one."""
        with suppress(FileNotFoundError):
            kind = self.info().type
            if kind == fs.FileType.Directory:
                self.filesystem.delete_dir(self.path)
            elif kind != fs.FileType.NotFound:
                self.filesystem.delete_file(self.path)

    def reason(self, error: Exception) -> str:
        """What an error of the file system says, fit to be shown."""
        text = str(error).strip() or type(error).__name__
        return text if self.address is None else hide_credentials(text, self.address)


def _remote_filesystem(address: str) -> tuple[fs.FileSystem, str]:
    if address.partition("://")[0] in _ARROW_SCHEMES:
        return fs.FileSystem.from_uri(as_uri(address))
    import fsspec

    filesystem, path = fsspec.core.url_to_fs(address, use_listings_cache=False)
    return fs.PyFileSystem(fs.FSSpecHandler(filesystem)), path
