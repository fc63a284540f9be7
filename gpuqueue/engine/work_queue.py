"""Runs a unit over a stream on one device, with no Dask."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from gpuqueue.core.batch import Batch, is_cupy, to_gpu, to_host
from gpuqueue.core.layout import Layout
from gpuqueue.core.options import QueueOptions, RunOptions, check_constants, pick_seed
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.result import Result
from gpuqueue.core.types import AnyArray
from gpuqueue.core.until import Until, check_until, is_enough
from gpuqueue.engine.devices import open_engine
from gpuqueue.engine.early_stop import run_until
from gpuqueue.streams.gpu_arrays import GpuInputs
from gpuqueue.streams.open import open_stream
from gpuqueue.units.prepare import prepare
from gpuqueue.units.unit import unit_for
from gpuqueue.units.work import Work


class WorkQueue:
    """One device and the way it shares items among its lanes. What is left out is tuned.

    `kind` is auto, inplace, warps, threads or multipass; `device` is auto, gpu, cpu or python. `capacity`
    bounds the items that run at once. A warp refills when the busy share of its lanes is below
    `min_utilization`.
    """

    def __init__(
        self,
        *,
        kind: str = "auto",
        device: str = "auto",
        capacity: int | None = None,
        min_utilization: float | None = None,
    ) -> None:
        self.options = QueueOptions(kind, device, capacity, min_utilization)
        self._engine = open_engine(device)

    @property
    def device(self) -> str:
        """The device that runs the items: gpu, cpu or python."""
        return self._engine.device

    def consume(
        self,
        unit: Any,
        stream: Any,
        *,
        constants: Mapping[str, Any] | None = None,
        seed: int | None = 0,
        max_steps: int | None = None,
        on_error: str = "raise",
        first_index: int = 0,
        until: Until | None = None,
    ) -> Result:
        """Run `unit` on every item of `stream`: a count, columns by name, a grid, a table or a file's path.

        `seed=None` picks a seed, which `result.seed` reports. `first_index` is the first item's index.
        `until` is asked now and then about the result of the first items, and ends the run once it is true.
        """
        began_s = time.perf_counter()
        run_options = RunOptions(pick_seed(seed), max_steps, on_error, first_index)
        inputs = GpuInputs(runs_here=self.device == "gpu")
        stream, constants = inputs.adopt(stream), inputs.adopt(check_constants(constants))
        unit = unit_for(unit, stream, constants)
        check_until(until, unit.parameters)
        with open_stream(stream, unit.parameters, frozenset(constants)) as source:
            run_options.check_count(source.count)
            work = prepare(unit, source.column_names, constants, run_options, source.quotients)

            def run(start: int, stop: int) -> Outcome:
                return self._run(work, source.read(start, stop), inputs)

            def result_of(outcome: Outcome, layout: Layout | None = None) -> Result:
                stats = outcome.stats.but(wall_s=time.perf_counter() - began_s)
                return work.result(replace(outcome, stats=stats.but(workers={"local": stats})), layout)

            if until is None:
                return result_of(run(0, source.count), source.layout)
            outcome, has_stopped = run_until(
                run, source.count, self.device, lambda first: is_enough(until, result_of(first))
            )
            return result_of(outcome, None if has_stopped else source.layout)

    def _run(self, work: Work, batch: Batch, inputs: GpuInputs) -> Outcome:
        """The outcome is in the memory where the caller's libraries expect it."""
        outcome = self._engine.run(work, batch, self.options)
        if inputs.wants_numpy:
            return _moved(outcome, to_host)
        if inputs.wants_cupy or (
            self.device != "gpu" and (batch.is_on_gpu or any(map(is_cupy, work.constants.values())))
        ):
            return _moved(outcome, to_gpu)
        return outcome

    def __repr__(self) -> str:
        return f"WorkQueue(kind={self.options.kind!r}, device={self.device!r})"


def _moved(outcome: Outcome, move: Callable[[AnyArray], AnyArray]) -> Outcome:
    columns, tallies, atomics = (
        {name: move(array) for name, array in arrays.items()}
        for arrays in (outcome.columns, outcome.tallies, outcome.atomics)
    )
    index = None if outcome.index is None else move(outcome.index)
    return replace(outcome, columns=columns, tallies=tallies, atomics=atomics, index=index)
