"""A job's input and output files: used in place where this worker sees them, and else through the client."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.protocol.wire import answer_to, pack
from gpuqueue.cluster.storage.job_files import JobFiles
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.cluster.worker.runtime import runtime_of
from gpuqueue.core.stop import StopSignal
from gpuqueue.streams.columns.read_limit import read_limit

if TYPE_CHECKING:
    import pyarrow as pa

    from gpuqueue.streams.outputs.output import Output
    from gpuqueue.streams.source import Source


def ask_client(
    worker: Any, client: str, job: str, stop: StopSignal, errand: Callable[..., Any], *args: Any
) -> Any:
    """From a worker's thread: have the job's client call `errand(files, *args)`."""
    asking = runtime_of(worker).errands.ask(client, job, pack((errand, args)))
    return answer_to(worker, asking, stop)


def read_rows(
    worker: Any, plan: Plan, span: Span, most_bytes: int | None, stop: StopSignal
) -> tuple[Source, int]:
    """The rows, and the bytes of their text and lists. Raises MemoryError if those pass `most_bytes`."""
    if not plan.sees_source:
        return ask_client(worker, plan.client, plan.key, stop, _cut, span, most_bytes)
    files = JobFiles(plan.source, None)
    try:
        return _cut(files, span, most_bytes)
    finally:
        if stop.is_set():  # the job may have ended meanwhile, and nothing else would let go of its input
            files.close()


def write_rows(worker: Any, plan: Plan, table: pa.Table, span: Span, stop: StopSignal) -> None:
    from gpuqueue.streams.columns.arrow import compact

    assert plan.output is not None
    if plan.output.is_visible():
        part = plan.output.write_part(table, *span)
        if plan.output.is_folder and isinstance(part, Path):
            _start_writeback(part)
    else:
        ask_client(worker, plan.client, plan.key, stop, _write_part, plan.output, compact(table), span)


def _start_writeback(part: Path) -> None:
    """So that the disk works beside the job, and the sync before publishing finds little left to do."""
    with suppress(FileNotFoundError), part.open("rb") as file:  # gone if the job has just ended
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


# The errands. Each runs on the worker, with no JobFiles, or on the client.


def _cut(files: JobFiles, span: Span, most_bytes: int | None) -> tuple[Source, int]:
    assert files.source is not None
    with read_limit(most_bytes) as limit:
        return files.source.cut(*span), limit.read_bytes


def _write_part(_: JobFiles | None, output: Output, rows: pa.Buffer, span: Span) -> None:
    from gpuqueue.streams.columns.arrow import expand

    output.write_part(expand(rows), *span)
