"""The GPU itself, and what all runs on it share."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import cupy

from gpuqueue.engine.gpu.busy_clock import BusyClock
from gpuqueue.engine.gpu.kernel import Kernel
from gpuqueue.engine.gpu.staging import Staging
from gpuqueue.engine.gpu.station import Station
from gpuqueue.engine.tuner import Tuner
from gpuqueue.units.program import Program

_KEPT_PROGRAMS = 256


class LoadedProgram:
    """A program's tuner, and its kernels, each compiled when it is first needed."""

    def __init__(self, program: Program, arch: str) -> None:
        self.tuner = Tuner()
        self._program = program
        self._arch = arch
        self._compiling = threading.Lock()
        self._kernels: dict[str, Kernel] = {}

    def kernel(self, kind: str) -> tuple[Kernel, float]:
        """The kernel, and the seconds that it took to get it."""
        if kind in self._kernels:
            return self._kernels[kind], 0.0
        began_s = time.perf_counter()
        with self._compiling:
            if kind not in self._kernels:
                self._kernels[kind] = Kernel(self._program, kind, self._arch)
        return self._kernels[kind], time.perf_counter() - began_s

    def any_kernel(self) -> Kernel:
        return next(iter(self._kernels.values()), None) or self.kernel("inplace")[0]


class Board:
    def __init__(self) -> None:
        device = cupy.cuda.Device()
        properties = cupy.cuda.runtime.getDeviceProperties(device.id)
        self.id: int = device.id
        self.name: str = properties["name"].decode()
        self.processors: int = properties["multiProcessorCount"]
        self.clock = BusyClock()
        self.load = functools.lru_cache(_KEPT_PROGRAMS)(
            functools.partial(LoadedProgram, arch=device.compute_capability)
        )
        self._staging = Staging(device.id)
        self._idle_stations: list[Station] = []

    @contextmanager
    def station(self) -> Iterator[Station]:
        """A station for this thread alone, with this GPU and the station's stream current."""
        with cupy.cuda.Device(self.id):
            try:
                station = self._idle_stations.pop()
            except IndexError:
                station = Station(self._staging)
            station.copy_s = 0.0
            try:
                with station.stream:
                    yield station
            finally:
                self._idle_stations.append(station)
