"""Fills an empty compile cache on all cores, so that a benchmark does not wait for one kernel at a time."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gpuqueue.core.options import RunOptions
from gpuqueue.engine.tuning.cost_model import UnitCosts
from gpuqueue.engine.tuning.schedule import UNREFILLED_KINDS, KernelForm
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
    """Starts on the kernels that `auto` tries first. One that fails will fail again in its job."""
    import cupy

    from gpuqueue.engine.gpu.kernel import compile_form

    program = prepare(unit, frozenset(columns), constants, RunOptions()).program
    costs, arch = UnitCosts.of(program), cupy.cuda.Device().compute_capability
    starts = [costs.start(kind, 1, 1) for kind in (*costs.refilling_kinds, *UNREFILLED_KINDS)]
    starts += [costs.allowing(replace(start, stocks=True)) for start in starts]
    for form in {start.form for start in starts} | {KernelForm(start.kind) for start in starts}:
        threads.submit(compile_form, program, form, False, arch)
