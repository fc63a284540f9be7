"""The scheduler's side of a job: it places the driver, and keeps what must outlive the driver."""

from __future__ import annotations

import asyncio
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import SchedulerPlugin

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.dask_compat import TaskFacts, time
from gpuqueue.cluster.policy.health import DeviceHealth
from gpuqueue.cluster.policy.life_cycle import LifeCycle, place_driver
from gpuqueue.cluster.policy.workers import BROKEN, WorkerTable
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.protocol.events import METRIC, TOPIC, JobEnded, encode
from gpuqueue.cluster.scheduler.file_relay import FileRelay
from gpuqueue.cluster.scheduler.row_keeper import RowKeeper
from gpuqueue.cluster.scheduler.worker_table import read_table, silence_s
from gpuqueue.core.errors import GpuQueueError, StoppedError

TICK_S = 0.1
SWEEP_S = 1.0
KEPT_ROWS_BYTES = 64 * 2**20  # of a finished job. With more, a lost result is computed again, as Dask's are
ADAPTIVE_GROWTH = 4


@dataclass
class _Record:
    """What the scheduler keeps of one job. It never opens the snapshot or the rows."""

    life: LifeCycle = field(default_factory=LifeCycle)
    snapshot: Any = None
    chunk_rows: list[Any] = field(default_factory=list)
    rows_bytes: int = 0
    result: Any = None  # where the driver left it in the client's file
    backlog_s: float = 0.0
    is_shared: bool = False  # whether another job has run beside it
    file_server: str = ""  # the client to tell when the job's files are no longer needed
    has_no_files: bool = False  # it was told, but `Future.retry` may start the job again

    def clear(self) -> None:
        self.snapshot, self.chunk_rows, self.rows_bytes = None, [], 0


def workers_set_aside(scheduler: Any) -> dict[str, str]:
    """Why each worker's device failed, by address, until it finishes a chunk again."""
    plugin = scheduler.plugins.get(JobsPlugin.name)
    return plugin.set_aside() if plugin else {}


class JobsPlugin(SchedulerPlugin):
    """Gives each job a driver, replaces one that is lost, and keeps the job's progress for the next.

    A driver saves its progress and publishes its events in one call, so each range is announced once.
    """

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
        self._health = DeviceHealth()
        self._is_closing = False
        self._patches = patches = dask_compat.Patches.of_plugin(scheduler, self.name)
        self._relay = FileRelay(scheduler, patches, self._has_no_files)
        self._rows = RowKeeper(scheduler, patches, self._relay)
        patches.answer("gpuqueue_result", self._result)
        patches.answer("gpuqueue_open", self._open)
        patches.answer("gpuqueue_sync", self._sync)
        patches.receive("gpuqueue-adopt", self._adopt)
        patches.receive("gpuqueue-stop", self._stop)
        # Dask counts tasks to size an adaptive cluster, and a job shows only two for each worker it has.
        patches.raise_adaptive_target(self._adaptive_target)
        patches.every(TICK_S, self._tick)
        patches.every(SWEEP_S, lambda: dask_compat.sweep_span(scheduler, keys.SPAN))
        patches.callback(self._leave)
        for key in filter(keys.is_job, list(dask_compat.task_keys(scheduler))):
            self._review(key)

    async def close(self) -> None:
        self._is_closing = True
        self._patches.close()

    def _leave(self) -> None:
        """When the plugin is removed, its jobs fail, since nothing would place their drivers."""
        if self._is_closing:
            return
        self._scheduler.log_event(keys.REMOVED_TOPIC, self.name)
        for job in list(self._records):
            task = dask_compat.task_facts(self._scheduler, job)
            if task is not None and task.state == "processing":
                dask_compat.recall_task(self._scheduler, job, keys.UNPLACED)
            if task is not None and task.state in ("processing", "no-worker"):
                self._fail(
                    job,
                    StoppedError("gpuqueue's plugin was removed from the scheduler; submit the job again"),
                )
            self._drop(job)

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "processing" and (keys.is_job(key) or keys.is_chunk(key)):
            asyncio.get_running_loop().call_soon(dask_compat.hurry_task, self._scheduler, key)
        if keys.is_job(key):
            if finish not in ("released", "forgotten"):
                self._records.setdefault(key, _Record())
            asyncio.get_running_loop().call_soon(self._review, key)  # once this run of transitions is over

    def remove_client(self, scheduler: Any, client: str) -> None:
        self._relay.client_left(client)
        asyncio.get_running_loop().call_soon(self._rows.client_left, client)

    def set_aside(self) -> dict[str, str]:
        failures, workers = self._health.failures, dask_compat.workers_of(self._scheduler)
        names = {address: worker.lasting_address for address, worker in workers.items()}
        return {address: failures[name].reason for address, name in names.items() if name in failures}

    def _tick(self) -> None:
        self._health.forget_old(time())
        if self._unfinished:
            self._refresh_table()
        for job in list(self._unfinished):
            self._review(job)

    def _review(self, job: str) -> None:
        task = dask_compat.task_facts(self._scheduler, job)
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
        record.is_shared |= len(self._unfinished) > 1
        dask_compat.forgive_deaths(self._scheduler, job)
        record.life.check_time(time())
        if task.state == "no-worker":
            self._place(job, record)
        elif task.worker is not None and self._is_frozen(task.worker, record):
            dask_compat.recall_task(self._scheduler, job, keys.UNPLACED)

    def _is_frozen(self, worker: str, record: _Record) -> bool:
        def is_silent() -> bool:
            return time() - dask_compat.workers_of(self._scheduler)[worker].last_seen > silence_s()

        return record.life.must_replace_driver(worker, self._table, is_silent)

    def _place(self, job: str, record: _Record) -> None:
        record.life.driver_lost(next(self._epochs))
        if error := record.life.why_not_to_start(self._table):
            self._fail(job, error)
            return
        workers = dask_compat.workers_of(self._scheduler)
        table = {worker: row for worker, row in self._table.items() if worker in workers}
        tasks = (dask_compat.task_facts(self._scheduler, other) for other in self._unfinished if table)
        drivers = Counter(task.worker for task in tasks if task and task.worker)
        if best := place_driver(table, drivers, self._health.failures):
            dask_compat.start_task(self._scheduler, job, best)

    def _fail(self, job: str, error: GpuQueueError) -> None:
        status = "stopped" if isinstance(error, StoppedError) else "failed"
        self._announce_end(job, self._records[job], status, str(error))
        dask_compat.fail_task(self._scheduler, job, error)

    def _finish(self, job: str, record: _Record, task: TaskFacts) -> None:
        if task.state == "erred":
            self._announce_end(job, record, "failed", task.error)
            self._release_file_server(job, record)
        if task.state == "erred" or record.rows_bytes > KEPT_ROWS_BYTES:
            record.clear()
        record.life.settle()
        self._free_workers(job, record)

    def _drop(self, job: str) -> None:
        record = self._records.pop(job, None)
        if record is not None:
            self._announce_end(job, record, "cancelled", "")
            self._free_workers(job, record)
            self._release_file_server(job, record)
        self._rows.review(job)
        dask_compat.release_holder(self._scheduler, keys.input_holder(job))

    def _announce_end(self, job: str, record: _Record, status: str, error: str) -> None:
        if record.life.end():
            self._scheduler.log_event(TOPIC, encode(JobEnded(job, time(), status, error)))

    def _release_file_server(self, job: str, record: _Record) -> None:
        if record.file_server:
            self._relay.job_is_over(record.file_server, job)
            record.file_server, record.has_no_files = "", True

    def _has_no_files(self, job: str) -> bool:
        if keys.job_of_rows(job):
            return not self._rows.serves(job)
        return job not in self._records or self._records[job].has_no_files

    def _free_workers(self, job: str, record: _Record) -> None:
        if job not in self._unfinished:
            return
        self._unfinished.remove(job)
        # A worker with no WorkerRuntime would close on a message that it does not know.
        if not dask_compat.has_worker_plugin(self._scheduler, keys.PLUGIN_NAME):
            return
        for address, worker in dask_compat.workers_of(self._scheduler).items():
            if worker.metrics.get(METRIC, {}).get("device"):
                dask_compat.tell_worker(
                    self._scheduler, address, "gpuqueue-forget", job=job, epoch=record.life.epoch
                )

    def _refresh_table(self) -> None:
        table = read_table(self._scheduler, self._health, time())
        if table == self._table:
            return
        for worker, row in table.items():
            if row.state == BROKEN and self._table.get(worker) != row:
                self._warn_owners(f"gpuqueue: the worker {worker} {row.problem}")
        self._table = table
        self._table_version += 1
        self._had_gpu |= any(row.device == "gpu" for row in table.values())

    def _warn_owners(self, message: str) -> None:
        owners = {c for job in self._records for c in dask_compat.clients_wanting(self._scheduler, job)}
        dask_compat.warn_clients(self._scheduler, owners, message)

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
            record.life.limit_time(timeout_s, time())
        self._review(job)

    def _stop(self, job: str, client: str) -> None:
        if job in self._records:
            self._records[job].life.ask_to_stop()

    def _result(self, job: str) -> Any:
        return self._records[job].result if job in self._records else None

    def _open(self, job: str, worker: str, afresh: bool) -> dict[str, Any] | None:
        """A driver begins, and takes over from any earlier one."""
        task, record = dask_compat.task_facts(self._scheduler, job), self._records.get(job)
        if record is None or task is None or task.worker != worker:
            return None
        if afresh:
            record.clear()
        record.result = None
        record.life.driver_began(next(self._epochs))
        return {
            "epoch": record.life.epoch,
            "restarts": record.life.drivers - 1,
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
        result: Any = None,
    ) -> dict[str, Any]:
        record = self._records.get(job)
        if record is None or not record.life.is_current(epoch):
            return {"standing": "cancelled" if record is None else "replaced"}
        record.backlog_s = backlog_s
        if result is not None:
            record.result = result
        if snapshot is not None:
            record.snapshot = snapshot
        if chunk_rows is not None:
            record.chunk_rows.append(chunk_rows)
            record.rows_bytes += rows_bytes
        for event in events:
            self._scheduler.log_event(TOPIC, event)
            self._learn(event, record.life)
        return self._news(record, table_version)

    def _learn(self, event: dict[str, Any], life: LifeCycle) -> None:
        worker = self._table.get(event.get("worker", ""))
        if event["type"] == "JobEnded":
            life.end()
        elif event["type"] == "ChunkAccepted":
            life.progressed()
            if worker is not None:
                self._health.succeeded(worker.name, event["started_at"])
        elif event["type"] == "WorkerSetAside" and worker is not None:
            self._health.failed(worker.name, event["reason"], event["at"])

    def _news(self, record: _Record, table_version: int) -> dict[str, Any]:
        answer: dict[str, Any] = {"standing": "current", "stop_reason": record.life.stop_reason}
        answer["is_shared"] = record.is_shared
        if table_version != self._table_version:
            table = {worker: tuple(row) for worker, row in self._table.items()}
            answer |= {"table": table, "table_version": self._table_version, "had_gpu": self._had_gpu}
        return answer

    def _adaptive_target(self, target_duration: Any) -> int:
        duration_s = parse_timedelta(
            target_duration or dask.config.get("distributed.adaptive.target-duration")
        )
        wanted = math.ceil(sum(self._records[job].backlog_s for job in self._unfinished) / duration_s)
        most = ADAPTIVE_GROWTH * max(len(dask_compat.workers_of(self._scheduler)), 1)
        return min(wanted, most)
