"""A CUDA stream with the small buffers that its launches need. One thread uses it at a time."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import NDArray

from gpuqueue.core.batch import is_cupy
from gpuqueue.core.stop import StopSignal
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.gpu.free_memory import free_bytes
from gpuqueue.engine.gpu.staging import Staging
from gpuqueue.engine.native.arguments import address
from gpuqueue.engine.native.busy_clock import BusyClock
from gpuqueue.engine.native.launch import Counters, Launch

_COUNTERS_BYTES = ctypes.sizeof(Counters)
_NOT_READY = 600  # cudaErrorNotReady
_SPIN_S = 0.002
_LONGEST_NAP_S = 0.001


class GpuMemory:
    """Makes arrays on the current GPU and stream."""

    name = "the GPU's memory"
    arrays: Any = cupy

    def available_bytes(self) -> int:
        return free_bytes()


class StreamSlot(GpuMemory):
    """A CUDA stream, with what one piece needs to run on it.

    Also the GPU's `Memory`, for arrays that are made while `stream` is current.
    """

    def __init__(self, staging: Staging, copy_clock: BusyClock) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._copy_s = 0.0
        self._staging = staging
        self._copy_clock = copy_clock
        self._device_counters = cupy.cuda.Memory(_COUNTERS_BYTES)
        self._pinned = cupy.cuda.PinnedMemory(_COUNTERS_BYTES + 8, runtime.hostAllocMapped)
        self.counters = Counters.from_address(self._pinned.ptr)
        self._stop_flag = ctypes.c_uint32.from_address(self._pinned.ptr + _COUNTERS_BYTES)

    def copy(self, target: AnyArray, source: AnyArray) -> None:
        runtime.memcpyAsync(
            address(target), address(source), source.nbytes, runtime.memcpyDeviceToDevice, self.stream.ptr
        )

    def upload(self, array: AnyArray) -> AnyArray:
        """`array` on this GPU: itself if it is there already."""
        if is_cupy(array):
            return array if array.device.id == self.stream.device_id else self.upload(array.get())
        target = cupy.empty(array.shape, array.dtype)
        self._timed_copy(self._staging.upload, target, array)
        return target

    def download(self, array: AnyArray, target: NDArray[Any] | None = None) -> NDArray[Any]:
        if target is None:
            target = np.empty(array.shape, array.dtype)
        self.stream.synchronize()  # a wait for a kernel is no part of the copy
        self._timed_copy(self._staging.download, target, array)
        return target

    def take_copy_s(self) -> float:
        """The time spent in copies since this was last asked."""
        copy_s, self._copy_s = self._copy_s, 0.0
        return copy_s

    def attach(self, launch: Launch) -> None:
        launch.counters = self._device_counters.ptr
        launch.stop_flag = ctypes.addressof(self._stop_flag)

    def run(self, enqueue: Callable[[], None], resuming: bool, stop: StopSignal) -> tuple[int, int]:
        """Run the kernel that `enqueue` launches, and read its `counters`. Returns its span in ns."""
        stream, on_device, on_host = self.stream, self._device_counters.ptr, self._pinned.ptr
        self._stop_flag.value = 0
        if resuming:
            runtime.memcpyAsync(on_device, on_host, _COUNTERS_BYTES, runtime.memcpyHostToDevice, stream.ptr)
        else:
            runtime.memsetAsync(on_device, 0, _COUNTERS_BYTES, stream.ptr)
        with stop.calling(self._request_stop):
            try:
                enqueue()
                runtime.memcpyAsync(
                    on_host, on_device, _COUNTERS_BYTES, runtime.memcpyDeviceToHost, stream.ptr
                )
                self._wait()
            except BaseException:
                self._request_stop()
                stream.synchronize()
                raise
        return self.counters.began_ns, self.counters.ended_ns

    def _timed_copy(self, copy: Callable[..., None], target: AnyArray, source: AnyArray) -> None:
        self._copy_s += self._copy_clock.time_on_host(
            lambda: copy(address(target), address(source), source.nbytes, self.stream)
        )

    def _request_stop(self) -> None:
        self._stop_flag.value = 1

    def _wait(self) -> None:
        """A blocking wait would hold off Ctrl-C and keep a core busy. Naps add at most 1% to the time."""
        began_s = time.perf_counter()
        while runtime.streamQuery(self.stream.ptr) == _NOT_READY:
            waited_s = time.perf_counter() - began_s
            if waited_s > _SPIN_S:
                time.sleep(min(waited_s / 100, _LONGEST_NAP_S))
        self.stream.synchronize()  # raises the kernel's error, if it had one
