"""Fills an empty compile cache on all cores, so that a benchmark does not wait for one kernel at a time."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from gpuqueue.core.options import RunOptions
from gpuqueue.engine.gpu.nvrtc import compile_cubin
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.engine.tuning.cost_model import UnitCosts
from gpuqueue.engine.tuning.schedule import UNREFILLED_KINDS
from gpuqueue.units.prepare import prepare
from gpuqueue.units.unit import Unit


@contextmanager
def empty_cache() -> Iterator[None]:
    """So that nothing has been tuned beforehand."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GPUQUEUE_CACHE_DIR"] = folder
        yield


def compile_ahead(
    threads: Executor, unit: Unit, columns: Mapping[str, Any], constants: Mapping[str, Any]
) -> None:
    """Starts on each kernel that `auto` may try. One that fails will fail again in the job that needs it."""
    import cupy

    program = prepare(unit, frozenset(columns), constants, RunOptions()).program
    for kind in (*UnitCosts.of(program).refilling_kinds, *UNREFILLED_KINDS):
        source = kernel_source(program, kind)
        threads.submit(compile_cubin, source, cupy.cuda.Device().compute_capability, program.fastmath)
