"""A job's answer so far, in a form that the next driver can take over."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.cluster.driver.yielded_chunks import YieldedChunks
from gpuqueue.cluster.policy.faults import FaultRecord
from gpuqueue.cluster.policy.ranges import RangeSet, Span, most_at_once
from gpuqueue.cluster.protocol.report import Origin, Report
from gpuqueue.cluster.transport.result_layout import ColumnsInPlace
from gpuqueue.cluster.worker.plan import Plan
from gpuqueue.core.errors import InputError, ItemError
from gpuqueue.core.layout import Layout
from gpuqueue.core.outcome import Outcome, lowest_failures
from gpuqueue.core.result import Result
from gpuqueue.core.stats import Stats, merge_stats
from gpuqueue.core.types import AnyArray, Role


@dataclass
class Snapshot:
    """What is merged. Each save replaces the one before."""

    tallies: dict[str, NDArray[Any]]
    atomics: Mapping[str, NDArray[Any]]
    # The items in `tallies`. After a resume, some may run again for the rows of a damaged part.
    counted: RangeSet = field(default_factory=RangeSet)
    failures: tuple[ItemError, ...] = ()
    workers: dict[str, Stats] = field(default_factory=dict)
    active_ms: dict[str, Span] = field(default_factory=dict)  # from each worker's first chunk to its last
    faults: FaultRecord = field(default_factory=FaultRecord)
    origins: dict[int, Origin] = field(default_factory=dict)  # of the Dask blocks begun, by first row
    began_at: float | None = None
    ended_at: float | None = None  # once the output is published. Dask may still lose the result
    earlier_s: float = 0.0  # the time of the runs that wrote the checkpoint
    has_enough: bool = False  # `until` was true of the items so far


@dataclass(frozen=True)
class ChunkRows:
    """What is kept of each accepted chunk. It is saved once."""

    span: Span
    columns: Mapping[str, NDArray[Any]]
    failed_indices: NDArray[np.int64]
    index: NDArray[np.int64] | None = None  # the item of each row, if they were yielded

    @property
    def nbytes(self) -> int:
        return sum(
            array.nbytes
            for array in (*self.columns.values(), self.failed_indices, self.index)
            if array is not None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Many failed items travel as a bit for each item, since the scheduler may keep them in memory."""
        if self.failed_indices.nbytes * 8 <= self.span.items:
            return ChunkRows, (self.span, self.columns, self.failed_indices, self.index)
        has_failed = np.zeros(self.span.items, bool)
        has_failed[self.failed_indices - self.span.start] = True
        return _rows_from_bits, (self.span, self.columns, np.packbits(has_failed), self.index)


def _rows_from_bits(
    span: Span, columns: Mapping[str, NDArray[Any]], bits: NDArray[np.uint8], index: NDArray[np.int64] | None
) -> ChunkRows:
    return ChunkRows(span, columns, np.flatnonzero(np.unpackbits(bits)) + span.start, index)


class PartialResult:
    """Joins the reports of accepted chunks into a job's `Result`."""

    def __init__(
        self,
        plan: Plan,
        count: int,
        snapshot: Snapshot | None,
        chunk_rows: Iterable[ChunkRows],
        check_size: Callable[[int], None] = lambda size_bytes: None,
        *,
        layout: Layout | None = None,
        grows: bool = False,
        in_place: ColumnsInPlace | None = None,
    ) -> None:
        """`check_size` raises if rows may not take so many bytes.

        One that `grows` takes its chunks in order, and is at any time the result of its first `count` items.
        With `in_place`, the columns are in a file, and a chunk that comes with none has written its own.
        """
        self._work = work = plan.work
        self._stream_count = count
        self.count = 0 if grows else count
        self._layout = layout
        self._check_size = check_size
        self.snapshot = snapshot or Snapshot(
            tallies={
                p.name: work.program.tally_kind(p.name).blank(work.constants[p.name])
                for p in work.program.having(Role.TALLY)
            },
            atomics={p.name: work.constants[p.name] for p in work.program.having(Role.ATOMIC)},
        )
        self._in_place = in_place
        gathered = () if plan.output or work.program.yields or in_place else work.outputs
        self._gathered = gathered
        self._columns = {column.name: column.allocate(self.count) for column in gathered}
        self._yielded = YieldedChunks(work, check_size) if work.program.yields and not plan.output else None
        self._failed_indices = [np.empty(0, np.int64)]
        self.spans: list[Span] = []
        for rows in chunk_rows:
            self._place(rows)

    @property
    def failed(self) -> int:
        return sum(map(len, self._failed_indices))

    @property
    def tally_bytes(self) -> int:
        return sum(tally.nbytes for tally in self.snapshot.tallies.values())

    def add(self, report: Report) -> ChunkRows:
        outcome, snapshot = report.outcome, self.snapshot
        if (origin := report.origin) and snapshot.origins.setdefault(origin.start, origin) != origin:
            raise _changed(origin.start)
        if not snapshot.counted.covers(report.span):
            for name, sums in outcome.tallies.items():
                snapshot.tallies[name] = self._work.program.tally_kind(name).combine(
                    snapshot.tallies[name], sums
                )
            snapshot.counted.add(report.span)
        snapshot.atomics = outcome.atomics or snapshot.atomics
        if outcome.failures:
            snapshot.failures = lowest_failures((*snapshot.failures, *outcome.failures))
        earlier = [snapshot.workers[report.worker]] if report.worker in snapshot.workers else []
        stats = merge_stats([*earlier, outcome.stats])
        snapshot.workers[report.worker] = stats
        ran, active = report.span_ms, snapshot.active_ms.get(report.worker, report.span_ms)
        snapshot.active_ms[report.worker] = Span(min(active.start, ran.start), max(active.stop, ran.stop))
        rows = ChunkRows(report.span, outcome.columns, outcome.failed_indices, outcome.index)
        self._place(rows)
        return replace(rows, columns={}) if self._in_place else rows

    def check_blocks(self, edges: Sequence[int]) -> None:
        """Refuses to go on if a Dask stream's blocks no longer lie where an earlier run found them."""
        blocks = set(pairwise(edges))
        for origin in self.snapshot.origins.values():
            if (origin.start, origin.stop) not in blocks:
                raise _changed(origin.start)

    def result(self, now_at: float, *, cupy: bool = False, flat: bool = False) -> Result:
        snapshot = self.snapshot
        wall_s = snapshot.earlier_s + now_at - (snapshot.began_at or now_at)
        merged = merge_stats(snapshot.workers.values() or [Stats(device=snapshot.faults.device)])
        devices = most_at_once(snapshot.active_ms.values())
        stats = merged.but(wall_s=wall_s, devices=devices, workers=snapshot.workers)
        failed_indices = np.sort(np.concatenate(self._failed_indices))
        index, columns = self._yielded.joined() if self._yielded else (None, self._rows())
        whole = Outcome(
            0,
            self.count,
            columns,
            snapshot.tallies,
            snapshot.atomics,
            failed_indices,
            snapshot.failures,
            stats,
            index,
            dict(self._work.program.extremes),
        )
        work, layout = self._work, None if flat or snapshot.has_enough else self._layout
        if cupy:
            return _CupyResult(
                whole,
                work.constants,
                masked=False,
                options=work.options,
                layout=layout,
                yields=work.program.yields,
            )
        return work.result(whole, layout)

    def _rows(self) -> dict[str, NDArray[Any]]:
        if self._in_place:
            return self._in_place.map(Span(0, self.count))
        return {name: column[: self.count] for name, column in self._columns.items()}

    def _grow(self, count: int) -> None:
        self._check_size(count * sum(column.row_bytes for column in self._gathered))
        for name, column in self._columns.items():
            if len(column) < count:  # room that is never written takes no memory
                self._columns[name] = np.empty_like(
                    column, shape=(min(2 * count, self._stream_count), *column.shape[1:])
                )
                self._columns[name][: self.count] = column[: self.count]
        self.count = count

    def _place(self, rows: ChunkRows) -> None:
        if rows.span.stop > self._stream_count:
            raise _changed(rows.span.start)
        if rows.span.stop > self.count:
            self._grow(rows.span.stop)
        if self._in_place and rows.columns:
            self._in_place.write(rows.span, rows.columns)
        for name, column in self._columns.items():
            column[rows.span.start : rows.span.stop] = rows.columns[name]
        if self._yielded and rows.index is not None:
            self._yielded.add(rows.index, rows.columns)
        if len(rows.failed_indices):
            self._failed_indices.append(rows.failed_indices)
        self.spans.append(rows.span)


def _changed(row: int) -> InputError:
    return InputError(
        f"Dask computed the partition at row {row:,} anew, and its rows or their order changed, as "
        "after a shuffle, so items would be lost or doubled; sort each partition or save the input as "
        "Parquet, and start over"
    )


class _CupyResult(Result):
    """A result that is to arrive as CuPy's arrays.

    For CuPy input. It travels in host memory, and an array moves to the GPU where it is first read.
    """

    def __getitem__(self, name: str) -> AnyArray:
        import cupy

        self._arrays[name] = cupy.asarray(super().__getitem__(name))
        return self._arrays[name]
