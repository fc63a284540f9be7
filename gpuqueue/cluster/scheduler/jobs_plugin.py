"""The scheduler's side of a job: it places the driver, and keeps what must outlive the driver."""

from __future__ import annotations

import asyncio
import itertools
import math
import pickle
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import SchedulerPlugin
from distributed.metrics import time
from tornado.ioloop import PeriodicCallback

from gpuqueue.cluster.policy.chunks import MAX_LOSSES
from gpuqueue.cluster.policy.workers import BROKEN, READY, WorkerTable, all_broken
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.protocol.events import METRIC, TOPIC, JobEnded, encode
from gpuqueue.cluster.scheduler import history
from gpuqueue.cluster.scheduler.file_relay import FileRelay
from gpuqueue.cluster.scheduler.worker_table import read_table, silence_s
from gpuqueue.core.errors import DeviceError, GpuQueueError, StoppedError

TICK_S = 0.1
KEPT_ROWS_BYTES = 64 * 2**20  # of a finished job. With more, a lost result is computed again, as Dask's are
ADAPTIVE_GROWTH = 4


@dataclass
class _Record:
    epoch: int = -1  # of the one driver that may write here
    drivers: int = 0
    fruitless_drivers: int = 0
    snapshot: Any = None
    chunk_rows: list[Any] = field(default_factory=list)
    rows_bytes: int = 0
    backlog_s: float = 0.0
    ended: bool = False
    stop_reason: str = ""
    timeout_s: float = math.inf
    deadline: float = math.inf
    file_server: str = ""  # the client to tell when the job's files are no longer needed
    has_no_files: bool = False  # it was told, but `Future.retry` may start the job again

    def clear(self) -> None:
        self.snapshot, self.chunk_rows, self.rows_bytes = None, [], 0


class JobsPlugin(SchedulerPlugin):
    """A driver saves its progress and publishes its events in one call, so each range is announced once."""

    name = "gpuqueue-jobs"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._records: dict[str, _Record] = {}
        self._unfinished: set[str] = set()
        self._epochs = itertools.count()
        self._table: WorkerTable = {}
        self._table_version = 0
        self._had_gpu = False
        self._relay = FileRelay(scheduler, self._has_no_files)
        scheduler.handlers["gpuqueue_open"] = self._open
        scheduler.handlers["gpuqueue_sync"] = self._sync
        scheduler.stream_handlers["gpuqueue-adopt"] = self._adopt
        scheduler.stream_handlers["gpuqueue-stop"] = self._stop
        # Dask counts tasks to size an adaptive cluster, and a job shows only two for each worker it has.
        self._dask_target = scheduler.adaptive_target
        scheduler.adaptive_target = scheduler.handlers["adaptive_target"] = self._adaptive_target
        self._tickers = [
            PeriodicCallback(self._tick, TICK_S * 1000),
            PeriodicCallback(lambda: history.sweep(scheduler), history.SWEEP_S * 1000),
        ]
        for ticker in self._tickers:
            ticker.start()
        for key in filter(keys.is_job, list(scheduler.tasks)):
            self._review(key)

    async def close(self) -> None:
        for ticker in self._tickers:
            ticker.stop()

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if keys.is_job(key):
            if finish not in ("released", "forgotten"):
                self._records.setdefault(key, _Record())
            asyncio.get_running_loop().call_soon(self._review, key)  # once this run of transitions is over

    def remove_client(self, scheduler: Any, client: str) -> None:
        self._relay.client_left(client)

    def _tick(self) -> None:
        if self._unfinished:
            self._refresh_table()
        for job in list(self._unfinished):
            self._review(job)

    def _review(self, job: str) -> None:
        task = self._scheduler.tasks.get(job)
        if task is None or task.state == "released":
            self._drop(job)
            return
        record = self._records.setdefault(job, _Record())
        if task.state in ("memory", "erred"):
            self._finish(job, record, task)
            return
        if not self._unfinished:
            self._refresh_table()
        self._unfinished.add(job)
        task.suspicious = 0  # Dask would give up at the fourth dead worker
        if time() > record.deadline and not record.stop_reason:
            record.stop_reason = f"it took longer than timeout_s={record.timeout_s:g}"
        if task.state == "no-worker":
            self._place(job, record)
        elif task.state == "processing" and self._is_frozen(task.processing_on, record):
            self._scheduler.set_restrictions({job: keys.UNPLACED})
            self._scheduler.transitions({job: "released"}, f"gpuqueue-frozen-{time()}")

    def _is_frozen(self, worker: Any, record: _Record) -> bool:
        """When all workers are silent they stay in the table, but a job that is to stop does not wait."""
        if record.stop_reason and time() - worker.last_seen > silence_s():
            return True
        return worker.address not in self._table

    def _place(self, job: str, record: _Record) -> None:
        record.epoch = next(self._epochs)
        if error := self._why_not_to_start(record):
            self._fail(job, error)
            return
        workers = self._scheduler.workers
        ready = [w for w, row in self._table.items() if row.state == READY and w in workers]
        if ready:
            tasks = (self._scheduler.tasks.get(other) for other in self._unfinished)
            drivers = Counter(task.processing_on.address for task in tasks if task and task.processing_on)
            # A worker with no GPU is the least likely to be restarted.
            best = min(ready, key=lambda worker: (self._table[worker].device == "gpu", drivers[worker]))
            self._scheduler.set_restrictions({job: best})
            self._scheduler.transitions({job: "processing"}, f"gpuqueue-place-{time()}")

    def _why_not_to_start(self, record: _Record) -> GpuQueueError | None:
        if record.stop_reason:
            return StoppedError(f"the job was stopped while it waited for a worker: {record.stop_reason}")
        if record.fruitless_drivers >= MAX_LOSSES:
            return DeviceError(
                f"{record.fruitless_drivers} workers in a row died under the job, with no progress; "
                "look in the workers' logs for a crash or a lack of memory"
            )
        return all_broken(self._table)

    def _fail(self, job: str, error: GpuQueueError) -> None:
        stimulus = f"gpuqueue-fail-{time()}"
        status = "stopped" if isinstance(error, StoppedError) else "failed"
        self._announce_end(job, self._records[job], status, str(error))
        details = {"exception": pickle.dumps(error), "exception_text": repr(error), "cause": job}
        self._scheduler.transitions(self._scheduler.transition(job, "erred", stimulus, **details), stimulus)

    def _finish(self, job: str, record: _Record, task: Any) -> None:
        if task.state == "erred":
            self._announce_end(job, record, "failed", task.exception_text)
            self._release_file_server(job, record)
        if task.state == "erred" or record.rows_bytes > KEPT_ROWS_BYTES:
            record.clear()
        record.stop_reason, record.deadline, record.fruitless_drivers = "", math.inf, 0
        self._free_workers(job, record)

    def _drop(self, job: str) -> None:
        record = self._records.pop(job, None)
        if record is not None:
            self._announce_end(job, record, "cancelled", "")
            self._free_workers(job, record)
            self._release_file_server(job, record)
        holder = self._scheduler.clients.get(keys.input_holder(job))
        if holder is not None:
            self._scheduler.client_releases_keys([task.key for task in holder.wants_what], holder.client_key)
            del self._scheduler.clients[holder.client_key]

    def _announce_end(self, job: str, record: _Record, status: str, error: str) -> None:
        if not record.ended:
            record.ended = True
            self._scheduler.log_event(TOPIC, encode(JobEnded(job, time(), status, error)))

    def _release_file_server(self, job: str, record: _Record) -> None:
        if record.file_server:
            self._relay.job_is_over(record.file_server, job)
            record.file_server, record.has_no_files = "", True

    def _has_no_files(self, job: str) -> bool:
        return job not in self._records or self._records[job].has_no_files

    def _free_workers(self, job: str, record: _Record) -> None:
        if job not in self._unfinished:
            return
        self._unfinished.remove(job)
        for address, worker in self._scheduler.workers.items():
            # A worker with no WorkerRuntime would close on a message that it does not know.
            if worker.metrics.get(METRIC, {}).get("device"):
                self._scheduler.worker_send(
                    address, {"op": "gpuqueue-forget", "job": job, "epoch": record.epoch}
                )

    def _refresh_table(self) -> None:
        table = read_table(self._scheduler)
        if table == self._table:
            return
        for worker, row in table.items():
            if row.state == BROKEN and self._table.get(worker) != row:
                self._scheduler.log_event("warn", f"gpuqueue: the worker {worker} {row.problem}")
        self._table = table
        self._table_version += 1
        self._had_gpu |= any(row.device == "gpu" for row in table.values())

    def _adopt(self, job: str, client: str, timeout_s: float | None, has_file_server: bool) -> None:
        """Follows the job's graph on the client's stream, so a job that is not known is over."""
        record = self._records.get(job)
        if record is None:
            record = _Record(file_server=client if has_file_server else "")
            self._release_file_server(job, record)
            self._drop(job)
            return
        record.file_server = client if has_file_server else ""
        if timeout_s is not None:
            record.timeout_s, record.deadline = timeout_s, time() + timeout_s
        self._review(job)

    def _stop(self, job: str, client: str) -> None:
        if job in self._records and not self._records[job].ended:
            self._records[job].stop_reason = "it was asked to stop"

    def _open(self, job: str, worker: str) -> dict[str, Any] | None:
        """A driver begins, and takes over from any earlier one."""
        task, record = self._scheduler.tasks.get(job), self._records.get(job)
        if (
            record is None
            or task is None
            or task.processing_on is None
            or task.processing_on.address != worker
        ):
            return None
        record.epoch = next(self._epochs)
        record.drivers += 1
        record.fruitless_drivers += 1
        record.ended = False
        return {
            "epoch": record.epoch,
            "restarts": record.drivers - 1,
            "snapshot": record.snapshot,
            "chunk_rows": list(record.chunk_rows),
            **self._news(record, table_version=-1),
        }

    def _sync(
        self,
        job: str,
        epoch: int,
        table_version: int,
        backlog_s: float = 0.0,
        events: tuple[dict[str, Any], ...] = (),
        snapshot: Any = None,
        chunk_rows: Any = None,
        rows_bytes: int = 0,
    ) -> dict[str, Any]:
        record = self._records.get(job)
        if record is None or record.epoch != epoch:
            return {"standing": "cancelled" if record is None else "replaced"}
        record.backlog_s = backlog_s
        if snapshot is not None:
            record.snapshot = snapshot
        if chunk_rows is not None:
            record.chunk_rows.append(chunk_rows)
            record.rows_bytes += rows_bytes
        for event in events:
            self._scheduler.log_event(TOPIC, event)
            record.ended |= event["type"] == "JobEnded"
            if event["type"] == "ChunkAccepted":
                record.fruitless_drivers = 0
        return self._news(record, table_version)

    def _news(self, record: _Record, table_version: int) -> dict[str, Any]:
        answer: dict[str, Any] = {"standing": "current", "stop_reason": record.stop_reason}
        if table_version != self._table_version:
            table = {worker: tuple(row) for worker, row in self._table.items()}
            answer |= {"table": table, "table_version": self._table_version, "had_gpu": self._had_gpu}
        return answer

    def _adaptive_target(self, target_duration: Any = None) -> int:
        duration_s = parse_timedelta(
            target_duration or dask.config.get("distributed.adaptive.target-duration")
        )
        wanted = math.ceil(sum(self._records[job].backlog_s for job in self._unfinished) / duration_s)
        most = ADAPTIVE_GROWTH * max(len(self._scheduler.workers), 1)
        return max(self._dask_target(target_duration), min(wanted, most))
