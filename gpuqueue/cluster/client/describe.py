"""On the client: checks what the user gave, translates the unit, and opens the files of a job."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpuqueue.cluster.client.dask_input import is_on_cluster, open_dask_stream
from gpuqueue.cluster.driver.job import JobSpec, check_gathered, gather_limit_bytes
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.protocol.dask_stream import DaskStream
from gpuqueue.cluster.protocol.sent_until import SentUntil
from gpuqueue.cluster.storage.checkpoint import Checkpoint
from gpuqueue.cluster.storage.manifest import job_identity, stored_input, stored_seed
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.core.batch import is_cupy, to_host
from gpuqueue.core.errors import InputError
from gpuqueue.core.options import QueueOptions, RunOptions, check_constants, pick_seed
from gpuqueue.core.types import Role
from gpuqueue.core.until import Until, check_until
from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.streams.gpu_arrays import GpuInputs
from gpuqueue.streams.open import kept_names, open_stream
from gpuqueue.streams.source import Source
from gpuqueue.streams.stores.address import is_remote, local_path, without_credentials
from gpuqueue.units.prepare import prepare
from gpuqueue.units.unit import unit_for


@dataclass(frozen=True)
class Destinations:
    """Where a job's results go."""

    output: str | os.PathLike[str] | None
    keep: str | Iterable[str] | None
    overwrite: bool
    checkpoint: str | os.PathLike[str] | None


def describe_job(
    client: str,
    unit: Any,
    stream: Any,
    constants: Mapping[str, Any] | None,
    run: RunOptions,
    queue: QueueOptions,
    storage: Destinations,
    priority: int,
    until: Until | None = None,
) -> JobSpec:
    unit = unit_for(unit, stream, check_constants(constants))
    check_until(until, unit.parameters)
    sent_until = None if until is None else SentUntil(until)
    constant_names = frozenset(check_constants(constants))
    request = ColumnRequest(unit.parameters, constant_names, kept_names(storage.keep))
    if request.keep and storage.output is None:
        raise InputError(
            "keep copies columns into an output, but there is none; add output= (-o), or drop keep"
        )
    inputs = GpuInputs(runs_here=False)
    stream, constants = inputs.adopt(stream), inputs.adopt(constants)
    wants_cupy = inputs.wants_cupy or _has_cupy(stream) or _has_cupy(constants)
    stream, constants = _on_host(stream), _on_host(constants)
    with ExitStack() as undo:
        opened: Source | DaskStream
        if is_on_cluster(stream):
            is_atomic = any(parameter.role is Role.ATOMIC for parameter in unit.parameters)
            opened = open_dask_stream(stream, request, whole=is_atomic)
            source, count, item_bytes = None, sum(opened.lengths or ()), 0.0
        else:
            opened = source = open_stream(stream, unit.parameters, constant_names, keep=request.keep)
            undo.callback(source.close)
            count, item_bytes = source.count, source.item_bytes()
        run.check_count(count)
        work = prepare(unit, opened.column_names, constants, run, opened.quotients)
        in_plan = source is not None and source.is_small
        plan = Plan(
            keys.new_job_key(), client, work, queue, priority, source if in_plan else None, None, None
        )
        limit_bytes = gather_limit_bytes()
        if storage.output is None:
            check_gathered(plan.gathered_bytes(count) if until is None else 0, limit_bytes)
        else:
            from gpuqueue.streams.outputs.open import open_job_output

            output = open_job_output(storage.output, storage.overwrite, work, source)
            undo.callback(output.abandon)
            if until is None:
                output.check_room()
            plan = replace(plan, output=output)
        identity = None
        if storage.checkpoint is not None:
            checkpoint = _checkpoint(storage.checkpoint, plan)
            fingerprint = opened.fingerprint(stored_input(checkpoint.folder))
            identity = job_identity(work, fingerprint, plan.output is not None)
            checkpoint.check(identity)
            plan = replace(plan, checkpoint=checkpoint)
        undo.pop_all()
    return JobSpec(
        plan, None if in_plan else opened, item_bytes, limit_bytes, identity, wants_cupy, sent_until
    )


def _has_cupy(given: Any) -> bool:
    return any(map(is_cupy, given.values() if isinstance(given, Mapping) else [given]))


def _on_host(given: Any) -> Any:
    if isinstance(given, Mapping) and _has_cupy(given):
        return {name: to_host(value) for name, value in given.items()}
    return to_host(given)


def job_seed(seed: int | None, checkpoint: str | os.PathLike[str] | None) -> int:
    """For a `seed` of None, that of the checkpoint if it has one, and else a new one."""
    if seed is None and checkpoint is not None:
        seed = stored_seed(_checkpoint_path(checkpoint))
    return pick_seed(seed)


def _checkpoint_path(folder: str | os.PathLike[str]) -> Path:
    if is_remote(folder):
        raise InputError(
            f"the checkpoint {without_credentials(folder)} is not a local path, and a checkpoint needs locks "
            "and renames; name a folder on a disk that the workers share"
        )
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise InputError(f"checkpoint={folder!r} is not a local path; name a folder")
    return local_path(folder).resolve()


def _checkpoint(folder: str | os.PathLike[str], plan: Plan) -> Checkpoint:
    path = _checkpoint_path(folder)
    if plan.work.is_atomic:
        raise InputError(
            "a unit with an Atomic parameter runs as one chunk, so it takes no checkpoint; drop it"
        )
    if plan.output and isinstance(plan.output.path, Path) and path.is_relative_to(plan.output.path):
        raise InputError(f"the checkpoint {path} is in the output's place; give a folder beside it")
    return Checkpoint(path)
