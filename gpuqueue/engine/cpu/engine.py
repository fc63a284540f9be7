"""The `cpu` device: the program compiled for the host, run by threads that claim ranges of items."""

from __future__ import annotations

import ctypes
import functools
import platform
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
from dask.system import CPU_COUNT

from gpuqueue.core.batch import Batch, to_host
from gpuqueue.core.complex_parts import part_dtype
from gpuqueue.core.errors import DeviceError, DeviceMemoryError
from gpuqueue.core.options import QueueOptions
from gpuqueue.core.outcome import Outcome, join_outcomes
from gpuqueue.core.stats import Stats
from gpuqueue.core.stop import StopSignal
from gpuqueue.core.tally_kind import TallyKind
from gpuqueue.core.types import AnyArray, Role
from gpuqueue.engine.cpu.compiler import load_host_library
from gpuqueue.engine.native.arenas import Arenas
from gpuqueue.engine.native.arguments import Arguments, address, array_words, column_words, constant_words
from gpuqueue.engine.native.busy_clock import BusyClock
from gpuqueue.engine.native.failures import null_rows, raise_verdict, skipped
from gpuqueue.engine.native.launch import Counters, Launch, Sizes, SizesWords, new_launch
from gpuqueue.engine.native.memory import HostMemory
from gpuqueue.engine.native.outputs import allocate_columns
from gpuqueue.engine.native.pools import Pools
from gpuqueue.engine.native.tallies import SHARED, Replicas, read_extremes, replica_layout
from gpuqueue.engine.native.yield_arena import YieldArena
from gpuqueue.units.program import Program
from gpuqueue.units.work import Work

_REPLICA_BUDGET_BYTES = 256 << 20
_SKIPPING_ITEMS = 1 << 27


class CpuEngine:
    """Runs a batch on the host's threads."""

    device = "cpu"

    def __init__(self) -> None:
        self.name = f"{platform.machine()} CPU, {CPU_COUNT} threads"
        self._memory = HostMemory()
        self._kernel_clock, self._compile_clock = BusyClock(), BusyClock()
        self._library = functools.lru_cache(maxsize=256)(load_host_library)

    def run(self, work: Work, batch: Batch, options: QueueOptions, stop: StopSignal | None = None) -> Outcome:
        try:
            outcomes = (self._run(work, piece, options, stop) for piece in _cut_pieces(work, batch))
            return functools.reduce(lambda whole, piece: join_outcomes([whole, piece]), outcomes)
        except MemoryError as error:
            raise DeviceMemoryError(f"{error}; run fewer items at once, or give submit an output") from None

    def _run(self, work: Work, batch: Batch, options: QueueOptions, stop: StopSignal | None) -> Outcome:
        began_s = time.perf_counter()
        program, count = work.program, len(batch)
        nulls = null_rows(batch)
        guarded = work.options.max_steps is not None or nulls is not None
        compile_s = self._compile_clock.time_on_host(lambda: self._library(program, guarded))
        threads = min(
            CPU_COUNT, options.capacity or CPU_COUNT, CPU_COUNT if program.spawns else max(count, 1)
        )

        placed: list[AnyArray] = []

        def place(array: AnyArray) -> AnyArray:
            placed.append(to_host(array))
            return placed[-1]

        columns = allocate_columns(work, count, self._memory)
        atomics = {p.name: to_host(work.constants[p.name]).copy() for p in program.having(Role.ATOMIC)}
        tallies = {p.name: _replicate(work.constants[p.name], threads) for p in program.having(Role.TALLY)}
        fields = constant_words(work, place) | column_words(program, batch, place)
        fields |= {name: array_words(array) for name, array in atomics.items()}
        fields |= {name: replicas.words() for name, replicas in tallies.items()}
        arguments = Arguments(work, fields, columns.values())

        launch = new_launch(work.options, batch.start, count)
        launch.capacity = threads
        if nulls is not None:
            launch.nulls = address(nulls)
        causes = np.zeros(count if work.options.on_error == "skip" else 0, np.uint32)
        launch.failures = address(causes) if causes.size else 0

        arena = None
        if program.yields:
            arena = YieldArena(
                self._memory, work, batch, lambda: causes.nonzero()[0], segments=threads, lanes=1
            )

        counters, pass_sizes, kernel_s = self._launch(program, guarded, arguments, launch, arena, stop)
        raise_verdict(counters, work, batch)
        failed_rows, failures = skipped(work, batch, causes if counters.any_skipped else causes[:0])
        for column in columns.values():
            column[failed_rows] = 0
        index, failed_indices = None, failed_rows + batch.start
        if arena:
            index, columns = arena.finish(failed_indices)

        stats = Stats(
            device=self.device,
            device_name=self.name,
            kind="threads" if options.kind == "auto" else options.kind,
            failed=len(failed_rows),
            yielded=0 if index is None else len(index),
            kernel_s=kernel_s,
            compile_s=compile_s,
            wall_s=time.perf_counter() - began_s,
            **counters.figures(count, pass_sizes),
        )
        sums = {name: _fold(replicas, program.tally_kind(name)) for name, replicas in tallies.items()}
        return Outcome(
            batch.start,
            batch.stop,
            columns,
            sums,
            atomics,
            failed_indices,
            failures,
            stats,
            index,
            dict(program.extremes),
        )

    def _launch(
        self,
        program: Program,
        guarded: bool,
        arguments: Arguments,
        launch: Launch,
        arena: YieldArena | None,
        stop: StopSignal | None,
    ) -> tuple[Counters, AnyArray, float]:
        """Returns the counters, the sizes of any passes, and the seconds taken."""
        library = self._library(program, guarded)
        counters, stop_flag = Counters(), ctypes.c_uint32()
        launch.counters, launch.stop_flag = ctypes.addressof(counters), ctypes.addressof(stop_flag)

        def pack(pools: Sequence[tuple[int, int]] = ()) -> bytes:
            return arguments.pack(0, pools, arena.words() if arena else ())

        lengths = (ctypes.c_int64 * len(program.pools))()
        if program.pools:
            library.gpuqueue_measure(pack(), ctypes.byref(launch), lengths)
        pools = Pools(self._memory, program, lengths[:], launch.capacity, group=1)
        launch.capacity = pools.slots

        sizes = Sizes(*SizesWords.in_dll(library, "gpuqueue_sizes"))
        arenas = Arenas(self._memory, launch, sizes.child_bytes) if program.spawns else None
        parked = np.empty(launch.capacity * sizes.spare_bytes, np.uint8)
        launch.spare = address(parked)
        if arena:
            arena.attach(launch, launch.capacity, sizes)
        library.gpuqueue_run.restype = ctypes.c_bool

        def run_to_end() -> None:
            while library.gpuqueue_run(pack(pools.fields), ctypes.byref(launch)):
                if arena and arena.renew_if_full(counters, launch):
                    continue
                if not (arenas and arenas.grow_if_full(counters, program.name)):
                    return
            raise DeviceError(
                f"the system would not start {launch.capacity} threads; give a smaller capacity"
            )

        def request_stop() -> None:
            stop_flag.value = 1

        with stop.calling(request_stop) if stop else nullcontext():
            kernel_s = self._kernel_clock.time_on_host(lambda: _run_interruptibly(run_to_end, request_stop))
        return counters, arenas.pass_sizes if arenas else None, kernel_s


def _cut_pieces(work: Work, batch: Batch) -> list[Batch]:
    """Skipping notes a cause for each item, which must not be what sizes a job that has no row for each."""
    has_columns = work.outputs and not work.program.yields
    if len(batch) <= _SKIPPING_ITEMS or work.options.on_error != "skip" or work.is_atomic or has_columns:
        return [batch]
    starts = range(batch.start, batch.stop, _SKIPPING_ITEMS)
    return [batch.cut(start, min(start + _SKIPPING_ITEMS, batch.stop)) for start in starts]


def _run_interruptibly(run: Callable[[], None], request_stop: Callable[[], None]) -> None:
    """Python handles Ctrl-C only on the main thread, and not while that is inside compiled code."""
    if threading.current_thread() is not threading.main_thread():
        run()
        return
    with ThreadPoolExecutor(1) as runner:
        try:
            runner.submit(run).result()
        finally:
            request_stop()


def _replicate(start: AnyArray, threads: int) -> Replicas:
    count, stride = replica_layout(start.nbytes // 8, threads, _REPLICA_BUDGET_BYTES)
    return Replicas(
        start,
        np.zeros(count * stride, part_dtype(start.dtype)),
        count,
        stride,
        0,
        0 if count >= threads else SHARED,
    )


def _fold(replicas: Replicas, kind: TallyKind) -> AnyArray:
    table = replicas.cells.reshape(replicas.count, replicas.stride)[:, : replicas.start.nbytes // 8]
    if kind is TallyKind.SUM:
        return table.sum(axis=0).view(replicas.start.dtype).reshape(replicas.start.shape)
    keys = table.view(np.uint64).max(axis=0).view(table.dtype)
    return read_extremes(keys, kind).reshape(replicas.start.shape)
