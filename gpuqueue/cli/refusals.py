"""What `gpuqueue run` refuses before it starts a cluster or connects to one."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuqueue.core.errors import InputError
from gpuqueue.core.options import QueueOptions, RunOptions, check_integer
from gpuqueue.streams.source import Source
from gpuqueue.units.work import Work


def check_options(timeout_s: float | None, priority: int, checkpoint: str | None) -> None:
    """The checks that need not wait for the input to be read."""
    from gpuqueue.service import MAX_PRIORITY

    if timeout_s is not None and not 0 < timeout_s < math.inf:
        raise InputError(f"--timeout-s {timeout_s:g} is not a time limit; give a number of seconds above 0")
    check_integer("priority", priority, -MAX_PRIORITY, MAX_PRIORITY)
    if checkpoint is not None:
        from gpuqueue.cluster.client.describe import job_seed

        job_seed(None, checkpoint)  # it looks into the folder, and so refuses an address or a file


def output_paths(path: str | None, overwrite: bool, work: Work, source: Source) -> list[Path]:
    """The paths that the job may write, once it is known that its rows have room there or in memory."""
    if path is None:
        from gpuqueue.cluster.driver.job import check_gathered, gather_limit_bytes

        if not work.program.yields:
            check_gathered(source.count * work.row_bytes, gather_limit_bytes())
        return []
    from gpuqueue.streams.outputs.open import open_job_output

    output = open_job_output(path, overwrite, work, source)
    try:
        output.check_room()
    finally:
        output.abandon()
    return output.paths


def check_side_files(paths: Sequence[str | None], others: Sequence[object]) -> None:
    """A long job must not end on a mistyped --stats or --report."""
    taken = [path.resolve() for path in others if isinstance(path, Path)]
    for path in (Path(path).resolve() for path in paths if path is not None):
        if any(path.is_relative_to(other) for other in taken):
            raise InputError(f"{path} is already this job's unit, input or output; choose another name")
        if path.is_dir() or not (
            path.parent.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)
        ):
            raise InputError(f"cannot write the file {path}; create its folder, or choose another name")
        taken.append(path)


def check_checkpoint(
    unit: Any, source: Source, constants: Mapping[str, Any], run: RunOptions, options: Mapping[str, Any]
) -> None:
    """Describes the job as `Service.submit` will with these `options`, and so refuses what that would."""
    if options["checkpoint"] is None:
        return  # the import below would hold up the cluster's start by half a second
    from gpuqueue.cluster.client.describe import Destinations, describe_job, job_seed

    run = replace(run, seed=job_seed(options["seed"], options["checkpoint"]))
    storage = Destinations(options["output"], options["keep"], options["overwrite"], options["checkpoint"])
    output = describe_job("", unit, source, constants, run, QueueOptions(), storage, 0).plan.output
    if output is not None:
        output.abandon()
