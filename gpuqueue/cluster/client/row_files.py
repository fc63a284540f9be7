"""At `submit`: copies a job's rows to files, so that only their places travel through the scheduler."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from gpuqueue.cluster.driver.job import JobSpec
from gpuqueue.cluster.transport.job_rows import INPUT, RESULT, ClientRows, RowContents
from gpuqueue.cluster.transport.result_layout import ResultLayout
from gpuqueue.cluster.transport.row_file import HEADER, HEADER_BYTES, Extent, RowFile, may_hold_more
from gpuqueue.cluster.transport.stored_value import StoredValue, split
from gpuqueue.streams.source import Source

SMALL_BYTES = 64 * 2**10  # fewer go with the job's own messages
RESERVED_BESIDE_BYTES = 16 * 2**20  # a smaller file is not worth a thread


def store_rows(job: JobSpec) -> tuple[JobSpec, ClientRows | None]:
    """The job without its rows, and their files. A job stays whole if they are few, or there is no room."""
    if not may_hold_more():
        return job, None
    plan, source = job.plan, job.held if isinstance(job.held, Source) else None
    result_bytes, layout = _result_room(job, source or plan.source)
    files, contents, bare = {}, RowContents(layout=layout), job
    try:
        with _reserving(result_bytes) as reserved:
            if stored := _store_input([plan.work.constants, source]):
                files[INPUT], (constants, held) = stored
                contents = RowContents(held if source else None, constants, layout)
                plan = replace(plan, work=replace(plan.work, constants={}))
                bare = replace(job, plan=plan, held=None if source else job.held)
            if result_bytes:
                files[RESULT] = reserved()
    except OSError:
        return job, None
    return (replace(bare, rows=contents), ClientRows(files, contents)) if files else (job, None)


def _result_room(job: JobSpec, counted: Source | None) -> tuple[int, ResultLayout | None]:
    """The result file's first size, or 0 if the job needs none, and where its columns lie in it."""
    plan = job.plan
    if plan.output is not None or not plan.work.outputs:
        return 0, None
    if counted is None or plan.work.program.yields or job.until is not None:
        return HEADER_BYTES, None
    if plan.gathered_bytes(counted.count) <= SMALL_BYTES:
        return 0, None
    if plan.work.is_atomic:  # two runs of one chunk may differ, so neither may write in place
        return HEADER_BYTES, None
    layout = ResultLayout(plan.work.outputs, counted.count)
    return layout.end, layout


@contextmanager
def _reserving(size_bytes: int) -> Iterator[Callable[[], RowFile]]:
    """Gives a function that returns a new file. A large one is made meanwhile.

    Where the temporary folder is in memory, reserving a file's room takes longer than filling it.
    """
    if size_bytes < RESERVED_BESIDE_BYTES:
        yield partial(RowFile.create, size_bytes)
        return
    with ThreadPoolExecutor(1, "gpuqueue-reserve") as thread:
        yield thread.submit(RowFile.create, size_bytes).result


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
