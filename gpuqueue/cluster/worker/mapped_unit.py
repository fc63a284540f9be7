"""What each task of `gpuqueue.map` calls, under any Dask scheduler."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import dask
from dask.base import tokenize

from gpuqueue.core.batch import to_gpu, to_host
from gpuqueue.core.options import QueueOptions
from gpuqueue.core.result import Result
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.devices import open_engine
from gpuqueue.streams.gpu_arrays import GpuInputs
from gpuqueue.streams.open import open_stream
from gpuqueue.units.work import Work


@dataclass(frozen=True)
class MappedUnit:
    """Runs a unit on one block of a collection, whose first item is at the position `start` of the whole."""

    work: Work
    queue: QueueOptions
    constant_names: frozenset[str]

    @property
    def token(self) -> str:
        """Equal for two calls only if they compute the same, since Dask shares tasks of one name."""
        program = self.work.program
        parts = program.fingerprint, program.identity, self.work.constants, self.work.options, self.queue
        return tokenize(*parts)

    def arrays(self, block: Any, start: int, gives_cupy: bool) -> dict[str, AnyArray]:
        move = to_gpu if gives_cupy else to_host
        return {name: move(array) for name, array in self._run(block, start).items()}

    def frame(self, partition: Any, start: int) -> Any:
        return self._run(partition, start).to_pandas().set_axis(partition.index)

    def _run(self, block: Any, start: int) -> Result:
        device = self.queue.device
        engine = open_engine(dask.config.get("gpuqueue.device", "auto") if device == "auto" else device)
        block = GpuInputs(runs_here=engine.device == "gpu").adopt(block)
        source = open_stream(block, self.work.program.parameters, self.constant_names, first_row=start)
        stop = start + source.count
        self.work.options.check_count(stop)
        outcome = engine.run(self.work, source.read(start, stop), replace(self.queue, device=engine.device))
        return self.work.result(outcome, source.layout)
