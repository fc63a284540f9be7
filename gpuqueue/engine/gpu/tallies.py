"""A run's tallies on the GPU."""

from __future__ import annotations

import struct

import cupy
import numpy as np

from gpuqueue.core.complex_parts import part_dtype
from gpuqueue.core.tally_kind import TallyKind
from gpuqueue.core.types import AnyArray, Role
from gpuqueue.engine.gpu.kernel import Kernel
from gpuqueue.engine.gpu.stream_slot import StreamSlot
from gpuqueue.engine.native.arguments import address
from gpuqueue.engine.native.launch import WARP_LANES, Launch
from gpuqueue.engine.native.tallies import Replicas, read_extremes, replica_layout
from gpuqueue.units.work import Work

# kernels/unit/tally.cuh
_LANE_CELLS = 8
_LANE_CELL_REPLICAS = 64

_MOST_REPLICAS = 1024
_REPLICA_BUDGET_BYTES = 4 << 20  # for each tally, so that the replicas stay in the L2 cache
_FOLD_BLOCK_THREADS = 256


class GpuTallies:
    """The replicas of each tally. The smallest sums get the lanes' private cells, while those last."""

    def __init__(self, work: Work) -> None:
        self.lane_cells = 0
        self._lane_float_cells = 0
        starts = {tally.name: work.constants[tally.name] for tally in work.program.having(Role.TALLY)}
        self._lane_sums = cupy.zeros(_LANE_CELL_REPLICAS * _LANE_CELLS, np.uint64) if starts else None
        self._kinds = {name: work.program.tally_kind(name) for name in starts}
        by_size = sorted(starts, key=lambda name: starts[name].nbytes)
        placed = {name: self._place(starts[name], self._kinds[name]) for name in by_size}
        self.replicas = {name: placed[name] for name in starts}

    def _place(self, start: AnyArray, kind: TallyKind) -> Replicas:
        first, cells = self.lane_cells, start.nbytes // 8
        if first + cells > _LANE_CELLS or kind is not TallyKind.SUM:
            count, stride = replica_layout(cells, _MOST_REPLICAS, _REPLICA_BUDGET_BYTES)
            return Replicas(start, cupy.zeros(count * stride, part_dtype(start.dtype)), count, stride)
        self.lane_cells += cells
        if start.dtype.kind in "fc":
            self._lane_float_cells |= (1 << self.lane_cells) - (1 << first)
        return Replicas(start, self._lane_sums, _LANE_CELL_REPLICAS, _LANE_CELLS, first, first)

    def attach(self, launch: Launch) -> None:
        if self.lane_cells:
            launch.lane_cell_sums = address(self._lane_sums)
            launch.lane_cells = self.lane_cells
            launch.lane_float_cells = self._lane_float_cells

    def fold(self, name: str, sums: AnyArray, kernel: Kernel, stream_slot: StreamSlot) -> None:
        """Write the tally's values to `sums`. Any kernel of the program will do."""
        replicas, kind = self.replicas[name], self._kinds[name]
        if cells := sums.nbytes // 8:
            fields = (
                replicas.address,
                address(sums),
                cells,
                replicas.stride,
                replicas.count,
                sums.dtype.kind in "fc",
                kind.value,
            )
            blocks = -(-cells * WARP_LANES // _FOLD_BLOCK_THREADS)
            kernel.launch(
                "gpuqueue_fold",
                blocks,
                _FOLD_BLOCK_THREADS,
                [struct.pack("7Q", *fields)],
                stream_slot.stream.ptr,
            )
            if kind is not TallyKind.SUM:
                stream_slot.copy(sums, stream_slot.upload(read_extremes(stream_slot.download(sums), kind)))
