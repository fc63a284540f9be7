"""What a driver does when a worker comes, goes or fails, and when a chunk gives anything but a result.

| What happened | Rule |
| --- | --- |
| A worker died or froze | Its chunks run elsewhere |
| A chunk did not fit | It is cut smaller. One that cannot be cut counts as a failure of the device |
| A device failed | Its worker rests, for longer each time. The job fails when no other worker is left |
| A context was ruined | The chunks there run again one by one, and the one that does it again is guilty |
| An item failed | Nothing later starts, and the lowest failure is raised |
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuqueue.cluster.policy.chunks import Chunk, ChunkPolicy
from gpuqueue.cluster.policy.health import DeviceHealth
from gpuqueue.cluster.policy.ledger import Ledger
from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.policy.sizing import ChunkRules
from gpuqueue.cluster.policy.workers import WorkerTable, choose_device, possible_workers, usable_workers
from gpuqueue.core.errors import (
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    HardwareFaultError,
    InputError,
    ItemError,
    StoppedError,
)
from gpuqueue.core.options import QueueOptions

LOWER_FAILURE_S = 2.0  # how long a failed job waits to learn whether an earlier item fails too
REJOIN_S = 30.0  # how long a job with only failing devices waits for a sound worker that has left


class Release(NamedTuple):
    """The chunk's task is of no more use."""

    chunk: Chunk


class Reissued(NamedTuple):
    """A span that `worker` was given has to run again."""

    worker: str
    span: Span
    reason: str


class Lost(NamedTuple):
    """A worker died or froze."""

    worker: str


class Restarted(NamedTuple):
    """A worker is about to restart."""

    worker: str
    reason: str


class SetAside(NamedTuple):
    """A worker's device failed, so it rests."""

    worker: str
    reason: str


Decision = Release | Reissued | Lost | Restarted | SetAside


@dataclass
class FaultRecord:
    """What the rules have learnt, and the next driver must know. Workers go by `WorkerRow.name`."""

    device: str = ""
    suspects: frozenset[Span] = frozenset()  # were running when a CUDA context was ruined
    health: DeviceHealth = field(default_factory=DeviceHealth)
    last_error: DeviceError | None = None  # of a device that was set aside
    ruined: set[str] = field(default_factory=set)  # had a context ruined, and have finished nothing since
    present: set[str] = field(default_factory=set)  # could run the job, now or soon
    awaited_until: dict[str, float] = field(default_factory=dict)  # left or restart, and may return sound


class FaultRules:
    """Decides what a job does about lost workers and failed chunks.

    Events go in and decisions come out. A method raises the error that ends the job.
    """

    def __init__(self, ledger: Ledger, rules: ChunkRules, options: QueueOptions, record: FaultRecord) -> None:
        self.chunks = ChunkPolicy(ledger, rules, record.suspects)
        self.record = record
        self._options = options
        self._decisions: list[Decision] = []
        self._table: WorkerTable = {}
        self._usable: set[str] = set()
        self._restarting: set[str] = set()
        self._review_at = math.inf  # when the next resting worker may work again
        self._failed_on: defaultdict[Span, set[str]] = defaultdict(set)
        self._failure: tuple[int, Exception] | None = None  # with the first index of its chunk
        self._give_up_at = math.inf

    def take_decisions(self) -> list[Decision]:
        self.record.suspects = frozenset(self.chunks.suspects)
        decisions, self._decisions = self._decisions, []
        return decisions

    def follow(self, table: WorkerTable, had_gpu: bool, now_at: float) -> None:
        """The scheduler's table of workers has changed."""
        record, wanted = self.record, self._options.device
        record.device = choose_device(wanted, record.device, table, had_gpu)
        usable = usable_workers(wanted, record.device, table)
        self.chunks.keeps_spare = record.device == "gpu"
        known = self.chunks.workers
        for worker in sorted(known - table.keys()):
            self._remove(worker)
        for worker in sorted(usable.keys() - known):
            lanes = usable[worker].lanes if usable[worker].device == record.device else 1
            self.chunks.add_worker(worker, min(lanes, self._options.capacity or lanes))
        self._table, self._usable = table, set(usable)
        self._restarting &= table.keys()  # a restarted worker may return at the same address
        present = {row.name for row in possible_workers(wanted, record.device, table).values()}
        left = record.present - {row.name for row in table.values()} - record.health.failures.keys()
        record.awaited_until |= dict.fromkeys(left, now_at + REJOIN_S)
        record.present = present
        self._hold_back(now_at)

    def next_chunk(self, now_at: float) -> Chunk | None:
        if now_at >= self._review_at:
            self._hold_back(now_at)
        chunk = self.chunks.next_chunk(now_at)
        if chunk and chunk.backs_up:
            self._decisions.append(Reissued(chunk.backs_up, chunk.span, "straggler"))
        return chunk

    def finished(self, chunk: Chunk, busy_s: float | None, started_at: float) -> bool:
        """Whether to accept the chunk's result."""
        losers = self.chunks.finished(chunk, busy_s)
        if losers is None:
            return False
        self._decisions += map(Release, losers)
        name = self._table[chunk.worker].name
        self.record.health.succeeded(name, started_at)
        self.record.ruined.discard(name)
        self._failed_on.pop(chunk.span, None)
        return True

    def refused(self, chunk: Chunk, restart_reason: str, now_at: float) -> None:
        """The chunk did not start, because its worker's context was already ruined."""
        self._shun(chunk.worker, restart_reason, now_at)
        self.chunks.returned(chunk)

    def lost(self, chunk: Chunk) -> None:
        """No answer came, perhaps because the chunk killed its worker."""
        self.chunks.returned(chunk, blame=True)
        self._reissue(chunk, "lost")

    def failed(self, chunk: Chunk, error: Exception, restart_reason: str, now_at: float) -> None:
        if isinstance(error, StoppedError):
            self.lost(chunk)
        elif isinstance(error, DeviceMemoryError):
            self._out_of_memory(chunk, error, now_at)
        elif isinstance(error, HardwareFaultError):
            self._shun(chunk.worker, restart_reason, now_at)
            self._device_failed(chunk, error, now_at, restarts=bool(restart_reason))
        elif isinstance(error, DeviceFaultError):
            self._context_ruined(chunk, error, restart_reason, now_at)
        elif isinstance(error, DeviceError):
            self._device_failed(chunk, error, now_at)
        elif isinstance(error, ItemError | InputError):
            self._item_failed(chunk, error, now_at)
        else:
            raise error

    def check(self, now_at: float) -> None:
        """Raises if the job cannot succeed, and has nothing more to learn by waiting."""
        record = self.record
        if self._failure is not None:
            start, error = self._failure
            if self.chunks.ledger.is_done_below(start) or now_at > self._give_up_at:
                raise error
        is_stranded = record.present and not self._has_other_worker(set(record.health.failures), now_at)
        if record.last_error and is_stranded and not self.chunks.ledger.is_complete:
            raise _none_left(record.last_error)

    def _remove(self, worker: str) -> None:
        if worker in self._usable and worker not in self._restarting:
            self._decisions.append(Lost(worker))
        for chunk in self.chunks.remove_worker(worker):
            self._decisions.append(Release(chunk))
            self._reissue(chunk, "lost")

    def _hold_back(self, now_at: float) -> None:
        health, table = self.record.health, self._table
        resting = {worker for worker in self._usable if health.is_resting(table[worker].name, now_at)}
        able = self._usable - resting - self._restarting
        # What failed for another job may work for this one, which tries it rather than wait.
        chosen = {worker for worker in able if not table[worker].is_resting} or able
        for worker in sorted(self.chunks.workers):
            if self.chunks.is_held_back(worker) == (worker in chosen):
                self.chunks.hold_back(worker, worker not in chosen)
        self._review_at = min((health.failures[table[w].name].retry_at for w in resting), default=math.inf)

    def _shun(self, worker: str, restart_reason: str, now_at: float) -> None:
        """At once: the scheduler's table lags, and each new chunk there would bounce."""
        if restart_reason and worker not in self._restarting:
            self._decisions.append(Restarted(worker, restart_reason))
        self._restarting.add(worker)
        self._hold_back(now_at)

    def _out_of_memory(self, chunk: Chunk, error: DeviceMemoryError, now_at: float) -> None:
        if self.chunks.can_cut(chunk):
            self.chunks.out_of_memory(chunk)
            self._failed_on.pop(chunk.span, None)
            self._reissue(chunk, "memory")
        else:  # either the item is too large for any GPU, or somebody else has filled this one
            error = DeviceMemoryError(f"{chunk.span} cannot be cut smaller, and {error}")
            self._device_failed(chunk, error, now_at)

    def _device_failed(self, chunk: Chunk, error: DeviceError, now_at: float, restarts: bool = False) -> None:
        record, name = self.record, self._table[chunk.worker].name
        if self._set_aside(chunk.worker, error, now_at):
            # A restart cures many faults of hardware, so the first earns one more try.
            is_hopeful = restarts and record.health.failures[name].count == 1
            record.awaited_until[name] = now_at + REJOIN_S if is_hopeful else now_at
        self.chunks.returned(chunk)
        self._reissue(chunk, "device")
        # Workers that finish other chunks stay sound, but cannot do a span that has failed on each.
        self._failed_on[chunk.span].add(name)
        if not self._has_other_worker(self._failed_on[chunk.span], now_at):
            raise _none_left(_on(chunk.worker, error))

    def _set_aside(self, worker: str, error: DeviceError, now_at: float) -> bool:
        if not self.record.health.failed(self._table[worker].name, str(error), now_at):
            return False
        self.record.last_error = _on(worker, error)
        self._decisions.append(SetAside(worker, str(error)))
        self._hold_back(now_at)
        return True

    def _context_ruined(self, chunk: Chunk, error: DeviceFaultError, reason: str, now_at: float) -> None:
        record, name = self.record, self._table[chunk.worker].name
        is_new_fault = chunk.alone or chunk.worker not in self._restarting
        # A failing GPU gives the same errors as a bad kernel, so one GPU convicts only if it is the last.
        # One that was ruined too is no other, though it is awaited while it restarts.
        has_other = self._has_other_worker({*record.ruined, *record.health.failures}, now_at, record.ruined)
        doubts_device = is_new_fault and name in record.ruined and has_other
        record.ruined.add(name)
        self._shun(chunk.worker, reason, now_at)
        if doubts_device:
            self._set_aside(chunk.worker, error, now_at)
        elif chunk.alone:
            raise DeviceFaultError(
                f"{chunk.span} ruined a worker's CUDA context twice: {error} (on the worker {chunk.worker})"
            )
        self.chunks.suspect(chunk)
        self._reissue(chunk, "fault")

    def _item_failed(self, chunk: Chunk, error: Exception, now_at: float) -> None:
        self._failure = chunk.span.start, error
        self._give_up_at = min(self._give_up_at, now_at + LOWER_FAILURE_S)
        given_up = self.chunks.end_at(chunk.span.start)
        self._decisions += (Release(later) for later in given_up if later is not chunk)

    def _has_other_worker(self, failed: set[str], now_at: float, not_awaited: Container[str] = ()) -> bool:
        record = self.record
        awaited = (at for name, at in record.awaited_until.items() if name not in not_awaited)
        return not record.present <= failed or any(now_at < at for at in awaited)

    def _reissue(self, chunk: Chunk, reason: str) -> None:
        self._decisions.append(Reissued(chunk.worker, chunk.span, reason))


def _on(worker: str, error: DeviceError) -> DeviceError:
    return type(error)(f"on the worker {worker}, {error}")


def _none_left(error: DeviceError) -> DeviceError:
    return type(error)(f"no worker is left that can run the job: {error}")
