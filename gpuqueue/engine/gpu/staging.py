"""Copies between pageable host arrays and the GPU, through pinned buffers.

The bus moves pinned memory several times faster than one core can copy, so several threads each take blocks
of an array through a buffer and a stream of their own.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import cupy
from cupy.cuda import runtime

_BLOCK_BYTES = 4 << 20
_MOST_THREADS = 8


class _Stage(threading.local):
    """One copying thread's stream and pinned buffer."""

    stream: cupy.cuda.Stream
    buffer: cupy.cuda.PinnedMemory | None = None


class Staging:
    """Copies large arrays to and from the GPU in blocks, on several threads."""

    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self._stage = _Stage()
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "gpuqueue-copy")

    def upload(self, target: int, source: int, size_bytes: int, stream: cupy.cuda.Stream) -> None:
        """Copy after the earlier work of `stream`, and before its later work."""
        if size_bytes <= _BLOCK_BYTES:
            runtime.memcpyAsync(target, source, size_bytes, runtime.memcpyHostToDevice, stream.ptr)
            return

        def copy_block(offset: int, size: int, buffer: int, own_stream: cupy.cuda.Stream) -> None:
            ctypes.memmove(buffer, source + offset, size)
            runtime.memcpyAsync(target + offset, buffer, size, runtime.memcpyHostToDevice, own_stream.ptr)
            own_stream.synchronize()

        stream.synchronize()
        self._in_blocks(copy_block, size_bytes)

    def download(self, target: int, source: int, size_bytes: int, stream: cupy.cuda.Stream) -> None:
        """`stream` must be idle. Returns when the bytes are there."""
        if size_bytes <= _BLOCK_BYTES:
            runtime.memcpyAsync(target, source, size_bytes, runtime.memcpyDeviceToHost, stream.ptr)
            stream.synchronize()
            return

        def copy_block(offset: int, size: int, buffer: int, own_stream: cupy.cuda.Stream) -> None:
            runtime.memcpyAsync(buffer, source + offset, size, runtime.memcpyDeviceToHost, own_stream.ptr)
            own_stream.synchronize()
            ctypes.memmove(target + offset, buffer, size)

        self._in_blocks(copy_block, size_bytes)

    def _in_blocks(
        self, copy_block: Callable[[int, int, int, cupy.cuda.Stream], None], size_bytes: int
    ) -> None:
        def copy_at(offset: int) -> None:
            stage = self._stage
            if stage.buffer is None:
                runtime.setDevice(self._device_id)
                stage.stream = cupy.cuda.Stream(non_blocking=True)
                stage.buffer = cupy.cuda.PinnedMemory(_BLOCK_BYTES)
            copy_block(offset, min(_BLOCK_BYTES, size_bytes - offset), stage.buffer.ptr, stage.stream)

        copies = [self._threads.submit(copy_at, offset) for offset in range(0, size_bytes, _BLOCK_BYTES)]
        try:
            for copy in copies:
                copy.result()
        finally:
            # Even after Ctrl-C, no copy may outlive the arrays.
            wait([copy for copy in copies if not copy.cancel()])
