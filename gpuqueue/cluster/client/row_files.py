"""At `submit`: copies a job's rows to files, so that only their places travel through the scheduler."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpuqueue.cluster.driver.job import JobSpec
from gpuqueue.cluster.transport.job_rows import INPUT, RESULT, ClientRows, RowContents
from gpuqueue.cluster.transport.result_layout import ResultLayout
from gpuqueue.cluster.transport.row_file import HEADER, HEADER_BYTES, Extent, RowFile, may_hold_more
from gpuqueue.cluster.transport.stored_value import StoredValue, split
from gpuqueue.streams.source import Source

SMALL_BYTES = 64 * 2**10  # fewer go with the job's own messages


def store_rows(job: JobSpec) -> tuple[JobSpec, ClientRows | None]:
    """The job without its rows, and their files. A job stays whole if they are few, or there is no room."""
    if not may_hold_more():
        return job, None
    plan, source = job.plan, job.held if isinstance(job.held, Source) else None
    files, contents, bare = {}, RowContents(), job
    try:
        if stored := _store_input([plan.work.constants, source]):
            files[INPUT], (constants, held) = stored
            contents = RowContents(held if source else None, constants)
            plan = replace(plan, work=replace(plan.work, constants={}))
            bare = replace(job, plan=plan, held=None if source else job.held)
        if plan.output is None and plan.work.outputs:
            counted = source or plan.source
            if counted is None or plan.work.program.yields or job.until is not None:
                files[RESULT] = RowFile.create(HEADER_BYTES)
            elif plan.gathered_bytes(counted.count) > SMALL_BYTES:
                # With an Atomic, two runs of one chunk may differ, so neither may write in place.
                layout = None if plan.work.is_atomic else ResultLayout(plan.work.outputs, counted.count)
                files[RESULT] = RowFile.create(layout.end if layout else HEADER_BYTES)
                contents = replace(contents, layout=layout)
    except OSError:
        return job, None
    return (replace(bare, rows=contents), ClientRows(files, contents)) if files else (job, None)


def _store_input(values: list[Any]) -> tuple[RowFile, list[StoredValue]] | None:
    last, stored = HEADER, []
    writes: list[tuple[Extent, Any]] = []
    for parts in map(split, values):
        extents = [last := last.followed_by(len(part)) for part in parts]
        writes += zip(extents, parts, strict=True)
        stored.append(StoredValue(tuple(extents)))
    if last.end <= SMALL_BYTES:
        return None
    file = RowFile.create(last.end)
    for extent, part in writes:
        file.write(extent.offset, part)
    return file, stored
