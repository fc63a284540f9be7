"""Publishes a job's output: in place where the driver sees it, and else through the client."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.storage.job_files import JobFiles
from gpuqueue.cluster.worker.files import ask_client
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.core.result import Result
from gpuqueue.core.stop import StopSignal

if TYPE_CHECKING:
    from gpuqueue.streams.outputs.output import Output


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


def _store(_: JobFiles | None, output: Output, part: Path, content: bytes) -> None:
    part.write_bytes(content)


def _is_published(_: JobFiles | None, output: Output) -> bool:
    own = output.paths if not output.has_rows else [output.path]
    return not output.working_folder.exists() and any(path.exists() for path in own)


def _assemble(_: JobFiles | None, output: Output, parts: Sequence[Path]) -> None:
    output.assemble(parts)


def _publish(_: JobFiles | None, output: Output, result: Result) -> None:
    output.publish(result)
