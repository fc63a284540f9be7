"""A job's input and output files: used in place where this worker sees them, and else through the client."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuqueue.cluster.courier import JobFiles, ask_client
from gpuqueue.cluster.job import Plan
from gpuqueue.cluster.ranges import Span
from gpuqueue.core.result import Result
from gpuqueue.core.stop import StopSignal

if TYPE_CHECKING:
    import pyarrow as pa

    from gpuqueue.streams.outputs.output import Output
    from gpuqueue.streams.source import Source


def read_rows(worker: Any, plan: Plan, span: Span, stop: StopSignal) -> Source:
    assert plan.source is not None
    if plan.sees_source:
        return plan.source.cut(*span)
    return ask_client(worker, plan.client, plan.key, stop, _cut, span)


def write_rows(worker: Any, plan: Plan, table: pa.Table, span: Span, stop: StopSignal) -> None:
    from gpuqueue.streams.columns.arrow import compact

    assert plan.output is not None
    if plan.output.is_visible():
        part = plan.output.write_part(table, *span)
        if plan.output.is_folder:
            _start_writeback(part)
    else:
        ask_client(worker, plan.client, plan.key, stop, _write_part, plan.output, compact(table), span)


def _start_writeback(part: Path) -> None:
    """So that the disk works beside the job, and the sync before publishing finds little left to do."""
    with suppress(FileNotFoundError), part.open("rb") as file:  # gone if the job has just ended
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def publish(
    worker: Any, plan: Plan, spans: Sequence[Span], result: Result, again: bool, stop: StopSignal
) -> None:
    """Joins the parts into the output. With `again`, an earlier driver may have done so before it died."""
    output, checkpoint = plan.output, plan.checkpoint
    assert output is not None
    if again and _is_published(None, output):  # it then looks invisible, and the client may have left
        return

    def call(errand: Callable[..., Any], *arguments: Any) -> Any:
        stop.raise_if_set()
        if output.is_visible():
            return errand(None, output, *arguments)
        return ask_client(worker, plan.client, plan.key, stop, errand, output, *arguments)

    if again and call(_is_published):
        return
    if output.has_rows:
        parts = [output.part_path(*span) for span in spans]
        if checkpoint and output.is_visible():
            parts = [checkpoint.rows_path(span) for span in spans]
        elif checkpoint:
            for span in spans:
                call(_store, output.part_path(*span), checkpoint.rows_path(span).read_bytes())
        call(_assemble, parts)
    call(_publish, result)


# The errands. Each runs on the worker, with no JobFiles, or on the client.


def _cut(files: JobFiles, span: Span) -> Source:
    assert files.source is not None
    return files.source.cut(*span)


def _write_part(_: JobFiles | None, output: Output, rows: pa.Buffer, span: Span) -> None:
    from gpuqueue.streams.columns.arrow import expand

    output.write_part(expand(rows), *span)


def _store(_: JobFiles | None, output: Output, part: Path, content: bytes) -> None:
    part.write_bytes(content)


def _is_published(_: JobFiles | None, output: Output) -> bool:
    own = output.paths if not output.has_rows else [output.path]
    return not output.working_folder.exists() and any(path.exists() for path in own)


def _assemble(_: JobFiles | None, output: Output, parts: Sequence[Path]) -> None:
    output.assemble(parts)


def _publish(_: JobFiles | None, output: Output, result: Result) -> None:
    output.publish(result)
