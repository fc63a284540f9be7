"""Publishes a job's output: in place where the driver sees it, and else through the client."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.storage.job_files import JobFiles
from gpuqueue.cluster.worker.files import ask_client
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.core.errors import GpuQueueError
from gpuqueue.core.result import Result
from gpuqueue.core.stop import StopSignal

if TYPE_CHECKING:
    from gpuqueue.streams.outputs.output import Output


class Publisher:
    """One driver's steps with a job's output. A successor may repeat each, and go on from any."""

    def __init__(self, worker: Any, plan: Plan, stop: StopSignal) -> None:
        assert plan.output is not None
        self._worker = worker
        self._plan = plan
        self._output = plan.output
        self._stop = stop
        self._uses_client = False

    def take_over(self, epoch: int) -> Output:
        """Shuts out the earlier drivers and their chunks. Returns the output that this one's may write."""
        self._output = self._call(_take_over, epoch)
        return self._output

    def check_room(self) -> None:
        self._call(_check_room)

    def place(self, spans: Sequence[Span], result: Result) -> None:
        """Joins the parts of `spans`, and puts the output under its name."""
        stats = result.stats
        self._output = self._output.expecting(stats.yielded if self._output.yields else stats.items)
        if self._output.has_rows and not self._call(_is_whole):
            self._call(_assemble, self._parts(spans))
        self._call(_place, result)

    def tidy(self) -> None:
        self._output.abandon()
        if self._uses_client:
            with suppress(GpuQueueError):  # the job is done, and a client that closes tidies for itself
                self._call(_abandon)

    def _parts(self, spans: Sequence[Span]) -> list[Path]:
        output, checkpoint = self._output, self._plan.checkpoint
        if checkpoint and output.is_visible():
            return [checkpoint.rows_path(span) for span in spans]
        if checkpoint:
            for span in spans:
                self._call(_store, output.part_path(*span), checkpoint.rows_path(span).read_bytes())
        return [output.part_path(*span) for span in spans]

    def _call(self, errand: Callable[..., Any], *arguments: Any) -> Any:
        self._stop.raise_if_set()
        if self._output.is_visible():
            return errand(None, self._output, *arguments)
        self._uses_client = True
        plan = self._plan
        return ask_client(self._worker, plan.client, plan.key, self._stop, errand, self._output, *arguments)


# The errands. Each runs on the worker, with no JobFiles, or on the client.


def _take_over(_: JobFiles | None, output: Output, epoch: int) -> Output:
    return output.take_over(epoch)


def _check_room(_: JobFiles | None, output: Output) -> None:
    output.check_room()


def _is_whole(_: JobFiles | None, output: Output) -> bool:
    return output.is_whole()


def _store(_: JobFiles | None, output: Output, part: Path, content: bytes) -> None:
    with output.new_file(part) as draft:
        draft.write_bytes(content)


def _assemble(_: JobFiles | None, output: Output, parts: Sequence[Path]) -> None:
    output.assemble(parts)


def _place(_: JobFiles | None, output: Output, result: Result) -> None:
    output.place(result)


def _abandon(_: JobFiles | None, output: Output) -> None:
    output.abandon()
