"""Runs one piece of a batch: uploads it, launches its slices, and downloads its rows."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cupy
import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.batch import Batch
from gpuqueue.core.errors import ItemError
from gpuqueue.core.options import QueueOptions
from gpuqueue.core.stats import Stats
from gpuqueue.core.stop import StopSignal
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.gpu.context import GpuContext, LoadedProgram
from gpuqueue.engine.gpu.kernel import Kernel
from gpuqueue.engine.gpu.stream_slot import StreamSlot
from gpuqueue.engine.gpu.tallies import GpuTallies
from gpuqueue.engine.native.arenas import Arenas
from gpuqueue.engine.native.arguments import Arguments, Word, address, column_words
from gpuqueue.engine.native.busy_clock import KernelTime
from gpuqueue.engine.native.failures import null_rows, raise_verdict, skipped
from gpuqueue.engine.native.launch import WARP_LANES, Launch, new_launch
from gpuqueue.engine.native.outputs import allocate_columns
from gpuqueue.engine.native.pools import Pools
from gpuqueue.engine.native.yield_arena import YieldArena, affordable_lanes
from gpuqueue.engine.native.yielded_rows import RowBlock
from gpuqueue.engine.tuning.schedule import Grid, Schedule, plan_grid, spare_bytes, spawning_schedule
from gpuqueue.engine.tuning.tuner import Slice
from gpuqueue.units.work import Work

_MOST_RESIDENT_LANES = 2048  # on one multiprocessor of any GPU
_PARKING_BYTES = 512 << 20


@dataclass(frozen=True)
class BatchRun:
    """What the pieces of one batch share."""

    context: GpuContext
    loaded: LoadedProgram
    work: Work
    options: QueueOptions
    fields: Mapping[str, list[Word]]  # of every parameter that is not a column
    tallies: GpuTallies
    start: int
    columns: Mapping[str, AnyArray]  # the whole batch's outputs, on the host or on the GPU
    stays_on_gpu: bool


class PieceReport(NamedTuple):
    """What the run of one piece gives back."""

    failed_indices: NDArray[np.int64]
    failures: tuple[ItemError, ...]
    launches: list[Stats]
    copy_s: float
    rows: RowBlock | None  # if the unit yields


class PieceRun:
    """Runs one piece on one stream."""

    def __init__(self, run: BatchRun, piece: Batch, stream_slot: StreamSlot, stop: StopSignal) -> None:
        self._run = run
        self._piece = piece
        self._stream_slot = stream_slot
        self._stop = stop
        self._uploads: list[AnyArray] = []

        rows = slice(piece.start - run.start, piece.stop - run.start)
        self._targets = [whole if len(whole) == len(piece) else whole[rows] for whole in run.columns.values()]
        self._outputs = (
            self._targets
            if run.stays_on_gpu
            else [*allocate_columns(run.work, len(piece), stream_slot).values()]
        )
        self._arguments = Arguments(
            run.work, {**run.fields, **column_words(run.work.program, piece, self._upload)}, self._outputs
        )
        nulls = null_rows(piece)
        self._nulls = None if nulls is None else self._upload(nulls)
        self._causes = cupy.zeros(len(piece), np.uint32) if run.work.options.on_error == "skip" else None
        self._any_skipped = False
        self._row = 0  # the first that has not run
        self._capacity = run.options.capacity
        self._arena: YieldArena | None = None
        if run.work.program.yields:
            resident = min(
                len(piece), run.context.processors * _MOST_RESIDENT_LANES, self._capacity or len(piece)
            )
            lanes = affordable_lanes(run.work, resident)
            self._capacity = lanes if lanes < resident else self._capacity
            self._arena = YieldArena(
                stream_slot,
                run.work,
                piece,
                self._failed_rows(),
                segments=1,
                lanes=lanes,
                downloads=not run.stays_on_gpu,
            )

    def finish(self) -> PieceReport:
        """Fills the piece's rows of the run's columns, and returns its failures and stats."""
        run, piece = self._run, self._piece
        launches = []
        while (items := len(piece) - self._row) > 0:
            self._stop.raise_if_set()
            if run.work.program.spawns:
                launches.append(self._run_slice(Slice(spawning_schedule(run.options), items))[0])
            else:
                launches.append(run.loaded.planner(run.options).run_next(items, self._row, self._run_slice))

        causes = self._stream_slot.download(self._causes) if self._any_skipped else np.empty(0, np.uint32)
        failed_rows, failures = skipped(run.work, piece, causes)
        for target, output in zip(self._targets, self._outputs, strict=True):
            if target is not output:
                self._stream_slot.download(output, target)
            if len(failed_rows):
                target[failed_rows] = 0
        failed_indices = failed_rows + piece.start
        rows = self._arena.finish(failed_indices) if self._arena else None
        if len(failed_rows) or rows:
            self._stream_slot.stream.synchronize()
        return PieceReport(failed_indices, failures, launches, self._stream_slot.take_copy_s(), rows)

    def _failed_rows(self) -> Callable[[], NDArray[np.int64]]:
        """It holds no reference to this run, whose arrays would else wait for the garbage collector."""
        causes, stream_slot = self._causes, self._stream_slot
        return lambda: np.empty(0, np.int64) if causes is None else stream_slot.download(causes).nonzero()[0]

    def _pack(self, row: int, pools: Pools | None = None) -> bytes:
        return self._arguments.pack(
            row, pools.fields if pools else (), self._arena.words() if self._arena else ()
        )

    def _upload(self, array: AnyArray) -> AnyArray:
        self._uploads.append(self._stream_slot.upload(array))
        return self._uploads[-1]

    def _run_slice(self, planned: Slice) -> tuple[Stats, KernelTime]:
        run, stream_slot = self._run, self._stream_slot
        schedule, row, items = planned.schedule, self._row, planned.items
        program = run.work.program
        guarded = run.work.options.max_steps is not None or self._nulls is not None
        kernel, compile_s = run.loaded.kernel(schedule.form, guarded)
        launch = self._new_launch(schedule, row, items)
        grid = self._plan_grid(kernel, schedule, items, self._capacity)
        if self._arena and grid.slots * kernel.sizes.parking_bytes > _PARKING_BYTES:
            # Each thread needs a place to park, and `inplace` has many more than are resident.
            grid = self._plan_grid(
                kernel, schedule, items, self._plan_grid(kernel, schedule, None, self._capacity).slots
            )
        pools = None
        if program.pools:
            # Slots beyond the resident lanes would only cost memory.
            slots = min(grid.slots, self._plan_grid(kernel, schedule, None, None).slots)
            pools = Pools(stream_slot, program, self._measure(kernel, launch, row), slots, WARP_LANES)
            grid = self._plan_grid(kernel, schedule, items, pools.slots)
        launch.capacity = grid.slots
        spare = cupy.cuda.alloc(spare_bytes(schedule, grid, kernel.sizes.spare_bytes))
        launch.spare = spare.ptr
        arenas = Arenas(stream_slot, launch, kernel.sizes.child_bytes) if program.spawns else None
        if self._arena:
            self._arena.attach(launch, grid.blocks * grid.block_threads, kernel.sizes)
        shared_bytes = 8 * run.tallies.lane_cells * grid.block_threads

        def enqueue() -> None:
            arguments = (self._pack(row, pools), bytes(launch))
            kernel.launch(
                "gpuqueue_run",
                grid.blocks,
                grid.block_threads,
                arguments,
                stream_slot.stream.ptr,
                shared_bytes,
            )

        time = KernelTime(0.0, 0.0, ran_alone=True)
        while True:
            time += run.context.clock.time(
                lambda: stream_slot.run(enqueue, bool(launch.resuming), self._stop)
            )
            if self._arena and self._arena.renew_if_full(stream_slot.counters, launch):
                continue
            if not (arenas and arenas.grow_if_full(stream_slot.counters, program.name)):
                break
        raise_verdict(stream_slot.counters, run.work, self._piece, row)
        self._any_skipped |= bool(stream_slot.counters.any_skipped)
        figures = stream_slot.counters.figures(
            items, stream_slot.download(arenas.pass_sizes) if arenas else None
        )
        self._row += items
        return Stats(
            kind=schedule.reported_kind, kernel_s=time.counted_s, compile_s=compile_s, **figures
        ), time

    def _new_launch(self, schedule: Schedule, row: int, items: int) -> Launch:
        launch = new_launch(self._run.work.options, self._piece.start + row, items)
        launch.burst, launch.round_bursts = schedule.burst, schedule.round_bursts
        launch.screens, launch.inner_slack = schedule.screens, schedule.inner_slack
        launch.claim, launch.max_idle_lanes = schedule.claim, schedule.max_idle_lanes
        if self._nulls is not None:
            launch.nulls = address(self._nulls) + row
        if self._causes is not None:
            launch.failures = address(self._causes) + row * self._causes.itemsize
        self._stream_slot.attach(launch)
        self._run.tallies.attach(launch)
        return launch

    def _plan_grid(self, kernel: Kernel, schedule: Schedule, items: int | None, capacity: int | None) -> Grid:
        run = self._run
        return plan_grid(
            schedule,
            None if run.work.program.spawns else items,
            capacity,
            run.context.processors,
            lambda threads: kernel.resident_blocks(threads, 8 * run.tallies.lane_cells),
        )

    def _measure(self, kernel: Kernel, launch: Launch, row: int) -> list[int]:
        longest = cupy.zeros(len(self._run.work.program.pools), np.int64)
        arguments = (self._pack(row), bytes(launch), struct.pack("Q", address(longest)))
        kernel.launch(
            "gpuqueue_measure", self._run.context.processors, 256, arguments, self._stream_slot.stream.ptr
        )
        return list(self._stream_slot.download(longest).tolist())
