"""The driver's use of a job's row files. It opens them on their own machine, and else asks the client."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.driver.job import JobSpec
from gpuqueue.cluster.driver.partial_result import ChunkRows
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.protocol.report import Report
from gpuqueue.cluster.protocol.wire import answer_to, pack, wait_on
from gpuqueue.cluster.transport.job_rows import (
    INPUT,
    RESULT,
    SMALL_CHUNK_BYTES,
    ClientRows,
    RowContents,
    blocks_of,
)
from gpuqueue.cluster.transport.result_layout import ColumnsInPlace
from gpuqueue.cluster.transport.row_file import HEADER_BYTES, Extent, FileAddress, RowFile
from gpuqueue.cluster.transport.stored_value import StoredValue, append_parts, split, split_for
from gpuqueue.cluster.worker.runtime import WorkerRuntime
from gpuqueue.cluster.worker.shared_rows import SharedRows
from gpuqueue.core.errors import GpuQueueError, InputError
from gpuqueue.core.result import Result
from gpuqueue.core.stop import StopSignal

T = TypeVar("T")

POLL_S = 0.05
MESSAGES_AT_ONCE = 4
CLIENT_PATIENCE_S = 30.0  # for a client that is frozen, or whose network is cut
QUICK_PICKLE_BYTES = 2**20  # each chunk unpickles the input, unless that has more than this besides arrays

SavedRows = ChunkRows | StoredValue  # what the scheduler keeps of a chunk


class RowsLost(InputError):
    """A job's rows are gone. The client had the only copy."""


class RowStore:
    """Gives a driver its job's input, and keeps the gathered rows where the next driver will find them.

    Away from the client's machine it makes local twins of the files: it fetches the input once, and sends
    each accepted chunk's rows to the client.
    """

    def __init__(self, runtime: WorkerRuntime, job: JobSpec, stop: StopSignal) -> None:
        self.in_place: ColumnsInPlace | None = None
        self._runtime = runtime
        self._job = job
        self._stop = stop
        self._contents = job.rows or RowContents()
        self._shared: dict[str, RowFile] = {}  # the client's very files, or a copy of the input
        self._keeps_rows = False  # until a write fails. From then on, the scheduler keeps them
        self._client_lacks_rows = False
        self._threads = ThreadPoolExecutor(MESSAGES_AT_ONCE, "gpuqueue-rows")

    def __enter__(self) -> RowStore:
        if self._job.rows is None:
            return self
        found = self._ask_scheduler("gpuqueue_rows_find") or {}
        for name, addresses in found.items():
            if file := next(filter(None, (FileAddress(*address).open() for address in addresses)), None):
                self._shared[name] = file
        self._keeps_rows = RESULT in found
        if self._keeps_rows and (layout := self._contents.layout):
            with suppress(OSError):  # with no room for a twin, the columns are gathered in memory
                self.in_place = ColumnsInPlace(self._shared.get(RESULT) or RowFile.create(layout.end), layout)
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._shared, self.in_place = {}, None  # the traceback of a failed job would keep the files open

    @property
    def is_mapped(self) -> bool:
        """Whether chunks on this machine read and write their rows in the client's very files."""
        return self.in_place is not None and RESULT in self._shared and self._contents.source is not None

    def whole_job(self, poll: Callable[[], None]) -> JobSpec:
        """The job with its input and constants, and with a plan that tells workers of the files."""
        job, source, constants = self._job, self._contents.source, self._contents.constants
        result = self.in_place.file if self.in_place else self._shared.get(RESULT)
        shared = SharedRows(result=result.address, layout=self._contents.layout) if result else SharedRows()
        if constants is not None:
            if INPUT not in self._shared:
                self._shared[INPUT] = self._download_input((source or constants).extent.end, poll)
            file = self._shared[INPUT]
            work = replace(job.plan.work, constants=constants.load(file))
            job = replace(job, plan=replace(job.plan, work=work))
            if source is not None:
                job = replace(job, held=source.load(file))
                if source.parts[0].size <= QUICK_PICKLE_BYTES:
                    shared = replace(shared, input=file.address, source=source)
        return replace(job, plan=replace(job.plan, shared_rows=shared))

    def with_rows(self, report: Report) -> Report:
        """The report, with any rows that its worker left in the journal."""
        if report.stored is None:
            return report
        columns, index = report.stored.load(self._shared[RESULT])
        return replace(report, outcome=replace(report.outcome, columns=columns, index=index), stored=None)

    def save(self, rows: ChunkRows) -> Future[SavedRows]:
        """Done once the rows would outlive this worker, given that the scheduler keeps the answer."""
        has_twin = self.in_place is not None and RESULT not in self._shared
        if has_twin or (self._keeps_rows and rows.nbytes >= SMALL_CHUNK_BYTES):
            return self._threads.submit(self._save, rows, self.in_place if has_twin else None)
        saved: Future[SavedRows] = Future()
        saved.set_result(rows)
        return saved

    def restore(self, saved: Iterable[SavedRows], poll: Callable[[], None]) -> list[ChunkRows]:
        """The rows of earlier drivers, each with its columns unless they are in place. Raises RowsLost."""
        if file := self._shared.get(RESULT):
            return [entry.load(file) if isinstance(entry, StoredValue) else entry for entry in saved]
        return self._for_each(self._fetch_rows, saved, poll)

    def offer(self, result: Result) -> tuple[Result, StoredValue | None]:
        """Leaves the result in the client's file, if its rows are there. Returns it, and its place."""
        with suppress(OSError, GpuQueueError):
            if file := self._shared.get(RESULT):
                stored = append_parts(file, split_for(file, result))
                return stored.load(file), stored
            if self.in_place and not self._client_lacks_rows:
                return result, self._ask_client(ClientRows.append, split_for(self.in_place.file, result))
        return result, None

    def _save(self, rows: ChunkRows, twin: ColumnsInPlace | None) -> SavedRows:
        columns = twin.map(rows.span) if twin else rows.columns
        try:
            if self._keeps_rows:
                if twin:
                    self._ask_client(ClientRows.write, rows.span, columns)
                return rows if rows.nbytes < SMALL_CHUNK_BYTES else self._append(rows)
        except (OSError, GpuQueueError):  # a full disk, or a client that has left or does not answer
            self._keeps_rows = False
        self._client_lacks_rows = True
        return replace(rows, columns=columns)

    def _append(self, rows: ChunkRows) -> StoredValue:
        if file := self._shared.get(RESULT):
            return append_parts(file, split_for(file, rows))
        return self._ask_client(ClientRows.append, split(rows))

    def _fetch_rows(self, saved: SavedRows) -> ChunkRows:
        def read(extent: Extent) -> bytearray:
            return bytearray().join(memoryview(self._fetch(RESULT, block)) for block in blocks_of(extent))

        rows = saved.read(read) if isinstance(saved, StoredValue) else saved
        if self._contents.layout and not rows.columns:
            return replace(rows, columns=self._contents.layout.read(rows.span, read))
        self._client_lacks_rows = True
        return rows

    def _download_input(self, end: int, poll: Callable[[], None]) -> RowFile:
        try:
            file = RowFile.create(end)
            blocks = blocks_of(Extent(HEADER_BYTES, end - HEADER_BYTES))
            self._for_each(partial(self._download, file), blocks, poll)
        except OSError as error:
            raise InputError(
                f"the worker {self._runtime.worker.address} has no room for the job's input: "
                f"{error.strerror}; make room in its temporary folder, or give a Parquet or NPY file"
            ) from None
        return file

    def _for_each(self, fetch: Callable[[Any], T], parts: Iterable[Any], poll: Callable[[], None]) -> list[T]:
        """Calls `poll` meanwhile, so that a job whose client is frozen can still be stopped."""
        fetches = [self._threads.submit(fetch, part) for part in parts]
        for one in fetches:
            while not wait([one], POLL_S).done:
                poll()
            one.result()
        return [one.result() for one in fetches]

    def _download(self, file: RowFile, block: Extent) -> None:
        file.write(block.offset, self._fetch(INPUT, block))

    def _fetch(self, name: str, block: Extent) -> Any:
        """From the client, or from the scheduler once the client has left."""
        patience_s = CLIENT_PATIENCE_S
        while True:
            try:
                return self._ask_client(ClientRows.read, name, block, patience_s=patience_s)
            except GpuQueueError as error:
                self._stop.raise_if_set()
                has_left = isinstance(error, InputError)  # else it is slow or frozen
            if (
                data := self._ask_scheduler("gpuqueue_rows_read", name=name, extent=tuple(block))
            ) is not None:
                return data
            if has_left:
                raise RowsLost(
                    "the job's input was with its client, which ended before the scheduler had a copy; "
                    "submit the job again, and close the client rather than kill it"
                )
            patience_s += CLIENT_PATIENCE_S
            time.sleep(POLL_S)

    def _ask_client(
        self, errand: Callable[..., Any], *arguments: Any, patience_s: float | None = None
    ) -> Any:
        plan = self._job.plan
        asking = self._runtime.errands.ask(plan.client, keys.rows_of(plan.key), pack((errand, arguments)))
        in_time = asyncio.wait_for(asking, patience_s or CLIENT_PATIENCE_S)
        return answer_to(self._runtime.worker, in_time, self._stop)

    def _ask_scheduler(self, op: str, **arguments: Any) -> Any:
        worker = self._runtime.worker
        asking = dask_compat.ask_scheduler(worker, op, job=self._job.plan.key, **arguments)
        return wait_on(worker, asking, self._stop)
