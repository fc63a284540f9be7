"""The GPU itself, and what all runs on it share."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import cupy

from gpuqueue.core.options import QueueOptions
from gpuqueue.engine.gpu.kernel import Kernel
from gpuqueue.engine.gpu.slice_planner import SlicePlanner
from gpuqueue.engine.gpu.staging import Staging
from gpuqueue.engine.gpu.stream_slot import StreamSlot
from gpuqueue.engine.native.busy_clock import BusyClock
from gpuqueue.engine.tuning.cost_model import UnitCosts
from gpuqueue.engine.tuning.schedule import KernelForm
from gpuqueue.engine.tuning.store import TuningStore
from gpuqueue.engine.tuning.tuner import Tuner
from gpuqueue.units.program import Program

_KEPT_PROGRAMS = 256


class LoadedProgram:
    """A program's kernels and tuners, each made when it is first needed."""

    def __init__(self, context: GpuContext, program: Program) -> None:
        self._context = context
        self._program = program
        self._planners: dict[QueueOptions, SlicePlanner] = {}
        self._compiling = threading.Lock()
        self._kernels: dict[tuple[KernelForm, bool], Kernel] = {}

    def kernel(self, form: KernelForm, guarded: bool) -> tuple[Kernel, float]:
        """The kernel, and the seconds that this thread spent compiling it."""
        variant, compile_s = (form, guarded), 0.0
        if variant not in self._kernels:
            with self._compiling:
                if variant not in self._kernels:
                    began_s = time.perf_counter()
                    self._kernels[variant] = Kernel(self._program, form, guarded, self._context.arch)
                    compile_s = time.perf_counter() - began_s
        return self._kernels[variant], compile_s

    def planner(self, options: QueueOptions) -> SlicePlanner:
        if options not in self._planners:
            store = TuningStore(self._program, options, self._context.name)
            tuner = Tuner(options, self._context.processors, UnitCosts.of(self._program), store.load())
            self._planners.setdefault(options, SlicePlanner(tuner, store))
        return self._planners[options]

    def any_kernel(self) -> Kernel:
        return next(iter(self._kernels.values()), None) or self.kernel(KernelForm("inplace"), False)[0]


class GpuContext:
    """The GPU's properties, its clock and its loaded programs."""

    def __init__(self) -> None:
        device = cupy.cuda.Device()
        properties = cupy.cuda.runtime.getDeviceProperties(device.id)
        self.id: int = device.id
        self.name: str = properties["name"].decode()
        self.processors: int = properties["multiProcessorCount"]
        self.arch: str = device.compute_capability
        self.clock = BusyClock()
        self.load = functools.lru_cache(_KEPT_PROGRAMS)(functools.partial(LoadedProgram, self))
        self._staging = Staging(device.id)
        self._copy_clock = BusyClock()
        self._idle_stream_slots: list[StreamSlot] = []

    @contextmanager
    def stream_slot(self) -> Iterator[StreamSlot]:
        """A slot for this thread alone, with this GPU and the slot's stream current."""
        with cupy.cuda.Device(self.id):
            cupy.cuda.runtime.setDevice(self.id)  # gives a new thread the context that driver calls need
            try:
                stream_slot = self._idle_stream_slots.pop()
            except IndexError:
                stream_slot = StreamSlot(self._staging, self._copy_clock)
            stream_slot.take_copy_s()  # of a run that failed
            try:
                with stream_slot.stream:
                    yield stream_slot
            finally:
                self._idle_stream_slots.append(stream_slot)
