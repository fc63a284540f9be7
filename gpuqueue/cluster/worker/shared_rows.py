"""A job's row files, as a worker on the driver's machine uses them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gpuqueue.cluster.protocol.report import Report
from gpuqueue.cluster.transport.job_rows import SMALL_CHUNK_BYTES
from gpuqueue.cluster.transport.result_layout import ResultLayout
from gpuqueue.cluster.transport.row_file import FileAddress
from gpuqueue.cluster.transport.stored_value import StoredValue, append_parts, split

if TYPE_CHECKING:
    from gpuqueue.streams.source import Source


@dataclass(frozen=True)
class SharedRows:
    """The files that the driver has open. A worker that cannot open them fetches and sends rows instead.

    Each chunk opens them anew, so that a worker holds neither their pages nor the files of an ended job.
    """

    input: FileAddress | None = None
    source: StoredValue | None = None
    result: FileAddress | None = None
    layout: ResultLayout | None = None  # with none, rows go to the result file's journal

    def open_source(self) -> Source | None:
        file = self.input.open() if self.input else None
        return self.source.load(file) if file and self.source else None

    def store(self, report: Report) -> Report:
        """The report, less its rows if they could be left in the result file."""
        outcome = report.outcome
        size_bytes = sum(column.nbytes for column in outcome.columns.values())
        if self.result is None or size_bytes < SMALL_CHUNK_BYTES or (file := self.result.open()) is None:
            return report
        bare = replace(report, outcome=replace(outcome, columns={}, index=None))
        if self.layout is not None:
            self.layout.write(file, report.span, outcome.columns)
            return bare
        try:
            return replace(bare, stored=append_parts(file, split((outcome.columns, outcome.index))))
        except OSError:  # a full disk
            return report
