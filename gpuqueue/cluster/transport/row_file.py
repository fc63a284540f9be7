"""A temporary file that the user's processes on one machine can share, and that none of them need remove.

It has no name, so the kernel frees it when the last process that has it open or mapped ends, in whatever way.
Another process opens it through the holder's /proc/PID/fd, which only the same user may read.
"""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import resource
import tempfile
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from gpuqueue.core.figures import format_bytes

HEADER_BYTES = 4096  # holds the token. Rows follow it
_TOKEN_BYTES = 16
_ALIGNMENT_BYTES = 64
_BLOCK_BYTES = 8 * 2**20
_MOST_THREADS = 8
_MADV_POPULATE_WRITE = 23
_SHARE_OF_DESCRIPTORS = 4  # the rest of a process's limit is left for its connections

# Python's own mmap would keep a descriptor for as long as each result lives.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)

_open_files: weakref.WeakSet[RowFile] = weakref.WeakSet()


class Extent(NamedTuple):
    """A range of a file's bytes."""

    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    def followed_by(self, size: int) -> Extent:
        """The next extent, aligned for any dtype."""
        return Extent(self.end + -self.end % _ALIGNMENT_BYTES, size)


HEADER = Extent(0, HEADER_BYTES)


class FileAddress(NamedTuple):
    """Where a process holds a RowFile. It is valid for as long as that process holds it."""

    process: int
    descriptor: int
    inode: int
    token: bytes

    def open(self) -> RowFile | None:
        """None on another machine, in another container, for another user, and once the holder lets go."""
        path = f"/proc/{self.process}/fd/{self.descriptor}"
        if not dask.config.get("gpuqueue.share-rows", True):
            return None
        with suppress(OSError):
            # Elsewhere the path may name any file. The inode guards the open, and the token settles it.
            if os.stat(path).st_ino == self.inode:
                file = RowFile(os.open(path, os.O_RDWR), self.token)
                if file.read(Extent(0, _TOKEN_BYTES)) == self.token:
                    return file
        return None


class RowFile:
    """One process's hold on a file of rows.

    It is closed only by dropping it, so that no thread can write to a descriptor that has been reused.
    """

    def __init__(self, descriptor: int, token: bytes) -> None:
        self.token = token
        self._descriptor = descriptor
        self._mappings: weakref.WeakSet[_Mapping] = weakref.WeakSet()
        self._mappings_lock = threading.Lock()
        weakref.finalize(self, os.close, descriptor).atexit = False
        _open_files.add(self)

    @classmethod
    def create(cls, size_bytes: int, token: bytes | None = None) -> RowFile:
        """A file whose room is reserved: in the temporary folder, or else in memory. Raises OSError.

        Neither is bounded by the size of /dev/shm. The folder comes first, as its pages are the quicker
        to fill.
        """
        token = token or os.urandom(_TOKEN_BYTES)
        try:
            return cls._reserve(_open_temporary, size_bytes, token)
        except OSError:
            return cls._reserve(_open_in_memory, size_bytes, token)

    @classmethod
    def _reserve(cls, open_new: Callable[[], int], size_bytes: int, token: bytes) -> RowFile:
        file = cls(open_new(), token)
        os.posix_fallocate(file._descriptor, 0, size_bytes + -size_bytes % _ALIGNMENT_BYTES)
        file.write(0, token)
        return file

    @property
    def address(self) -> FileAddress:
        return FileAddress(os.getpid(), self._descriptor, os.fstat(self._descriptor).st_ino, self.token)

    @property
    def size_bytes(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, extent: Extent) -> bytearray:
        """For small extents."""
        return bytearray(os.pread(self._descriptor, extent.size, extent.offset))

    def write(self, offset: int, data: Any) -> None:
        """`data` is a flat buffer of bytes, for room that `create` reserved. Raises OSError.

        A file takes one write at a time, so for large data other threads fill blocks through mappings.
        """
        whole = np.frombuffer(data, np.uint8)
        count = min(len(whole) // _BLOCK_BYTES, CPU_COUNT // 2, _MOST_THREADS) - 1
        if count < 1:
            self._write(offset, whole)
            return
        # Blocks begin at multiples of their size in the file, so that no two threads share a huge page.
        first, end = offset - offset % _BLOCK_BYTES, offset + len(whole)
        starts = iter(range(first, end, _BLOCK_BYTES))
        # One mapping serves all threads, since making or ending one stops the page faults of the others.
        mapping = _Mapping(self._descriptor, Extent(first, end - first), mmap.MAP_SHARED)
        _libc.madvise(mapping.address, mapping.extent.size, mmap.MADV_HUGEPAGE)

        def take_blocks(copy: Callable[[int, Any], None]) -> None:
            for start in starts:
                begin = max(start, offset)
                copy(begin, whole[begin - offset : start + _BLOCK_BYTES - offset])

        with ThreadPoolExecutor(count, "gpuqueue-write") as threads:
            helpers = [
                threads.submit(take_blocks, partial(self._write_mapped, mapping)) for _ in range(count)
            ]
            take_blocks(self._write)
            for helper in helpers:
                helper.result()

    def _write_mapped(self, mapping: _Mapping, offset: int, data: NDArray[np.uint8]) -> None:
        address, before = mapping.address + offset - mapping.extent.offset, offset % mmap.PAGESIZE
        pages = address - before, len(data) + before
        # This reports a page that cannot be had, where touching it would be a SIGBUS. Old kernels lack it.
        if _libc.madvise(*pages, _MADV_POPULATE_WRITE) and ctypes.get_errno() != errno.EINVAL:
            self._write(offset, data)
        else:
            ctypes.memmove(address, data.ctypes.data, len(data))
            _libc.madvise(*pages, mmap.MADV_DONTNEED)  # the file keeps them, and each thread unmaps its own

    def _write(self, offset: int, data: Any) -> None:
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._descriptor, rest, offset)
            rest, offset = rest[written:], offset + written

    def append(self, data: Any) -> Extent:
        """Adds bytes at the end, with no lock that a frozen process could keep. Raises OSError.

        One write is atomic among appenders. It takes at most 2 GiB, and more count as a full disk.
        """
        padding = bytes(-len(data) % _ALIGNMENT_BYTES)
        # Opened anew, for a position in the file that no other thread moves.
        with open(f"/proc/self/fd/{self._descriptor}", "ab", buffering=0) as file:
            written = os.writev(file.fileno(), [data, padding])
            if written < len(data) + len(padding):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return Extent(file.tell() - written, len(data))

    def map(self, extent: Extent) -> NDArray[np.uint8]:
        """These bytes, read as they are used. Writing to them changes a private copy, never the file."""
        before = extent.offset % mmap.PAGESIZE
        mapping = _Mapping(self._descriptor, Extent(extent.offset - before, extent.size + before))
        with self._mappings_lock:
            self._mappings.add(mapping)
        return np.asarray(mapping)[before:]

    def extent_of(self, data: NDArray[np.uint8]) -> Extent | None:
        """Where these bytes lie in the file, if they came from `map` and nothing has written to them."""
        with self._mappings_lock:
            mappings = list(self._mappings)
        address = data.ctypes.data
        for mapping in mappings:
            if 0 <= address - mapping.address < mapping.extent.size:
                return Extent(mapping.extent.offset + address - mapping.address, len(data))
        return None


class _Mapping:
    """Part of a RowFile in this process's memory. It is the base of every array that lies in it."""

    def __init__(self, descriptor: int, extent: Extent, sharing: int = mmap.MAP_PRIVATE) -> None:
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        address = _libc.mmap(None, extent.size, protection, sharing, descriptor, extent.offset)
        if address == ctypes.c_void_p(-1).value:
            reason = os.strerror(ctypes.get_errno())
            raise MemoryError(f"cannot map {format_bytes(extent.size)} of rows: {reason}")
        self.address: int = address
        self.extent = extent
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": (extent.size,),
            "typestr": "|u1",
        }
        weakref.finalize(self, _libc.munmap, address, extent.size).atexit = False


def may_hold_more() -> bool:
    """Whether this process can keep another job's files open, and still have descriptors for its sockets."""
    return len(_open_files) < resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _SHARE_OF_DESCRIPTORS


def _open_temporary() -> int:
    with tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None)) as file:
        return os.dup(file.fileno())


def _open_in_memory() -> int:
    descriptor = os.memfd_create("gpuqueue-rows")
    os.fchmod(descriptor, 0o600)
    return descriptor
