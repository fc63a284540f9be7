"""Runs a batch on the GPU: places what its items share, runs its pieces two at a time, and joins them."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np

from gpuqueue.core.batch import Batch, is_cupy
from gpuqueue.core.options import QueueOptions
from gpuqueue.core.outcome import Outcome, lowest_failures
from gpuqueue.core.stats import merge_stats
from gpuqueue.core.stop import StopSignal
from gpuqueue.core.types import AnyArray, Role
from gpuqueue.engine.gpu.context import GpuContext
from gpuqueue.engine.gpu.errors import cuda_errors
from gpuqueue.engine.gpu.piece_run import BatchRun, PieceReport, PieceRun
from gpuqueue.engine.gpu.pieces import cut_pieces
from gpuqueue.engine.gpu.stream_slot import GpuMemory, StreamSlot
from gpuqueue.engine.gpu.tallies import GpuTallies
from gpuqueue.engine.native.arguments import Word, array_words, constant_words
from gpuqueue.engine.native.memory import HostMemory
from gpuqueue.engine.native.outputs import allocate_columns
from gpuqueue.engine.native.yielded_rows import RowBlock
from gpuqueue.units.work import Work

_OVERLAPPING_PIECES = 2


class GpuEngine:
    """Runs a batch on this process's GPU."""

    device = "gpu"

    def __init__(self) -> None:
        with cuda_errors("opening the GPU"):
            self._context = GpuContext()
        self.name = self._context.name
        self._uploading = threading.Lock()
        self._constants: weakref.WeakKeyDictionary[Work, tuple[dict[str, list[Word]], list[AnyArray]]] = (
            weakref.WeakKeyDictionary()
        )

    def run(self, work: Work, batch: Batch, options: QueueOptions, stop: StopSignal | None = None) -> Outcome:
        with cuda_errors(work.program.name), cupy.cuda.Device(self._context.id):
            return self._run(work, batch, options, stop or StopSignal())

    def _run(self, work: Work, batch: Batch, options: QueueOptions, stop: StopSignal) -> Outcome:
        began_s, program = time.perf_counter(), work.program
        stays_on_gpu = batch.is_on_gpu or any(map(is_cupy, work.constants.values()))
        # Results belong to the caller's stream, on which its inputs may also still be in the making.
        columns = allocate_columns(work, len(batch), GpuMemory() if stays_on_gpu else HostMemory())
        sums, atomics = (
            {p.name: cupy.empty(work.constants[p.name].shape, p.dtype) for p in program.having(role)}
            for role in (Role.TALLY, Role.ATOMIC)
        )
        cupy.cuda.get_current_stream().synchronize()

        with self._context.stream_slot() as stream_slot:
            tallies = GpuTallies(work)
            fields = dict(self._constant_fields(work, stream_slot))
            fields |= {name: replicas.words() for name, replicas in tallies.replicas.items()}
            for name, array in atomics.items():
                stream_slot.copy(array, stream_slot.upload(work.constants[name]))
                fields[name] = array_words(array)
            run = BatchRun(
                self._context,
                self._context.load(program),
                work,
                options,
                fields,
                tallies,
                batch.start,
                columns,
                stays_on_gpu,
            )

            pieces = cut_pieces(work, batch, not stays_on_gpu, stream_slot.available_bytes)
            if len(pieces) == 1:
                parts = [PieceRun(run, batch, stream_slot, stop).finish()]
            else:
                stream_slot.stream.synchronize()
                parts = self._run_overlapped(run, pieces, stop)

            for name, array in sums.items():
                tallies.fold(name, array, run.loaded.any_kernel(), stream_slot)
            if not stays_on_gpu:
                sums, atomics = (
                    {name: stream_slot.download(a) for name, a in arrays.items()}
                    for arrays in (sums, atomics)
                )
            stream_slot.stream.synchronize()
            copy_s = stream_slot.take_copy_s() + sum(part.copy_s for part in parts)

        index = None
        if program.yields:
            index, columns = _join_rows([part.rows for part in parts if part.rows], stays_on_gpu)
        failed_indices = np.concatenate([part.failed_indices for part in parts])
        failures = lowest_failures(failure for part in parts for failure in part.failures)
        launches = merge_stats(stats for part in parts for stats in part.launches)
        stats = launches.but(
            device=self.device,
            device_name=self.name,
            kind=launches.kind or ("inplace" if options.kind == "auto" else options.kind),
            failed=len(failed_indices),
            yielded=0 if index is None else len(index),
            copy_s=copy_s,
            wall_s=time.perf_counter() - began_s,
        )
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

    def _constant_fields(self, work: Work, stream_slot: StreamSlot) -> dict[str, list[Word]]:
        uploads: list[AnyArray] = []

        def upload(array: AnyArray) -> AnyArray:
            uploads.append(stream_slot.upload(array))
            return uploads[-1]

        with self._uploading:
            if work not in self._constants:
                fields = constant_words(work, upload)
                if uploads:
                    stream_slot.stream.synchronize()  # other streams will read them
                self._constants[work] = fields, uploads
            return self._constants[work][0]

    def _run_overlapped(self, run: BatchRun, pieces: Sequence[Batch], stop: StopSignal) -> list[PieceReport]:
        """One piece's copies and last long items overlap the next piece's kernel."""
        halt = StopSignal()

        def run_piece(piece: Batch) -> PieceReport:
            halt.raise_if_set()
            with self._context.stream_slot() as stream_slot:
                return PieceRun(run, piece, stream_slot, halt).finish()

        # Two pieces at once would run twice the capacity.
        with (
            ThreadPoolExecutor(1 if run.options.capacity else _OVERLAPPING_PIECES) as threads,
            stop.calling(halt.set),
        ):
            try:
                return list(threads.map(run_piece, pieces))  # in order, so the lowest failure is raised
            finally:
                halt.set()


def _join_rows(blocks: list[RowBlock], stays_on_gpu: bool) -> RowBlock:
    """The pieces' rows. On the GPU even one block is copied, so that it belongs to the caller's stream."""
    if len(blocks) == 1 and not stays_on_gpu:
        return blocks[0]
    columns = {name: np.concatenate([block.columns[name] for block in blocks]) for name in blocks[0].columns}
    rows = RowBlock(np.concatenate([block.items for block in blocks]), columns)
    if stays_on_gpu:
        cupy.cuda.get_current_stream().synchronize()  # before the pieces' streams reuse the blocks
    return rows
